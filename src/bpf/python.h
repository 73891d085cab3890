/* The Python walk, which sends each code object's names the first time that it meets it. */
#pragma once

#include "bpf/output.h"

/* Returns the size copied, cut to `limit`; or -1, as when the page is swapped out. */
UNWIND_INLINE int64_t copy_span(void *out, uint64_t limit, struct python_span span)
{
	uint64_t size = span.size_bytes;
	OPAQUE(size);
	if (size > limit)
		size = limit;
	OPAQUE(size);
	return read_user(out, size, span.address) ? (int64_t)size : -1;
}

UNWIND_INLINE void define_code(void *context, const struct python_layout *layout, uint64_t key,
			       const struct python_code_fields *fields)
{
	struct python_code_record *record = element(&code_scratches, 0);
	if (!record)
		return;
	record->kind = RECORD_PYTHON_CODE;
	record->key = key;
	record->first_line = fields->first_line;
	record->lines_format = layout->lines_format;

	struct python_span span = python_string_span(NULL, layout, fields->objects.qualified_name);
	int64_t size = copy_span(record->name, sizeof(record->name), span);
	if (size <= 0)
		return;
	record->name_size = size;
	record->name_width = span.width_bytes;
	FORGET_MEMORY();

	span = python_string_span(NULL, layout, fields->objects.file);
	if ((size = copy_span(record->file, sizeof(record->file), span)) < 0)
		return;
	record->file_size = size;
	record->file_width = span.width_bytes;
	FORGET_MEMORY();

	if ((size = copy_span(record->lines, sizeof(record->lines),
			      python_bytes_span(NULL, layout, fields->objects.lines))) < 0)
		return;
	record->lines_size = size;
	/* Rounded up in words, since old verifiers lose the bound under a mask. */
	uint64_t words = (offsetof(struct python_code_record, lines) + size + 7) / sizeof(uint64_t);
	OPAQUE(words);
	/* Marked only once it is in the ring, so that no other CPU's sample can get there first. */
	if (output(context, record, words * sizeof(uint64_t), false))
		mark_code_known(key);
}

/* Adds one item. False when the walk has ended. */
UNWIND_INLINE bool python_step(void *context, struct scratch *scratch, const struct process_entry *process)
{
	struct python_item item;
	enum python_step result = python_walk_step(&(struct unwind_memory){ process, scratch, true },
						   &process->python_layout, &scratch->python, &item);
	if (result != PYTHON_MORE) {
		scratch->sample.python_end = result == PYTHON_DONE ? WALK_WHOLE : WALK_BROKEN;
		return false;
	}
	if (item.code) {
		struct python_code_fields fields;
		uint64_t key = python_code_key(NULL, &process->python_layout, item.code, process->python_seed, &fields);
		if (!key) {
			scratch->sample.python_end = WALK_BROKEN;
			return false;
		}
		if (!is_code_known(key))
			define_code(context, &process->python_layout, key, &fields);
		item.code = key;
	}
	push_words(scratch, item.code, item.position);
	scratch->sample.python_count++;
	FORGET_MEMORY();
	return true;
}
