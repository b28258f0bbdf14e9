/*
 * Hands out small integers so that banks fill evenly. An ID's low bits name its bank. The cost of
 * an allocation depends on the number of banks alone. The caller serialises access.
 */
#pragma once

#include "kernel/base.h"

#define ID_BANKS_MAX 16
#define IDS_PER_BANK_MAX 64
#define ID_NONE (-1)

struct id_allocator {
	unsigned bank_count, id_count;
	struct id_bank {
		uint64_t free; /* Bit n stands for the bank's nth ID. */
		unsigned load;
	} banks[ID_BANKS_MAX];
};

/* IDs run from 0 to id_count - 1. False unless bank_count is a power of two and both sizes fit. */
bool id_allocator_init(struct id_allocator *allocator, unsigned bank_count, unsigned id_count);
/* The lowest free ID of the least loaded bank that has one, or ID_NONE. */
int id_allocate(struct id_allocator *allocator);
/* False, and nothing changes, if the ID is out of range or already free. */
bool id_free(struct id_allocator *allocator, int id);
