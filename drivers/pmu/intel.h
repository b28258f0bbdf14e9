/* Intel's registers (SDM volume 3, "Performance Monitoring", and volume 4). */
#pragma once

#include "kernel/base.h"

#define MSR_PMC0 0xc1
#define MSR_TSX_FORCE_ABORT 0x10f
#define MSR_SELECT0 0x186
#define MSR_MISC_ENABLE 0x1a0
#define MSR_DEBUG_CONTROL 0x1d9
#define MSR_FIXED0 0x309
#define MSR_PERF_CAPABILITIES 0x345
#define MSR_FIXED_CONTROL 0x38d
#define MSR_GLOBAL_STATUS 0x38e
#define MSR_GLOBAL_CONTROL 0x38f
#define MSR_GLOBAL_CLEAR 0x390
#define MSR_GLOBAL_SET 0x391
#define MSR_GLOBAL_IN_USE 0x392
#define MSR_PEBS_ENABLE 0x3f1
#define MSR_FULL_WIDTH_PMC0 0x4c1
#define MSR_DS_AREA 0x600
#define MSR_V6_GENERAL(index) (0x1900 + 4 * (index))
#define MSR_V6_FIXED(index) (0x1980 + 4 * (index))

/* Only this many general counters have the older addresses. */
#define LEGACY_COUNTERS_MAX 8
#define RDPMC_FIXED BIT(30)

#define FIXED_FIELD_BITS 4
#define FIXED_KERNEL BIT(0)
#define FIXED_USER BIT(1)
#define FIXED_INTERRUPT BIT(3)

#define STATUS_FROZEN BIT(59)
#define STATUS_BUFFER BIT(62)
#define STATUS_CONDITION_CHANGED BIT(63)

#define DEBUG_FREEZE_ON_PMI BIT(12)
#define FORCE_ABORT_ON BIT(0)
