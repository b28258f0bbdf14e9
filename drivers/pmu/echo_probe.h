/* Whether counters that overflow in the same instant raise one NMI between them, or one each. */
#pragma once

#include "kernel/base.h"

/*
 * Finds out, and returns how many PMIs that took. No source may be sampling, and the claim policy
 * must be one that swallows the one echo that this may cause. `latency` is in cycles.
 */
unsigned echo_probe(uint64_t latency);

/* False until a probe has seen it. */
bool simultaneous_overflows_echo(void);
