#include "analysis/diff.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

/* Something with fewer samples on both sides together is not tested, and so does not raise the bar for the rest. */
#define MIN_TESTED_SAMPLES 5

/* Where the part of a native name ends that the next build will have too. */
static size_t lasting_size(const char *name)
{
	static const char *const suffixes[] = { ".isra.", ".constprop.", ".part.", ".llvm.", ".lto_priv.", ".cold" };
	static const char hexadecimal[] = "0123456789abcdef";
	const char *end = name + strlen(name), *found;
	for (size_t i = 0; i < COUNT_OF(suffixes); i++)
		if ((found = strstr(name, suffixes[i])) && found > name)
			end = MIN(end, found);
	if ((found = strstr(name, " [clone ")) && found > name)
		end = MIN(end, found);
	/* Rust's hash of a function. */
	if (end - name > 19 && text_starts_with(end - 19, "::h") && strspn(end - 16, hexadecimal) == 16)
		end -= 19;
	return end - name;
}

/* Code with no symbol is named by its address, which says nothing across builds: all of a file's counts as one. */
static uint32_t lasting_name(struct dictionary *to, const char *name)
{
	const char *address = strstr(name, "0x");
	bool ends_in_address = address && address[2] && !address[2 + strspn(address + 2, "0123456789abcdef")];
	if (ends_in_address && (address == name || strchr("+@", address[-1]))) {
		int size = address == name ? 0 : (int)(address - name - 1);
		CLEANUP(freep) char *file = text_format("[unnamed%s%.*s]", size ? " in " : "", size, name);
		return dictionary_string(to, file);
	}
	return dictionary_string_sized(to, name, lasting_size(name));
}

struct merger {
	struct profile *merged;
	struct map files[FRAME_KIND_COUNT]; /* the path that stands for a name and what tells its namesakes apart */
};

static uint32_t merge_frame(struct merger *merger, const struct dictionary *from, const struct frame *frame)
{
	struct dictionary *to = &merger->merged->dictionary;
	const char *name = dictionary_text(from, frame->name), *file = dictionary_text(from, frame->file);
	bool is_compiled = frame->kind == FRAME_NATIVE || frame->kind == FRAME_KERNEL;
	bool is_script = frame->kind == FRAME_PYTHON || frame->kind == FRAME_JS;
	struct frame merged = { .kind = frame->kind, .line = frame->line };
	merged.name = is_compiled ? lasting_name(to, name) : dictionary_string(to, name);
	uint32_t module = is_script ? dictionary_string(to, text_base_name(file)) : 0;
	uint64_t *path = &map_put(&merger->files[frame->kind], (uint64_t)merged.name << 32 | module)->number;
	*path = *path ?: dictionary_string(to, file) + 1;
	merged.file = *path - 1;
	return dictionary_frame(to, &merged);
}

static const char *process_of(const struct profile *profile, const struct profile_row *row)
{
	return dictionary_label_value(&profile->dictionary, row->labels, "process");
}

static const char *sole_process(const struct profile *profile)
{
	const char *name = process_of(profile, profile->rows.items);
	vec_each(row, &profile->rows)
		if (strcmp(process_of(profile, row), name))
			return NULL;
	return name;
}

/* Rows are not summed, so each side keeps its own. A `process` replaces theirs. */
static void merge_side(struct merger *merger, const struct profile *profile, const char *process)
{
	const struct dictionary *from = &profile->dictionary;
	struct dictionary *to = &merger->merged->dictionary;
	CLEANUP(freep) uint32_t *frames = memory_new(from->frames.count, sizeof(*frames));
	CLEANUP(freep) uint32_t *stacks = memory_new(from->stacks.count, sizeof(*stacks));
	CLEANUP(freep) uint32_t *labels = memory_new(from->label_sets.count, sizeof(*labels));
	for (size_t id = 1; id < from->frames.count; id++)
		frames[id] = merge_frame(merger, from, &from->frames.items[id]);
	for (size_t id = 1; id < from->stacks.count; id++)
		stacks[id] = dictionary_stack(to, stacks[from->stacks.items[id].parent],
					      frames[from->stacks.items[id].frame]);
	vec_each(row, &profile->rows) {
		uint32_t *set = &labels[row->labels];
		*set = *set ?: dictionary_with_label(to, 0, "process", process ?: process_of(profile, row));
		vec_push(&merger->merged->rows, (struct profile_row){ *set, stacks[row->stack], row->value });
	}
}

