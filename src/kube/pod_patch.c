#include "kube/pod_patch.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "inject/environment.h"
#include "kube/fields.h"
#include "kube/pod_files.h"
#include "kube/pod_variables.h"
#include "kube/settings.h"

/* Of the volume and of the init container. */
#define OWN_NAME "kernlight"
#define OWN_COMMAND "prepare-pod"
#define NOBODY 65532
/* The init container is killed with 8, which would keep the pod from starting. */
#define LEAST_MEMORY_MIB 32
/* The cluster autoscaler will not otherwise drain a node on which a pod has an emptyDir. */
#define EVICTION_ANNOTATION "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
/* Kubernetes' limit on all of an object's annotations. */
#define ANNOTATIONS_MAX_BYTES (256u << 10)
#define SUMMARY_MAX_BYTES 2048
/* etcd takes no pod over 1.5 MiB. Each container gets the settings, and about this much more. */
#define GROWTH_MAX_BYTES (512u << 10)
#define CONTAINER_GROWTH_BYTES 2048

void pod_patch_release(struct pod_patch *patch)
{
	json_decref(patch->operations);
	json_decref(patch->warnings);
	buffer_release(&patch->summary);
}

/* Takes the value. `add` replaces a member that is there. */
static void put(struct pod_patch *patch, const char *path, json_t *value)
{
	json_array_append_new(patch->operations, json_pack("{ssssso}", "op", "add", "path", path, "value", value));
}

/* Takes the item. The array, which is `present` at `path`, may be absent. */
static void append(struct pod_patch *patch, const json_t *present, const char *path, json_t *item)
{
	CLEANUP(freep) char *end = text_format("%s/-", path);
	put(patch, json_is_array(present) ? end : path, json_is_array(present) ? item : json_pack("[o]", item));
}

static const json_t *own_init_container(const json_t *pod)
{
	return kube_find(kube_field(pod, "spec.initContainers"), "name", OWN_NAME);
}

bool pod_is_injected(const json_t *pod)
{
	const json_t *command = json_array_get(json_object_get(own_init_container(pod), "args"), 0);
	return !strcmp(json_string_value(command) ?: "", OWN_COMMAND);
}

static bool is_chosen(const json_t *container, const json_t *settings)
{
	const json_t *names = json_object_get(settings, SETTING_CONTAINERS);
	json_each(name, names)
		if (json_equal(name, json_object_get(container, "name")))
			return true;
	return !json_array_size(names);
}

static const json_t *first_chosen(const json_t *pod, const json_t *settings)
{
	const json_t *containers = kube_field(pod, "spec.containers");
	json_each(container, containers)
		if (json_is_object(container) && is_chosen(container, settings))
			return container;
	return NULL;
}

/* Kubernetes writes a quantity as a number, which may have an exponent, or as one with a suffix. */
static bool has_enough_memory(const json_t *container)
{
	static const char prefixes[] = "KMGTPE";
	char *suffix;
	double bytes = strtod(kube_text(container, "resources.limits.memory"), &suffix);
	const char *prefix = *suffix ? strchr(prefixes, toupper((unsigned char)*suffix)) : NULL;
	if (prefix)
		bytes *= *suffix == 'm' ? 0.001 : pow(suffix[1] == 'i' ? 1024 : 1000, prefix - prefixes + 1);
	return !bytes || bytes >= LEAST_MEMORY_MIB << 20;
}

/* The container whose resources and user the init container takes. */
static const json_t *find_model(const json_t *pod)
{
	json_each(container, kube_field(pod, "spec.containers"))
		if (has_enough_memory(container))
			return container;
	return NULL;
}

static bool selects_other(const json_t *pod, const char *key, const char *ours)
{
	return strcmp(json_string_value(json_object_get(kube_field(pod, "spec.nodeSelector"), key)) ?: ours, ours);
}

static bool uses_own_folder(const json_t *items, const char *key)
{
	json_each(item, items)
		if (!strcmp(kube_text(item, key), POD_FOLDER) || text_starts_with(kube_text(item, key), POD_FOLDER "/"))
			return true;
	return false;
}

static bool grows_too_much(const json_t *pod, const json_t *settings)
{
	size_t count = 0;
	json_each(container, kube_field(pod, "spec.containers"))
		count += is_chosen(container, settings);
	return count * (json_dumpb(settings, NULL, 0, JSON_COMPACT) + CONTAINER_GROWTH_BYTES) > GROWTH_MAX_BYTES;
}

