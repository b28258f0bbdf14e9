#include "drivers/console/uart.h"

#include "arch/x86/bus.h"
#include "arch/x86/identity.h"
#include "arch/x86/paging.h"
#include "kernel/clock.h"
#include "kernel/log.h"

enum uart_register {
	UART_DATA = 0,
	UART_INTERRUPTS = 1,
	UART_FIFO = 2,
	UART_LINE = 3,
	UART_MODEM = 4,
	UART_STATUS = 5,
	UART_REGISTER_COUNT = 8,
	/* While LINE_DIVISOR is set. */
	UART_DIVISOR_LOW = 0,
	UART_DIVISOR_HIGH = 1,
};

#define FIFO_ENABLE_AND_CLEAR 0x07
#define FIFO_WORKS 0xc0
#define FIFO_SIZE 16
#define LINE_8N1 0x03
#define LINE_DIVISOR 0x80
#define MODEM_DTR_RTS 0x03
#define STATUS_ROOM BIT(5)
#define STATUS_IDLE BIT(6)
#define NOBODY 0xff

/* With the PC's 1.8432 MHz clock. */
#define BAUD_MAX 115200

static uint8_t get(const struct uart *uart, enum uart_register index)
{
	if (uart->place.kind == CONSOLE_IO)
		return inb(uart->base + index);
	if (uart->place.kind == CONSOLE_MMIO8)
		return mmio_read8(uart->base + index);
	return mmio_read32(uart->base + 4 * index);
}

static void set(const struct uart *uart, enum uart_register index, uint8_t value)
{
	if (uart->place.kind == CONSOLE_IO)
		outb(uart->base + index, value);
	else if (uart->place.kind == CONSOLE_MMIO8)
		mmio_write8(uart->base + index, value);
	else
		mmio_write32(uart->base + 4 * index, value);
}

unsigned uart_room(const struct uart *uart)
{
	return get(uart, UART_STATUS) & STATUS_ROOM ? uart->fifo_size : 0;
}

void uart_write(const struct uart *uart, const char *text, size_t length)
{
	if (uart->takes_strings)
		outsb(uart->base + UART_DATA, text, length);
	else
		for (size_t i = 0; i < length; i++)
			set(uart, UART_DATA, text[i]);
}

bool uart_is_idle(const struct uart *uart)
{
	return get(uart, UART_STATUS) & STATUS_IDLE;
}

static void set_baud(struct uart *uart)
{
	uint32_t baud = uart->place.baud;

	set(uart, UART_LINE, LINE_DIVISOR | LINE_8N1);
	if (baud && BAUD_MAX % baud > baud / 50) {
		log_warning("console-baud",
			    "%u baud is not 115200 divided by a whole number: "
			    "the port keeps its rate",
			    baud);
		baud = 0;
	}
	if (!baud && !get(uart, UART_DIVISOR_LOW) && !get(uart, UART_DIVISOR_HIGH))
		baud = BAUD_MAX;
	if (baud) {
		set(uart, UART_DIVISOR_LOW, BAUD_MAX / baud);
		set(uart, UART_DIVISOR_HIGH, BAUD_MAX / baud >> 8);
	}
	set(uart, UART_LINE, LINE_8N1);
	uart->place.baud = baud;
}

bool uart_open(struct uart *uart, struct console_option place)
{
	*uart = (struct uart){place, place.address};
	if (place.kind != CONSOLE_IO)
		uart->base =
			(uintptr_t)paging_map(place.address, 4 * UART_REGISTER_COUNT, MAP_DEVICE);
	if (!uart->base || get(uart, UART_STATUS) == NOBODY)
		return false;
	set(uart, UART_LINE, LINE_8N1);
	if (get(uart, UART_LINE) != LINE_8N1)
		return false;
	/* The loader's last characters may still be on their way. */
	(void)WAIT_UNTIL(uart_is_idle(uart), MILLISECONDS(5));
	set(uart, UART_INTERRUPTS, 0);
	set_baud(uart);
	set(uart, UART_MODEM, MODEM_DTR_RTS);
	set(uart, UART_FIFO, FIFO_ENABLE_AND_CLEAR);
	uart->fifo_size = (get(uart, UART_FIFO) & FIFO_WORKS) == FIFO_WORKS ? FIFO_SIZE : 1;
	/*
	 * Xen's hvmemul_rep_outs() sends a whole string to dom0 in one request. KVM gains nothing
	 * from one, and a young hypervisor may not emulate it.
	 */
	uart->takes_strings = place.kind == CONSOLE_IO && running_under_xen();
	return true;
}