/* With the other side's rows at zero, so that both trees have every call. */
static struct call_tree tree_of_rows(struct profile *merged, size_t first, const struct profile *side)
{
	vec_each(row, &merged->rows)
		row->value = 0;
	for (size_t i = 0; i < side->rows.count; i++)
		merged->rows.items[first + i].value = side->rows.items[i].value;
	return call_tree_of(merged);
}

/* A sum of events that come by chance varies by the sum of their squares. */
static void grow_variances(struct diff *diff, int side, size_t first)
{
	const struct profile *profile = diff->sides[side].profile;
	const double *periods = diff->sides[side].samples.row_periods;
	if (!periods)
		return;
	double sum = 0;
	for (size_t i = 0; i < profile->rows.count; i++)
		sum += (double)profile->rows.items[i].value * periods[i];
	double unit = diff->variance_units[side] = sum / 0x1p62;
	for (size_t i = 0; i < profile->rows.count; i++)
		diff->merged->rows.items[first + i].value =
			(int64_t)ceil((double)profile->rows.items[i].value * periods[i] / unit);
	diff->variances[side] = call_tree_of(diff->merged);
}

static void grow_trees(struct diff *diff)
{
	const struct profile *before = diff->sides[BEFORE].profile, *after = diff->sides[AFTER].profile;
	struct merger merger = { diff->merged = profile_new(PROFILE_FUNCTIONS, "", "") };
	/* Two builds of one program often have two names. */
	const char *process = sole_process(before) ? sole_process(after) : NULL;
	merge_side(&merger, after, process);
	merge_side(&merger, before, process);
	for (size_t kind = 0; kind < FRAME_KIND_COUNT; kind++)
		map_release(&merger.files[kind]);
	diff->trees[AFTER] = tree_of_rows(diff->merged, 0, after);
	grow_variances(diff, AFTER, 0);
	diff->trees[BEFORE] = tree_of_rows(diff->merged, after->rows.count, before);
	grow_variances(diff, BEFORE, after->rows.count);
}

/* What is compared: the self or total of a function, or the total of a call, at that place in the trees. */
struct subject {
	enum {
		FUNCTION_SELF,
		FUNCTION_TOTAL,
		CALL_TOTAL
	} measure;
	size_t place;
};

static double amount_in(const struct call_tree *tree, struct subject subject)
{
	if (subject.measure == CALL_TOTAL)
		return (double)tree->calls.items[subject.place].total;
	const struct function *function = &tree->functions.items[subject.place];
	return (double)(subject.measure == FUNCTION_SELF ? function->self : function->total);
}

static double variance_in(const struct diff *diff, int side, struct subject subject)
{
	if (!diff->sides[side].samples.row_periods)
		return amount_in(&diff->trees[side], subject) * diff->sides[side].samples.period;
	return amount_in(&diff->variances[side], subject) * diff->variance_units[side];
}

/*
 * The size of equal events that would vary as much as these do. A share also varies with all the rest, the more so the
 * larger it is. What one side lacks is taken to come in events of the other side's size.
 */
static double period_of(const struct diff *diff, int side, struct subject subject)
{
	if (!diff->sides[side].samples.row_periods)
		return diff->sides[side].samples.period;
	double part = amount_in(&diff->trees[side], subject), whole = (double)diff->sides[side].profile->total;
	int known = part ? side : !side;
	double own = variance_in(diff, known, subject) / amount_in(&diff->trees[known], subject);
	if (diff->is_absolute || part >= whole)
		return own;
	double all = variance_in(diff, side, (struct subject){ CALL_TOTAL, 0 });
	double rest = fmax(all - variance_in(diff, side, subject), 0) / (whole - part);
	return (own * (whole - part) + rest * part) / whole;
}

