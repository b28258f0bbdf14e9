/* For ON_BOOT_CPU checks whose CPUs work together. Each piece of work ends with the PMU reset. */
#pragma once

#include "kernel/base.h"

/* Runs the work on all CPUs at once, and waits for them. */
void crew_run(void (*work)(void *argument), void *argument);
/* Within crew_run(): waits until every CPU has called this as often. False if one never did. */
bool crew_meet(void);

/* Runs the work on one CPU while the others rest. False if it says so, or never ends. */
bool crew_ask(unsigned cpu, bool (*work)(void));

/* One CPU's share of so many repetitions, which keeps large machines quick. At least 2. */
unsigned crew_share(unsigned total);
