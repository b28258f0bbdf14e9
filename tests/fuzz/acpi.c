/*
 * Random bytes hardly ever have the right signature, length and sum, so the input is tried twice:
 * as all of memory, and as the body of each table behind a sound root.
 */
#include "tests/fuzz/fuzz.h"
#include "tests/platform/acpi_tables.h"

#define RSDT 64
#define TABLE 128
#define BODY_MAX 4096

static struct acpi acpi;

static void read_tables(uint8_t *memory, size_t size)
{
	uint8_t sleep_types[2];

	seal_rsdp(memory);
	fuzz_set_memory(memory, size);
	acpi = (struct acpi){.dsdt = TABLE};
	acpi_read(&acpi, firmware_bytes(0, ACPI_RSDP_SIZE));
	acpi_find_soft_off(&acpi, sleep_types);
	assert(acpi.madt.cpu_count <= MIN(acpi.madt.cpus_listed, CPUS_MAX));
	for (unsigned i = 0; i < acpi.madt.cpu_count; i++)
		assert(acpi.madt.cpus[i].nmi_pins <= 3);
	assert(acpi.serial.kind != CONSOLE_IO || acpi.serial.address <= UINT16_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const signatures[] = {"APIC", "FACP", "HPET", "SPCR", "DSDT", "XSDT"};
	uint8_t memory[TABLE + ACPI_HEADER_SIZE + BODY_MAX] = {0};

	if (!size || size > BODY_MAX)
		return -1;
	memcpy(memory, data, size);
	read_tables(memory, size);

	memset(memory, 0, sizeof(memory));
	memory[15] = 2;
	memory[16] = RSDT;
	memory[24] = memory[RSDT + ACPI_HEADER_SIZE] = TABLE;
	seal_table(memory + RSDT, "RSDT", ACPI_HEADER_SIZE + 4);
	memcpy(memory + TABLE + ACPI_HEADER_SIZE, data + 1, size - 1);
	seal_table(memory + TABLE, signatures[data[0] % ARRAY_SIZE(signatures)],
		   ACPI_HEADER_SIZE + size - 1);
	read_tables(memory, sizeof(memory));
	return 0;
}
