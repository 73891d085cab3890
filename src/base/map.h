/*
 * A hash table from 64-bit keys to 64-bit values or pointers. A zeroed map is empty; it does not own what values
 * point to. Slots are chosen with a secret seed, so that keys from outside cannot be made to collide.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

union map_value {
	uint64_t number;
	void *pointer;
};

struct map_entry {
	uint64_t key;
	union map_value value;
};

struct map {
	struct map_entry *entries; /* `capacity` slots where key 0 means free, then one for key 0 itself */
	size_t capacity;
	size_t count;
	uint64_t seed;
	bool has_zero;
};

/* Frees the table and leaves it empty. Fits CLEANUP(). */
void map_release(struct map *map);
/* Empties it, and keeps its room if a fair part of that was in use. */
void map_clear(struct map *map);
/* NULL if absent. The result of this and map_put() is valid until the map next changes. */
union map_value *map_find(const struct map *map, uint64_t key);
/* Finds the value, adding a zeroed one if the key is new. */
__attribute__((returns_nonnull)) union map_value *map_put(struct map *map, uint64_t key);
void map_remove(struct map *map, uint64_t key);
struct map_entry *map_next(const struct map *map, const struct map_entry *previous);

static inline void *map_pointer(const struct map *map, uint64_t key)
{
	union map_value *value = map_find(map, key);
	return value ? value->pointer : NULL;
}

/* In no fixed order. Keys must not be added or removed meanwhile. */
#define map_each(entry, map) for (struct map_entry *entry = map_next(map, NULL); entry; entry = map_next(map, entry))
