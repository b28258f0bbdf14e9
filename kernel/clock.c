#include "kernel/clock.h"

/* Until calibration, deadlines assume a fast CPU, so that none of them is too short. */
static uint64_t hz = 5000000000;
static uint64_t origin;

void clock_init(uint64_t tsc_hz, uint64_t boot_tsc)
{
	hz = tsc_hz;
	origin = boot_tsc;
}

uint64_t clock_hz(void)
{
	return hz;
}

/* In two steps, so that neither product overflows at any TSC rate below 18 GHz. */
static uint64_t scale(uint64_t value, uint64_t multiplier, uint64_t divisor)
{
	return value / divisor * multiplier + value % divisor * multiplier / divisor;
}

uint64_t cycles_to_ns(uint64_t cycles)
{
	return scale(cycles, SECONDS(1), hz);
}

uint64_t ns_to_cycles(uint64_t ns)
{
	return scale(ns, hz, SECONDS(1));
}

uint64_t ns_since_boot(uint64_t tsc)
{
	return tsc > origin ? cycles_to_ns(tsc - origin) : 0;
}
