/*
 * Several general counters of one event as if they were accessed in the same instant. A global
 * control could halt them, but not every PMU has one.
 */
#pragma once

#include "drivers/pmu/pmu.h"

/* Gives twice each running counter's value, all at the same moment. */
void counters_read_together(const struct counter *const *counters, unsigned count,
			    uint64_t *doubled);

/* Makes each running counter overflow so many events after the last of them is written. */
void counters_load_together(const struct counter *const *counters, unsigned count,
			    const uint32_t *leads);
