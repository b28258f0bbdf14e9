#include "drivers/platform/acpi_register.h"

#include "arch/x86/bus.h"
#include "arch/x86/paging.h"

struct acpi_register acpi_register_map(struct acpi_register physical)
{
	if (physical.address && !physical.is_port)
		physical.address = (uintptr_t)paging_map(physical.address, 4, MAP_DEVICE);
	return physical;
}

uint32_t acpi_register_read(struct acpi_register mapped, unsigned size)
{
	if (size == 2)
		return mapped.is_port ? inw(mapped.address) : mmio_read16(mapped.address);
	return mapped.is_port ? inl(mapped.address) : mmio_read32(mapped.address);
}

void acpi_register_write(struct acpi_register mapped, unsigned size, uint16_t value)
{
	if (mapped.is_port)
		size == 1 ? outb(mapped.address, value) : outw(mapped.address, value);
	else
		size == 1 ? mmio_write8(mapped.address, value)
			  : mmio_write16(mapped.address, value);
}
