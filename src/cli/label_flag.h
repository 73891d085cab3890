/* The values of --label. */
#pragma once

#include "cli/flags.h"
#include "collect/labeller.h"

#define LABEL_FLAG(offset)                                                                              \
	{                                                                                               \
		"label", FLAG_LIST, offset, "KEY=VALUE,...", "labels for every sample; may be repeated" \
	}

/* It owns its keys. A value lies after its key, or else is borrowed. */
typedef VEC(struct fixed_label) label_list;

enum empty_labels {
	EMPTY_LABELS_REFUSED,
	EMPTY_LABELS_SKIPPED,
};

/* Checks each KEY=VALUE and appends it. */
struct error *label_list_add(label_list *labels, const word_list *words, enum empty_labels empty);
/* Fits CLEANUP(). */
void label_list_release(label_list *labels);
