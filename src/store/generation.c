#include "store/generation.h"

#include "model/dictionary_find.h"

struct generation *generation_new(int64_t id, int64_t opened_ns)
{
	struct generation *generation = NEW(struct generation);
	generation->id = id;
	generation->opened_ns = opened_ns;
	for (size_t role = 0; role < DICTIONARY_ROLES; role++) {
		dictionary_init(&generation->dictionaries[role]);
		generation->histories[role] = chunk_history_new();
	}
	return generation;
}

void generation_free(struct generation *generation)
{
	if (!generation)
		return;
	for (size_t role = 0; role < DICTIONARY_ROLES; role++) {
		dictionary_release(&generation->dictionaries[role]);
		chunk_history_release(&generation->histories[role]);
	}
	vec_release(&generation->stack_numbers);
	free(generation);
}

static uint32_t *number_of(struct generation *generation, uint32_t stack)
{
	while (generation->stack_numbers.count <= stack)
		vec_push(&generation->stack_numbers, 0);
	return &generation->stack_numbers.items[stack];
}

void generation_index(struct generation *generation)
{
	const sampled_stacks *sampled = &generation->histories[DICTIONARY_STACKS].sampled;
	for (size_t role = 0; role < DICTIONARY_ROLES; role++)
		dictionary_index(&generation->dictionaries[role]);
	for (size_t number = 1; number < sampled->count; number++)
		*number_of(generation, sampled->items[number]) = number;
}

size_t generation_memory_bytes(const struct generation *generation)
{
	size_t bytes = generation->stack_numbers.count * sizeof(uint32_t);
	for (size_t role = 0; role < DICTIONARY_ROLES; role++)
		bytes += dictionary_size_bytes(&generation->dictionaries[role]) +
			 callee_history_bytes(&generation->histories[role].callees) +
			 generation->histories[role].sampled.count * sizeof(uint32_t);
	return bytes;
}

static struct error *too_many_windows(void)
{
	return error_new(ERROR_LIMIT,
			 "the batch is over the limit of %d time windows, counting each 10 s of each "
			 "type: check its samples' times, or send it in parts",
			 BATCH_MAX_BLOCKS);
}

static struct error *sort_points(const struct batch *batch, struct packed_batch *packed)
{
	CLEANUP(map_release) struct map places = { 0 };
	vec_each(point, &batch->points) {
		int64_t window = point->time_ns / level_window_ns(LEVEL_DETAIL);
		uint64_t *place = &map_put(&places, window)->number;
		if (!*place) {
			vec_push(&packed->point_windows, (struct window_points){ window });
			*place = packed->point_windows.count;
		}
		if (packed->windows.count + *place > BATCH_MAX_BLOCKS)
			return too_many_windows();
		vec_push(&packed->point_windows.items[*place - 1].rows,
			 (struct point_row){ { point->metric, point->labels }, point_sum_of(point->value) });
	}
	return NULL;
}

struct error *packed_batch_sort(const struct batch *batch, struct packed_batch *packed)
{
	CLEANUP(map_release) struct map places = { 0 };
	vec_each(sample, &batch->samples) {
		if (!sample->value)
			continue;
		int64_t window = sample->time_ns / level_window_ns(LEVEL_DETAIL);
		uint64_t *place = &map_put(&places, (uint64_t)sample->type << 32 | window)->number;
		if (!*place) {
			vec_push(&packed->windows, (struct window_rows){ sample->type, window });
			*place = packed->windows.count;
		}
		if (*place > BATCH_MAX_BLOCKS)
			return too_many_windows();
		vec_push(&packed->windows.items[*place - 1].rows,
			 (struct profile_row){ sample->labels, sample->stack, sample->value });
	}
	return sort_points(batch, packed);
}

static bool find_string(const struct translator *ids, uint32_t *string)
{
	return !*string || (*string = ids->strings[*string]);
}

