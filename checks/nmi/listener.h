/* A source that claims and counts every NMI on its CPU. */
#pragma once

#include "kernel/source.h"

/* Turns of cpu_spin() in which an NMI that a CPU sent itself has usually reached it. */
#define SELF_NMI_TURNS 2000

/* Runs in the handler, once the NMI is counted. */
typedef void nmi_reaction(const struct interrupt_frame *frame);

/* Counts from zero. `react` may be NULL. It outlasts the check unless listener_stop() is called. */
void listener_start(nmi_reaction *react);
/* Gives stragglers time to arrive, and returns the count. */
uint64_t listener_stop(void);

uint64_t heard_on(unsigned cpu);
uint64_t heard(void);
/* What this CPU's last NMI interrupted. */
const struct interrupt_frame *last_interrupted(void);

/*
 * For an NMI that this CPU sent itself: no other thread is involved, so the wait is counted.
 * Returns the turns of cpu_spin() that it took.
 */
unsigned await_own_nmis(uint64_t count);
/* Waits until any CPU has heard so many, and returns how many it has. */
uint64_t await_nmis(unsigned cpu, uint64_t count);

/* Expects an exact count, and names the known fault if there are more. */
bool expect_nmis(uint64_t nmis, uint64_t expected);
/* Waits for this CPU's count to go from `before` to exactly one more. */
bool expect_nmi_after(uint64_t before);
/* Stops, and expects no straggler. Returns whether the check still holds. */
bool listener_finish(void);

/*
 * Fills the registers and flags with a pattern, executes an IRET, and spins. Returns 0 if all are
 * still as they were.
 */
uint64_t hold_registers(uint64_t turns);
