/* Recordings, traces and profiles as a source: read once, and held in memory under one dictionary. */
#pragma once

#include "formats/any_file.h"
#include "store/source.h"

struct file_limits {
	size_t spans; /* past this many the shortest are left out, with a warning; 0 keeps none */
	/* For files from strangers, and otherwise 0: the size of each, and the memory and time that reading all takes.
	 */
	uint64_t expanded_bytes, read_bytes;
	int64_t read_ns;
	/* Instead of any_file_read_input(); may be NULL. */
	struct error *(*read)(struct input *input, batch_taker *take, void *context, char **warning);
};

/* An empty one. */
struct source *file_source_new(struct file_limits limits);

/*
 * A folder stands for the .klight files in it and in its folders. Logs a warning for each file that is cut off or
 * damaged. A batch that appears twice counts once.
 */
struct error *file_source_open(const char *const *paths, size_t count, struct source **source);
/* Spans take far more memory than samples, so they are kept only for whoever needs them. */
struct error *file_source_open_with_spans(const char *const *paths, size_t count, struct source **source);
struct error *file_source_open_within(const char *const *paths, size_t count, struct file_limits limits,
				      struct source **source);
/* Adds one more file, which is listed as `name`, to a source from these, before anybody reads it. */
struct error *file_source_add(struct source *source, const char *path, const char *name);
struct error *file_source_add_input(struct source *source, struct input *input, const char *name);
/* A source with the samples of one listed file, and all else of `source`, which it borrows. */
struct error *file_source_part(const struct source *source, const char *name, struct source **part);
/* Borrows `source`, and gives profiles in which each sample counts 1. NULL for a source that holds only sums. */
struct source *file_source_counting(const struct source *source);