static struct error *check_pod(const json_t *pod, const json_t *settings)
{
	if (*kube_annotation(pod, "kubernetes.io/config.mirror"))
		return error_new(ERROR_UNSUPPORTED, "it mirrors a static pod, which admission cannot change");
	if (!strcmp(kube_text(pod, "spec.os.name"), "windows") || selects_other(pod, "kubernetes.io/os", "linux") ||
	    (selects_other(pod, "kubernetes.io/arch", "amd64") && selects_other(pod, "kubernetes.io/arch", "arm64")))
		return error_new(ERROR_UNSUPPORTED, "it is not for Linux on amd64 or arm64");
	if (own_init_container(pod) || kube_find(kube_field(pod, "spec.containers"), "name", OWN_NAME) ||
	    kube_find(kube_field(pod, "spec.volumes"), "name", OWN_NAME))
		return error_new(ERROR_USAGE, "it has a container or a volume named " OWN_NAME ": rename that");
	if (!find_model(pod))
		return error_new(ERROR_LIMIT, "each of its containers has a memory limit under %d MiB: raise one",
				 LEAST_MEMORY_MIB);
	if (!first_chosen(pod, settings))
		return error_new(ERROR_USAGE, "the setting '" SETTING_CONTAINERS "' names none of its containers");
	if (grows_too_much(pod, settings))
		return error_new(ERROR_LIMIT,
				 "it would grow by more than %u KiB: name fewer '" SETTING_CONTAINERS
				 "', or shorten '" SETTING_ENV "'",
				 GROWTH_MAX_BYTES >> 10);
	const json_t *containers = kube_field(pod, "spec.containers");
	json_each(container, containers)
		if (is_chosen(container, settings) &&
		    (uses_own_folder(json_object_get(container, "volumeMounts"), "mountPath") ||
		     uses_own_folder(json_object_get(container, "volumeDevices"), "devicePath")))
			return error_new(ERROR_USAGE, "container %.63s has a mount at " POD_FOLDER ": move that",
					 kube_text(container, "name"));
	return NULL;
}

/* With the workload's own user where it has one, since OpenShift allows no other. */
static json_t *restricted_context(const json_t *pod, const json_t *model)
{
	json_int_t user = json_integer_value(kube_field(model, "securityContext.runAsUser"))
				  ?: json_integer_value(kube_field(pod, "spec.securityContext.runAsUser"));
	return json_pack("{sbsIsbsbs{s[s]}s{ss}}", "runAsNonRoot", true, "runAsUser", user ?: NOBODY,
			 "allowPrivilegeEscalation", false, "readOnlyRootFilesystem", true, "capabilities", "drop",
			 "ALL", "seccompProfile", "type", "RuntimeDefault");
}

/* A pod is charged for the larger of its init container and the others, so these cost nothing, and pass any quota. */
static json_t *resources_like(const json_t *model)
{
	json_t *resources = json_object();
	for (const char *const *side = (const char *[]){ "requests", "limits", NULL }; *side; side++) {
		const json_t *own = json_object_get(json_object_get(model, "resources"), *side);
		json_object_set_new(resources, *side,
				    json_pack("{sO*sO*}", "cpu", json_object_get(own, "cpu"), "memory",
					      json_object_get(own, "memory")));
	}
	return resources;
}

/* The node's agent cannot see into a virtual machine or gVisor. */
static bool is_sandboxed(const json_t *pod)
{
	const char *runtime = kube_text(pod, "spec.runtimeClassName");
	return strstr(runtime, "kata") || strstr(runtime, "gvisor") || strstr(runtime, "runsc");
}

static json_t *init_variables(const json_t *pod, const json_t *settings, const struct pod_destination *destination)
{
	json_t *env = json_array();
	const char *secret = kube_text(settings, SETTING_TOKEN_SECRET),
		   *agent = kube_text(settings, SETTING_AGENT_ADDRESS);
	if (*agent && !is_sandboxed(pod))
		json_array_append_new(env, pod_variable("KERNLIGHT_AGENT_ADDRESS", agent));
	if (*secret)
		json_array_append_new(env, json_pack("{sss{s{sssssb}}}", "name", POD_TOKEN_VARIABLE, "valueFrom",
						     "secretKeyRef", "name", secret, "key", "token", "optional", true));
	else if (destination->token)
		json_array_append_new(env, pod_variable(POD_TOKEN_VARIABLE, destination->token));
	if (destination->ca)
		json_array_append_new(env, pod_variable(POD_CA_VARIABLE, destination->ca));
	return env;
}

static json_t *init_container(const json_t *pod, const json_t *settings, const struct pod_destination *destination)
{
	const json_t *model = find_model(pod);
	return json_pack("{sssssss[ss]sososos[{ssss}]}", "name", OWN_NAME, "image", kube_text(settings, SETTING_IMAGE),
			 "imagePullPolicy",
			 json_string_value(json_object_get(settings, SETTING_PULL_POLICY)) ?: "IfNotPresent", "args",
			 OWN_COMMAND, POD_FOLDER, "env", init_variables(pod, settings, destination), "securityContext",
			 restricted_context(pod, model), "resources", resources_like(model), "volumeMounts", "name",
			 OWN_NAME, "mountPath", POD_FOLDER);
}

static void add_pull_secrets(struct pod_patch *patch, const json_t *pod, const json_t *settings)
{
	const json_t *own = kube_field(pod, "spec.imagePullSecrets");
	json_auto_t *all = json_is_array(own) ? json_deep_copy(own) : json_array();
	json_each(name, json_object_get(settings, SETTING_PULL_SECRETS))
		if (!kube_find(all, "name", json_string_value(name)))
			json_array_append_new(all, json_pack("{ss}", "name", json_string_value(name)));
	if (json_array_size(all) > json_array_size(own))
		put(patch, "/spec/imagePullSecrets", TAKE(all));
}

