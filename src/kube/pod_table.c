#include "kube/pod_table.h"

#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/text.h"
#include "kube/fields.h"
#include "kube/workload.h"
#include "model/vocabulary.h"

#define MAX_CONTAINERS 64

struct container {
	char *name;
	uint64_t ids[2]; /* hashes: of this run's, and of the one before */
};

struct pod {
	VEC(struct fixed_label) labels; /* it owns the values */
	VEC(struct container) containers;
	uint64_t generation;
	bool is_gone;
	int64_t used_ns;
};

static uint64_t key_of(const char *text)
{
	return XXH3_64bits(text, strlen(text));
}

static void pod_free(struct pod *pod)
{
	if (!pod)
		return;
	vec_each(label, &pod->labels)
		free((char *)label->value);
	vec_each(container, &pod->containers)
		free(container->name);
	vec_release(&pod->labels);
	vec_release(&pod->containers);
	free(pod);
}

void pod_table_release(struct pod_table *table)
{
	map_each(entry, &table->pods)
		pod_free(entry->value.pointer);
	map_release(&table->pods);
}

static void add_label(struct pod *pod, const char *key, const char *value)
{
	if (*value)
		vec_push(&pod->labels, (struct fixed_label){ key, text_format("%.253s", value) });
}

/* "containerd://ID", "cri-o://ID" or "docker://ID". */
static uint64_t id_at(const json_t *status, const char *path)
{
	const char *id = text_base_name(kube_text(status, path));
	return *id ? key_of(id) : 0;
}

/* Returns how many there was no room for. */
static size_t add_containers(struct pod *pod, const json_t *specs, const json_t *statuses)
{
	size_t wanted = pod->containers.count + json_array_size(specs);
	json_each(spec, specs) {
		const char *name = kube_text(spec, "name");
		const json_t *status = kube_find(statuses, "name", name);
		if (pod->containers.count == MAX_CONTAINERS)
			break;
		vec_push(&pod->containers, (struct container){ text_format("%.*s", CONTAINER_NAME_BYTES, name),
							       { id_at(status, "containerID"),
								 id_at(status, "lastState.terminated.containerID") } });
	}
	return wanted - pod->containers.count;
}

static struct pod *pod_from(struct pod_table *table, const json_t *object)
{
	static const char *const kinds[][2] = { { "spec.containers", "status.containerStatuses" },
						{ "spec.initContainers", "status.initContainerStatuses" },
						{ "spec.ephemeralContainers", "status.ephemeralContainerStatuses" } };
	struct pod *pod = NEW(struct pod);
	struct workload workload = workload_of(object, clock_wall_ns());
	add_label(pod, LABEL_NAMESPACE, kube_text(object, "metadata.namespace"));
	add_label(pod, LABEL_POD, kube_text(object, "metadata.name"));
	add_label(pod, LABEL_WORKLOAD, workload.name);
	add_label(pod, LABEL_WORKLOAD_KIND, workload.kind);
	add_label(pod, LABEL_JOB, workload.name);
	for (size_t i = 0; i < MIN(table->chosen_count, POD_MAX_CHOSEN_LABELS); i++)
		add_label(pod, table->chosen[i].name, kube_label(object, table->chosen[i].key));
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		table->refused_containers +=
			add_containers(pod, kube_field(object, kinds[i][0]), kube_field(object, kinds[i][1]));
	return pod;
}

static void forget(struct pod_table *table, uint64_t key)
{
	pod_free(map_pointer(&table->pods, key));
	map_remove(&table->pods, key);
}

/* First those that are gone or not heard of since the last census began, and of them the longest unused. */
static bool make_room(struct pod_table *table)
{
	const struct map_entry *oldest = NULL;
	map_each(entry, &table->pods) {
		const struct pod *pod = entry->value.pointer;
		if ((pod->is_gone || pod->generation != table->generation) &&
		    (!oldest || pod->used_ns < ((const struct pod *)oldest->value.pointer)->used_ns))
			oldest = entry;
	}
	if (oldest)
		forget(table, oldest->key);
	return oldest;
}

void pod_table_put(struct pod_table *table, const json_t *object, bool is_gone, int64_t now_ns)
{
	/* A static pod's cgroup has the kubelet's own UID for it, and not its mirror's. */
	const char *mirrored = kube_annotation(object, "kubernetes.io/config.mirror");
	bool is_mirror = *mirrored && kube_find(kube_field(object, "metadata.ownerReferences"), "kind", "Node");
	uint64_t key = key_of(is_mirror ? mirrored : kube_text(object, "metadata.uid"));
	if (!map_find(&table->pods, key) && table->pods.count >= POD_TABLE_MAX_PODS && !make_room(table)) {
		table->refused++;
		return;
	}
	struct pod *pod = pod_from(table, object);
	pod->generation = table->generation;
	pod->is_gone = is_gone;
	pod->used_ns = now_ns;
	union map_value *slot = map_put(&table->pods, key);
	pod_free(slot->pointer);
	slot->pointer = pod;
}

void pod_table_begin_census(struct pod_table *table)
{
	table->generation++;
}

void pod_table_end_census(struct pod_table *table, int64_t now_ns)
{
	map_each(entry, &table->pods) {
		struct pod *pod = entry->value.pointer;
		if (!pod->is_gone && pod->generation != table->generation) {
			pod->is_gone = true;
			pod->used_ns = now_ns;
		}
	}
}

void pod_table_sweep(struct pod_table *table, int64_t now_ns)
{
	CLEANUP(vec_release) VEC(uint64_t) old = { 0 };
	map_each(entry, &table->pods) {
		const struct pod *pod = entry->value.pointer;
		if (pod->is_gone && now_ns - pod->used_ns > POD_TABLE_KEEP_NS)
			vec_push(&old, entry->key);
	}
	vec_each(key, &old)
		forget(table, *key);
}

/* NULL for the pod's sandbox. */
static const char *container_name(const struct pod *pod, const struct placement *placement)
{
	uint64_t id = key_of(placement->container_id);
	const char *claimed = NULL;
	vec_each(container, &pod->containers) {
		if (container->ids[0] == id || container->ids[1] == id)
			return container->name;
		if (!strcmp(container->name, placement->container_name))
			claimed = container->name;
	}
	return claimed;
}

static struct label intern(struct dictionary *dictionary, const char *key, const char *value)
{
	return (struct label){ dictionary_string(dictionary, key), dictionary_string(dictionary, value) };
}

size_t pod_table_label(struct pod_table *table, const struct placement *placement, int64_t now_ns,
		       struct dictionary *dictionary, struct label labels[POD_MAX_LABELS])
{
	struct pod *pod = map_pointer(&table->pods, key_of(placement->pod_uid));
	if (!pod)
		return 0;
	pod->used_ns = now_ns;
	size_t count = 0;
	vec_each(label, &pod->labels)
		labels[count++] = intern(dictionary, label->key, label->value);
	const char *container = container_name(pod, placement);
	if (container)
		labels[count++] = intern(dictionary, LABEL_CONTAINER, container);
	return count;
}
