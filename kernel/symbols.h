/* The names of the kernel's own functions. */
#pragma once

#include "kernel/base.h"

/*
 * The function that holds an address, and the distance from its start; "?" and 0 outside the
 * kernel's code. Addresses in one function give the same pointer.
 */
const char *symbol_at(uintptr_t address, uintptr_t *offset);
