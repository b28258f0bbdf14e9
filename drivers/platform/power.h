/* Ends the run. */
#pragma once

#include "drivers/platform/acpi.h"

/* Halts if the machine cannot do what is asked. `status` is for QEMU's isa-debug-exit. */
_Noreturn void power_exit(const struct acpi *acpi, enum exit_action action, uint8_t status);
