/* NMIs that come while the CPU does something else: from the platform timer, or another CPU. */
#pragma once

#include "kernel/base.h"

/* Time for the CPU to get into some state. It doubles whenever the NMI has missed that. */
#define LEAD_NS MICROSECONDS(20)
#define MISSES_MAX 11

enum sender {
	SENDER_TIMER,
	SENDER_CPU,
	SENDER_COUNT,
};

#define ALL_SENDERS LOW_BITS(SENDER_COUNT)

/*
 * For ON_BOOT_CPU. Runs the work on each CPU in turn, once for each of the senders that can reach
 * it, until it returns false. Skips the check if no sender exists.
 */
void outside_run(unsigned senders, bool (*work)(void));

/*
 * For that work or its NMI handler: one NMI, after at least so long. It must have arrived before
 * the next request, and before the work returns.
 */
void outside_request(uint64_t ns);
