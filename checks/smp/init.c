/* What INIT keeps and what it clears, on one of the other CPUs. */
#include "arch/x86/bus.h"
#include "arch/x86/cpu.h"
#include "drivers/apic/setup.h"
#include "drivers/platform/smp.h"
#include "harness/fixtures/block.h"
#include "harness/fixtures/timer.h"
#include "harness/strays.h"
#include "modes/persist/state.h"

#define DIVISOR_SPAN_NS MICROSECONDS(200)
#define VECTOR_HELD (VECTOR_DYNAMIC - 1)
#define PRIORITY_SUBCLASS 0xf
#define SPURIOUS_AFTER_INIT 0xff

static bool is_loaded, is_back;
static struct {
	uint64_t value, select;
} before[COUNTERS_MAX];
static uint64_t global_control;

/* These count only in ring 3, so their values stand although they are enabled. */
static void load_counters(void)
{
	const struct pmu *pmu = pmu_caps();

	for_each_counter(counter) {
		unsigned place = counter - pmu->counters;

		counter_write(counter, distinct_count(counter));
		if (counter->events & STEADY_EVENTS)
			counter_program(counter,
					(select_for(steady_event(counter)) & ~EVTSEL_OS) |
						(counter->fixed ? 0 : EVTSEL_CMASK(place)));
	}
	for_each_counter(counter)
		before[counter - pmu->counters] =
			(typeof(*before)){counter_read(counter), rdmsr(counter->select_msr)};
	if (!pmu->counter_count || !pmu->control_msr)
		return;
	/* Neither zero nor all general counters, which are the values after a reset. */
	wrmsr(pmu->control_msr, pmu->enable_mask & ~pmu->counters[0].bit);
	global_control = rdmsr(pmu->control_msr);
}

/* SDM vol. 3, Initialization Overview: INIT leaves the MSRs unchanged. */
static void expect_counters_kept(void)
{
	const struct pmu *pmu = pmu_caps();

	if (pmu->counter_count && pmu->control_msr)
		EXPECT_BITS("the global control", rdmsr(pmu->control_msr), global_control);
	for_each_counter(counter) {
		unsigned place = counter - pmu->counters;

		check_about(counter, "after INIT");
		if (!EXPECT_BITS("the counter's value", counter_read(counter),
				 before[place].value) &&
		    !counter_read(counter))
			EXPLAIN("init-resets-pmu",
				"INIT clears the counters, as only a reset should");
		EXPECT_BITS(counter->fixed ? "the fixed counters' control" : "the event select",
			    rdmsr(counter->select_msr), before[place].select);
	}
}

static void load_apic_registers(void)
{
	lapic_write(APIC_TASKPRI, lapic_priority_to_hold(VECTOR_HELD) | PRIORITY_SUBCLASS);
	lapic_write(APIC_LVTPC, LVT_NMI);
	timer_start(LVT_TIMER_PERIODIC, DIVISOR_SHIFTS - 1, SECONDS(100));
	lapic_send_vector(this_cpu_index(), VECTOR_HELD);
	(void)WAIT_FOR(lapic_is_pending(VECTOR_HELD), TIMEOUT_LOST);
}

static void expect_apic_reset(void)
{
	static const struct {
		const char *what;
		unsigned offset;
		uint32_t value;
	} registers[] = {
		{"the timer's LVT entry", APIC_LVTT, LVT_MASKED},
		{"the initial count", APIC_TMICT},
		{"the current count", APIC_TMCCT},
		{"the divisor", APIC_TDCR},
		{"the PMI's LVT entry", APIC_LVTPC, LVT_MASKED},
		{"the task priority", APIC_TASKPRI},
		{"the interrupts that wait", APIC_IRR(VECTOR_HELD)},
		{"the spurious vector register", APIC_SPIV, SPURIOUS_AFTER_INIT},
	};

	for (unsigned i = 0; i < ARRAY_SIZE(registers); i++)
		if (!EXPECT_BITS(registers[i].what, lapic_read(registers[i].offset),
				 registers[i].value))
			EXPLAIN("init-keeps-apic",
				"INIT leaves registers of the local APIC as they were");
}

