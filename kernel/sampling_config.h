/* What to sample and how, with the names that options and the log use. */
#pragma once

#include "kernel/base.h"

enum source_kind {
	SOURCE_PMU,
	SOURCE_IBS_OP,
	SOURCE_IBS_FETCH,
	SOURCE_PEBS,
	SOURCE_TIMER,
	SOURCE_PROBE, /* A check's own handler; no option selects it. */
	SOURCE_COUNT,
};

#define CORE_SOURCES (BIT(SOURCE_PMU) | BIT(SOURCE_PEBS))

/* In the order of CPUID leaf 0xA's event bits. */
enum pmu_event {
	EVENT_CYCLES,
	EVENT_INSTRUCTIONS,
	EVENT_REF_CYCLES,
	EVENT_CACHE_REFERENCES,
	EVENT_CACHE_MISSES,
	EVENT_BRANCHES,
	EVENT_BRANCH_MISSES,
	EVENT_SLOTS,
	EVENT_COUNT,
};

enum throttle_policy {
	THROTTLE_WINDOW,
	THROTTLE_BUDGET,
	THROTTLE_ADAPTIVE
};

enum claim_policy {
	CLAIM_EVIDENCE,
	CLAIM_STRICT,
	CLAIM_CREDIT,
	CLAIM_BACK_TO_BACK,
	CLAIM_TIMEOUT,
	CLAIM_POLICY_COUNT,
};

enum delivery {
	DELIVERY_NMI,
	DELIVERY_IRQ
};
enum counter_choice {
	COUNTER_GENERAL,
	COUNTER_FIXED
};

#define RATE_MAX 10000000
#define HZ_MAX 10000
#define BATCH_MAX 2048

struct sampling_config {
	unsigned sources; /* Bits by enum source_kind. */
	enum pmu_event event;
	uint64_t period;   /* Events, or ns for the timer. 0 is short enough to throttle. */
	unsigned counters; /* How many core counters sample at once. */
	enum counter_choice counter;
	unsigned batch; /* PEBS records for each interrupt. */
	bool raw;       /* IBS samples carry all their registers. */
	unsigned rate, hz;
	enum throttle_policy throttle;
	unsigned budget_percent;
	enum claim_policy claim;
	enum delivery delivery;
};

#define SAMPLING_DEFAULTS                                     \
	((struct sampling_config){.sources = BIT(SOURCE_PMU), \
				  .counters = 1,              \
				  .batch = 1,                 \
				  .rate = 100000,             \
				  .hz = 250,                  \
				  .budget_percent = 25})

/* Each ends with NULL. */
extern const char *const source_names[];
extern const char *const event_names[];
extern const char *const throttle_names[];
extern const char *const claim_names[];
