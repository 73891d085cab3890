/* Whether two sampled amounts differ by more than chance. docs/reference/diff.md states the method. */
#pragma once

#include "analysis/profile.h"

/* How often a comparison of two like profiles may find any change at all. */
#define NOISE_FALSE_ALARM_RATE 0.01

enum sample_basis {
	SAMPLES_BY_PERIOD, /* every value is a whole number of one period */
	SAMPLES_COUNTED,   /* another type, or the source, counts the same events */
	SAMPLES_ASSUMED,
};

/* Profiles hold sums, so the number of samples behind one has to be worked out. */
struct sample_size {
	double period; /* the value that one sample stands for, on average */
	enum sample_basis basis;
	double *row_periods; /* owned: the same for each row, where events differ in size; else NULL */
};

/* `events` is the same selection, counted in one of the two ways below, or NULL. */
struct sample_size noise_sample_size(const struct profile *profile, const struct profile *events);
/* The type that would say how many events lie behind the profile, or NULL if its own values do. */
const char *noise_counting_type(const struct profile *profile);
/* Whether it is CPU time with no one period, so that only a count of its own samples can say. */
bool noise_needs_own_count(const struct profile *profile);

/* The samples of one side: those of the thing in question, and all of them. */
struct sample_count {
	double part, whole;
};

/* These give half the G statistic. By Chernoff's bound, chance alone reaches x at most 2 exp(-x) of the time. */
double noise_evidence_of_shares(struct sample_count before, struct sample_count after);
/* Here `whole` is how many samples the side takes for each unit of value. */
double noise_evidence_of_amounts(struct sample_count before, struct sample_count after);
/* The evidence that one of so many tests needs, by Bonferroni's correction. */
double noise_threshold(size_t tests);
