/* Integer types and register fields. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BIT(n) (1UL << (n))
/* The low `count` bits, for a count below 64. */
#define LOW_BITS(count) (BIT(count) - 1)
/* Bits high:low of a value, as the manuals write them. */
#define FIELD(value, high, low) (((value) >> (low)) & LOW_BITS((high) - (low) + 1))

/* Link-time optimisation does not see references from assembly files. */
#define FOR_ASSEMBLY __attribute__((used))
