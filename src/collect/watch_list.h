/* The threads that launch GPU work, whose waits are followed without being asked for. A zeroed one is empty. */
#pragma once

#include "collect/processes.h"
#include "collect/sampler.h"

struct watch_list {
	struct map threads; /* a number that is not 0 marks one that BPF no longer has */
	uint64_t overflows; /* the caller's to reset */
};

void watch_list_release(struct watch_list *list);
/* Adds the process's main thread too; with `own_tid` 0, that alone. */
void watch_list_add(struct watch_list *list, struct sampler *sampler, pid_t pid, pid_t own_tid);
bool watch_list_has(const struct watch_list *list, const struct thread_identity *who);
/* Drops the threads of processes that have been forgotten, and once the list is crowded those that have ended. */
void watch_list_sweep(struct watch_list *list, struct sampler *sampler, const struct processes *processes);
