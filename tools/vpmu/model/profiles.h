/* The processors that the model can be. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum vpmu_vendor {
	VPMU_INTEL,
	VPMU_AMD,
	VPMU_HYGON,
};

enum vpmu_trait {
	VPMU_FULL_WIDTH = 1 << 0,
	VPMU_FREEZE = 1 << 1,
	VPMU_LEAF_23 = 1 << 2,
	VPMU_HYBRID = 1 << 3,            /* odd CPUs are efficiency cores */
	VPMU_LATE_UNMASK = 1 << 4,       /* unmasking LVTPC too early repeats the PMI */
	VPMU_COUNTER_EXTENSION = 1 << 5, /* AMD's PerfCtrCore */
	VPMU_IBS = 1 << 6,
	VPMU_IBS_ZEN4 = 1 << 7,
	VPMU_IBS_FETCH_NEEDS_EDGE = 1 << 8, /* families 16h to 18h */
	VPMU_IBS_ZERO_FETCHES = 1 << 9,     /* erratum 1197 */
};

struct vpmu_profile {
	const char *name;
	const char *description;
	enum vpmu_vendor vendor;
	unsigned family, model;
	unsigned version; /* on AMD, 2 is PerfMonV2 */
	unsigned general; /* how many counters */
	unsigned fixed;   /* a bitmap */
	unsigned width;
	unsigned traits;
	unsigned pebs_format; /* 0: no PEBS */
	unsigned latency;     /* instructions from an overflow to its interrupt */
	unsigned pmi_cost;    /* nanoseconds */
};

/* Ends with an entry that has no name. The first is the default. */
extern const struct vpmu_profile vpmu_profiles[];

/* NULL if there is none. */
const struct vpmu_profile *vpmu_find_profile(const char *name);
