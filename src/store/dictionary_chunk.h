/* A growing dictionary on disk: each chunk holds what was added since the chunk before it. */
#pragma once

#include "store/block.h"
#include "store/callees.h"

/*
 * What the chunks so far have taught, by which the next one's entries are guessed. Reading chunks leaves it as writing
 * them did, so writing can go on from there.
 */
struct chunk_history {
	size_t strings, stacks, label_sets, written_sampled; /* the last of each that is in a chunk */
	sampled_stacks sampled;
	struct callee_history callees;
};

struct chunk_history chunk_history_new(void);
/* Fits CLEANUP(). */
void chunk_history_release(struct chunk_history *history);

/*
 * Appends a chunk, unless nothing is new. Each stack that has joined `sampled` since the last must have been added to
 * the dictionary just then, if it was new there, and no others. It is smallest if they came by their deepest old node.
 */
void dictionary_chunk_write(const struct dictionary *dictionary, struct chunk_history *history, struct columns *columns,
			    struct buffer *out);
/*
 * Adds the next chunk; false if it is damaged. No hash table is built, which is most of what loading would cost, so
 * nothing may be added to the dictionary until dictionary_index() has been called.
 */
bool dictionary_chunk_read(struct dictionary *dictionary, struct chunk_history *history, struct columns *columns,
			   const void *bytes, size_t size);
