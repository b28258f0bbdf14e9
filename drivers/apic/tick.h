/* The periodic LAPIC timer interrupt of the calling CPU. Its vector is above all dynamic ones. */
#pragma once

#include "drivers/apic/vectors.h"

/* Starts or restarts the tick; the first one comes a whole period later. */
void tick_start(unsigned hz);
/* Leaves the timer stopped and no tick pending, so that a check may program it. */
void tick_stop(void);

/* Counts per second at divisor 1, calibrated at boot. */
uint64_t lapic_timer_hz(void);

/* Hook: called on every tick, with interrupts off. */
void tick_handle(const struct interrupt_frame *frame);
