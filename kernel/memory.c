#include "kernel/memory.h"

#include "arch/x86/paging.h"
#include "kernel/lock.h"
#include "kernel/panic.h"
#include "kernel/text.h"

#define PAGE_DOWN(address) ((address) & -(uintptr_t)PAGE_SIZE)
#define PAGE_UP(address) PAGE_DOWN((address) + PAGE_SIZE - 1)

static struct region {
	uintptr_t start, end;
} regions[64];
static struct lock lock;

static size_t size_of(const struct region *region)
{
	return region->end - region->start;
}

/* A map in more pieces than there are slots loses its smallest. */
static void keep(uintptr_t start, uintptr_t end)
{
	struct region *smallest = regions;

	for (size_t i = 1; i < ARRAY_SIZE(regions); i++)
		if (size_of(&regions[i]) < size_of(smallest))
			smallest = &regions[i];
	if (start < end && end - start > size_of(smallest))
		*smallest = (struct region){start, end};
}

void memory_remove(uintptr_t start, uintptr_t end)
{
	start = PAGE_DOWN(start);
	end = PAGE_UP(end);
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
		struct region old = regions[i];

		if (MAX(start, old.start) >= MIN(end, old.end))
			continue;
		regions[i].end = MAX(start, old.start);
		keep(end, old.end);
	}
}

void memory_add(uintptr_t start, uintptr_t end)
{
	memory_remove(PAGE_UP(start), PAGE_DOWN(end));
	keep(PAGE_UP(start), PAGE_DOWN(end));
}

size_t memory_room_for(size_t bytes)
{
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(regions); i++)
		count += size_of(&regions[i]) / PAGE_UP(bytes);
	return count;
}

void *memory_allocate(size_t bytes)
{
	uintptr_t start = 0;

	lock_take(&lock);
	for (size_t i = 0; i < ARRAY_SIZE(regions) && !start; i++) {
		if (size_of(&regions[i]) && size_of(&regions[i]) >= bytes) {
			start = regions[i].start;
			regions[i].start += PAGE_UP(bytes);
		}
	}
	lock_release(&lock);
	if (!start)
		panic("out of memory for %zu bytes: give the machine more, or lower cpus=", bytes);
	return memset((void *)start, 0, PAGE_UP(bytes));
}

uintptr_t paging_allocate(size_t size)
{
	return (uintptr_t)memory_allocate(size);
}
