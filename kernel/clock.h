/* Time, kept in TSC cycles and converted only for printing. */
#pragma once

#include "arch/x86/io.h"
#include "kernel/base.h"

#define MICROSECONDS(count) ((count)*1000UL)
#define MILLISECONDS(count) ((count)*1000000UL)
#define SECONDS(count) ((count)*1000000000UL)

/* `boot_tsc` is the moment from which the log's times count. */
void clock_init(uint64_t tsc_hz, uint64_t boot_tsc);

uint64_t clock_hz(void);
uint64_t cycles_to_ns(uint64_t cycles);
uint64_t ns_to_cycles(uint64_t ns);
uint64_t ns_since_boot(uint64_t tsc);

static inline uint64_t deadline_in(uint64_t ns)
{
	return rdtsc() + ns_to_cycles(ns);
}

static inline bool deadline_passed(uint64_t deadline)
{
	return rdtsc() >= deadline;
}

/* Spins until the condition holds or the time is up, and says whether it held. */
#define WAIT_UNTIL(condition, ns)                                                                 \
	({                                                                                        \
		uint64_t deadline_ = deadline_in(ns);                                             \
		bool late_, held_;                                                                \
		/* The clock is read first: a CPU that was descheduled looks again. */            \
		while (late_ = deadline_passed(deadline_), held_ = (condition), !held_ && !late_) \
			cpu_relax();                                                              \
		held_;                                                                            \
	})

/* For waits of milliseconds: to an emulator, a PAUSE costs as much as thousands of instructions. */
#define WAIT_IDLY(condition, ns) WAIT_UNTIL((condition) || (cpu_spin(2048), false), ns)

static inline void delay(uint64_t ns)
{
	(void)WAIT_IDLY(false, ns);
}
