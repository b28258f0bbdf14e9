#include "tests/platform/board.h"

#include "arch/x86/cpu.h"
#include "arch/x86/library.h"
#include "arch/x86/paging.h"
#include "arch/x86/percpu.h"
#include "arch/x86/setup.h"
#include "arch/x86/xen.h"
#include "drivers/apic/tick.h"
#include "drivers/console/display.h"
#include "kernel/panic.h"

#define ACCESS_CYCLES 1500
#define RELAX_CYCLES 20000

uint8_t board_memory[BOARD_MEMORY_SIZE];
struct bytes board_xen_map;
unsigned board_strings;
uint64_t board_tsc = 1;
jmp_buf board_stopped;
char board_stop_reason[200];
uintptr_t percpu_offset, percpu_offsets[1];
unsigned percpu_index;

/* Only the letter A has a shape: its top left pixel. */
const uint8_t font_8_rows[128][8] = {['A'] = {0x80}}, font_16_rows[128][16] = {['A'] = {0x80}};

static struct slot {
	uint64_t address, size;
	device *access;
	uint64_t registers[0x1000];
} slots[8];
static unsigned slot_count;
static bool interrupts_are_on;

void call_library(void (*function)(void *argument), void *argument)
{
	function(argument);
}

void board_plug(uint64_t address, uint64_t size, device *access)
{
	slots[slot_count].address = address;
	slots[slot_count].size = size;
	slots[slot_count++].access = access;
}

uint64_t *board_plug_registers(uint64_t address, uint64_t size)
{
	board_plug(address, size, NULL);
	return slots[slot_count - 1].registers;
}

static uint64_t *ioapic_registers;

static uint64_t access_ioapic(uint64_t offset, unsigned size, const uint64_t *value)
{
	static uint64_t selected;
	uint64_t *target = offset ? &ioapic_registers[selected] : &selected;

	(void)size;
	return *target = value ? *value : *target;
}

void board_plug_ioapic(uint64_t address, uint64_t registers[256])
{
	ioapic_registers = registers;
	board_plug(address, 0x20, access_ioapic);
}

/* The device that was plugged in last wins. */
static uint64_t access_bus(uint64_t address, unsigned size, const uint64_t *value)
{
	board_tsc += ACCESS_CYCLES;
	for (unsigned i = slot_count; i--;) {
		uint64_t offset = address - slots[i].address;

		if (offset >= slots[i].size)
			continue;
		if (slots[i].access)
			return slots[i].access(offset, size, value);
		if (value)
			slots[i].registers[offset] = *value;
		return slots[i].registers[offset];
	}
	return UINT64_MAX;
}

#define ACCESSORS(read, write, value_type, address_type, address, place)       \
	value_type read(address_type address)                                  \
	{                                                                      \
		return access_bus(place(address), sizeof(value_type), NULL);   \
	}                                                                      \
	void write(address_type address, value_type value)                     \
	{                                                                      \
		access_bus(place(address), sizeof(value), &(uint64_t){value}); \
	}

ACCESSORS(inb, outb, uint8_t, uint16_t, port, PORT)
ACCESSORS(inw, outw, uint16_t, uint16_t, port, PORT)
ACCESSORS(inl, outl, uint32_t, uint16_t, port, PORT)
ACCESSORS(mmio_read8, mmio_write8, uint8_t, uintptr_t, address, +)
ACCESSORS(mmio_read16, mmio_write16, uint16_t, uintptr_t, address, +)
ACCESSORS(mmio_read32, mmio_write32, uint32_t, uintptr_t, address, +)
ACCESSORS(rdmsr, wrmsr, uint64_t, uint32_t, msr, MSR)

bool try_rdmsr(uint32_t msr, uint64_t *value)
{
	*value = rdmsr(msr);
	return *value != UINT64_MAX;
}

bool try_wrmsr(uint32_t msr, uint64_t value)
{
	return access_bus(MSR(msr), sizeof(value), &value) != UINT64_MAX;
}

struct cpuid *board_cpuid(uint32_t leaf)
{
	static struct cpuid leaves[3][0x120];

	return &leaves[leaf >> 30][(leaf & 0xffff) % 0x120];
}

struct cpuid cpuid(uint32_t leaf, uint32_t subleaf)
{
	(void)subleaf;
	return *board_cpuid(leaf);
}

void board_set_hypervisor(const char name[12], uint32_t highest_leaf)
{
	struct cpuid *first = board_cpuid(highest_leaf & ~0xffU);

	board_cpuid(1)->ecx |= BIT(31);
	first->eax = highest_leaf;
	memcpy((char *)first + 4, name, 12);
}

void outsb(uint16_t port, const void *bytes, size_t count)
{
	board_strings++;
	for (size_t i = 0; i < count; i++)
		outb(port, ((const uint8_t *)bytes)[i]);
}

unsigned xen_memory_map(void *entries, unsigned room)
{
	assert_in_range(board_xen_map.length, 0, room * E820_ENTRY_SIZE);
	if (board_xen_map.length)
		memcpy(entries, board_xen_map.start, board_xen_map.length);
	return board_xen_map.length / E820_ENTRY_SIZE;
}

void board_store(uint64_t address, unsigned size, uint64_t value)
{
	memcpy(board_memory + address, &value, size);
}

struct bytes firmware_bytes(uint64_t address, size_t length)
{
	struct bytes bytes =
		bytes_slice((struct bytes){board_memory, sizeof(board_memory)}, address, length);

	return bytes.length == length ? bytes : (struct bytes){0};
}

void *paging_map(uint64_t physical, size_t size, enum mapping mapping)
{
	(void)size;
	assert_int_not_equal(mapping, MAP_MEMORY);
	return physical < PHYSICAL_LIMIT ? (void *)physical : NULL;
}

uint64_t rdtsc(void)
{
	return board_tsc++;
}

void cpu_spin(uint64_t turns)
{
	board_tsc += turns;
}

void cpu_relax(void)
{
	board_tsc += RELAX_CYCLES;
}

void irq_restore(bool were_enabled)
{
	interrupts_are_on |= were_enabled;
}

void irq_enable(void)
{
	interrupts_are_on = true;
}

bool irq_disable(void)
{
	bool were_on = interrupts_are_on;

	interrupts_are_on = false;
	return were_on;
}

void bus_fence(void)
{
}

void machine_shared_access(const char *file, int line)
{
	(void)file;
	(void)line;
}

void tick_handle(const struct interrupt_frame *frame)
{
	(void)frame;
	fail_msg("nothing on this board interrupts");
}

void panic(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	text_vformat(board_stop_reason, sizeof(board_stop_reason), format, arguments);
	va_end(arguments);
	longjmp(board_stopped, 1);
}

void cpu_stop(void)
{
	panic("halt");
}

void cpu_shut_down(void)
{
	panic("shutdown");
}
