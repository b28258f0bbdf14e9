#include "drivers/apic/lapic.h"

#include "arch/x86/bus.h"
#include "arch/x86/identity.h"
#include "arch/x86/paging.h"
#include "arch/x86/percpu.h"
#include "drivers/apic/setup.h"
#include "kernel/clock.h"

#define CPUID_1_EDX_APIC BIT(9)
#define CPUID_1_ECX_X2APIC BIT(21)
#define BASE_BSP BIT(8)
#define BASE_X2APIC BIT(10)
#define BASE_ENABLED BIT(11)
#define BASE_ADDRESS (LOW_BITS(52) & ~LOW_BITS(12))
#define SPURIOUS_ENABLED BIT(8)
#define APIC_LVTCMCI 0x2f0
#define LVT_MODE_SMI 2
#define ENTRY_THERMAL 5
#define ENTRY_CMCI 6

/* Bit 7 of the index holds back the chipset's NMIs, and firmware often leaves it set. */
#define CMOS_INDEX_PORT 0x70
#define CMOS_DATA_PORT 0x71
#define CMOS_HARMLESS_INDEX 0x0d

#define COMMAND_INIT 0x500
#define COMMAND_STARTUP 0x600
#define COMMAND_BUSY BIT(12)
#define COMMAND_ASSERT BIT(14)
#define COMMAND_TIMEOUT MILLISECONDS(100)

uintptr_t lapic_base;
static uintptr_t page;
static uint64_t boot_base;
static uint32_t thermal_entry;
static const struct madt *madt;
static PER_CPU uint32_t own_id;

uint32_t lapic_own_id(void)
{
	return this_cpu_read(own_id);
}

uint32_t lapic_id_of(unsigned cpu)
{
	return *per_cpu_ptr(own_id, cpu);
}

static void wait_until_sent(void)
{
	if (unlikely(lapic_read(APIC_ICR) & COMMAND_BUSY))
		(void)WAIT_UNTIL(!(lapic_read(APIC_ICR) & COMMAND_BUSY), COMMAND_TIMEOUT);
}

void lapic_send(uint32_t destination, uint32_t command)
{
	if (!lapic_base) {
		bus_fence();
		wrmsr(X2APIC_MSR(APIC_ICR), (uint64_t)destination << 32 | command | COMMAND_ASSERT);
		return;
	}

	/* The code that this interrupted may have written its destination and not yet sent. */
	uint32_t interrupted = lapic_read(APIC_ICR2);

	wait_until_sent();
	lapic_write(APIC_ICR2, destination << 24);
	lapic_write(APIC_ICR, command | COMMAND_ASSERT);
	wait_until_sent();
	lapic_write(APIC_ICR2, interrupted);
}

void lapic_send_nmi(unsigned cpu)
{
	lapic_send(lapic_id_of(cpu), COMMAND_NMI);
}

void lapic_send_vector(unsigned cpu, uint8_t vector)
{
	lapic_send(lapic_id_of(cpu), vector);
}

void lapic_broadcast_nmi(void)
{
	lapic_send(0, COMMAND_ALL_OTHERS | COMMAND_NMI);
}

void lapic_send_init(uint32_t apic_id)
{
	lapic_send(apic_id, COMMAND_INIT);
}

void lapic_send_startup(uint32_t apic_id, uintptr_t code)
{
	lapic_send(apic_id, COMMAND_STARTUP | code / PAGE_SIZE);
}

enum apic_mode lapic_mode(void)
{
	return lapic_base ? APIC_MODE_XAPIC : APIC_MODE_X2APIC;
}

static bool has_x2apic(void)
{
	return cpuid(1, 0).ecx & CPUID_1_ECX_X2APIC;
}

static bool has_entry(unsigned entry)
{
	return FIELD(lapic_read(APIC_LVR), 23, 16) >= entry;
}

/* LVTPC is left for the PMU driver, which first logs what firmware put there. */
static void mask_local_interrupts(void)
{
	lapic_write(APIC_LVTT, LVT_MASKED);
	lapic_write(APIC_LVT0, LVT_MASKED);
	lapic_write(APIC_LVT1, LVT_MASKED);
	lapic_write(APIC_LVTERR, LVT_MASKED);
	if (has_entry(ENTRY_THERMAL))
		lapic_write(APIC_LVTTHMR, thermal_entry);
	if (has_entry(ENTRY_CMCI))
		lapic_write(APIC_LVTCMCI, LVT_MASKED);
}

/*
 * x2APIC mode is entered only from xAPIC mode, and left only by disabling the APIC. Firmware may
 * have locked it, so the mode is read back.
 */
