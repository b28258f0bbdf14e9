/* A 16550 or one of its kin, in port or memory space. It only sends. */
#pragma once

#include "kernel/options.h"

#define UART_USUAL_BAUD 115200

struct uart {
	struct console_option place;
	uintptr_t base;
	unsigned fifo_size;
	bool takes_strings;
};

/* False if nothing answers there. With no baud rate, it keeps one that firmware has set. */
bool uart_open(struct uart *uart, struct console_option place);
/* How many characters it takes right now. */
unsigned uart_room(const struct uart *uart);
void uart_write(const struct uart *uart, const char *text, size_t length);
/* Whether the last bit has left. */
bool uart_is_idle(const struct uart *uart);
