/* A machine can have more CPUs than vectors, so a check takes one vector for all of them. */
#pragma once

#include "drivers/apic/vectors.h"

/* Allocates the vector on the first call, and keeps it in `*vector`, which starts as zero. */
uint8_t shared_vector(uint8_t *vector, vector_handler *handler);
