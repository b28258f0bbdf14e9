/* Xen's hvm_start_info, which QEMU, Firecracker and cloud-hypervisor pass too. */
#include "boot/boot_info.h"

#define START_MAGIC 0x336ec578
#define START_VERSION 4
#define START_COMMAND_LINE 24
#define START_RSDP 32
#define START_MAP 40
#define START_MAP_ENTRIES 48
#define START_SIZE 56
#define MAP_ENTRY_SIZE 24
#define MAP_ENTRIES_MAX 4096

static struct bytes follow(struct bytes start, size_t pointer, size_t length)
{
	uint64_t address = bytes_number(start, pointer, 8);

	return address ? firmware_bytes(address, length) : (struct bytes){0};
}

void pvh_parse(struct boot_info *info, uint64_t address)
{
	struct bytes start = firmware_bytes(address, START_SIZE);
	size_t entries = MIN(bytes_number(start, START_MAP_ENTRIES, 4), MAP_ENTRIES_MAX);

	info->loader = "pvh";
	info->firmware = "none";
	info->display.kind = DISPLAY_TEXT;
	if (bytes_number(start, 0, 4) != START_MAGIC) {
		boot_info_damaged(info, "the loader speaks neither Multiboot2 nor PVH");
		return;
	}
	boot_info_set_command_line(info,
				   follow(start, START_COMMAND_LINE, sizeof(info->command_line)));
	boot_info_set_rsdp(info, follow(start, START_RSDP, ACPI_RSDP_SIZE));
	if (bytes_number(start, START_VERSION, 4) >= 1)
		boot_info_add_map(info, follow(start, START_MAP, entries * MAP_ENTRY_SIZE),
				  MAP_ENTRY_SIZE);
	if (!info->range_count)
		boot_info_damaged(info, "there is no memory map");
}
