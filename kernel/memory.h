/* Memory is taken by need and never given back. */
#pragma once

#include "kernel/base.h"

/* Zeroed, page-aligned, writable from every CPU. Any CPU may call it. Panics if none is left. */
void *memory_allocate(size_t bytes);

/* Offers free RAM, mapped at its own address. What was offered before is not taken twice. */
void memory_add(uintptr_t start, uintptr_t end);
/* Withdraws a range from all that was offered so far. */
void memory_remove(uintptr_t start, uintptr_t end);
/* How many blocks of that size could still be allocated. */
size_t memory_room_for(size_t bytes);
