/* The kernel itself is broken: log where, and stop. */
#pragma once

#include "kernel/base.h"

_Noreturn void panic(const char *format, ...) PRINTF_LIKE(1, 2);
