/* Memory is taken by need and never given back. */
#pragma once

#include "kernel/base.h"

/* Zeroed, page-aligned, writable from every CPU. Any CPU may call it. Panics if none is left. */
void *memory_allocate(size_t bytes);
