/* The local APIC, in xAPIC or x2APIC mode. Registers are named by their xAPIC offset. */
#pragma once

#include "arch/x86/io.h"

#define LAPIC_EOI 0x0b0
#define LAPIC_LVT_TIMER 0x320
#define LAPIC_LVT_PERF 0x340
#define LAPIC_LVT_LINT1 0x360
#define LAPIC_LVT_EXTENDED(index) (0x500 + 0x10 * (index))

#define LVT_NMI 0x400
#define LVT_MASKED 0x10000

#define X2APIC_MSR(offset) (0x800 + ((offset) >> 4))

/* Where the xAPIC's page is mapped; 0 in x2APIC mode. */
extern uintptr_t lapic_base;

static inline uint32_t lapic_read(unsigned offset)
{
	return lapic_base ? mmio_read32(lapic_base + offset) : (uint32_t)rdmsr(X2APIC_MSR(offset));
}

static inline void lapic_write(unsigned offset, uint32_t value)
{
	if (lapic_base)
		mmio_write32(lapic_base + offset, value);
	else
		wrmsr(X2APIC_MSR(offset), value);
}

/* Safe in any context, also in an NMI that interrupted another send. `cpu` may be the caller. */
void lapic_send_nmi(unsigned cpu);
void lapic_send_vector(unsigned cpu, uint8_t vector);
/* To all other CPUs. Can reset the machine unless smp_all_running(). */
void lapic_broadcast_nmi(void);
