/* The course of a long run on one CPU: its duration and, on the boot CPU, its heartbeat. */
#pragma once

#include "kernel/base.h"

/* All in TSC cycles. `elapsed` never goes back, though a restored VM's TSC can. */
struct vigil {
	uint64_t last, elapsed, duration;
	uint64_t next_duty; /* The earlier of the end and the next heartbeat. */
};

struct vigil vigil_begin(void);
/* False once the duration is over. */
bool vigil_goes_on(struct vigil *vigil);
/* Fails the mode unless this CPU's tick is still alive. */
void vigil_expect_tick(void);
