#include "kernel/distribution.h"

#include "kernel/text.h"

#define STEPS BIT(DISTRIBUTION_STEP_BITS)

static unsigned highest_bit(uint64_t value)
{
	return 63 - __builtin_clzll(value);
}

static unsigned bucket_of(uint64_t value)
{
	value = MIN(value, LOW_BITS(DISTRIBUTION_VALUE_BITS));

	unsigned shift = highest_bit(value | STEPS) - DISTRIBUTION_STEP_BITS;

	return shift * STEPS + (value >> shift);
}

static uint64_t lowest_in(unsigned bucket)
{
	return bucket < STEPS ? bucket : (STEPS + bucket % STEPS) << (bucket / STEPS - 1);
}

void distribution_add(struct distribution *distribution, uint64_t value)
{
	if (!distribution->count++ || value < distribution->least)
		distribution->least = value;
	distribution->most = MAX(distribution->most, value);
	distribution->buckets[bucket_of(value)]++;
}

uint64_t distribution_percentile(const struct distribution *distribution, unsigned percent)
{
	uint64_t rank = (distribution->count * percent + 99) / 100;
	unsigned bucket = 0;

	for (uint64_t seen = distribution->buckets[0]; seen < rank;)
		seen += distribution->buckets[++bucket];
	return MAX(lowest_in(bucket), distribution->least);
}

void distribution_describe(const struct distribution *distribution, char *text, size_t size)
{
	uint64_t by_length[DISTRIBUTION_VALUE_BITS + 1] = {distribution->buckets[0]};

	for (unsigned bucket = 1; bucket <= bucket_of(distribution->most); bucket++)
		by_length[highest_bit(lowest_in(bucket)) + 1] += distribution->buckets[bucket];
	text[0] = '\0';
	for (unsigned length = 0; length < ARRAY_SIZE(by_length); length++)
		if (by_length[length])
			text_append(text, size, "%s%lu:%lu", text[0] ? "," : "", BIT(length) / 2,
				    by_length[length]);
}
