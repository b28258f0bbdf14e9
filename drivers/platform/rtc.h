/*
 * The MC146818 real-time clock, with the time and an interrupt that no check uses. Boot CPU only.
 */
#pragma once

#include "drivers/platform/acpi.h"
#include "kernel/date.h"

void rtc_find(const struct acpi *acpi);
/* NULL if there is no clock, or it shows no time. Never in an interrupt. */
const char *rtc_read_time(char text[DATE_SIZE]);

/* One interrupt a second, if the machine has the clock. Its time and alarm are left alone. */
void rtc_start_seconds(uint8_t vector);
/* The next interrupt comes only after this. */
void rtc_acknowledge(void);
void rtc_stop_seconds(void);