static void expect_pins_masked(void)
{
	EXPECT("LINT0 is masked", lapic_read(APIC_LVT0) & LVT_MASKED);
	EXPECT("LINT1, where NMIs come in, is masked", lapic_read(APIC_LVT1) & LVT_MASKED);
}

/* A hypervisor keeps the divisor twice, and firmware may use the timer without writing it. */
static void expect_division_by_two(void)
{
	struct countdown run = timer_load(1, SECONDS(1));
	uint64_t loaded_at = rdtsc();

	spin_until(deadline_in(DIVISOR_SPAN_NS));

	uint64_t least = rdtsc() - loaded_at;
	uint64_t counted = timer_counts_to_cycles(2UL * (run.count - lapic_read(APIC_TMCCT)));

	bus_fence();
	if (!EXPECT_WITHIN("nanoseconds that the count shows at its first divisor",
			   cycles_to_ns(counted), cycles_to_ns(MIN(least, run.length)) * 3 / 4,
			   cycles_to_ns(rdtsc() - run.start) * 5 / 4))
		EXPLAIN("first-divisor", "the timer does not divide by 2 until its divisor is "
					 "written. QEMU's own APIC divides by 1, as ACRN did");
	lapic_write(APIC_TMICT, 0);
}

static void tell_boot_cpu(void)
{
	shared_write(is_loaded, true);
	wait_notify(0);
}

static void go_through_init(void *unused)
{
	uint64_t base = rdmsr(IA32_APIC_BASE);

	(void)unused;
	pmu_keep_global_control();
	load_counters();
	load_apic_registers();

	uint64_t tsc = rdtsc();

	smp_await_restart(tell_boot_cpu);

	uint64_t tsc_after = rdtsc(), base_after = rdmsr(IA32_APIC_BASE);

	check_about(NULL, "after INIT");
	/* A failure shows the APIC's registers, which can be read only in the run's mode. */
	if (base_after == base) {
		expect_apic_reset();
		expect_pins_masked();
	}
	lapic_setup_cpu();
	irq_enable();
	EXPECT_BITS("the APIC's address and mode", base_after, base);
	EXPECT_AT_LEAST("the TSC", tsc_after, tsc);
	if (!check_has_failed())
		expect_division_by_two();
	expect_counters_kept();
	shared_write(is_back, true);
	wait_notify(0);
}

static void restart(unsigned cpu)
{
	smp_send_init(cpu);
	if (!pmu_caps()->cpu.virtual)
		wait_out(TIMEOUT(WAIT_HALTS, SMP_INIT_DELAY));
	smp_send_startup(cpu);
	if (!WAIT_FOR(shared_read(is_back), TIMEOUT(WAIT_YIELDS, SMP_STARTUP_DELAY)))
		smp_send_startup(cpu);
	EXPECT("the CPU starts again after INIT", WAIT_FOR(shared_read(is_back), TIMEOUT_BARRIER));
}

/*
 * A kernel that brings a CPU back online, or that kexec has started, finds it as INIT left it. The
 * counters, their selects, the TSC and the APIC's mode are kept. The APIC's timer, its LVT entries
 * and its waiting interrupts are cleared, and the timer then divides by 2.
 */
CHECK(smp, init, .needs = NEED_SMP | NEED_NMI, .where = ON_BOOT_CPU, .runs_last = true,
      .after = "smp.ipi,smp.registers,counter.rings,timer.divisors",
      .source = "APM vol. 2, Initial Processor State; KVM, kvm_vcpu_reset() and kvm_lapic_reset()",
      .protects = "none")
{
	unsigned cpu = cpu_count - 1;

	/* INIT lets NMIs in again, and one that finds no IDT on the way back resets the machine. */
	if (strays_came_to(cpu))
		return check_skip("NMIs from outside come to the CPU, and could crash its restart");
	is_loaded = is_back = false;
	/* That check has failed, so this is as good as blocked. */
	if (!check_dispatch(cpu, go_through_init, NULL))
		return check_skip("the CPU was lost to an earlier check");
	if (WAIT_FOR(shared_read(is_loaded), TIMEOUT_BARRIER))
		restart(cpu);
	check_join(cpu);
}
