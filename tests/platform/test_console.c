#include "drivers/console/console.h"
#include "tests/platform/board.h"

#define HIGH_ADDRESS 0x4000001000
#define LINE_LENGTH 100UL

static struct acpi acpi;

static void open_at(struct console_option place)
{
	clock_init(BOARD_TSC_HZ, 0);
	console_open(&place, &acpi);
	console_finish();
}

static void open_com1(void)
{
	serial_port_plug(PORT(0x3f8), 1);
	open_at((struct console_option){0});
	serial_port.length = 0;
}

static void write_lines(unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		log_line("%0*u", (int)LINE_LENGTH - 2, i);
}

static void assert_lines(unsigned count)
{
	char line[LINE_LENGTH + 1];

	assert_int_equal(serial_port.length, count * LINE_LENGTH);
	for (unsigned i = 0; i < count; i++) {
		text_format(line, sizeof(line), "%0*u\r\n", (int)LINE_LENGTH - 2, i);
		assert_memory_equal(serial_port.text + i * LINE_LENGTH, line, LINE_LENGTH);
	}
}

TEST(writing_and_pumping_never_wait_for_a_slow_line)
{
	open_com1();

	uint64_t start = board_tsc;

	write_lines(600);
	assert_false(console_pump());
	assert_false(console_pump());
	assert_int_equal(serial_port.length, 16);
	assert_in_range(cycles_to_ns(board_tsc - start), 0, MICROSECONDS(20));
	console_flush();
	assert_true(console_pump());
	assert_lines(600);
}

TEST(xen_gets_a_fifos_worth_in_one_instruction)
{
	board_set_hypervisor("XenVMMXenVMM", 0x40000005);
	open_com1();
	board_strings = 0;
	write_lines(1500);
	console_finish();
	assert_lines(1500);
	assert_in_range(board_strings, 1500 * LINE_LENGTH / 16, 1500 * LINE_LENGTH / 15);
}

TEST(no_other_hypervisor_has_to_emulate_a_string_instruction)
{
	board_set_hypervisor("ACRNACRNACRN", 0x40000010);
	open_com1();
	assert_int_equal(board_strings, 0);
}

TEST(a_full_queue_waits_and_loses_nothing)
{
	open_com1();
	write_lines(1500);
	console_finish();
	assert_lines(1500);
	assert_true(board_tsc >= serial_port.idle_at);
}

TEST(a_port_with_no_fifo_is_not_overrun)
{
	serial_port.has_no_fifo = true;
	open_com1();
	write_lines(3);
	console_flush();
	assert_lines(3);
}

TEST(the_slowest_line_is_not_taken_for_a_stuck_one)
{
	serial_port_plug(PORT(0x3f8), 1);
	open_at((struct console_option){CONSOLE_IO, 0x3f8, 50});
	assert_int_equal(serial_port.divisor, 2304);
	assert_contains(serial_port.text, "baud=50 screen=none\r\n");
}

TEST(a_stuck_port_is_waited_for_once_and_may_come_back)
{
	open_com1();
	serial_port.is_stuck = true;

	uint64_t start = board_tsc;

	write_lines(1000);
	console_flush();
	console_finish();
	assert_true(console_pump());
	assert_in_range(cycles_to_ns(board_tsc - start), SECONDS(4), SECONDS(5));
	serial_port.is_stuck = false;
	console_flush();
	assert_lines(0x10000 / LINE_LENGTH);
}

TEST(wide_registers_above_4_gib_keep_the_firmwares_rate)
{
	serial_port_plug(HIGH_ADDRESS, 4);
	serial_port.divisor = 3;
	open_at((struct console_option){CONSOLE_MMIO32, HIGH_ADDRESS});
	assert_int_equal(serial_port.divisor, 3);
	assert_contains(serial_port.text, "found=option serial=mmio32 address=0x4000001000 baud=0");
}

TEST(a_port_that_was_never_set_up_gets_115200)
{
	serial_port_plug(HIGH_ADDRESS, 1);
	acpi.serial = (struct console_option){CONSOLE_MMIO8, HIGH_ADDRESS};
	open_at((struct console_option){0});
	assert_int_equal(serial_port.divisor, 1);
	assert_contains(serial_port.text,
			"found=spcr serial=mmio address=0x4000001000 baud=115200");
}

