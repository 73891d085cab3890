/* The labels of one node's pods, by their UIDs, and of those that have just gone. It takes no lock. */
#pragma once

#include <jansson.h>

#include "collect/labeller.h"

#define POD_TABLE_MAX_PODS 4096
/* A process's last samples are named some seconds after it has ended. */
#define POD_TABLE_KEEP_NS (INT64_C(60) * 1000000000)

/* A pod's label, and the name that it gets on samples. */
struct chosen_label {
	const char *key, *name;
};

/* Zeroed, but for the chosen labels, which it borrows, it is empty. Times are monotonic. */
struct pod_table {
	const struct chosen_label *chosen;
	size_t chosen_count;
	struct map pods;
	uint64_t generation;
	uint64_t refused;	     /* pods, when it was full */
	uint64_t refused_containers; /* each time that their pod was put */
};

void pod_table_release(struct pod_table *table);
/* Takes a Pod as the API spells it. One that is gone stays until it has not been asked for in POD_TABLE_KEEP_NS. */
void pod_table_put(struct pod_table *table, const json_t *pod, bool is_gone, int64_t now_ns);
/* The pods that are not put between these two went while nobody watched. */
void pod_table_begin_census(struct pod_table *table);
void pod_table_end_census(struct pod_table *table, int64_t now_ns);
void pod_table_sweep(struct pod_table *table, int64_t now_ns);

/* As a pod_namer does. */
size_t pod_table_label(struct pod_table *table, const struct placement *placement, int64_t now_ns,
		       struct dictionary *dictionary, struct label labels[POD_MAX_LABELS]);
