/* The input as Multiboot2's information, and as PVH's. */
#include "arch/x86/paging.h"
#include "boot/boot_info.h"
#include "tests/fuzz/fuzz.h"

static void parse_with(void (*parse)(struct boot_info *info, uint64_t address))
{
	struct boot_info info = {0};

	parse(&info, 0);
	assert(info.loader && info.firmware);
	assert(strlen(info.command_line) < sizeof(info.command_line));
	assert(info.range_count || info.damage);
	for (unsigned i = 0; i < info.range_count; i++)
		assert(info.ranges[i].start < info.ranges[i].end &&
		       info.ranges[i].end <= IDENTITY_MAP_END);
	assert(boot_info_low_page(&info) < 0xa0000);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_set_memory(data, size);
	parse_with(multiboot2_parse);
	parse_with(pvh_parse);
	return 0;
}
