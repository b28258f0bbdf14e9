/* Serial ports on PCI. */
#pragma once

#include "kernel/options.h"

/* Offers each 16550-compatible function, in bus order, until one is accepted. */
bool pci_serial_find(bool (*accept)(struct console_option place));
