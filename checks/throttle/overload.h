/* Sampling faster than the throttle allows, at a limit that this CPU has shown it can reach. */
#pragma once

#include "checks/runner/check.h"
#include "checks/runner/waiting.h"
#include "checks/sampling.h"
#include "kernel/stats.h"

/* Low, and in short windows, because a check needs several and each takes its whole length. */
#define OVERLOAD_LIMIT 16

struct overload {
	/* A check may change it until the start, but only so that the limit is easier to reach. */
	struct sampling_config config;
	uint64_t started, foreign_nmis;
	uint64_t before[STAT_COUNT];
};

/*
 * Takes the sources and what they sample from `config`, and chooses windows of OVERLOAD_LIMIT
 * interrupts. False if the check cannot go on; it has then been told why.
 */
bool overload_prepare(struct overload *overload, struct sampling_config config);
/* The same with the core PMU. Without one the boot CPU uses the timer, and is left untested. */
bool overload_prepare_any(struct overload *overload);
/* The same with the tick and, as far as this CPU can reach it, the rate of a default storm. */
bool overload_prepare_default_storm(struct overload *overload);

void overload_start(struct overload *overload);
/* Stops, and expects that the limit held for each window, and the windows to real time. */
void overload_finish(struct overload *overload);
/* Starts, works through one hold to the next, and finishes. */
void overload_run(struct overload *overload);

static inline uint64_t overload_limit(const struct overload *overload)
{
	return overload->config.rate / overload->config.hz;
}

/* Since the start. */
static inline uint64_t overload_count(const struct overload *overload, enum statistic statistic)
{
	return stat_here(statistic) - overload->before[statistic];
}

/* Works until that count is reached. A machine that does not get there is taken to be slow. */
bool overload_await(const struct overload *overload, enum statistic statistic, uint64_t count);
/* The same, where it is wrong: no host holds back a guest's interrupts for so long. */
bool overload_expect(const struct overload *overload, enum statistic statistic, uint64_t count,
		     const char *what);
/* Expects it to arrive, and says whether it was logged as unclaimed. */
bool overload_send_foreign_nmi(struct overload *overload);
/* Expects of a held source that the next window brings interrupts again. */
bool overload_expect_resume(const struct overload *overload);

void overload_work_for_windows(const struct overload *overload, unsigned windows);
