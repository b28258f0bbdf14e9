/* One step of the scoreboard: some overflows, maybe a press of the NMI button, and what came of it.
 */
#pragma once

#include "kernel/sampling_config.h"

#define EPISODE_COUNTERS_MAX 4

enum press {
	PRESS_LATER,      /* When all is quiet again. */
	PRESS_IN_HANDLER, /* So that it waits in the latch, as an echo would. */
	PRESS_NONE,
	PRESS_RACING, /* About when the counters overflow. */
	PRESS_SOON,   /* From just after the handler, to beyond the latest echo. */
	PRESS_KINDS,
};

struct episode {
	unsigned counters;
	/* Cycles until each overflow. 0 for IBS leaves it out. */
	uint32_t lead[EPISODE_COUNTERS_MAX], ibs_lead;
	enum press press;
	uint32_t press_turns;
};

/* The fields of a `claim-score` record. */
struct score {
	uint64_t sent, merged, eaten, false_alarms;
	uint64_t uncertain; /* Among the eaten: they may have merged with an echo. */
	uint64_t overflows;
};

/* The number decides the kind of episode, and check_random() its timing. */
struct episode episode_plan(uint64_t number);

/* How many counters can take part on this CPU. */
unsigned episode_counters(void);

/* Samples with periods too long to matter. Episodes then bring the overflows forward. */
void episodes_begin(enum claim_policy policy, unsigned wanted);
void episode_play(const struct episode *episode, struct score *score);
void episodes_end(void);
