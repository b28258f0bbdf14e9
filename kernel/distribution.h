/* Any number of values in fixed space: exact below 128, and to within a 64th above. */
#pragma once

#include "kernel/base.h"

#define DISTRIBUTION_STEP_BITS 6
#define DISTRIBUTION_VALUE_BITS 32
#define DISTRIBUTION_BUCKETS \
	((DISTRIBUTION_VALUE_BITS - DISTRIBUTION_STEP_BITS + 1) << DISTRIBUTION_STEP_BITS)

/* All zeroes is empty. It takes 7 KB. */
struct distribution {
	uint64_t count, least, most;
	uint32_t buckets[DISTRIBUTION_BUCKETS];
};

/* Cheap enough for a handler, if nothing else adds to the same one. */
void distribution_add(struct distribution *distribution, uint64_t value);
/* The value that so many percent do not exceed. 0 if there are none. */
uint64_t distribution_percentile(const struct distribution *distribution, unsigned percent);
/* The `buckets` value of a histogram record. */
void distribution_describe(const struct distribution *distribution, char *text, size_t size);
