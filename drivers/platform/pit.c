#include "drivers/platform/pit.h"

#include "kernel/clock.h"

#define PIT_DATA 0x40
#define PIT_COMMAND 0x43
#define COMMAND_LATCH_COUNT 0x00
#define COMMAND_LATCH_STATUS 0xe2
/* Both bytes, mode 0: the output rises when the count ends, and the count goes on. */
#define COMMAND_ONE_SHOT 0x30
#define STATUS_OUTPUT BIT(7)

/* The command alone lowers the output, and the counter then waits for a count. */
void pit_forget(void)
{
	outb(PIT_COMMAND, COMMAND_ONE_SHOT);
}

static void load(uint16_t count)
{
	pit_forget();
	outb(PIT_DATA, count);
	outb(PIT_DATA, count >> 8);
}

static uint8_t read_status(void)
{
	outb(PIT_COMMAND, COMMAND_LATCH_STATUS);
	return inb(PIT_DATA);
}

bool pit_open(void)
{
	load(1);
	return FIELD(read_status(), 5, 0) == COMMAND_ONE_SHOT;
}

uint32_t pit_read(void)
{
	outb(PIT_COMMAND, COMMAND_LATCH_COUNT);

	unsigned low = inb(PIT_DATA);

	return -(low | inb(PIT_DATA) << 8);
}

void pit_arm(uint64_t ns)
{
	load(MIN(ns * PIT_HZ / SECONDS(1) + 1, UINT16_MAX));
}

bool pit_fired(void)
{
	return read_status() & STATUS_OUTPUT;
}
