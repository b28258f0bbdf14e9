/* Serial ports on PCI. */
#pragma once

#include "kernel/options.h"

/* Intel's chipsets have a port for AMT that leads nowhere unless someone has set that up. */
enum pci_serial_kind {
	PCI_SERIAL_CARD,
	PCI_SERIAL_CHIPSET
};

/* Offers each 16550-compatible function of that kind, in bus order, until one is accepted. */
bool pci_serial_find(enum pci_serial_kind kind, bool (*accept)(struct console_option place));
