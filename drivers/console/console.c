#include "drivers/console/console.h"

#include "drivers/console/panel.h"
#include "drivers/console/pci_serial.h"
#include "drivers/console/uart.h"
#include "kernel/clock.h"
#include "kernel/log.h"

/* Longer than a FIFO takes at the lowest baud rate. */
#define STUCK_AFTER SECONDS(4)

static char queue[1 << 16];
static size_t written, sent;

static struct uart uart;
static bool is_open, has_uart;
static bool is_stuck;
static uint64_t refusing_since; /* 0 while the port takes characters. */

static void set_stuck(bool stuck)
{
	if (stuck && !is_stuck)
		panel_set_notice("The serial port has stopped taking characters.");
	is_stuck = stuck;
}

static void send(size_t most)
{
	size_t start = sent % sizeof(queue), count = MIN(most, sizeof(queue) - start);

	uart_write(&uart, &queue[start], count);
	sent += count;
}

/* Nobody waits for a stuck port, but it gets what the queue holds if it comes back. */
bool console_pump(void)
{
	if (!has_uart || sent == written)
		return true;

	/* The clock is read first: a CPU that was descheduled looks again. */
	uint64_t now = rdtsc();
	size_t count = uart_room(&uart);

	if (count)
		refusing_since = 0;
	else if (!refusing_since)
		refusing_since = now;
	set_stuck(!count && (is_stuck || now - refusing_since > ns_to_cycles(STUCK_AFTER)));
	if (count)
		send(MIN(count, written - sent));
	return is_stuck || sent == written;
}

/* Whether the queue has come down to that many characters. */
static bool drain_to(size_t length)
{
	while (written - sent > length && !console_pump())
		if (refusing_since)
			cpu_relax();
	return written - sent <= length;
}

void console_write(const char *text, size_t length)
{
	if ((is_open && !has_uart) || !drain_to(sizeof(queue) - length))
		return;
	for (size_t i = 0; i < length; i++)
		queue[(written + i) % sizeof(queue)] = text[i];
	written += length;
}

void console_flush(void)
{
	drain_to(0);
	panel_draw();
}

void console_finish(void)
{
	console_flush();
	if (has_uart && !is_stuck)
		(void)WAIT_UNTIL(uart_is_idle(&uart), STUCK_AFTER);
}

static bool try_place(struct console_option place)
{
	return has_uart = uart_open(&uart, place);
}

static bool try_named(struct console_option place, const char *by)
{
	if (place.kind != CONSOLE_FOUND && !try_place(place))
		log_warning("console-absent", "no UART at 0x%lx, which %s names", place.address,
			    by);
	return has_uart;
}

static const char *find_uart(const struct console_option *option, const struct acpi *acpi)
{
	static const uint16_t legacy_ports[] = {0x3f8, 0x2f8, 0x3e8, 0x2e8};
	struct console_option named = *option;

	if (named.kind == CONSOLE_IO && !named.baud)
		named.baud = UART_USUAL_BAUD;
	if (named.kind == CONSOLE_SCREEN || try_named(named, "the option"))
		return "option";
	if (try_named(acpi->serial, "SPCR"))
		return "spcr";
	if (pci_serial_find(PCI_SERIAL_CARD, try_place))
		return "pci";
	for (size_t i = 0; i < ARRAY_SIZE(legacy_ports); i++)
		if (try_place(
			    (struct console_option){CONSOLE_IO, legacy_ports[i], UART_USUAL_BAUD}))
			return "legacy";
	if (pci_serial_find(PCI_SERIAL_MANAGEMENT, try_place))
		return "pci";
	panel_set_notice("No serial port was found.");
	return "none";
}

void console_open(const struct console_option *option, const struct acpi *acpi)
{
	static const char *const kinds[] = {CONSOLE_KINDS(AS_NAME)};

	if (is_open)
		return;

	const char *found = find_uart(option, acpi);

	is_open = true;
	if (has_uart)
		LOG_RECORD(console, .found = found, .serial = kinds[uart.place.kind],
			   .address = uart.place.address, .baud = uart.place.baud,
			   .screen = display_name());
}
