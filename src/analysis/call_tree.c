#include "analysis/call_tree.h"

#include <string.h>

#define CYCLES_AT_ONCE 16

/* Where a stack was last found. Rows are added process by process, so one answer for each stack is enough. */
struct stack_call {
	uint32_t process_call;
	uint32_t call; /* 0 until found */
};

struct builder {
	const struct dictionary *dictionary;
	struct call_tree *tree;
	uint32_t *frame_functions;		       /* by frame */
	struct map function_ids[FUNCTION_PROCESS + 1]; /* for each kind, by name and file */
	struct map children;			       /* by parent call and function */
	struct stack_call *stack_calls;		       /* by stack */
};

static uint32_t find_function(struct builder *builder, uint32_t kind, uint32_t name, uint32_t file)
{
	uint64_t *id = &map_put(&builder->function_ids[kind], (uint64_t)name << 32 | file)->number;
	if (!*id) {
		*id = builder->tree->functions.count;
		vec_push(&builder->tree->functions,
			 (struct function){
				 .name = name ? dictionary_text(builder->dictionary, name) : "[unknown]",
				 .file = dictionary_text(builder->dictionary, file),
				 .kind = kind,
			 });
	}
	return *id;
}

/* As in a dictionary, a call that directly follows its parent needs no place in the hash table. */
static uint32_t find_child(struct builder *builder, uint32_t parent, uint32_t function)
{
	const struct call *calls = builder->tree->calls.items;
	uint32_t next = parent + 1, id = builder->tree->calls.count;
	if (next < id && calls[next].parent == parent && calls[next].function == function)
		return next;
	if (next < id) {
		uint64_t *known = &map_put(&builder->children, (uint64_t)parent << 32 | function)->number;
		if (*known)
			return *known;
		*known = id;
	}
	vec_push(&builder->tree->calls, (struct call){ .parent = parent, .function = function });
	return id;
}

static uint32_t find_process_call(struct builder *builder, uint32_t set)
{
	size_t count;
	const struct label *labels = dictionary_labels(builder->dictionary, set, &count);
	for (size_t i = 0; i < count; i++)
		if (!strcmp(dictionary_text(builder->dictionary, labels[i].key), "process"))
			return find_child(builder, 0, find_function(builder, FUNCTION_PROCESS, labels[i].value, 0));
	return 0;
}

static uint32_t find_stack_call(struct builder *builder, uint32_t process_call, uint32_t stack)
{
	const struct stack *stacks = builder->dictionary->stacks.items;
	struct stack_call *known = builder->stack_calls;
	uint32_t missing[STACK_MAX_FRAMES];
	size_t count = 0;
	for (; stack && count < STACK_MAX_FRAMES; stack = stacks[stack].parent) {
		if (known[stack].call && known[stack].process_call == process_call)
			break;
		missing[count++] = stack;
	}
	uint32_t call = stack ? known[stack].call : process_call;
	while (count--) {
		call = find_child(builder, call, builder->frame_functions[stacks[missing[count]].frame]);
		known[missing[count]] = (struct stack_call){ process_call, call };
	}
	return call;
}

/* The time spent in and under each line, by function and line. */
static struct map sum_lines(const struct builder *builder, const struct profile *profile)
{
	const struct dictionary *dictionary = builder->dictionary;
	CLEANUP(freep) int64_t *totals = memory_new(dictionary->stacks.count, sizeof(*totals));
	struct map lines = { 0 };
	vec_each(row, &profile->rows)
		value_add(&totals[row->stack], row->value);
	for (size_t id = dictionary->stacks.count - 1; id; id--) {
		struct stack stack = dictionary->stacks.items[id];
		uint32_t line = dictionary->frames.items[stack.frame].line;
		value_add(&totals[stack.parent], totals[id]);
		if (line) {
			uint64_t key = (uint64_t)builder->frame_functions[stack.frame] << 32 | line;
			value_add((int64_t *)&map_put(&lines, key)->number, totals[id]);
		}
	}
	return lines;
}

