/* The checks of the pods that ask for injection. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/text.h"
#include "kube/install_checks.h"
#include "kube/pod_files.h"

#define NAMESPACES_MAX 50
#define ASKED_PODS_MAX 16
#define PATTERN_VARIABLE "KERNLIGHT_INCLUDE"
#define POD_KERNLIGHT POD_FOLDER "/bin/kernlight"
#define MATCHED "each pod that starts its own reader has a command that matches"
#define OUTCOME "kernlight/injection"
#define UNFINISHED "--field-selector=status.phase!=Succeeded,status.phase!=Failed"

static bool is_excluded(const json_t *entry, const char *namespace)
{
	const json_t *rules = kube_field(entry, "namespaceSelector.matchExpressions");
	json_each(name, kube_field(kube_find(rules, "operator", "NotIn"), "values"))
		if (!strcmp(json_string_value(name) ?: "", namespace))
			return true;
	return false;
}

static bool opts_out(const json_t *pod, const char *label)
{
	const char *own = kube_label(pod, "kernlight/profile"), *value = *own ? own : kube_label(pod, label);
	return *value && strcmp(value, "enabled");
}

static struct error *gather_pods(struct install *install, const json_t *entry, const char *label, const char *scope,
				 const char *selector)
{
	json_auto_t *pods = NULL;
	TRY(kubectl_list(install->kubectl, WORDS("pods", UNFINISHED, scope, selector), &pods));
	json_each(pod, pods) {
		const char *namespace = kube_text(pod, "metadata.namespace");
		CLEANUP(freep) char *name = text_format("%s/%s", namespace, kube_text(pod, "metadata.name"));
		if (!is_excluded(entry, namespace) && !opts_out(pod, label) &&
		    !kube_field(pod, "metadata.deletionTimestamp"))
			json_object_set(install->labelled_pods, name, pod);
	}
	return NULL;
}

/* The pods that one entry of the MutatingWebhookConfiguration selects. */
static struct error *gather_entry(struct install *install, const json_t *entry, struct install_verdict *verdict)
{
	json_t *on_pod = kube_field(entry, "objectSelector.matchLabels");
	void *first = json_object_iter(on_pod ?: kube_field(entry, "namespaceSelector.matchLabels"));
	if (!first)
		return NULL;
	const char *label = json_object_iter_key(first);
	CLEANUP(freep) char *selector = text_format("--selector=%s=enabled", label);
	if (on_pod)
		return gather_pods(install, entry, label, "--all-namespaces", selector);
	json_auto_t *namespaces = NULL;
	TRY(kubectl_list(install->kubectl, WORDS("namespaces", selector), &namespaces));
	if (json_array_size(namespaces) > NAMESPACES_MAX)
		install_note(verdict, INSTALL_WARNING, "only the first %d labelled namespaces were checked",
			     NAMESPACES_MAX);
	for (size_t i = 0; i < MIN(json_array_size(namespaces), NAMESPACES_MAX); i++) {
		const char *name = kube_text(json_array_get(namespaces, i), "metadata.name");
		CLEANUP(freep) char *scope = text_format("--namespace=%s", name);
		TRY(gather_pods(install, entry, label, scope, NULL));
	}
	return NULL;
}

static struct error *gather(struct install *install, struct install_verdict *verdict)
{
	json_auto_t *registered = NULL;
	TRY(kubectl_list(install->kubectl,
			 WORDS("mutatingwebhookconfigurations", "--selector=app.kubernetes.io/name=kernlight"),
			 &registered));
	size_t entries = 0;
	json_each(configuration, registered)
		json_each(entry, kube_field(configuration, "webhooks")) {
			if (strcmp(kube_text(entry, "clientConfig.service.namespace"), install->kubectl->namespace))
				continue;
			TRY(gather_entry(install, entry, verdict));
			entries++;
		}
	if (!entries)
		install_note(verdict, INSTALL_FAILED, "the webhook is not registered: run 'helm upgrade' again");
	return NULL;
}

struct error *check_install_injection(struct install *install, struct install_verdict *verdict)
{
	if (!install->webhook.controller)
		return NULL;
	TRY(gather(install, verdict));
	json_each_member(at, install->labelled_pods) {
		const char *name = json_object_iter_key(at);
		const json_t *pod = json_object_iter_value(at);
		const char *outcome = kube_annotation(pod, OUTCOME);
		const json_t *unpulled = install_find_unpulled(pod);
		if (!*outcome)
			install_note(
				verdict, INSTALL_FAILED,
				"%s was created before the label, or while the webhook was down: make it again, as "
				"with 'kubectl rollout restart'",
				name);
		else if (!text_starts_with(outcome, "injected"))
			install_note(verdict, INSTALL_WARNING, "%s was %s", name, outcome);
		else if (!strcmp(kube_text(unpulled, "name"), "kernlight"))
			install_note(verdict, INSTALL_FAILED,
				     "the image %s cannot be pulled for %s, which cannot start without it: copy "
				     "global.imagePullSecrets to its namespace, or make it again with the label "
				     "kernlight/profile=disabled",
				     kube_text(unpulled, "image"), name);
	}
	size_t count = json_object_size(install->labelled_pods);
	if (count)
		install_note(verdict, INSTALL_OK, "labelled pods, all injected: %zu", count);
	else
		install_note(verdict, INSTALL_OK,
			     "no pod asks for it: label a pod or its namespace kernlight/profile=enabled");
	return NULL;
}

