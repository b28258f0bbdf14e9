#include "drivers/platform/power.h"

#include "arch/x86/cpu.h"
#include "arch/x86/setup.h"
#include "drivers/platform/acpi_register.h"
#include "kernel/clock.h"

#define DEBUG_EXIT_PORT 0xf4
#define RESET_PORT 0xcf9
#define RESET_SYSTEM BIT(1)
#define RESET_NOW BIT(2)
#define KEYBOARD_PORT 0x64
#define KEYBOARD_RESET 0xfe
#define RESET_DELAY MILLISECONDS(50)

#define PM1_ACPI_MODE BIT(0)
#define PM1_SLEEP_TYPE(type) (((type)&7) << 10)
#define PM1_SLEEP BIT(13)
#define CONTROL_SLEEP_TYPE(type) (((type)&7) << 2)
#define CONTROL_SLEEP BIT(5)

static void reset(const struct acpi *acpi)
{
	struct acpi_register reset = acpi_register_map(acpi->reset);

	if (reset.address) {
		acpi_register_write(reset, 1, acpi->reset_value);
		delay(RESET_DELAY);
	}
	outb(KEYBOARD_PORT, KEYBOARD_RESET);
	delay(RESET_DELAY);
	outb(RESET_PORT, RESET_SYSTEM);
	outb(RESET_PORT, RESET_SYSTEM | RESET_NOW);
	delay(RESET_DELAY);
	cpu_shut_down();
}

static void sleep_through_pm1(const struct acpi *acpi, struct acpi_register control, uint8_t type)
{
	if (!(acpi_register_read(control, 2) & PM1_ACPI_MODE) && acpi->smi_port) {
		outb(acpi->smi_port, acpi->acpi_enable);
		(void)WAIT_UNTIL(acpi_register_read(control, 2) & PM1_ACPI_MODE, SECONDS(1));
	}

	uint16_t value =
		(acpi_register_read(control, 2) & ~PM1_SLEEP_TYPE(7)) | PM1_SLEEP_TYPE(type);

	acpi_register_write(control, 2, value);
	acpi_register_write(control, 2, value | PM1_SLEEP);
}

static void turn_off(const struct acpi *acpi)
{
	struct acpi_register control = acpi_register_map(acpi->sleep_control);
	uint8_t types[2];

	if (!acpi_find_soft_off(acpi, types))
		return;
	if (control.address)
		acpi_register_write(control, 1, CONTROL_SLEEP_TYPE(types[0]) | CONTROL_SLEEP);
	for (unsigned i = 0; i < ARRAY_SIZE(types); i++) {
		control = acpi_register_map(acpi->pm1_control[i]);
		if (control.address)
			sleep_through_pm1(acpi, control, types[i]);
	}
}

void power_exit(const struct acpi *acpi, enum exit_action action, uint8_t status)
{
	irq_disable();
	if (action == EXIT_QEMU)
		outb(DEBUG_EXIT_PORT, status);
	if (action == EXIT_REBOOT)
		reset(acpi);
	if (action == EXIT_POWEROFF)
		turn_off(acpi);
	cpu_stop();
}
