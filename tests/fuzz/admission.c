/* What comes from Kubernetes. The input is the webhook's settings in YAML, a form feed, and an AdmissionReview. */
#include <string.h>

#include "base/text.h"
#include "fuzz.h"
#include "kube/fields.h"
#include "kube/injector.h"
#include "kube/pod_table.h"

/* As an agent's watch does with the same pod. */
static void label_pod(const json_t *pod)
{
	CLEANUP(pod_table_release) struct pod_table table = { &(struct chosen_label){ "team", "team" }, 1 };
	CLEANUP(dictionary_release) struct dictionary dictionary;
	struct placement placement = { "c0", .container_name = "main" };
	struct label labels[POD_MAX_LABELS];
	dictionary_init(&dictionary);
	snprintf(placement.pod_uid, sizeof(placement.pod_uid), "%s", kube_text(pod, "metadata.uid"));
	pod_table_put(&table, pod, false, 1);
	pod_table_label(&table, &placement, 2, &dictionary, labels);
}

void fuzz_admission(struct bytes input)
{
	const uint8_t *feed = memchr(input.start, '\f', input.size);
	if (!feed)
		return;
	size_t size = feed - input.start;
	CLEANUP(closep) int fd = fuzz_file((struct bytes){ input.start, size }, 0);
	CLEANUP(freep) char *path = text_format("/proc/self/fd/%d", fd);
	CLEANUP(injector_freep) struct injector *injector = NULL;
	json_auto_t *review = json_loadb((const char *)feed + 1, input.size - size - 1, JSON_ALLOW_NUL, NULL);
	if (!review || !fuzz_accepts(injector_new(&(struct injector_options){ path, { "off" } }, &injector)))
		return;
	label_pod(kube_field(review, "request.object"));
	json_t *answer;
	enum injection_outcome outcome;
	if (!fuzz_accepts(injector_review(injector, review, &answer, &outcome)))
		return;
	/* Whatever is wrong with a pod, it must be let in. */
	REQUIRE(json_is_true(kube_field(answer, "response.allowed")));
	fuzz_require_json(answer);
}
