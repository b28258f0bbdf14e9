/* `slow-uart`: QEMU's COM1 sends instantly. This gives it the pace of a 16550 at 115200 baud. */
#include "vcpu.h"

#define COM1 0x3f8
#define REGISTERS 8
#define TRANSMIT 0
#define FIFO_CONTROL 2
#define LINE_CONTROL 3
#define LINE_STATUS 5

#define FIFO_ENABLE 0x01
#define DIVISOR_LATCH 0x80
#define FIFO_EMPTY 0x20
#define ALL_SENT 0x40

#define FIFO_BYTES 16
#define READ_NANOSECONDS 1000
#define BYTE_NANOSECONDS 86806 /* ten bits */

uint64_t uart_overruns;

static void *beneath;
static int64_t all_sent_at;
static bool has_fifo, latched;

/* With the one in the shift register */
static int64_t unsent_bytes(void)
{
	int64_t left = all_sent_at - qemu_now();

	return left > 0 ? (left + BYTE_NANOSECONDS - 1) / BYTE_NANOSECONDS : 0;
}

static uint64_t read_port(void *unused, uint64_t offset, unsigned size)
{
	uint64_t value = qemu_read(beneath, offset, size);
	int64_t unsent = offset == LINE_STATUS ? unsent_bytes() : 0;

	(void)unused;
	/* A port read is slow on hardware too, and so a wait takes few polls to emulate. */
	if (unsent && current_cpu && qemu_counts_instructions())
		qemu_stall(current_cpu, READ_NANOSECONDS);
	return value & ~(uint64_t)((unsent > 0 ? ALL_SENT : 0) | (unsent > 1 ? FIFO_EMPTY : 0));
}

static void write_port(void *unused, uint64_t offset, uint64_t value, unsigned size)
{
	(void)unused;
	if (offset == FIFO_CONTROL)
		has_fifo = value & FIFO_ENABLE;
	if (offset == LINE_CONTROL)
		latched = value & DIVISOR_LATCH;
	if (offset == TRANSMIT && !latched) {
		int64_t unsent = unsent_bytes();

		if (unsent > (has_fifo ? FIFO_BYTES : 1)) {
			uart_overruns++;
			return;
		}
		all_sent_at = (unsent ? all_sent_at : qemu_now()) + BYTE_NANOSECONDS;
	}
	qemu_write(beneath, offset, value, size);
}

void uart_attach(void)
{
	if (FAULTY(&vcpus[0], SLOW_UART))
		beneath = qemu_cover(&(struct qemu_device){read_port, write_port}, PORTS, COM1,
				     REGISTERS);
}