/* Tells the translator all that its target has already. Returns each stack's deepest such node, as the target's id. */
static uint32_t *match_stacks(struct translator *ids)
{
	const struct dictionary *from = ids->from;
	for (size_t id = 1; id < from->strings.count; id++)
		ids->strings[id] = dictionary_find_string(ids->to, dictionary_text(from, id));
	for (size_t id = 1; id < from->frames.count; id++) {
		struct frame frame = from->frames.items[id];
		if (find_string(ids, &frame.name) && find_string(ids, &frame.file) && find_string(ids, &frame.build_id))
			ids->frames[id] = dictionary_find_frame(ids->to, &frame);
	}
	uint32_t *anchors = memory_new(from->stacks.count, sizeof(*anchors));
	for (size_t id = 1; id < from->stacks.count; id++) {
		struct stack stack = from->stacks.items[id];
		if (!stack.parent || ids->stacks[stack.parent])
			ids->stacks[id] =
				dictionary_find_stack(ids->to, anchors[stack.parent], ids->frames[stack.frame]);
		anchors[id] = ids->stacks[id] ?: anchors[stack.parent];
	}
	return anchors;
}

/* Returns the number of each of the batch's stacks that has samples. New ones are added in the chunk's best order. */
static uint32_t *number_stacks(struct generation *generation, const struct batch *batch,
			       const struct packed_batch *packed)
{
	CLEANUP(translator_release)
	struct translator ids = translator_between(&batch->dictionary, &generation->dictionaries[DICTIONARY_STACKS]);
	CLEANUP(freep) uint32_t *anchors = match_stacks(&ids);
	CLEANUP(vec_release) row_list fresh = { 0 };
	uint32_t *numbers = memory_new(batch->dictionary.stacks.count, sizeof(*numbers));
	vec_each(window, &packed->windows) {
		vec_each(row, &window->rows) {
			if (row->stack && !(numbers[row->stack] = *number_of(generation, ids.stacks[row->stack])))
				vec_push(&fresh, (struct profile_row){ anchors[row->stack], row->stack });
		}
	}
	/* With its anchor as its labels, which is what rows are sorted by. */
	rows_merge(&fresh);
	sampled_stacks *sampled = &generation->histories[DICTIONARY_STACKS].sampled;
	vec_each(row, &fresh) {
		uint32_t stack = translate_stack(&ids, row->stack);
		numbers[row->stack] = *number_of(generation, stack) = sampled->count;
		vec_push(sampled, stack);
	}
	return numbers;
}

void generation_pack(struct generation *generation, const struct batch *batch, struct columns *columns,
		     struct packed_batch *packed)
{
	struct dictionary *dictionaries = generation->dictionaries;
	CLEANUP(translator_release)
	struct translator label_ids = translator_between(&batch->dictionary, &dictionaries[DICTIONARY_LABELS]);
	CLEANUP(freep) uint32_t *stack_numbers = number_stacks(generation, batch, packed);
	vec_each(window, &packed->windows) {
		vec_each(row, &window->rows) {
			row->labels = translate_label_set(&label_ids, row->labels);
			row->stack = stack_numbers[row->stack];
		}
		rows_merge(&window->rows);
	}
	vec_each(window, &packed->point_windows) {
		vec_each(row, &window->rows) {
			row->series.metric = translate_string(&label_ids, row->series.metric);
			row->series.labels = translate_label_set(&label_ids, row->series.labels);
		}
		point_rows_merge(&window->rows);
	}
	packed->origin = translate_label_set(&label_ids, batch->origin);
	vec_each(loss, &batch->losses)
		vec_push(&packed->losses, timed_loss_of(batch, loss, &label_ids));
	for (size_t role = 0; role < DICTIONARY_ROLES; role++) {
		dictionary_chunk_write(&dictionaries[role], &generation->histories[role], columns,
				       &packed->chunks[role]);
		generation->stored_bytes += (int64_t)packed->chunks[role].size;
	}
}

void packed_batch_release(struct packed_batch *packed)
{
	vec_each(window, &packed->windows)
		vec_release(&window->rows);
	vec_release(&packed->windows);
	vec_each(window, &packed->point_windows)
		vec_release(&window->rows);
	vec_release(&packed->point_windows);
	vec_release(&packed->losses);
	for (size_t role = 0; role < DICTIONARY_ROLES; role++)
		buffer_release(&packed->chunks[role]);
}