static void warn_about(struct pod_patch *patch, const json_t *container, const char *what)
{
	json_array_append_new(patch->warnings, json_sprintf("container %s %s", kube_text(container, "name"), what));
}

static void review_variables(struct pod_patch *patch, const json_t *container, const json_t *env)
{
	const json_t *tool = kube_find(env, "name", "CUDA_INJECTION64_PATH");
	if (!text_ends_with(kube_text(tool, "value"), "/" INJECT_LIBRARY_NAME))
		warn_about(patch, container, "sets CUDA_INJECTION64_PATH itself, so its GPU work goes to that tool");
	if (strstr(kube_text(kube_find(env, "name", "KERNLIGHT_PROFILE_ARGS"), "value"), "pc-sampling") ||
	    kube_find(env, "name", "KERNLIGHT_PC_SAMPLING"))
		warn_about(patch, container, "has settings for PC sampling, which slows kernels while it is on");
}

static void inject_container(struct pod_patch *patch, const json_t *container, size_t index, json_t *env,
			     const json_t *settings)
{
	CLEANUP(freep) char *env_path = text_format("/spec/containers/%zu/env", index);
	CLEANUP(freep) char *mounts_path = text_format("/spec/containers/%zu/volumeMounts", index);
	const json_t *own = json_object_get(container, "volumeMounts");
	json_t *mounts = json_is_array(own) ? json_deep_copy(own) : json_array();
	json_array_append_new(mounts,
			      json_pack("{sssssb}", "name", OWN_NAME, "mountPath", POD_FOLDER, "readOnly", true));
	if (pod_variables_need_loader_list(env, settings))
		json_array_append_new(mounts, json_pack("{sssssssb}", "name", OWN_NAME, "mountPath", POD_LOADER_LIST,
							"subPath", POD_PRELOAD_FILE, "readOnly", true));
	review_variables(patch, container, env);
	put(patch, env_path, env);
	put(patch, mounts_path, mounts);
	buffer_printf(&patch->summary, "%s%s", patch->summary.size ? ", " : "", kube_text(container, "name"));
}

static void describe_readers(struct buffer *out, const json_t *pod, const json_t *settings)
{
	buffer_string(out, ", by kernlight " KERNLIGHT_VERSION);
	if (json_is_false(json_object_get(settings, SETTING_PRELOAD)))
		return buffer_string(out, "; with no preload, only an agent on the node can read it");
	buffer_printf(out, "; readers start for /%.500s/", kube_text(settings, SETTING_PATTERN));
	if (json_object_get(settings, SETTING_PROFILE_ARGS))
		buffer_printf(out, " with %.500s", kube_text(settings, SETTING_PROFILE_ARGS));
	else if (json_object_get(settings, SETTING_AGENT_ADDRESS) && !is_sandboxed(pod))
		buffer_string(out, " unless the node has an agent");
}

struct error *pod_patch_inject(struct pod_patch *patch, const json_t *pod, const json_t *settings,
			       const struct pod_destination *destination)
{
	TRY(check_pod(pod, settings));
	append(patch, kube_field(pod, "spec.volumes"), "/spec/volumes",
	       json_pack("{sss{}}", "name", OWN_NAME, "emptyDir"));
	append(patch, kube_field(pod, "spec.initContainers"), "/spec/initContainers",
	       init_container(pod, settings, destination));
	add_pull_secrets(patch, pod, settings);
	const json_t *containers = kube_field(pod, "spec.containers");
	json_each(container, containers)
		if (is_chosen(container, settings))
			inject_container(patch, container, container_index,
					 pod_variables_for(pod, container, settings, destination), settings);
	describe_readers(&patch->summary, pod, settings);
	return NULL;
}

static size_t annotation_bytes(const json_t *annotations)
{
	size_t size = 0;
	json_each_member(at, annotations)
		size += strlen(json_object_iter_key(at)) + json_string_length(json_object_iter_value(at));
	return size;
}

void pod_patch_annotate(struct pod_patch *patch, const json_t *pod, const char *text)
{
	const json_t *own = kube_field(pod, "metadata.annotations");
	json_auto_t *all = json_is_object(own) ? json_deep_copy(own) : json_object();
	CLEANUP(buffer_release) struct buffer valid = { 0 };
	text_append_valid(&valid, text, MIN(strlen(text), SUMMARY_MAX_BYTES));
	json_object_set_new(all, INJECTION_ANNOTATION, json_string(buffer_text(&valid)));
	const char *volumes = kube_annotation(pod, EVICTION_ANNOTATION);
	if (json_array_size(patch->operations))
		json_object_set_new(all, EVICTION_ANNOTATION,
				    json_sprintf("%s%s" OWN_NAME, volumes, *volumes ? "," : ""));
	if (!json_equal(all, own) && annotation_bytes(all) <= ANNOTATIONS_MAX_BYTES)
		put(patch, "/metadata/annotations", TAKE(all));
}
