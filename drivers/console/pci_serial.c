#include "drivers/console/pci_serial.h"

#include "arch/x86/bus.h"
#include "drivers/console/uart.h"

#define CONFIG_ADDRESS 0xcf8
#define CONFIG_DATA 0xcfc
#define CONFIG_ENABLE BIT(31)
/* A function's number is bus << 8 | device << 3 | function. */
#define FUNCTION_COUNT 0x10000
#define FUNCTIONS_PER_BUS 0x100
#define FUNCTIONS_PER_DEVICE 8

#define PCI_IDENTITY 0x00
#define PCI_COMMAND 0x04
#define PCI_CLASS 0x08
#define PCI_HEADER 0x0c
#define PCI_BAR 0x10
#define VENDOR_ID_INTEL 0x8086
#define COMMAND_PORTS BIT(0)
#define COMMAND_MEMORY BIT(1)
#define CLASS_SERIAL 0x0700
#define INTERFACE_16950 6
#define HEADER_MULTIFUNCTION BIT(23)
#define BAR_IS_PORT BIT(0)
#define BAR_IS_64_BITS BIT(2)

static uint32_t read_config(unsigned function, unsigned offset)
{
	outl(CONFIG_ADDRESS, CONFIG_ENABLE | function << 8 | offset);
	return inl(CONFIG_DATA);
}

static bool offer(unsigned function, bool (*accept)(struct console_option place))
{
	uint32_t class = read_config(function, PCI_CLASS);

	if (class >> 16 != CLASS_SERIAL || FIELD(class, 15, 8) > INTERFACE_16950)
		return false;

	uint64_t bar = read_config(function, PCI_BAR);
	struct console_option place = {CONSOLE_IO, bar & 0xfffc, UART_USUAL_BAUD};

	if (!(bar & BAR_IS_PORT)) {
		if (bar & BAR_IS_64_BITS)
			bar |= (uint64_t)read_config(function, PCI_BAR + 4) << 32;
		place = (struct console_option){CONSOLE_MMIO8, bar & ~LOW_BITS(4), UART_USUAL_BAUD};
	}
	if (!place.address)
		return false;

	/* Firmware assigns addresses to all devices, but may enable only those that it uses. */
	uint16_t command = read_config(function, PCI_COMMAND);

	outw(CONFIG_DATA, command | (place.kind == CONSOLE_IO ? COMMAND_PORTS : COMMAND_MEMORY));
	return accept(place);
}

/* Every bus, because a server has root buses that no bridge leads to. */
bool pci_serial_find(enum pci_serial_kind kind, bool (*accept)(struct console_option place))
{
	outl(CONFIG_ADDRESS, CONFIG_ENABLE);
	if (inl(CONFIG_ADDRESS) != CONFIG_ENABLE)
		return false;
	for (unsigned first = 0; first < FUNCTION_COUNT; first += FUNCTIONS_PER_DEVICE) {
		uint16_t vendor = read_config(first, PCI_IDENTITY);
		bool is_chipset = vendor == VENDOR_ID_INTEL && first < FUNCTIONS_PER_BUS;

		if (vendor == UINT16_MAX || is_chipset != (kind == PCI_SERIAL_CHIPSET))
			continue;

		bool has_more = read_config(first, PCI_HEADER) & HEADER_MULTIFUNCTION;

		for (unsigned i = 0; i < (has_more ? FUNCTIONS_PER_DEVICE : 1); i++)
			if (offer(first + i, accept))
				return true;
	}
	return false;
}
