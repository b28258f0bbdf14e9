/*
 * Each CPU's PMU is its own. All CPUs work at once with barriers between steps, so that whatever
 * one does has the chance to show on every other.
 */
#include "arch/x86/cpu.h"
#include "drivers/apic/lapic.h"
#include "harness/check.h"
#include "harness/cpus.h"
#include "harness/fixtures/nmi_counter.h"

#define NEED_PMUS (NEED_SMP | NEED_PMU)
#define USER_TURNS 50000
#define PERIOD 500

struct registers {
	uint64_t values[COUNTERS_MAX], selects[COUNTERS_MAX];
	uint64_t control, lvt;
};

static PER_CPU struct registers seen_alone;

/*
 * CPUs whose indices differ in one bit, as siblings' and neighbours' do, are in different halves.
 */
static unsigned my_half(void)
{
	return count_bits(this_cpu_index()) % 2;
}

/* Differs between any two CPUs and counters, and survives a write that sign-extends. */
static uint64_t signature(const struct counter *counter)
{
	return (this_cpu_index() + 1) << 16 | __builtin_ctzll(counter->bit);
}

/* Not enabled, so the event number is only a value. */
static uint64_t signed_select(const struct counter *counter)
{
	if (counter->fixed)
		return my_half() ? EVTSEL_INT : 0;
	return EVTSEL_CMASK((this_cpu_index() + 1) >> 8) | ((this_cpu_index() + 1) & 0xff) << 8;
}

static uint64_t signed_control(void)
{
	const struct pmu *pmu = pmu_caps();

	return pmu->enable_mask & (my_half() ? pmu->firmware_owned : UINT64_MAX);
}

static void sign_registers(void)
{
	const struct pmu *pmu = pmu_caps();

	pmu_keep_global_control();
	for_each_counter(counter) {
		counter_program(counter, signed_select(counter));
		counter_write(counter, signature(counter));
	}
	if (pmu->counter_count && pmu->control_msr)
		wrmsr(pmu->control_msr, signed_control());
	if (pmu->counter_count)
		lapic_write(APIC_LVTPC, LVT_MASKED | (0x20 + this_cpu_index() % 0xe0));
}

static void read_registers(struct registers *seen)
{
	const struct pmu *pmu = pmu_caps();

	for (unsigned i = 0; i < pmu->counter_count; i++) {
		seen->values[i] = counter_read(&pmu->counters[i]);
		seen->selects[i] = rdmsr(pmu->counters[i].select_msr);
	}
	seen->control = pmu->counter_count && pmu->control_msr ? rdmsr(pmu->control_msr) : 0;
	seen->lvt = pmu->counter_count ? lapic_read(APIC_LVTPC) & LVT_SETTINGS : 0;
}

/* Whether registers read back as they were written is for other checks. */
static bool sign_alone(void)
{
	sign_registers();
	read_registers(this_cpu_ptr(seen_alone));
	return true;
}

static void sign_together(void *unused)
{
	const struct registers *alone = this_cpu_ptr(seen_alone);
	struct registers seen = {0};

	(void)unused;
	sign_registers();
	if (!cpus_barrier())
		return;
	read_registers(&seen);
	for (unsigned i = 0; i < pmu_caps()->counter_count; i++) {
		check_about(&pmu_caps()->counters[i], "once the other CPUs have written theirs");
		EXPECT_BITS("the counter's value", seen.values[i], alone->values[i]);
		EXPECT_BITS("the counter's select", seen.selects[i], alone->selects[i]);
	}
	check_about(NULL, "once the other CPUs have written theirs");
	EXPECT_BITS("the global control", seen.control, alone->control);
	EXPECT_BITS("LVTPC", seen.lvt, alone->lvt);
	/* The reset that follows must not reach a CPU that is still reading. */
	cpus_barrier();
}

/*
 * Each CPU programs its PMU without a lock, so what it writes to counters, selects, the global
 * control and LVTPC must show on no other.
 */
CHECK(smp, registers, .needs = NEED_PMUS, .where = ON_BOOT_CPU,
      .source = "Linux keeps struct cpu_hw_events for each CPU",
      .protects = "counting,sampling,watchdog,replay")
{
	for_each_cpu(cpu)
		run_on_cpu(cpu, sign_alone);
	on_each_cpu(sign_together, NULL);
}

static void spin_in_ring3(void *unused)
{
	(void)unused;
	cpu_spin(USER_TURNS);
}

