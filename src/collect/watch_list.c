#include "collect/watch_list.h"

#include "collect/procfs.h"

/* Finding the threads that have ended takes a read of /proc for each of the others. */
#define CROWDED_THREADS (WATCHED_MAX_THREADS / 4)

static uint64_t key_of(uint32_t pid, uint32_t own_tid)
{
	return (uint64_t)pid << 32 | own_tid;
}

static struct watched_thread thread_of(uint64_t key)
{
	return (struct watched_thread){ key >> 32, (uint32_t)key };
}

void watch_list_release(struct watch_list *list)
{
	map_release(&list->threads);
}

static void add(struct watch_list *list, struct sampler *sampler, struct watched_thread thread)
{
	const union map_value *has_ended = map_find(&list->threads, key_of(thread.pid, thread.own_tid));
	if (has_ended && !has_ended->number)
		return;
	if (sampler_watch(sampler, thread, true))
		map_put(&list->threads, key_of(thread.pid, thread.own_tid))->number = false;
	else
		list->overflows++;
}

void watch_list_add(struct watch_list *list, struct sampler *sampler, pid_t pid, pid_t own_tid)
{
	add(list, sampler, (struct watched_thread){ pid, 0 });
	add(list, sampler, (struct watched_thread){ pid, own_tid });
}

bool watch_list_has(const struct watch_list *list, const struct thread_identity *who)
{
	return map_find(&list->threads, key_of(who->pid, who->tid == who->pid ? 0 : who->own_tid));
}

/* They stay in the list until the next sweep, since their last waits may have yet to be read. */
static void unwatch_ended_threads(struct watch_list *list, struct sampler *sampler)
{
	CLEANUP(map_release) struct map living = { 0 };
	map_each(entry, &list->threads) {
		uint32_t pid = thread_of(entry->key).pid;
		if (!map_find(&living, key_of(pid, 0))) {
			CLEANUP(vec_release) pid_list own_tids = { 0 };
			procfs_list_own_tids((pid_t)pid, &own_tids);
			map_put(&living, key_of(pid, 0));
			vec_each(own_tid, &own_tids)
				map_put(&living, key_of(pid, *own_tid));
		}
		if (!map_find(&living, entry->key)) {
			sampler_watch(sampler, thread_of(entry->key), false);
			entry->value.number = true;
		}
	}
}

void watch_list_sweep(struct watch_list *list, struct sampler *sampler, const struct processes *processes)
{
	CLEANUP(vec_release) VEC(uint64_t) ended = { 0 };
	map_each(entry, &list->threads)
		if (entry->value.number || !map_find(&processes->by_pid, thread_of(entry->key).pid))
			vec_push(&ended, entry->key);
	vec_each(key, &ended) {
		sampler_watch(sampler, thread_of(*key), false);
		map_remove(&list->threads, *key);
	}
	if (list->threads.count >= CROWDED_THREADS)
		unwatch_ended_threads(list, sampler);
}