static void enter_mode(enum apic_mode mode)
{
	uint64_t found = rdmsr(IA32_APIC_BASE);
	uint64_t disabled =
		(found & ~(BASE_ADDRESS | BASE_ENABLED | BASE_X2APIC)) | (boot_base & BASE_ADDRESS);

	if (!(found & BASE_X2APIC) ||
	    (mode == APIC_MODE_XAPIC && try_wrmsr(IA32_APIC_BASE, disabled))) {
		wrmsr(IA32_APIC_BASE, disabled | BASE_ENABLED);
		if (mode == APIC_MODE_X2APIC && has_x2apic())
			wrmsr(IA32_APIC_BASE, disabled | BASE_ENABLED | BASE_X2APIC);
	}
}

static void adopt_mode(enum apic_mode mode)
{
	enter_mode(mode);
	lapic_base = rdmsr(IA32_APIC_BASE) & BASE_X2APIC ? 0 : page;
}

static void enable(void)
{
	lapic_write(APIC_TASKPRI, 0);
	lapic_write(APIC_SPIV, SPURIOUS_ENABLED | VECTOR_SPURIOUS);
	mask_local_interrupts();
	lapic_write(APIC_TMICT, 0);
	/* An interrupt that firmware left in service would block all below it. */
	for (unsigned vector = 0; vector < VECTOR_COUNT; vector += 32)
		for (unsigned left = count_bits(lapic_read(APIC_ISR(vector))); left--;)
			lapic_write(APIC_EOI, 0);
	this_cpu_write(own_id, lapic_read(APIC_ID) >> (lapic_base ? 24 : 0));
}

void lapic_setup_cpu(void)
{
	enter_mode(lapic_mode());
	enable();
}

/* On the boot CPU only, or one press of the NMI button would arrive many times. */
static void connect_nmi_pins(void)
{
	struct madt_cpu wiring = {.nmi_pins = BIT(1)};

	for (unsigned i = 0; i < madt->cpu_count; i++)
		if (madt->cpus[i].apic_id == lapic_own_id() && madt->cpus[i].nmi_pins)
			wiring = madt->cpus[i];
	for_each_bit(pin, wiring.nmi_pins)
		lapic_write(pin ? APIC_LVT1 : APIC_LVT0,
			    LVT_NMI | (wiring.low_pins & BIT(pin) ? LVT_ACTIVE_LOW : 0));
}

void lapic_change_mode(enum apic_mode mode)
{
	adopt_mode(mode);
	enable();
	if (this_cpu_index() == 0)
		connect_nmi_pins();
}

static bool needs_x2apic(void)
{
	bool needs = boot_base & BASE_X2APIC;

	for (unsigned i = 0; i < madt->cpu_count; i++)
		needs |= madt->cpus[i].apic_id > XAPIC_ID_MAX;
	return needs;
}

/* On bare metal, x2APIC mode can break firmware that did not expect it. */
bool lapic_may_change_mode(void)
{
	return cpu_identify().virtual && has_x2apic() && !needs_x2apic();
}

bool lapic_booted_on_bsp(void)
{
	return boot_base & BASE_BSP;
}

/*
 * Firmware may run its fans from a thermal SMI. INIT clears that entry on the other CPUs, so they
 * get the boot CPU's, as in Linux's intel_init_thermal().
 */
static void keep_thermal_smi(void)
{
	uint32_t found = has_entry(ENTRY_THERMAL) ? lapic_read(APIC_LVTTHMR) : 0;

	thermal_entry = FIELD(found, 10, 8) == LVT_MODE_SMI ? found & LVT_SETTINGS : LVT_MASKED;
}

bool lapic_setup_machine(const struct acpi *acpi, enum apic_mode wanted)
{
	if (!(cpuid(1, 0).edx & CPUID_1_EDX_APIC))
		return false;
	madt = &acpi->madt;
	boot_base = rdmsr(IA32_APIC_BASE);
	page = (uintptr_t)paging_map(boot_base & BASE_ADDRESS, PAGE_SIZE, MAP_DEVICE);
	if (wanted == APIC_MODE_AUTO)
		wanted = needs_x2apic() || lapic_may_change_mode() ? APIC_MODE_X2APIC
								   : APIC_MODE_XAPIC;
	/* In the mode that firmware left, since leaving x2APIC mode clears the entry too. */
	adopt_mode(boot_base & BASE_X2APIC ? APIC_MODE_X2APIC : APIC_MODE_XAPIC);
	keep_thermal_smi();
	lapic_change_mode(wanted);
	outb(CMOS_INDEX_PORT, CMOS_HARMLESS_INDEX);
	inb(CMOS_DATA_PORT);
	return true;
}

/*
 * At the vector's own class QEMU's ctl_has_irq() opens the interrupt window of an emulated Xen,
 * again and again.
 */
uint8_t lapic_priority_to_hold(uint8_t vector)
{
	return (FIELD(vector, 7, 4) + running_under_xen()) << 4;
}