static void choose_lines(const struct builder *builder, const struct profile *profile)
{
	CLEANUP(map_release) struct map lines = sum_lines(builder, profile);
	CLEANUP(freep) uint64_t *hottest = memory_new(builder->tree->functions.count, sizeof(*hottest));
	map_each(entry, &lines) {
		uint32_t id = entry->key >> 32, line = (uint32_t)entry->key;
		struct function *function = &builder->tree->functions.items[id];
		if (entry->value.number > hottest[id] ||
		    (entry->value.number == hottest[id] && line < function->line)) {
			hottest[id] = entry->value.number;
			function->line = line;
		}
	}
}

/* The places of the rows, with those of one label set together. */
static uint32_t *group_rows(const struct profile *profile)
{
	size_t sets = profile->dictionary.label_sets.count;
	CLEANUP(freep) uint32_t *starts = memory_new(sets + 1, sizeof(*starts));
	uint32_t *order = memory_new(profile->rows.count, sizeof(*order));
	vec_each(row, &profile->rows)
		starts[row->labels + 1]++;
	for (size_t set = 1; set < sets; set++)
		starts[set] += starts[set - 1];
	vec_each(row, &profile->rows)
		order[starts[row->labels]++] = row - profile->rows.items;
	return order;
}

static void add_rows(struct builder *builder, const struct profile *profile)
{
	CLEANUP(freep) uint32_t *order = group_rows(profile);
	uint32_t labels = 0, process_call = 0;
	builder->stack_calls = memory_new(builder->dictionary->stacks.count, sizeof(*builder->stack_calls));
	for (size_t i = 0; i < profile->rows.count; i++) {
		const struct profile_row *row = &profile->rows.items[order[i]];
		if (row->labels != labels)
			process_call = find_process_call(builder, labels = row->labels);
		uint32_t call = find_stack_call(builder, process_call, row->stack);
		value_add(&builder->tree->calls.items[call].self, row->value);
		value_add(&builder->tree->calls.items[call].total, row->value);
	}
	free(TAKE(builder->stack_calls));
}

/* Leaves the calls in the order in which they were found, so each comes after its parent. */
static void find_calls(struct call_tree *tree, const struct profile *profile)
{
	const struct dictionary *dictionary = &profile->dictionary;
	CLEANUP(freep) uint32_t *frame_functions = memory_new(dictionary->frames.count, sizeof(uint32_t));
	struct builder builder = { .dictionary = dictionary, .tree = tree, .frame_functions = frame_functions };
	for (size_t id = 1; id < dictionary->frames.count; id++) {
		const struct frame *frame = &dictionary->frames.items[id];
		frame_functions[id] = find_function(&builder, frame->kind, frame->name, frame->file);
	}
	add_rows(&builder, profile);
	for (size_t kind = 0; kind < COUNT_OF(builder.function_ids); kind++)
		map_release(&builder.function_ids[kind]);
	map_release(&builder.children);
	choose_lines(&builder, profile);
}

static int compare_names(const struct function *a, const struct function *b)
{
	return strcmp(a->name, b->name) ?: COMPARE(a->kind, b->kind) ?: strcmp(a->file, b->file);
}

static int compare_calls(const void *left, const void *right, void *context)
{
	const struct call_tree *tree = context;
	const struct call *a = &tree->calls.items[*(const uint32_t *)left];
	const struct call *b = &tree->calls.items[*(const uint32_t *)right];
	return compare_names(&tree->functions.items[a->function], &tree->functions.items[b->function]);
}

