#include "base/map.h"

#include <string.h>

#include "base/memory.h"
#include "base/random.h"

static size_t home_slot(const struct map *map, uint64_t key)
{
	uint64_t mixed = (key ^ map->seed) * 0x9e3779b97f4a7c15;
	mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93;
	return (mixed ^ mixed >> 32) & (map->capacity - 1);
}

/* The slot that holds `key`, or the free one where it belongs. */
static struct map_entry *slot_for(const struct map *map, uint64_t key)
{
	if (!key)
		return &map->entries[map->capacity];
	size_t slot = home_slot(map, key);
	while (map->entries[slot].key && map->entries[slot].key != key)
		slot = (slot + 1) & (map->capacity - 1);
	return &map->entries[slot];
}

static void grow(struct map *map)
{
	struct map old = *map;
	map->capacity = old.capacity ? old.capacity * 2 : 16;
	map->entries = memory_new(map->capacity + 1, sizeof(*map->entries));
	if (!old.capacity)
		random_fill(&map->seed, sizeof(map->seed));
	map_each(entry, &old)
		*slot_for(map, entry->key) = *entry;
	free(old.entries);
}

void map_release(struct map *map)
{
	free(map->entries);
	*map = (struct map){ 0 };
}

void map_clear(struct map *map)
{
	if (map->count <= map->capacity / 8) {
		map_release(map);
		return;
	}
	memset(map->entries, 0, map->capacity * sizeof(*map->entries));
	map->count = 0;
	map->has_zero = false;
}

union map_value *map_find(const struct map *map, uint64_t key)
{
	if (!map->count || (!key && !map->has_zero))
		return NULL;
	struct map_entry *entry = slot_for(map, key);
	return entry->key == key ? &entry->value : NULL;
}

union map_value *map_put(struct map *map, uint64_t key)
{
	if (map->count * 4 >= map->capacity * 3)
		grow(map);
	struct map_entry *entry = slot_for(map, key);
	if (key ? !entry->key : !map->has_zero) {
		*entry = (struct map_entry){ .key = key };
		map->has_zero |= !key;
		map->count++;
	}
	return &entry->value;
}

void map_remove(struct map *map, uint64_t key)
{
	if (!map_find(map, key))
		return;
	map->count--;
	if (!key) {
		map->has_zero = false;
		return;
	}
	/* Entries that probed past the hole move back into it, so that no tombstone is needed. */
	size_t mask = map->capacity - 1, hole = slot_for(map, key) - map->entries;
	for (size_t slot = (hole + 1) & mask; map->entries[slot].key; slot = (slot + 1) & mask) {
		if (((slot - home_slot(map, map->entries[slot].key)) & mask) >= ((slot - hole) & mask)) {
			map->entries[hole] = map->entries[slot];
			hole = slot;
		}
	}
	map->entries[hole].key = 0;
}

struct map_entry *map_next(const struct map *map, const struct map_entry *previous)
{
	size_t slot = previous ? (size_t)(previous - map->entries) + 1 : 0;
	for (; slot < map->capacity; slot++)
		if (map->entries[slot].key)
			return &map->entries[slot];
	return slot == map->capacity && map->has_zero ? &map->entries[slot] : NULL;
}
