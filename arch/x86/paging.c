#include "arch/x86/paging.h"

#include "arch/x86/io.h"

/* Some hypervisors keep the start of the upper half for themselves. */
#define WINDOW_START BIT(40)
#define ENTRY_ADDRESS (LOW_BITS(52) & ~LOW_BITS(12))
#define TOP_SHIFT 39
#define PAGE_SHIFT 12
#define INDEX_BITS 9

#define CPUID_1_EDX_PAT BIT(16)
#define LEAF_ADDRESS_SIZES 0x80000008
#define MSR_PAT 0x277
/* As after reset, but with write-combining in entry 1. */
#define PAT_ENTRIES 0x0007040600070106

static uintptr_t window_next = WINDOW_START + PAGING_ALIGNMENT;

uintptr_t paging_root(void)
{
	uintptr_t cr3;

	asm volatile("mov %%cr3, %0" : "=r"(cr3));
	return cr3 & ENTRY_ADDRESS;
}

static uint64_t *entry_in(uint64_t table, uintptr_t address, unsigned shift)
{
	return (uint64_t *)(table & ENTRY_ADDRESS) + (address >> shift & LOW_BITS(INDEX_BITS));
}

static void map_page(uintptr_t address, uint64_t value)
{
	uint64_t table = paging_root();

	for (unsigned shift = TOP_SHIFT; shift > PAGE_SHIFT; shift -= INDEX_BITS) {
		uint64_t *entry = entry_in(table, address, shift);

		if (!*entry)
			*entry = paging_allocate(PAGE_SIZE) | PAGE_OPEN;
		table = *entry;
	}
	*entry_in(table, address, PAGE_SHIFT) = value;
}

void paging_map_at(uintptr_t address, uint64_t physical, size_t size, enum mapping mapping)
{
	for (size_t done = 0; done < size; done += PAGE_SIZE)
		map_page(address + done, (physical + done) | PAGE_OPEN | mapping);
	asm volatile("" : : : "memory");
}

uintptr_t paging_reserve(size_t size)
{
	uintptr_t start = window_next;

	window_next += (size + PAGE_SIZE + PAGING_ALIGNMENT - 1) & -(size_t)PAGING_ALIGNMENT;
	return start;
}

static uint64_t physical_limit(void)
{
	bool is_stated = cpuid(0x80000000, 0).eax >= LEAF_ADDRESS_SIZES;

	return BIT(is_stated ? FIELD(cpuid(LEAF_ADDRESS_SIZES, 0).eax, 5, 0) : 36);
}

void *paging_map(uint64_t physical, size_t size, enum mapping mapping)
{
	uint64_t limit = physical_limit(), offset = physical % PAGE_SIZE;

	if (physical >= limit || size > limit - physical)
		return NULL;

	uintptr_t address = paging_reserve(offset + size);

	paging_map_at(address, physical - offset, offset + size, mapping);
	return (void *)(address + offset);
}

bool paging_is_mapped(uintptr_t address)
{
	uint64_t entry = paging_root();

	if (address >= BIT(47) && address < -BIT(47))
		return false;
	for (unsigned shift = TOP_SHIFT; shift >= PAGE_SHIFT; shift -= INDEX_BITS) {
		entry = *entry_in(entry, address, shift);
		if (!(entry & PAGE_PRESENT) || entry & PAGE_LARGE)
			break;
	}
	return entry & PAGE_PRESENT;
}

void paging_setup_cpu(void)
{
	if (cpuid(1, 0).edx & CPUID_1_EDX_PAT)
		try_wrmsr(MSR_PAT, PAT_ENTRIES);
}