/* Where each call belongs, depth first. The caller frees the array. */
static uint32_t *find_places(struct call_tree *tree)
{
	const struct call *calls = tree->calls.items;
	size_t count = tree->calls.count;
	/* Call i's children are from children[starts[i]] to before children[starts[i + 1]]. */
	CLEANUP(freep) uint32_t *starts = memory_new(count + 2, sizeof(*starts));
	CLEANUP(freep) uint32_t *children = memory_new(count, sizeof(*children));
	uint32_t *places = memory_new(count, sizeof(*places));
	for (size_t id = 1; id < count; id++)
		starts[calls[id].parent + 2]++;
	for (size_t id = 2; id < count + 2; id++)
		starts[id] += starts[id - 1];
	for (size_t id = 1; id < count; id++)
		children[starts[calls[id].parent + 1]++] = id;
	for (size_t id = 0; id < count; id++) {
		if (starts[id + 1] - starts[id] > 1)
			qsort_r(children + starts[id], starts[id + 1] - starts[id], sizeof(*children), compare_calls,
				tree);
		for (uint32_t at = starts[id], place = places[id] + 1; at < starts[id + 1]; at++) {
			places[children[at]] = place;
			place += calls[children[at]].descendants + 1;
		}
	}
	return places;
}

/* In place, since a large tree is most of a query's memory. Several cycles go round at once, to share their waits for
 * it. */
static void order_depth_first(struct call_tree *tree)
{
	CLEANUP(freep) uint32_t *places = find_places(tree);
	struct call *calls = tree->calls.items;
	vec_each(call, &tree->calls)
		call->parent = places[call->parent];
	for (size_t first = 0; first < tree->calls.count; first += places[first] == first) {
		size_t end = places[first] == first ? first : MIN(first + CYCLES_AT_ONCE, tree->calls.count);
		for (size_t id = first; id < end; id++) {
			uint32_t place = places[id];
			struct call displaced = calls[place];
			calls[place] = calls[id];
			calls[id] = displaced;
			places[id] = places[place];
			places[place] = place;
		}
	}
}

static void sum_functions(struct call_tree *tree)
{
	CLEANUP(freep) size_t *counted_until = memory_new(tree->functions.count, sizeof(*counted_until));
	for (size_t i = 0; i < tree->calls.count; i++) {
		const struct call *call = &tree->calls.items[i];
		struct function *function = &tree->functions.items[call->function];
		value_add(&function->self, call->self);
		if (i >= counted_until[call->function]) {
			value_add(&function->total, call->total);
			counted_until[call->function] = i + call->descendants + 1;
		}
	}
}

struct call_tree call_tree_of(const struct profile *profile)
{
	struct call_tree tree = { 0 };
	vec_push(&tree.functions, (struct function){ .name = "all", .file = "", .kind = FRAME_NOTE });
	vec_push(&tree.calls, (struct call){ 0 });
	find_calls(&tree, profile);
	for (struct call *call = tree.calls.items + tree.calls.count - 1; call > tree.calls.items; call--) {
		value_add(&tree.calls.items[call->parent].total, call->total);
		tree.calls.items[call->parent].descendants += call->descendants + 1;
	}
	order_depth_first(&tree);
	sum_functions(&tree);
	return tree;
}

void call_tree_release(struct call_tree *tree)
{
	vec_release(&tree->functions);
	vec_release(&tree->calls);
}

static int compare_costs(const void *left, const void *right)
{
	const struct function *a = *(const struct function *const *)left, *b = *(const struct function *const *)right;
	return COMPARE(b->self, a->self) ?: COMPARE(b->total, a->total) ?: compare_names(a, b);
}

function_list call_tree_top(const struct call_tree *tree)
{
	function_list top = { 0 };
	vec_each(function, &tree->functions)
		if (function != tree->functions.items && function->kind != FUNCTION_PROCESS && function->total)
			vec_push(&top, function);
	vec_sort(&top, compare_costs);
	return top;
}

const char *function_kind_name(const struct function *function)
{
	return function->kind == FUNCTION_PROCESS ? "process" : frame_kind_name(function->kind);
}
