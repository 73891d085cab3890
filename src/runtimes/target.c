#include "runtimes/target.h"

#include <fcntl.h>
#include <string.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/memory.h"

struct item {
	size_t size_bytes;
	struct item *replaced; /* still valid for whoever found it, and so freed with this one */
	uint64_t contents[];
};

/* Not process_vm_readv(), which a workload can stall for ever with userfaultfd, and which follows a reused pid. */
static int memory_fd(struct target *target)
{
	const pid_t ways_in[] = { target->live_thread, target->pid };
	for (size_t i = 0; target->memory_fd < 0 && i < COUNT_OF(ways_in); i++) {
		char path[32];
		snprintf(path, sizeof(path), "/proc/%d/mem", ways_in[i]);
		target->memory_fd = open(path, O_RDONLY | O_CLOEXEC);
	}
	return target->memory_fd;
}

bool target_read(struct target *target, uint64_t address, void *out, size_t size)
{
	return address && address <= INT64_MAX && file_read_at(memory_fd(target), out, size, address);
}

static const uint8_t *find_block(struct target *target, uint64_t address)
{
	struct target_cache *cache = target->cache;
	struct target_block *block = &cache->blocks[(address * 0x9e3779b97f4a7c15 >> 32) % TARGET_BLOCKS];
	if (block->address != address || block->seed != target->seed || block->moment != cache->moment) {
		block->address = target_read(target, address, block->bytes, sizeof(block->bytes)) ? address : 0;
		block->seed = target->seed;
		block->moment = cache->moment;
	}
	return block->address ? block->bytes : NULL;
}

bool target_peek(struct target *target, uint64_t address, void *out, size_t size)
{
	size_t offset = address % TARGET_BLOCK_BYTES;
	if (size > TARGET_BLOCK_BYTES - offset)
		return target_read(target, address, out, size);
	const uint8_t *block = find_block(target, address - offset);
	if (block)
		memcpy(out, block + offset, size);
	return block;
}

void target_forget_blocks(struct target_cache *cache)
{
	cache->moment++;
}

uint64_t target_read_word(struct target *target, uint64_t address)
{
	uint64_t word;
	return target_read(target, address, &word, sizeof(word)) ? word : 0;
}

void target_read_text(struct target *target, uint64_t address, char *out, size_t capacity)
{
	ssize_t size = address <= INT64_MAX ? pread(memory_fd(target), out, capacity - 1, address) : 0;
	out[MAX(size, 0)] = 0;
}

static uint64_t shared_key(const struct target *target, uint64_t key)
{
	return XXH3_64bits_withSeed(&key, sizeof(key), target->seed);
}

static struct item *find_item(struct target_cache *cache, uint64_t key)
{
	struct item *item = map_pointer(&cache->recent, key);
	if (item || !(item = map_pointer(&cache->older, key)))
		return item;
	map_remove(&cache->older, key);
	cache->recent_bytes += item->size_bytes;
	return map_put(&cache->recent, key)->pointer = item;
}

void *target_find(struct target *target, uint64_t key)
{
	struct item *item = find_item(target->cache, shared_key(target, key));
	return item ? item->contents : NULL;
}

void *target_keep(struct target *target, uint64_t key, size_t size)
{
	if (size > TARGET_CACHE_ITEM_MAX_BYTES)
		return NULL;
	key = shared_key(target, key);
	struct item *item = memory_new(1, sizeof(*item) + size);
	item->replaced = find_item(target->cache, key);
	item->size_bytes = sizeof(*item) + size + 2 * sizeof(struct map_entry);
	target->cache->recent_bytes += item->size_bytes;
	map_put(&target->cache->recent, key)->pointer = item;
	return item->contents;
}

static void free_chain(struct item *item)
{
	for (struct item *next; item; item = next) {
		next = item->replaced;
		free(item);
	}
}

static void free_all(struct map *items)
{
	map_each(entry, items)
		free_chain(entry->value.pointer);
	map_release(items);
}

void target_cache_trim(struct target_cache *cache, int64_t now_ns)
{
	if (cache->recent_bytes < TARGET_CACHE_MAX_BYTES / 2 && now_ns - cache->aged_ns < TARGET_CACHE_AGE_NS)
		return;
	free_all(&cache->older);
	map_each(entry, &cache->recent)
		free_chain(TAKE(((struct item *)entry->value.pointer)->replaced));
	cache->older = cache->recent;
	cache->recent = (struct map){ 0 };
	cache->recent_bytes = 0;
	cache->aged_ns = now_ns;
}

void target_cache_release(struct target_cache *cache)
{
	free_all(&cache->recent);
	free_all(&cache->older);
}