/* In ring 3 alone, so that the waiting is left out. How little is counted is for other checks. */
static void count_own_work(void *unused)
{
	(void)unused;
	for_each_counter(counter)
		if (counter->events & BIT(EVENT_INSTRUCTIONS))
			counter_program(counter, select_for(EVENT_INSTRUCTIONS) & ~EVTSEL_OS);
	if (!cpus_barrier())
		return;
	call_in_ring3(spin_in_ring3, NULL);
	if (!cpus_barrier())
		return;
	/* Two instructions a turn are its own, and another CPU's work would add two more. */
	for_each_counter(counter) {
		check_about(counter, "instructions in ring 3");
		if (!EXPECT_AT_MOST("events counted", counter_read(counter), 3 * USER_TURNS))
			check_excuse_overcount();
	}
	cpus_barrier();
}

/* A count is charged to the task on that CPU, so no counter counts another CPU's instructions. */
CHECK(smp, counts, .needs = NEED_PMUS, .where = ON_BOOT_CPU, .after = "counter.exact",
      .source = "Linux keeps struct cpu_hw_events for each CPU", .protects = "counting,replay")
{
	on_each_cpu(count_own_work, NULL);
}

/* Leaves the counter that wrapped running. A host may be holding some of them. */
static bool overflow_any(uint64_t select_bits)
{
	for_each_counter(counter) {
		if (!(counter->events & BIT(EVENT_INSTRUCTIONS)))
			continue;
		counter_write(counter, -PERIOD);
		counter_program(counter, select_for(EVENT_INSTRUCTIONS) | select_bits);
		/* An overflow on an RDPMC, which a hypervisor emulates, is for pmi.on_exit to
		 * judge. */
		wait_out(TIMEOUT_SETTLE);
		if (WAIT_FOR(counter_has_wrapped(counter, counter_read(counter)),
			     TIMEOUT_HOST_THROTTLE))
			return true;
		counter_program(counter, 0);
	}
	check_untested("no counter of instructions overflowed");
	return false;
}

static uint64_t own_status(void)
{
	const struct pmu *pmu = pmu_caps();

	return rdmsr(pmu->status_msr) & pmu->offered & ~pmu->firmware_owned;
}

/* One half overflows. The other must not see that, nor undo it by clearing its own status. */
static void overflow_by_halves(void *unused)
{
	const struct pmu *pmu = pmu_caps();
	bool takes_part = pmu->counter_count && pmu->status_msr;

	(void)unused;
	for (unsigned half = 0; half < 2; half++) {
		bool overflows = takes_part && half == my_half();

		if (overflows && overflow_any(0))
			(void)WAIT_FOR(own_status(), TIMEOUT_LATE);

		uint64_t status = overflows ? own_status() : 0;

		if (!cpus_barrier())
			return;
		check_about(NULL, "while other CPUs have overflowed");
		if (takes_part && !overflows) {
			EXPECT_BITS("overflow bits in the global status", own_status(), 0);
			wrmsr(pmu->clear_msr, pmu->offered & ~pmu->firmware_owned);
		}
		if (!cpus_barrier())
			return;
		check_about(NULL, "after other CPUs have cleared theirs");
		if (overflows)
			EXPECT_BITS("overflow bits in the global status", own_status(), status);
		if (!cpus_barrier())
			return;
		pmu_reset();
	}
}

/* A handler trusts the status, so overflows set and writes clear the bits of that CPU alone. */
CHECK(smp, status, .needs = NEED_PMUS | NEED_GLOBAL, .where = ON_BOOT_CPU, .after = "counter.alone",
      .source = "Linux keeps struct cpu_hw_events for each CPU",
      .protects = "sampling,watchdog,replay")
{
	on_each_cpu(overflow_by_halves, NULL);
}

/* LVTPC is written again, because Xen may have masked it while the CPU halted. */
static void take_own_pmi(void)
{
	lapic_write(APIC_LVTPC, LVT_NMI);
	if (!overflow_any(EVTSEL_INT))
		return;
	nmi_add_due(this_cpu_index());
	nmi_await_own();
}

static void interrupt_by_halves(void *unused)
{
	bool takes_part = pmu_caps()->counter_count;

	(void)unused;
	for (unsigned half = 0; half < 2; half++) {
		check_about(NULL, half == my_half() ? "after its own overflow"
						    : "while only other CPUs overflowed");
		nmi_counter_start(NULL);
		if (takes_part)
			lapic_write(APIC_LVTPC, LVT_NMI);
		if (cpus_barrier() && takes_part && half == my_half())
			take_own_pmi();
		cpus_barrier();
		nmi_counter_finish();
		pmu_reset();
	}
}

/* Only its own CPU can serve an overflow, so the PMI reaches that one and no other. */
CHECK(smp, pmi, .needs = NEED_PMUS, .where = ON_BOOT_CPU, .after = "pmi.as_nmi",
      .source = "SDM vol. 3, Local Vector Table", .protects = "sampling,watchdog,replay")
{
	on_each_cpu(interrupt_by_halves, NULL);
}
