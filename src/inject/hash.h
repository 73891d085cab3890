/*
 * Keys for definitions. Fast rather than strong: a workload that forges a collision only mislabels itself.
 * It is part of the ring's format: a reader makes the key of a kernel's name as the library did.
 */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint64_t hash_word(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9fb21c651e98df25;
	return hash ^ hash >> 32;
}

static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
	const uint8_t *at = bytes;
	uint64_t word;
	for (hash = hash_word(hash, size); size >= sizeof(word); at += sizeof(word), size -= sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		hash = hash_word(hash, word);
	}
	for (word = 0; size; size--)
		word = word << 8 | *at++;
	return hash_word(hash, word);
}

/* A key is never 0. */
static inline uint64_t hash_key(uint64_t hash)
{
	return hash | UINT64_C(1) << 63;
}
