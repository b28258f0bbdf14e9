#include "drivers/console/console.h"
#include "tests/platform/board.h"

#define BITS_PER_CHARACTER 10

struct serial_port serial_port;

static uint64_t character_cycles(void)
{
	return BOARD_TSC_HZ * BITS_PER_CHARACTER * serial_port.divisor / 115200;
}

/* Those that are waiting, and the one on the wire. */
static unsigned characters_held(void)
{
	uint64_t left = serial_port.idle_at > board_tsc ? serial_port.idle_at - board_tsc : 0;

	return left ? (left - 1) / character_cycles() + 1 : 0;
}

static void send(char character)
{
	assert_false(serial_port.is_stuck);
	assert_int_equal(serial_port.line, 3);
	assert_in_range(characters_held(), 0, serial_port.has_no_fifo ? 1 : 16);
	serial_port.idle_at = MAX(serial_port.idle_at, board_tsc) + character_cycles();
	serial_port.text[serial_port.length++] = character;
}

static uint64_t access_port(uint64_t offset, unsigned size, const uint64_t *value)
{
	unsigned index = offset / serial_port.width;

	assert_int_equal(size, serial_port.width);
	if (index < 2 && serial_port.line & 0x80) {
		uint8_t *byte = (uint8_t *)&serial_port.divisor + index;

		return *byte = value ? *value : *byte;
	}
	if (index == 0 && value)
		send((char)*value);
	if (index == 2)
		return serial_port.has_no_fifo ? 0x01 : 0xc1;
	if (index == 3)
		return serial_port.line = value ? *value : serial_port.line;
	if (index == 5 && !serial_port.is_stuck)
		return (characters_held() <= 1) << 5 | !characters_held() << 6;
	return 0;
}

void serial_port_plug(uint64_t address, unsigned width)
{
	serial_port.width = width;
	board_plug(address, 8 * width, access_port);
}

const char *board_log(void)
{
	static const struct acpi no_tables;

	if (!serial_port.width)
		serial_port_plug(PORT(0x3f8), 1);
	console_open(&(struct console_option){0}, &no_tables);
	console_finish();
	return serial_port.text;
}