TEST(a_rate_that_no_divisor_gives_is_named)
{
	serial_port_plug(PORT(0x3f8), 1);
	serial_port.divisor = 2;
	open_at((struct console_option){CONSOLE_IO, 0x3f8, 921600});
	assert_int_equal(serial_port.divisor, 2);
	assert_contains(serial_port.text, "name=console-baud");
}

TEST(an_address_beyond_the_cpu_falls_back)
{
	serial_port_plug(PORT(0x2f8), 1);
	open_at((struct console_option){CONSOLE_MMIO8, PHYSICAL_LIMIT});
	assert_contains(serial_port.text, "name=console-absent");
	assert_contains(serial_port.text, "found=legacy serial=io address=0x2f8");
}

static unsigned bus = 0x80;

/* Device 0x16: a bridge, a port with no address, one of another kind, and the card. */
static uint32_t functions[8][16] = {
	[0] = {0x8086, 0, 0x06000000, 0x800000},
	[1] = {0x8086, 0, 0x07000200},
	[2] = {0x8086, 0, 0x07008000, 0, 0xc001},
	[3] = {0x8086, 0, 0x07000200, 0, (uint32_t)HIGH_ADDRESS | 4, HIGH_ADDRESS >> 32},
};

static uint64_t access_pci(uint64_t offset, unsigned size, const uint64_t *value)
{
	static uint32_t address;

	if (!offset)
		return address = value ? *value : address;
	if (address >> 11 != (0x8000 << 5 | bus << 5 | 0x16))
		return UINT64_MAX;

	uint32_t *field = &functions[FIELD(address, 10, 8)][FIELD(address, 5, 2)];

	if (value)
		memcpy(field, value, size);
	return *field;
}

TEST(a_pci_function_with_a_64_bit_address_is_enabled_and_used)
{
	board_plug(PORT(0xcf8), 8, access_pci);
	serial_port_plug(HIGH_ADDRESS, 1);
	open_at((struct console_option){0});
	assert_contains(serial_port.text, "found=pci serial=mmio address=0x4000001000");
	assert_int_equal(functions[3][1], 2);
	assert_int_equal(functions[1][1] | functions[2][1], 0);
}

TEST(the_chipsets_own_port_is_used_when_there_is_no_other)
{
	bus = 0;
	board_plug(PORT(0xcf8), 8, access_pci);
	serial_port_plug(HIGH_ADDRESS, 1);
	open_at((struct console_option){0});
	assert_contains(serial_port.text, "found=pci");
}

TEST(but_it_does_not_take_the_log_from_com1)
{
	bus = 0;
	board_plug(PORT(0xcf8), 8, access_pci);
	board_plug_registers(HIGH_ADDRESS, 8);
	open_com1();
	assert_contains(serial_port.text, "found=legacy");
}

TEST(nor_does_the_port_of_a_realtek_network_card)
{
	functions[0][0] = 0x816810ec;
	functions[3][0] = 0x816a10ec;
	board_plug(PORT(0xcf8), 8, access_pci);
	board_plug_registers(HIGH_ADDRESS, 8);
	open_com1();
	assert_contains(serial_port.text, "found=legacy");
}

TEST(a_ch382_has_its_ports_at_an_offset)
{
	memcpy(functions[0], (uint32_t[]){0x32531c00, 0, 0x07000500, 0, 0xe001}, 20);
	board_plug(PORT(0xcf8), 8, access_pci);
	serial_port_plug(PORT(0xe0c0), 1);
	open_at((struct console_option){0});
	assert_contains(serial_port.text, "found=pci serial=io address=0xe0c0");
}

TEST(a_named_port_does_not_keep_the_bioss_9600_baud)
{
	serial_port_plug(PORT(0x2f8), 1);
	serial_port.divisor = 12;
	open_at((struct console_option){CONSOLE_IO, 0x2f8});
	assert_int_equal(serial_port.divisor, 1);
}
