#include "kube/injector.h"

#include <openssl/evp.h>
#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/vec.h"
#include "formats/json.h"
#include "kube/fields.h"
#include "kube/pod_access.h"
#include "kube/settings.h"

#define REVIEW_VERSION "admission.k8s.io/v1"
#define CONFIG_MAP "kernlight-injection"
#define ANNOTATION_PREFIX "kernlight/"
/* Two of these must fit in the webhook's five seconds. */
#define API_TIMEOUT_NS (1500 * MILLISECOND_NS)

/* The first that is present decides. All but the first are NVIDIA's. */
static const char *const switch_labels[] = { "kernlight/profile", "nvidia-nsight-profile",
					     "nvidia-devtools-sidecar-injector" };

struct injector {
	const char *settings_file;
	struct kube_options kube;
	bool has_api;
	/* Over all that follows. A review holds it except while it waits for the API server. */
	pthread_mutex_t lock;
	json_t *settings;
	bool has_bad_file;
	VEC(struct kube_api *) idle_apis; /* as many as have been in use at once */
	struct pod_access *access;	  /* may be NULL */
};

struct review {
	struct injector *injector;
	const json_t *pod;
	const char *namespace;
	struct pod_patch patch;
};

struct error *injector_new(const struct injector_options *options, struct injector **result)
{
	CLEANUP(injector_freep) struct injector *injector = NEW(struct injector);
	*injector = (struct injector){ options->settings_file, options->kube, .lock = PTHREAD_MUTEX_INITIALIZER };
	TRY(settings_read_file(options->settings_file, &injector->settings));
	TRY(pod_access_new(&options->client, &injector->access));
	struct kube_api *api;
	TRY(kube_api_new(&options->kube, &api));
	if ((injector->has_api = api))
		vec_push(&injector->idle_apis, api);
	else
		log_warning("there is no API server to ask, so namespaces' labels and ConfigMaps are not read: run in "
			    "a pod with a service account, or give --kube-api");
	*result = TAKE(injector);
	return NULL;
}

void injector_free(struct injector *injector)
{
	if (!injector)
		return;
	json_decref(injector->settings);
	vec_each(api, &injector->idle_apis)
		kube_api_free(*api);
	vec_release(&injector->idle_apis);
	pod_access_free(injector->access);
	free(injector);
}

static void refresh_settings(struct injector *injector)
{
	json_t *settings = NULL;
	CLEANUP(error_freep) struct error *error = settings_read_file(injector->settings_file, &settings);
	if (error && !injector->has_bad_file)
		log_warning("%s (the last good ones stay in use)", error->message);
	injector->has_bad_file = error;
	if (error)
		return;
	json_decref(injector->settings);
	injector->settings = settings;
}

/* A job makes its pods all at once, and they would run out of time if each waited for the one before. */
static struct error *ask_api(struct injector *injector, const char *path, json_t **object)
{
	struct kube_api *api =
		injector->idle_apis.count ? injector->idle_apis.items[--injector->idle_apis.count] : NULL;
	if (!api)
		TRY(kube_api_new(&injector->kube, &api));
	if (!api)
		return error_new(ERROR_PERMISSION, "its service account's token is gone: restart it");
	pthread_mutex_unlock(&injector->lock);
	struct error *error = kube_api_get(api, path, API_TIMEOUT_NS, object);
	pthread_mutex_lock(&injector->lock);
	vec_push(&injector->idle_apis, api);
	return error;
}

/* Nothing is cached: people label a namespace, or change its ConfigMap, and create a pod in the next moment. */
static struct error *get_from_namespace(const struct review *review, const char *rest, json_t **object)
{
	if (!review->injector->has_api)
		return NULL;
	if (!kube_is_name(review->namespace))
		return error_new(ERROR_USAGE, "the request names no namespace");
	CLEANUP(freep) char *path = text_format("/api/v1/namespaces/%s%s", review->namespace, rest);
	struct error *error = ask_api(review->injector, path, object);
	return error ? error_wrap(error, "the webhook cannot read %s", path) : NULL;
}

/* NULL if the object has none of them. */
static const char *find_switch(const struct injector *injector, const json_t *object)
{
	bool honours_all = json_is_true(json_object_get(injector->settings, SETTING_NSIGHT_LABELS));
	for (size_t i = 0; i < (honours_all ? COUNT_OF(switch_labels) : 1); i++)
		if (json_object_get(kube_field(object, "metadata.labels"), switch_labels[i]))
			return switch_labels[i];
	return NULL;
}

/* Leaves `why_not` NULL if the pod is to be injected. */
static struct error *read_labels(const struct review *review, char **why_not)
{
	json_auto_t *namespace = NULL;
	if (!find_switch(review->injector, review->pod))
		TRY(get_from_namespace(review, "", &namespace));
	const json_t *decider = namespace ?: review->pod;
	const char *label = find_switch(review->injector, decider);
	if (!label)
		*why_not = text_format("neither the pod nor its namespace is seen to have the label %s=enabled",
				       switch_labels[0]);
	else if (strcmp(kube_label(decider, label), "enabled"))
		*why_not = text_format("the %s's label %s is '%.63s', and not 'enabled'",
				       namespace ? "namespace" : "pod", label, kube_label(decider, label));
	return NULL;
}

