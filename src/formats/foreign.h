/*
 * Other tools' profiles on their way into one batch: the rules and the limits that their readers share. After an error
 * the batch is of no use. docs/reference/formats.md states the rules.
 */
#pragma once

#include <xxhash.h>

#include "base/clock.h"
#include "base/input.h"
#include "model/batch_format.h"

/* The year 2200: a later time is taken for nonsense. */
#define FOREIGN_LATEST_NS (7258118400 * SECOND_NS)

struct foreign_limits {
	uint64_t bytes;	  /* of what is held whole, once expanded, and of the names */
	uint64_t entries; /* samples, stacks, frames, names and labels together, which bounds memory */
	uint64_t frames;  /* in all the samples' stacks, which bounds time */
	int64_t demangling_ns;
};

extern const struct foreign_limits foreign_file_limits, foreign_upload_limits;

struct negative_type {
	bool exists;
	uint32_t type, loss; /* places in the batch */
};

struct foreign {
	struct batch *batch;
	const struct foreign_limits *limits;
	const char *type_prefix; /* for the names of the types that follow; may be NULL */
	bool has_own_time;	 /* whether the last profile said when it was taken */
	uint64_t other_entries;	 /* that a reader holds outside the batch */
	uint64_t walked_frames;
	int64_t demangling_ns;
	struct map demangled; /* string ids, by the hash of the symbol */
	XXH3_state_t *hash;   /* readers feed it what they read */
	struct negative_type negative_types[BATCH_MAX_TYPES];
	size_t depth;
	uint32_t frames[STACK_MAX_FRAMES]; /* of the stack in hand */
};

/* A type of the batch, as one profile gives its values. */
struct foreign_type {
	uint32_t index;
	int64_t scale;
};

struct foreign *foreign_new(const struct foreign_limits *limits);
void foreign_free(struct foreign *foreign);
DEFINE_FREEP(foreign)
/* Gives the batch away, with an id that comes from all that was hashed. */
struct batch *foreign_finish(struct foreign *foreign);
/* ERROR_LIMIT if the batch has grown too large. The calls below that can fail check this too. */
struct error *foreign_check(const struct foreign *foreign);

/* A string that is too long is cut, and counted as a loss. A symbol is demangled. */
uint32_t foreign_string(struct foreign *foreign, const char *text, size_t size);
uint32_t foreign_symbol(struct foreign *foreign, const char *text, size_t size);

/* Adds to the stack in hand, which foreign_take_stack() then empties. */
struct error *foreign_add_frame(struct foreign *foreign, uint32_t frame);
uint32_t foreign_take_stack(struct foreign *foreign, bool is_leaf_first);

/* The set `base` with these labels, as dictionary_label_set() takes them, or ERROR_LIMIT if they do not all fit. */
struct error *foreign_labels(struct dictionary *dictionary, uint32_t base, const struct label *labels, size_t count,
			     uint32_t *set);
struct error *foreign_too_many_labels(void);
/* Gives these labels to the samples from `first` on. */
struct error *foreign_relabel(struct foreign *foreign, size_t first, const struct label *labels, size_t count);

/* Settles the type's name and unit, so that what different tools call by one name can be added up. */
struct error *foreign_type(struct foreign *foreign, const char *name, const char *unit, struct foreign_type *type);
/* Fills in the sample's type. Its value may be negative. */
struct error *foreign_add_sample(struct foreign *foreign, struct foreign_type type, struct sample sample);
/* Widens the batch to this time, and puts the samples from `first` on at its last moment. */
void foreign_place(struct foreign *foreign, size_t first, int64_t start_ns, int64_t end_ns);
