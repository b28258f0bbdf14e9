/* Built-in work whose true shares are known, and its flat profile. */
#pragma once

#include "kernel/options.h"

#define PROFILE_FUNCTIONS_MAX 32
/* Shares are in hundredths of a percent. */
#define PERCENT 100

enum part {
	PART_HALF,
	PART_INTERRUPTS_OFF,
	PART_QUARTER,
	PART_TENTH,
	PART_COUNT,
};

struct profile {
	/* The parts come first, in their order. The last line gathers what does not fit. */
	struct profile_line {
		const char *function;
		uint64_t samples, weight;
		uint64_t turns; /* That the part really made. */
	} lines[PROFILE_FUNCTIONS_MAX];
	unsigned line_count;
	uint64_t samples, weight, turns;
	uint64_t overwritten; /* Samples that came faster than they were read. */
	uint64_t nmis;
};

/* Samples the workload on the calling CPU. There must be no obstacle to the configuration. */
void profile_take(struct profile *profile, const struct sampling_config *config,
		  enum workload workload, uint64_t ns);

unsigned profile_share(const struct profile *profile, unsigned line);
unsigned profile_true_share(const struct profile *profile, unsigned line);
/* The most by which a part's share is off. */
unsigned profile_error(const struct profile *profile);