static struct error *override_settings(const struct review *review, json_t *settings)
{
	json_auto_t *config_map = NULL, *annotations = json_deep_copy(kube_field(review->pod, "metadata.annotations"));
	TRY(get_from_namespace(review, "/configmaps/" CONFIG_MAP, &config_map));
	struct error *error = settings_override(settings, json_object_get(config_map, "data"), "");
	if (error)
		return error_wrap(error, "in the ConfigMap " CONFIG_MAP);
	json_object_del(annotations, INJECTION_ANNOTATION);
	error = settings_override(settings, annotations, ANNOTATION_PREFIX);
	return error ? error_wrap(error, "in the annotations under " ANNOTATION_PREFIX) : NULL;
}

static struct error *inject(struct review *review)
{
	json_auto_t *settings = json_copy(review->injector->settings);
	TRY(override_settings(review, settings));
	struct pod_destination destination = { 0 };
	struct pod_access *access = review->injector->access;
	CLEANUP(error_freep) struct error *withheld = access ? pod_access_get(access, &destination) : NULL;
	TRY(pod_patch_inject(&review->patch, review->pod, settings, &destination));
	if (withheld && !json_object_get(settings, SETTING_TOKEN_SECRET)) {
		CLEANUP(freep) char *warning = text_format("the pod has no token, since %s", withheld->message);
		json_array_append_new(review->patch.warnings, json_text(warning));
	}
	return NULL;
}

static enum injection_outcome decide(struct review *review, struct buffer *note)
{
	CLEANUP(freep) char *why_not = NULL;
	CLEANUP(error_freep) struct error *error = read_labels(review, &why_not);
	if (!error && !why_not)
		error = inject(review);
	if (error || why_not) {
		buffer_printf(note, "skipped: %s", error ? error->message : why_not);
		if (error)
			json_array_append_new(review->patch.warnings, json_text(buffer_text(note)));
		return error ? INJECTION_FAILED : INJECTION_UNWANTED;
	}
	buffer_printf(note, "injected: %s", buffer_text(&review->patch.summary));
	json_each(warning, review->patch.warnings)
		buffer_printf(note, "; %s", json_string_value(warning));
	return INJECTION_DONE;
}

static enum injection_outcome review_pod(struct review *review)
{
	CLEANUP(buffer_release) struct buffer note = { 0 };
	pthread_mutex_lock(&review->injector->lock);
	refresh_settings(review->injector);
	enum injection_outcome outcome = decide(review, &note);
	pthread_mutex_unlock(&review->injector->lock);
	pod_patch_annotate(&review->patch, review->pod, buffer_text(&note));
	const char *name = kube_text(review->pod, "metadata.name");
	/* A profile's arguments are the user's own, and stay out of the log. */
	(json_array_size(review->patch.warnings) ? log_warning : log_debug)(
		"pod %.63s/%.253s: %s", review->namespace,
		*name ? name : kube_text(review->pod, "metadata.generateName"),
		json_string_value(json_array_get(review->patch.warnings, 0))
			?: outcome ? "skipped"
				   : "injected");
	return outcome;
}

static json_t *base64_of(const json_t *value)
{
	CLEANUP(freep) char *text = json_dumps(value, JSON_COMPACT);
	CLEANUP(freep) char *encoded = memory_new(strlen(text) / 3 * 4 + 5, 1);
	EVP_EncodeBlock((unsigned char *)encoded, (const unsigned char *)text, strlen(text));
	return json_string(encoded);
}

static json_t *response_to(const json_t *request, const struct pod_patch *patch)
{
	json_t *response = json_pack("{sssbs[]}", "uid", kube_text(request, "uid"), "allowed", true, "warnings");
	json_each(warning, patch->warnings) {
		/* The API server drops a warning that holds a control character. */
		CLEANUP(buffer_release) struct buffer line = { 0 };
		buffer_string(&line, "kernlight: ");
		text_append_printable(&line, json_string_value(warning));
		json_array_append_new(json_object_get(response, "warnings"), json_text(buffer_text(&line)));
	}
	if (json_array_size(patch->operations)) {
		json_object_set_new(response, "patchType", json_string("JSONPatch"));
		json_object_set_new(response, "patch", base64_of(patch->operations));
	}
	return response;
}

/* A pod that exists can take no container, so a patch would only make its update fail. */
static bool creates_pod(const json_t *request)
{
	return !strcmp(kube_text(request, "operation"), "CREATE") && !strcmp(kube_text(request, "kind.kind"), "Pod") &&
	       !*kube_text(request, "kind.group") && !*kube_text(request, "subResource") &&
	       json_is_object(kube_field(request, "object.metadata")) &&
	       json_is_object(kube_field(request, "object.spec"));
}

struct error *injector_review(struct injector *injector, const json_t *admission, json_t **answer,
			      enum injection_outcome *outcome)
{
	const json_t *request = json_object_get(admission, "request");
	if (strcmp(kube_text(admission, "apiVersion"), REVIEW_VERSION) || !*kube_text(request, "uid"))
		return error_new(ERROR_USAGE, "the body is not an AdmissionReview of " REVIEW_VERSION
					      ": set admissionReviewVersions to [v1]");
	struct review review = { injector,
				 json_object_get(request, "object"),
				 kube_text(request, "namespace"),
				 { json_array(), json_array() } };
	*outcome = creates_pod(request) && !pod_is_injected(review.pod) ? review_pod(&review) : INJECTION_UNWANTED;
	*answer = json_pack("{ssssso}", "apiVersion", REVIEW_VERSION, "kind", "AdmissionReview", "response",
			    response_to(request, &review.patch));
	pod_patch_release(&review.patch);
	return NULL;
}
