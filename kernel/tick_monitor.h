/* Notices ticks that come late or bunched. */
#pragma once

#include "kernel/base.h"

struct tick_monitor {
	uint64_t period; /* In TSC cycles. While it is 0, nothing is logged. */
	uint64_t last;
	bool was_late;
};

void tick_monitor_note(struct tick_monitor *monitor, uint64_t now);
