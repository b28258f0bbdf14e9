/* Measures a counter's rate against the TSC. */
#pragma once

#include "arch/x86/bits.h"

struct rate {
	uint64_t ticks, cycles; /* Both 0 if the counter stands still. */
	bool is_steady;         /* Two measurements in a row agreed. */
};

/* The counter counts up, at 1 MHz or more, and wraps at `bits`. Takes a few ms, and is bounded. */
struct rate rate_measure(uint32_t (*read)(void), unsigned bits);
