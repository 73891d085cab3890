/* Answers the API server's AdmissionReviews of new pods, and admits every one. Any number of threads may use it. */
#pragma once

#include "kube/api.h"

struct injector_options {
	const char *settings_file;
	struct kube_options kube;
	struct client_options client; /* for the readers in pods */
};

enum injection_outcome {
	INJECTION_DONE,
	INJECTION_UNWANTED, /* the pod has not asked for it, or has it already */
	INJECTION_FAILED,
	INJECTION_OUTCOME_COUNT,
};

struct injector;

/* It borrows the texts of the options. */
struct error *injector_new(const struct injector_options *options, struct injector **injector);
void injector_free(struct injector *injector);
DEFINE_FREEP(injector)

/* Gives a new reference. It fails only for what is not an AdmissionReview. */
struct error *injector_review(struct injector *injector, const json_t *review, json_t **answer,
			      enum injection_outcome *outcome);
