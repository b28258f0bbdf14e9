/*
 * What a series of periodic ticks says about the timer. Any tick may be late, and late ones merge,
 * so only steady ticks are evidence, for it or against it.
 */
#pragma once

#include "kernel/base.h"

#define SERIES_TICKS 22
/* The timer's rate was calibrated against the TSC to well within this. */
#define DRIFT_PPM_MAX 4000
/* The jitter that steady ticks may have can add up to the difference. */
#define DRIFT_PPM_CERTAIN 8500

struct series {
	enum {
		SERIES_KEEPS_STEP,
		SERIES_DRIFTS,
		/*
		 * Ticks are missing between punctual ones. A host with coarse timers does that too.
		 */
		SERIES_SKIPS,
		SERIES_UNSTEADY,
	} finding;
	uint64_t drift_ppm;
};

/* The times and the period are in TSC cycles. */
struct series series_judge(const uint64_t times[SERIES_TICKS], uint64_t period);

/* A smaller drift counts as a disturbance, and never towards a failure. */
static inline bool drifts_for_certain(struct series series)
{
	return series.finding == SERIES_DRIFTS && series.drift_ppm > DRIFT_PPM_CERTAIN;
}
