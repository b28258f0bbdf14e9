/* The fuzzer's input as physical memory, from address 0. */
#pragma once

#include <assert.h>
#include <stdlib.h>

#include "kernel/bytes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Ends the last input's mappings. Each mapping is a block of its own, so ASan sees any overrun. */
void fuzz_set_memory(const uint8_t *data, size_t size);
