/* Whether counters that overflow in the same instant raise one NMI between them, or one each. */
#pragma once

#include "kernel/base.h"

/* Whether equal values fail to show that there was only one. `latency` is in cycles. */
bool echo_probe(uint64_t latency);
