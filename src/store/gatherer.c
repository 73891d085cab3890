#include "store/gatherer.h"

#include <string.h>

#include "analysis/rare_stacks.h"

/* What is yet to be added to the profile, and under which labels. */
struct __attribute__((packed)) pending_sum {
	int64_t value;
	uint32_t labels;
};

struct gatherer gatherer_into(struct profile *profile, const struct dictionary *stacks)
{
	return (struct gatherer){ profile, profile_translator(profile, stacks),
				  memory_new(stacks->stacks.count, sizeof(struct pending_sum)) };
}

struct gatherer gatherer_by_number(struct profile *profile, const struct dictionary *stacks,
				   const sampled_stacks *sampled)
{
	return (struct gatherer){ profile, profile_translator(profile, stacks),
				  memory_new(sampled->count, sizeof(struct pending_sum)), sampled };
}

static bool is_over_limit(const struct profile *profile, size_t limit)
{
	return MAX(profile->dictionary.stacks.count, profile->rows.count) > limit;
}

struct error *gatherer_limit_error(void)
{
	return error_new(ERROR_USAGE, "the selection is over the limit of %d stacks: narrow its time or its labels",
			 GATHER_MAX_STACKS);
}

static struct error *make_room(struct gatherer *gatherer)
{
	struct profile *profile = gatherer->profile;
	if (profile->detail == PROFILE_FUNCTIONS) {
		profile_fold_rare_stacks(profile, GATHER_MAX_STACKS / 4);
		memset(gatherer->ids.stacks, 0, gatherer->ids.stack_room * sizeof(*gatherer->ids.stacks));
	}
	if (!is_over_limit(profile, GATHER_MAX_STACKS * 3 / 4) && profile->dictionary.frames.count < GATHER_MAX_STACKS)
		return NULL;
	return gatherer_limit_error();
}

static struct error *flush(struct gatherer *gatherer, uint32_t stack)
{
	struct pending_sum *sum = &gatherer->pending[stack];
	uint32_t id = gatherer->sampled ? gatherer->sampled->items[stack] : stack;
	profile_add(gatherer->profile, sum->labels, translate_stack(&gatherer->ids, id), sum->value);
	sum->value = 0;
	return is_over_limit(gatherer->profile, GATHER_MAX_STACKS) ? make_room(gatherer) : NULL;
}

struct error *gatherer_add(struct gatherer *gatherer, uint32_t labels, const row_list *rows)
{
	vec_each(row, rows) {
		struct pending_sum *sum = &gatherer->pending[row->stack];
		if (sum->labels != labels && sum->value)
			TRY(flush(gatherer, row->stack));
		int64_t value = sum->value;
		value_add(&value, row->value);
		*sum = (struct pending_sum){ value, labels };
	}
	return NULL;
}

struct error *gatherer_finish(struct gatherer *gatherer)
{
	size_t count = gatherer->sampled ? gatherer->sampled->count : gatherer->ids.from->stacks.count;
	for (size_t stack = 0; stack < count; stack++)
		if (gatherer->pending[stack].value)
			TRY(flush(gatherer, stack));
	return NULL;
}

void gatherer_release(struct gatherer *gatherer)
{
	translator_release(&gatherer->ids);
	free(TAKE(gatherer->pending));
}
