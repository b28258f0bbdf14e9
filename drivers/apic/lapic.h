/* The local APIC, in xAPIC or x2APIC mode. Registers are named by their xAPIC offset. */
#pragma once

#include "arch/x86/io.h"

#define LAPIC_ID 0x020
#define LAPIC_VERSION 0x030
#define LAPIC_TASK_PRIORITY 0x080
#define LAPIC_EOI 0x0b0
#define LAPIC_SPURIOUS 0x0f0
/* Eight registers each; these give the one that holds a vector's bit. */
#define LAPIC_IN_SERVICE(vector) (0x100 + 0x10 * ((vector) / 32))
#define LAPIC_REQUEST(vector) (0x200 + 0x10 * ((vector) / 32))
#define LAPIC_COMMAND 0x300
#define LAPIC_COMMAND_HIGH 0x310
#define LAPIC_LVT_TIMER 0x320
#define LAPIC_LVT_THERMAL 0x330
#define LAPIC_LVT_PERF 0x340
#define LAPIC_LVT_LINT0 0x350
#define LAPIC_LVT_LINT1 0x360
#define LAPIC_LVT_ERROR 0x370
#define LAPIC_TIMER_INITIAL 0x380
#define LAPIC_TIMER_CURRENT 0x390
#define LAPIC_TIMER_DIVIDE 0x3e0
#define LAPIC_LVT_EXTENDED(index) (0x500 + 0x10 * (index))

#define LVT_NMI 0x400
#define LVT_ACTIVE_LOW 0x2000
#define LVT_MASKED 0x10000
/* The vector, the delivery mode and the mask: what reads back as it was written. */
#define LVT_SETTINGS 0x107ff
#define LVT_TIMER_ONE_SHOT 0
#define LVT_TIMER_PERIODIC 0x20000
#define LVT_TIMER_DEADLINE 0x40000

/* For LAPIC_TIMER_DIVIDE: divides by 2 to the power of `shift`, from 0 to 7. */
#define TIMER_DIVIDE(shift) ((((shift) + 7) & 3) | (((shift) + 7) & 4) << 1)

#define MSR_TSC_DEADLINE 0x6e0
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

/* Whether the vector has been accepted on this CPU and waits for interrupts to be enabled. */
static inline bool lapic_is_pending(uint8_t vector)
{
	return lapic_read(LAPIC_REQUEST(vector)) & BIT(vector % 32);
}

/* The same for an LVT entry's interrupt. An NMI never waits. */
static inline bool lapic_lvt_is_pending(uint32_t lvt)
{
	return lvt != LVT_NMI && lapic_is_pending(lvt);
}

/* Safe in any context, also in an NMI that interrupted another send. `cpu` may be the caller. */
void lapic_send_nmi(unsigned cpu);
void lapic_send_vector(unsigned cpu, uint8_t vector);
/* To all other CPUs. Can reset the machine unless smp_all_running(). */
void lapic_broadcast_nmi(void);
