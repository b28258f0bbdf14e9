#include "boot/boot_info.h"

#include "arch/x86/paging.h"

#define MAP_ENTRY_SIZE_MIN 20
#define LOW_MEMORY_END 0xa0000

void boot_info_damaged(struct boot_info *info, const char *damage)
{
	if (!info->damage)
		info->damage = damage;
}

void boot_info_set_rsdp(struct boot_info *info, struct bytes rsdp)
{
	if (rsdp.length)
		memcpy(info->rsdp, rsdp.start, MIN(rsdp.length, sizeof(info->rsdp)));
}

void boot_info_add_range(struct boot_info *info, uint64_t start, uint64_t size, bool is_ram)
{
	if (!size || start >= IDENTITY_MAP_END)
		return;
	if (info->range_count == ARRAY_SIZE(info->ranges)) {
		boot_info_damaged(info, "the memory map has too many entries");
		return;
	}
	info->ranges[info->range_count++] =
		(struct memory_range){start, start + MIN(size, IDENTITY_MAP_END - start), is_ram};
}

void boot_info_add_map(struct boot_info *info, struct bytes entries, size_t entry_size)
{
	if (entry_size < MAP_ENTRY_SIZE_MIN) {
		boot_info_damaged(info, "the memory map's entries are too short");
		return;
	}
	for (size_t at = 0; at + entry_size <= entries.length; at += entry_size)
		boot_info_add_range(info, bytes_number(entries, at, 8),
				    bytes_number(entries, at + 8, 8),
				    bytes_number(entries, at + 16, 4) == MEMORY_TYPE_RAM);
}

/* Where ranges overlap, the reserved one wins. */
static bool is_free(const struct boot_info *info, uintptr_t page)
{
	bool is_ram = false;

	for (unsigned i = 0; i < info->range_count; i++) {
		const struct memory_range *range = &info->ranges[i];

		if (!range->is_ram && range->start < page + PAGE_SIZE && range->end > page)
			return false;
		is_ram |= range->start <= page && range->end >= page + PAGE_SIZE;
	}
	return is_ram;
}

/* From the middle down: some firmware writes to the first 64 KiB, or just below its own data. */
uintptr_t boot_info_low_page(const struct boot_info *info)
{
	for (uintptr_t step = 0; step < LOW_MEMORY_END; step += PAGE_SIZE) {
		uintptr_t page = (LOW_MEMORY_END * 3 / 2 - step) % LOW_MEMORY_END;

		if (page && is_free(info, page))
			return page;
	}
	return 0;
}
