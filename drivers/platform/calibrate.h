/* Finds the rates of the TSC and the LAPIC timer. */
#pragma once

#include "drivers/platform/acpi.h"

/* Sets up kernel/clock.h and lapic_timer_hz(), and logs the choice. */
void calibrate_clocks(const struct acpi *acpi, uint64_t boot_tsc);
