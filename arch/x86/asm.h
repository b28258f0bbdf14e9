/* For assembly files. */
#pragma once

#include "arch/x86/layout.h"

/* clang-format off */
#define FUNCTION(name) .globl name; .type name, @function; name:
#define END(name) .size name, . - name
#define LABEL(name) .globl name; name:
/* clang-format on */
