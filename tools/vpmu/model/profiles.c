#include "profiles.h"

#include <string.h>

#define MODERN (VPMU_FULL_WIDTH | VPMU_FREEZE)
#define INTEL(model_, version_, general_, fixed_)                                    \
	.vendor = VPMU_INTEL, .family = 6, .model = (model_), .version = (version_), \
	.general = (general_), .fixed = (fixed_)
/* An AMD interrupt is slow enough to arrive after another one has served its overflow. */
#define AMD(vendor_, family_, model_, version_, general_)                                   \
	.vendor = (vendor_), .family = (family_), .model = (model_), .version = (version_), \
	.general = (general_), .width = 48, .latency = 24
#define ZEN VPMU_COUNTER_EXTENSION

const struct vpmu_profile vpmu_profiles[] = {
	{"intel", "Intel version 2 with full-width writes", INTEL(0x1a, 2, 4, 0x7), .width = 48,
	 .traits = MODERN},
	{"intel-v1", "Intel version 1: no fixed counters, no global registers (Yonah)",
	 INTEL(0x0e, 1, 2, 0), .width = 40},
	{"intel-v2-legacy", "Intel version 2 without full-width writes (Core 2)",
	 INTEL(0x17, 2, 2, 0x7), .width = 40, .traits = VPMU_FREEZE},
	{"intel-v3", "Intel version 3; unmasking early repeats the PMI (Haswell)",
	 INTEL(0x3c, 3, 4, 0x7), .width = 48, .traits = MODERN | VPMU_LATE_UNMASK},
	{"intel-v4", "Intel version 4: streamlined freeze, status set, in-use register (Skylake)",
	 INTEL(0x5e, 4, 4, 0x7), .width = 48, .traits = MODERN | VPMU_LATE_UNMASK},
	{"intel-v5", "Intel version 5: a bitmap of fixed counters, top-down slots (Ice Lake)",
	 INTEL(0x6a, 5, 8, 0xf), .width = 48, .traits = MODERN},
	{"intel-v6", "Intel version 6: leaf 0x23, a gap among the fixed counters, MSRs from 0x1900",
	 INTEL(0xcc, 6, 10, 0x77), .width = 48, .traits = MODERN | VPMU_LEAF_23},
	{"intel-hybrid", "Even CPUs have 8 + 4 counters and odd ones 6 + 3 (Meteor Lake)",
	 INTEL(0xaa, 5, 8, 0xf), .width = 48, .traits = MODERN | VPMU_LEAF_23 | VPMU_HYBRID},
	{"intel-e-core", "An efficiency-core server, known to overcount (Sierra Forest)",
	 INTEL(0xaf, 5, 8, 0x7), .width = 48, .traits = MODERN},
	{"intel-slow", "Intel version 2 as under KVM: a PMI costs 20 microseconds, no freeze",
	 INTEL(0x1a, 2, 4, 0x7), .width = 48, .traits = VPMU_FULL_WIDTH, .pmi_cost = 20000},
	{"pebs1", "PEBS record format 1 (Nehalem)", INTEL(0x1a, 3, 4, 0x7), .width = 48,
	 .traits = VPMU_FREEZE, .pebs_format = 1},
	{"pebs2", "PEBS record format 2 (Haswell)", INTEL(0x3c, 3, 4, 0x7), .width = 48,
	 .traits = MODERN | VPMU_LATE_UNMASK, .pebs_format = 2},
	{"pebs3", "PEBS record format 3 (Skylake)", INTEL(0x5e, 4, 4, 0x7), .width = 48,
	 .traits = MODERN | VPMU_LATE_UNMASK, .pebs_format = 3},
	{"pebs4", "Adaptive PEBS, format 4 (Ice Lake)", INTEL(0x6a, 5, 8, 0xf), .width = 48,
	 .traits = MODERN, .pebs_format = 4},
	{"pebs5", "Adaptive PEBS, format 5 (Sapphire Rapids)", INTEL(0x8f, 5, 8, 0xf), .width = 48,
	 .traits = MODERN, .pebs_format = 5},
	{"amd-legacy", "Four counters that CPUID does not announce (family 10h)",
	 AMD(VPMU_AMD, 0x10, 0x02, 1, 4)},
	{"amd", "Six counters, no global registers (Zen)", AMD(VPMU_AMD, 0x17, 0x01, 1, 6),
	 .traits = ZEN},
	{"amd-v2", "PerfMonV2 (Zen 4)", AMD(VPMU_AMD, 0x19, 0x11, 2, 6), .traits = ZEN},
	{"hygon", "Six counters under Hygon's vendor name (Dhyana)",
	 AMD(VPMU_HYGON, 0x18, 0x00, 1, 6), .traits = ZEN},
	{"ibs", "PerfMonV2 with IBS fetch and op (Zen 4)", AMD(VPMU_AMD, 0x19, 0x11, 2, 6),
	 .traits = ZEN | VPMU_IBS | VPMU_IBS_ZEN4},
	{"ibs-17h", "IBS whose fetch count restarts only when it is enabled anew (Zen 2)",
	 AMD(VPMU_AMD, 0x17, 0x31, 1, 6), .traits = ZEN | VPMU_IBS | VPMU_IBS_FETCH_NEEDS_EDGE},
	{"ibs-19h", "IBS with erratum 1197: one fetch sample in 16 has address 0 (Zen 3)",
	 AMD(VPMU_AMD, 0x19, 0x01, 1, 6), .traits = ZEN | VPMU_IBS | VPMU_IBS_ZERO_FETCHES},
	{0},
};

const struct vpmu_profile *vpmu_find_profile(const char *name)
{
	for (const struct vpmu_profile *profile = vpmu_profiles; profile->name; profile++)
		if (!strcmp(profile->name, name))
			return profile;
	return NULL;
}
