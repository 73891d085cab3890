#include "analysis/noise.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "model/vocabulary.h"

/* A smaller common divisor comes from rounding, or from chance. */
#define MIN_PERIOD 10000
/* The agent's, which is the longest default: it errs towards calling a change noise. */
#define ASSUMED_CPU_PERIOD_NS (SECOND_NS / 19)

static int64_t common_divisor(const struct profile *profile)
{
	int64_t divisor = 0;
	vec_each(row, &profile->rows) {
		for (int64_t other = row->value, rest; other; divisor = other, other = rest)
			rest = divisor % other;
		if (divisor < MIN_PERIOD)
			break;
	}
	return divisor;
}

static bool is_of_type(const struct profile *profile, const char *type)
{
	return !strcmp(dictionary_text(&profile->dictionary, profile->type), type);
}

const char *noise_counting_type(const struct profile *profile)
{
	static const char *const pairs[][2] = {
		{ TYPE_GPU, TYPE_GPU_CALLS },		{ TYPE_GPU_BYTES, TYPE_GPU_CALLS },
		{ TYPE_GPU_SYNC, TYPE_GPU_SYNC_CALLS }, { "cycles", "samples" },
		{ "instructions", "samples" },		{ "delay", "contentions" },
	};
	for (size_t i = 0; i < COUNT_OF(pairs); i++)
		if (is_of_type(profile, pairs[i][0]))
			return pairs[i][1];
	return NULL;
}

bool noise_needs_own_count(const struct profile *profile)
{
	return is_of_type(profile, TYPE_CPU) && common_divisor(profile) < MIN_PERIOD;
}

static uint64_t key_of(struct translator *ids, const struct profile_row *row)
{
	return (uint64_t)translate_label_set(ids, row->labels) << 32 | translate_stack(ids, row->stack);
}

/*
 * A row whose events were not counted is taken as one event, which errs towards noise. A sample of CPU time that is
 * longer than the assumed period is a sum, as in other tools' profiles.
 */
static struct sample_size counted_size(const struct profile *profile, const struct profile *events)
{
	CLEANUP(dictionary_release) struct dictionary both;
	dictionary_init(&both);
	CLEANUP(translator_release) struct translator event_ids = translator_between(&events->dictionary, &both);
	CLEANUP(translator_release) struct translator own_ids = translator_between(&profile->dictionary, &both);
	CLEANUP(map_release) struct map counts = { 0 };
	vec_each(row, &events->rows)
		map_put(&counts, key_of(&event_ids, row))->number += row->value;
	double *periods = memory_new(profile->rows.count, sizeof(*periods)), samples = 0;
	double longest = is_of_type(profile, TYPE_CPU) ? ASSUMED_CPU_PERIOD_NS : INFINITY, assumed = 0;
	vec_each(row, &profile->rows) {
		double seen = (double)(map_put(&counts, key_of(&own_ids, row))->number ?: 1);
		double count = fmax(seen, (double)row->value / longest);
		periods[row - profile->rows.items] = (double)row->value / count;
		samples += count;
		assumed += count - seen;
	}
	return (struct sample_size){ (double)profile->total / samples,
				     assumed > samples / 2 ? SAMPLES_ASSUMED : SAMPLES_COUNTED, periods };
}

struct sample_size noise_sample_size(const struct profile *profile, const struct profile *events)
{
	if (events && events->total && profile->total)
		return counted_size(profile, events);
	int64_t divisor = common_divisor(profile);
	if (divisor >= MIN_PERIOD)
		return (struct sample_size){ (double)divisor, SAMPLES_BY_PERIOD };
	if (is_of_type(profile, "samples") || is_of_type(profile, TYPE_GPU_STALL) ||
	    is_of_type(profile, TYPE_GPU_CALLS) || is_of_type(profile, TYPE_GPU_SYNC_CALLS))
		return (struct sample_size){ 1, SAMPLES_COUNTED };
	if (!strcmp(dictionary_text(&profile->dictionary, profile->unit), UNIT_NANOSECONDS))
		return (struct sample_size){ is_of_type(profile, TYPE_CPU) ? ASSUMED_CPU_PERIOD_NS : MILLISECOND_NS,
					     SAMPLES_ASSUMED };
	int64_t smallest = MAX(profile->total, 1);
	vec_each(row, &profile->rows)
		smallest = MIN(smallest, row->value);
	return (struct sample_size){ (double)smallest, SAMPLES_ASSUMED };
}

static double surprise(double seen, double expected)
{
	return seen > 0 && expected > 0 ? seen * log(seen / expected) : 0;
}

double noise_evidence_of_amounts(struct sample_count before, struct sample_count after)
{
	double rate = (before.part + after.part) / (before.whole + after.whole);
	return surprise(before.part, rate * before.whole) + surprise(after.part, rate * after.whole);
}

double noise_evidence_of_shares(struct sample_count before, struct sample_count after)
{
	struct sample_count before_rest = { before.whole - before.part, before.whole };
	struct sample_count after_rest = { after.whole - after.part, after.whole };
	return noise_evidence_of_amounts(before, after) + noise_evidence_of_amounts(before_rest, after_rest);
}

double noise_threshold(size_t tests)
{
	return log(2 * (double)MAX(tests, 1) / NOISE_FALSE_ALARM_RATE);
}
