/*
 * The one address space. The first 4 GiB but page 0 are mapped at their own addresses, the image at
 * KERNEL_OFFSET, and stacks, devices and firmware tables in a window with gaps between them.
 * Nothing is ever unmapped, so no CPU's TLB goes stale. Only the boot CPU may map.
 */
#pragma once

#include "arch/x86/bits.h"
#include "arch/x86/layout.h"

#define IDENTITY_MAP_END BIT(32)
#define PAGING_ALIGNMENT 0x10000

enum mapping {
	MAP_MEMORY = 0,
	MAP_FRAMEBUFFER = PAGE_WRITE_THROUGH, /* paging_setup_cpu() makes it write-combining. */
	MAP_DEVICE = PAGE_WRITE_THROUGH | PAGE_NO_CACHE,
};

/* Any range of physical addresses. NULL if the CPU cannot address it. */
void *paging_map(uint64_t physical, size_t size, enum mapping mapping);

/* Addresses in the window, aligned to PAGING_ALIGNMENT, with an unmapped gap on both sides. */
uintptr_t paging_reserve(size_t size);
void paging_map_at(uintptr_t address, uint64_t physical, size_t size, enum mapping mapping);

bool paging_is_mapped(uintptr_t address);
uintptr_t paging_root(void);
void paging_setup_cpu(void);

/* Hook: zeroed pages below IDENTITY_MAP_END. */
uintptr_t paging_allocate(size_t size);