static struct sample_count count_of(const struct diff *diff, int side, struct subject subject)
{
	double period = period_of(diff, side, subject);
	return (struct sample_count){ amount_in(&diff->trees[side], subject) / period,
				      (diff->is_absolute ? 1 : (double)diff->sides[side].profile->total) / period };
}

static bool is_tested(const struct diff *diff, struct subject subject)
{
	return (amount_in(&diff->trees[BEFORE], subject) || amount_in(&diff->trees[AFTER], subject)) &&
	       count_of(diff, BEFORE, subject).part + count_of(diff, AFTER, subject).part >= MIN_TESTED_SAMPLES;
}

static struct change change_of(const struct diff *diff, struct subject subject, double threshold)
{
	double before = amount_in(&diff->trees[BEFORE], subject), after = amount_in(&diff->trees[AFTER], subject);
	double before_whole = (double)diff->sides[BEFORE].profile->total;
	double after_whole = diff->is_absolute ? before_whole : (double)diff->sides[AFTER].profile->total;
	double (*evidence)(struct sample_count, struct sample_count) =
		diff->is_absolute ? noise_evidence_of_amounts : noise_evidence_of_shares;
	return (struct change){
		100 * (after / after_whole - before / before_whole),
		is_tested(diff, subject) &&
			evidence(count_of(diff, BEFORE, subject), count_of(diff, AFTER, subject)) >= threshold,
	};
}

static int rank_of(struct change change)
{
	return !change.is_significant ? 2 : change.percent < 0;
}

/* Among a function and the callers that changed only through it, the function comes first. */
static int compare_changes(const void *left, const void *right)
{
	const struct function_change *a = left, *b = right;
	return COMPARE(rank_of(a->main), rank_of(b->main))	      ?:
	       COMPARE(fabs(b->main.percent), fabs(a->main.percent)) ?:
	       COMPARE(fabs(b->self.percent), fabs(a->self.percent)) ?:
									COMPARE(a->function, b->function);
}

static struct change larger_of(struct change a, struct change b)
{
	if (a.is_significant != b.is_significant)
		return a.is_significant ? a : b;
	return fabs(a.percent) > fabs(b.percent) ? a : b;
}

static void compare_functions(struct diff *diff)
{
	const struct function *before = diff->trees[BEFORE].functions.items;
	const struct function *after = diff->trees[AFTER].functions.items;
	size_t tests = 0;
	for (uint32_t id = 1; id < diff->trees[AFTER].functions.count; id++) {
		if (after[id].kind == FUNCTION_PROCESS || !(before[id].total || after[id].total))
			continue;
		vec_push(&diff->functions, (struct function_change){ id });
		tests += is_tested(diff, (struct subject){ FUNCTION_SELF, id }) +
			 is_tested(diff, (struct subject){ FUNCTION_TOTAL, id });
	}
	double threshold = noise_threshold(tests);
	vec_each(each, &diff->functions) {
		each->self = change_of(diff, (struct subject){ FUNCTION_SELF, each->function }, threshold);
		each->total = change_of(diff, (struct subject){ FUNCTION_TOTAL, each->function }, threshold);
		each->main = larger_of(each->self, each->total);
	}
	vec_sort(&diff->functions, compare_changes);
}

struct diff *diff_new(const struct diff_side sides[SIDE_COUNT], bool is_absolute)
{
	struct diff *diff = NEW(struct diff);
	*diff = (struct diff){ { sides[BEFORE], sides[AFTER] }, is_absolute };
	grow_trees(diff);
	compare_functions(diff);
	size_t tests = 0;
	for (size_t i = 0; i < diff->trees[AFTER].calls.count; i++)
		tests += is_tested(diff, (struct subject){ CALL_TOTAL, i });
	diff->call_threshold = noise_threshold(tests);
	return diff;
}

void diff_free(struct diff *diff)
{
	if (!diff)
		return;
	for (int side = 0; side < SIDE_COUNT; side++) {
		call_tree_release(&diff->trees[side]);
		call_tree_release(&diff->variances[side]);
	}
	vec_release(&diff->functions);
	profile_free(diff->merged);
	free(diff);
}

struct change diff_of_call(const struct diff *diff, size_t call)
{
	return change_of(diff, (struct subject){ CALL_TOTAL, call }, diff->call_threshold);
}
