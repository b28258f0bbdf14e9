/* The local APIC, in xAPIC or x2APIC mode. Registers are named by their xAPIC offset. */
#pragma once

#include "arch/x86/io.h"

#define APIC_ID 0x020
#define APIC_LVR 0x030
#define APIC_TASKPRI 0x080
#define APIC_EOI 0x0b0
#define APIC_LDR 0x0d0
#define APIC_DFR 0x0e0
#define APIC_SPIV 0x0f0
/* Eight registers each; these give the one that holds a vector's bit. */
#define APIC_ISR(vector) (0x100 + 0x10 * ((vector) / 32))
#define APIC_IRR(vector) (0x200 + 0x10 * ((vector) / 32))
#define APIC_ICR 0x300
#define APIC_ICR2 0x310
#define APIC_LVTT 0x320
#define APIC_LVTTHMR 0x330
#define APIC_LVTPC 0x340
#define APIC_LVT0 0x350
#define APIC_LVT1 0x360
#define APIC_LVTERR 0x370
#define APIC_TMICT 0x380
#define APIC_TMCCT 0x390
#define APIC_TDCR 0x3e0
#define APIC_SELF_IPI 0x3f0
#define APIC_EILVT(index) (0x500 + 0x10 * (index))

#define COMMAND_NMI 0x400
#define COMMAND_LOGICAL 0x800
#define COMMAND_SELF (1 << 18)
#define COMMAND_ALL (2 << 18)
#define COMMAND_ALL_OTHERS (3 << 18)

#define LVT_NMI 0x400
#define LVT_ACTIVE_LOW 0x2000
#define LVT_MASKED 0x10000
/* The vector, the delivery mode and the mask: what reads back as it was written. */
#define LVT_SETTINGS 0x107ff
#define LVT_TIMER_ONE_SHOT 0
#define LVT_TIMER_PERIODIC 0x20000
#define LVT_TIMER_DEADLINE 0x40000

/* For APIC_TDCR: divides by 2 to the power of `shift`, from 0 to 7. */
#define TIMER_DIVIDE(shift) ((((shift) + 7) & 3) | (((shift) + 7) & 4) << 1)

#define IA32_APIC_BASE 0x1b
#define IA32_TSC_DEADLINE 0x6e0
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
	return lapic_read(APIC_IRR(vector)) & BIT(vector % 32);
}

/* The same for an LVT entry's interrupt. An NMI never waits. */
static inline bool lapic_lvt_is_pending(uint32_t lvt)
{
	return lvt != LVT_NMI && lapic_is_pending(lvt);
}

/* The lowest task priority that is sure to keep a vector below 0xf0 waiting. */
uint8_t lapic_priority_to_hold(uint8_t vector);

/* Safe in any context, also in an NMI that interrupted another send. `cpu` may be the caller. */
void lapic_send_nmi(unsigned cpu);
void lapic_send_vector(unsigned cpu, uint8_t vector);
/* `command` is a vector or COMMAND_NMI, and says how the destination is meant. */
void lapic_send(uint32_t destination, uint32_t command);
/* To all other CPUs. Can reset the machine unless smp_all_running(). */
void lapic_broadcast_nmi(void);
