/* For building ACPI tables that pass as sound. */
#pragma once

#include "drivers/platform/acpi.h"

static inline void fix_sum(uint8_t *start, size_t length, size_t at)
{
	uint8_t sum = 0;

	for (size_t i = 0; i < length; i++)
		sum += start[i];
	start[at] -= sum;
}

static inline void seal_table(uint8_t *table, const char *signature, uint32_t length)
{
	memcpy(table, signature, 4);
	memcpy(table + 4, &length, 4);
	fix_sum(table, length, 9);
}

/* The string's NUL lands on the first checksum. */
static inline void seal_rsdp(uint8_t *rsdp)
{
	memcpy(rsdp, "RSD PTR ", sizeof("RSD PTR "));
	fix_sum(rsdp, 20, 8);
	fix_sum(rsdp, ACPI_RSDP_SIZE, 32);
}
