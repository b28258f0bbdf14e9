/* A machine made of whatever devices a test plugs in. Where there is none, reads give all ones. */
#pragma once

#include "tests/unit/unit.h"

#include "arch/x86/bus.h"
#include "kernel/bytes.h"
#include "kernel/clock.h"
#include "kernel/log.h"

#define BOARD_TSC_HZ 3000000000
#define BOARD_MEMORY_SIZE (2 << 20)
/* Ports and MSRs have places in the one address space. */
#define PORT(number) (BIT(60) + (number))
#define MSR(number) (BIT(61) + (number))
#define PHYSICAL_LIMIT BIT(48)

/* `value` is NULL for a read. */
typedef uint64_t device(uint64_t offset, unsigned size, const uint64_t *value);

void board_plug(uint64_t address, uint64_t size, device *access);
/* A device that keeps what is written at each offset. Returns its contents. */
uint64_t *board_plug_registers(uint64_t address, uint64_t size);
void board_plug_ioapic(uint64_t address, uint64_t registers[256]);
struct cpuid *board_cpuid(uint32_t leaf);
void board_set_hypervisor(const char name[12], uint32_t highest_leaf);
/* What xen_memory_map() gives. */
extern struct bytes board_xen_map;

/* How many times outsb() was called. */
extern unsigned board_strings;

/* What firmware_bytes() reads. */
extern uint8_t board_memory[BOARD_MEMORY_SIZE];
void board_store(uint64_t address, unsigned size, uint64_t value);

/* Advances with every access and spin. */
extern uint64_t board_tsc;
static inline uint64_t board_count(uint64_t hz)
{
	return (unsigned __int128)board_tsc * hz / BOARD_TSC_HZ;
}

/*
 * Runs the statement up to a panic or the CPU's stop, and gives the message, "halt" or "shutdown".
 */
#define UNTIL_STOPPED(statement)            \
	({                                  \
		if (!setjmp(board_stopped)) \
			statement;          \
		board_stop_reason;          \
	})
extern jmp_buf board_stopped;
extern char board_stop_reason[200];

/* The board's one 16550, which takes as long as a real one. */
extern struct serial_port {
	bool has_no_fifo, is_stuck;
	unsigned divisor, line, width;
	uint64_t idle_at;
	size_t length;
	char text[1 << 18];
} serial_port;
/* `width` is the distance between registers, and the only size of access that they take. */
void serial_port_plug(uint64_t address, unsigned width);
/* All that was logged. It plugs the port in as COM1 unless that has been done. */
const char *board_log(void);
