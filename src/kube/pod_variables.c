#include "kube/pod_variables.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "inject/environment.h"
#include "kube/fields.h"
#include "kube/pod_files.h"
#include "kube/settings.h"
#include "kube/workload.h"

#define LIBRARY POD_LIBRARIES INJECT_LIBRARY_NAME
#define SHIM POD_LIBRARIES INJECT_SHIM_NAME
#define PRELOAD "LD_PRELOAD"
#define OWN_PRELOAD "KERNLIGHT_OWN_PRELOAD"

json_t *pod_variable(const char *name, const char *value)
{
	CLEANUP(buffer_release) struct buffer escaped = { 0 };
	for (const char *at = value; *at; at++) {
		/* The kubelet expands $(NAME), and makes one $ of two. */
		if (*at == '$' && (at[1] == '$' || at[1] == '('))
			buffer_u8(&escaped, '$');
		buffer_u8(&escaped, *at);
	}
	return json_pack("{ssss}", "name", name, "value", buffer_text(&escaped));
}

/* Takes the item, which gives way to one of the same name. */
static void offer(json_t *env, json_t *item)
{
	if (!kube_find(env, "name", kube_text(item, "name")))
		json_array_append(env, item);
	json_decref(item);
}

static void offer_text(json_t *env, const char *name, const char *value)
{
	if (value && *value)
		offer(env, pod_variable(name, value));
}

static void offer_field(json_t *env, const char *name, const char *path)
{
	offer(env, json_pack("{sss{s{ssss}}}", "name", name, "valueFrom", "fieldRef", "apiVersion", "v1", "fieldPath",
			     path));
}

/* Only the kubelet can read a valueFrom, so it moves to another name, and LD_PRELOAD refers to that. */
static void preload_after_reference(json_t *env, size_t at)
{
	json_t *own = json_array_get(env, at), *source = json_object_get(own, "valueFrom");
	bool is_optional = json_is_true(json_object_get(json_object_iter_value(json_object_iter(source)), "optional"));
	json_object_set_new(own, "name", json_string(OWN_PRELOAD));
	json_array_insert_new(env, at + 1, json_pack("{ssss}", "name", PRELOAD, "value", "$(" OWN_PRELOAD "):" SHIM));
	/* A reference to a variable that was never set would be left as it is, and the loader would complain. */
	if (is_optional)
		json_array_insert_new(env, at, pod_variable(OWN_PRELOAD, ""));
}

/* Other injectors mount their own list there. */
static bool covers_loader_list(const json_t *container)
{
	json_each(mount, json_object_get(container, "volumeMounts")) {
		const char *path = kube_text(mount, "mountPath");
		if (!strcmp(path, POD_LOADER_LIST) || !strcmp(path, "/etc") || !strcmp(path, "/etc/"))
			return true;
	}
	return false;
}

/*
 * An LD_PRELOAD of ours would hide one from the image or envFrom, which admission cannot see, so the loader's list is
 * used wherever it can be. The shim goes last, since an allocator or a sanitizer needs to be first.
 */
static void add_preload(json_t *env, const json_t *container)
{
	json_t *own = kube_find(env, "name", PRELOAD);
	if (!own)
		return offer_text(env, PRELOAD, covers_loader_list(container) ? SHIM : NULL);
	size_t at = 0;
	while (json_array_get(env, at) != own)
		at++;
	const char *value = kube_text(own, "value");
	if (json_is_object(json_object_get(own, "valueFrom")))
		preload_after_reference(env, at);
	else if (!strstr(value, INJECT_SHIM_NAME))
		json_object_set_new(own, "value", json_sprintf("%s%s" SHIM, value, *value ? ":" : ""));
}

/* Those that an agent would give. A pod with only a generateName has no name yet. */
static void add_labels(json_t *env, const json_t *pod, const json_t *container)
{
	struct workload workload = workload_of(pod, clock_wall_ns());
	const char *name = *workload.name ? workload.name : "$(KERNLIGHT_POD)";
	offer_field(env, "KERNLIGHT_NODE", "spec.nodeName");
	offer_field(env, "KERNLIGHT_POD_NAMESPACE", "metadata.namespace");
	offer_field(env, "KERNLIGHT_POD", "metadata.name");
	offer(env, json_pack("{ssso}", "name", "KERNLIGHT_LABEL", "value",
			     json_sprintf("namespace=$(KERNLIGHT_POD_NAMESPACE),pod=$(KERNLIGHT_POD),container=%s,"
					  "workload=%s,workload_kind=%s,job=%s",
					  kube_text(container, "name"), name, workload.kind, name)));
}

/* All or nothing, so that our token never goes to a server that the container has chosen. */
static void add_destination(json_t *env, const json_t *settings, const struct pod_destination *destination)
{
	if (!destination->url || kube_find(env, "name", "KERNLIGHT_SERVER"))
		return;
	offer_text(env, "KERNLIGHT_SERVER", destination->url);
	if (destination->token || json_object_get(settings, SETTING_TOKEN_SECRET))
		offer_text(env, "KERNLIGHT_TOKEN_FILE", POD_FOLDER "/" POD_TOKEN_FILE);
	if (destination->ca)
		offer_text(env, "KERNLIGHT_CA_FILE", POD_FOLDER "/" POD_CA_FILE);
	if (destination->skips_verification)
		offer_text(env, "KERNLIGHT_INSECURE_SKIP_VERIFY", "true");
}

json_t *pod_variables_for(const json_t *pod, const json_t *container, const json_t *settings,
			  const struct pod_destination *destination)
{
	const json_t *own = json_object_get(container, "env");
	json_t *env = json_is_array(own) ? json_deep_copy(own) : json_array();
	json_each_member(at, json_object_get(settings, SETTING_ENV))
		offer(env, pod_variable(json_object_iter_key(at), json_string_value(json_object_iter_value(at))));
	if (!json_is_false(json_object_get(settings, SETTING_PRELOAD)))
		add_preload(env, container);
	offer_text(env, "CUDA_INJECTION64_PATH", LIBRARY);
	offer_text(env, "NVTX_INJECTION64_PATH", LIBRARY);
	offer_text(env, "KERNLIGHT_INCLUDE", kube_text(settings, SETTING_PATTERN));
	offer_text(env, "KERNLIGHT_PROFILE_ARGS", kube_text(settings, SETTING_PROFILE_ARGS));
	offer_text(env, "KERNLIGHT_INJECTION_LOG", kube_text(settings, SETTING_LOG_PATH));
	offer_text(env, "KERNLIGHT_AGENT_FILE", POD_FOLDER "/" POD_AGENT_FILE);
	add_labels(env, pod, container);
	add_destination(env, settings, destination);
	return env;
}

bool pod_variables_need_loader_list(const json_t *env, const json_t *settings)
{
	return !json_is_false(json_object_get(settings, SETTING_PRELOAD)) && !kube_find(env, "name", PRELOAD);
}