static bool matches(const char *pattern, const char *text)
{
	int problem;
	PCRE2_SIZE offset;
	pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, 0, &problem, &offset, NULL);
	pcre2_match_data *match = pcre2_match_data_create(1, NULL);
	bool found = code && pcre2_match(code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0, match, NULL) >= 0;
	pcre2_match_data_free(match);
	pcre2_code_free(code);
	return found;
}

static const char *variable_of(const json_t *container, const char *name)
{
	return kube_text(kube_find(kube_field(container, "env"), "name", name), "value");
}

static void append_words(struct buffer *line, const json_t *words)
{
	json_each(word, words)
		buffer_printf(line, "%s%s", line->size ? " " : "", json_string_value(word) ?: "");
}

/* The container whose reader may never start, since nothing in the pod's spec matches; NULL if there is none. */
static const json_t *find_unmatched(const struct install *install, const json_t *pod, struct install_verdict *verdict)
{
	bool has_agent = kube_find(install->agent.pods, "spec.nodeName", kube_text(pod, "spec.nodeName"));
	const json_t *unmatched = NULL;
	json_each(container, kube_field(pod, "spec.containers")) {
		const char *pattern = variable_of(container, PATTERN_VARIABLE);
		if (!*pattern || (has_agent && !*variable_of(container, "KERNLIGHT_PROFILE_ARGS")))
			continue;
		CLEANUP(buffer_release) struct buffer line = { 0 };
		append_words(&line, kube_field(container, "command"));
		append_words(&line, kube_field(container, "args"));
		if (matches(pattern, buffer_text(&line))) {
			install_note(verdict, INSTALL_OK, MATCHED);
			return NULL;
		}
		unmatched = container;
	}
	return unmatched;
}

/* A spec shows neither the image's entry point nor child processes, but the container's injection log does. */
static struct error *ask_log(const struct install *install, const json_t *pod, const json_t *container)
{
	const struct kubectl there = { install->kubectl->context, kube_text(pod, "metadata.namespace") };
	CLEANUP(freep) char *target = text_format("pod/%s", kube_text(pod, "metadata.name"));
	CLEANUP(buffer_release) struct buffer log = { 0 };
	const char *program = POD_KERNLIGHT;
	return kubectl_run(&there,
			   WORDS("exec", target, "--container", kube_text(container, "name"), "--", program, "profile",
				 "--injections"),
			   &log);
}

static void check_logs(const struct install *install, const char *name, const json_t *pod, const char *pattern,
		       struct install_verdict *verdict)
{
	CLEANUP(error_freep) struct error *doubt = NULL;
	json_each(container, kube_field(pod, "spec.containers")) {
		if (!*variable_of(container, PATTERN_VARIABLE))
			continue;
		CLEANUP(error_freep) struct error *error = ask_log(install, pod, container);
		if (!error) {
			install_note(verdict, INSTALL_OK, MATCHED);
			return;
		}
		if (!doubt && !strstr(error->message, "no command line matched"))
			doubt = TAKE(error);
	}
	if (doubt)
		install_note(verdict, INSTALL_WARNING,
			     "the pattern '%s' matches no command in the spec of %s, whose log cannot be read: %s",
			     pattern, name, doubt->message);
	else
		install_note(
			verdict, INSTALL_FAILED,
			"the pattern '%s' matches nothing that %s has run: set injectionIncludePatterns to match a "
			"line of '" POD_KERNLIGHT " profile --injections' there",
			pattern, name);
}

struct error *check_install_patterns(struct install *install, struct install_verdict *verdict)
{
	size_t asked = 0;
	json_each_member(at, install->labelled_pods) {
		const json_t *pod = json_object_iter_value(at), *container = find_unmatched(install, pod, verdict);
		if (container && asked++ < ASKED_PODS_MAX)
			check_logs(install, json_object_iter_key(at), pod, variable_of(container, PATTERN_VARIABLE),
				   verdict);
	}
	if (asked > ASKED_PODS_MAX)
		install_note(verdict, INSTALL_WARNING, "%zu pods have no match in their spec, and only %d were asked",
			     asked, ASKED_PODS_MAX);
	return NULL;
}
