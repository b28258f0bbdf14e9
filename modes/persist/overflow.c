/* Overflows that wait to be served, and the way from the next one to its interrupt. */
#include "drivers/apic/lapic.h"
#include "drivers/apic/setup.h"
#include "drivers/apic/vectors.h"
#include "drivers/pmu/intel.h"
#include "modes/persist/roles.h"

/* Far below all that this mode uses, so that the task priority holds back none of those. */
#define VECTOR_HELD (VECTOR_DYNAMIC - 2)
#define PERIOD 512

static const char status_words[] = "the overflow bits of the global status";

static PER_CPU uint64_t pmis;
static PER_CPU bool masked_itself;

static void count_pmi(const struct interrupt_frame *frame)
{
	(void)frame;
	this_cpu_inc(pmis);
}

static bool has_overflowed(const struct counter *counter, bool interrupts)
{
	uint32_t status_msr = pmu_caps()->status_msr;

	return (!interrupts || lapic_is_pending(VECTOR_HELD)) &&
	       (status_msr ? rdmsr(status_msr) & counter->bit
			   : counter_has_wrapped(counter, counter_read(counter)));
}

static void run_over(const struct counter *counter, bool interrupts)
{
	counter_write(counter, -PERIOD);
	counter_program(counter, select_for(steady_event(counter)) | (interrupts ? EVTSEL_INT : 0));
	state_needs(WAIT_FOR(has_overflowed(counter, interrupts), TIMEOUT_HOST_THROTTLE),
		    "an overflow did not become pending; mode=check finds out why");
	counter_program(counter, 0);
}

static bool load(void)
{
	const struct pmu *pmu = pmu_caps();
	uint64_t shared_out = 0;
	bool is_first = true;

	vector_set_handler(VECTOR_HELD, count_pmi);
	load_apic("the task priority", APIC_TASKPRI, lapic_priority_to_hold(VECTOR_HELD),
		  UINT8_MAX);
	lapic_write(APIC_LVTPC, VECTOR_HELD);
	for_each_counter(counter) {
		shared_out |= counter_is_taken(counter) ? 0 : counter->bit;
		if (role_of(counter) == ROLE_RUNNING)
			run_over(counter, shared_exchange(is_first, false));
	}
	/* On some parts, an unmasking with an overflow pending repeats the PMI. */
	lapic_write(APIC_LVTPC, VECTOR_HELD);
	wait_out(TIMEOUT_SETTLE);
	this_cpu_write(masked_itself, !!(lapic_read(APIC_LVTPC) & LVT_MASKED));
	hold_apic("the PMI's LVT entry", APIC_LVTPC, LVT_SETTINGS);
	hold_apic("the pending PMI", APIC_IRR(VECTOR_HELD), BIT(VECTOR_HELD % 32));
	if (pmu->status_msr)
		hold_msr(status_words, NULL, pmu->status_msr, shared_out);
	if (pmu->can_freeze)
		load_msr("freeze on PMI", NULL, IA32_DEBUGCTL,
			 rdmsr(IA32_DEBUGCTL) | FREEZE_PERFMON_ON_PMI, FREEZE_PERFMON_ON_PMI);
	return true;
}

static void release(void)
{
	if (pmu_caps()->can_freeze)
		wrmsr(IA32_DEBUGCTL, rdmsr(IA32_DEBUGCTL) & ~FREEZE_PERFMON_ON_PMI);
	lapic_write(APIC_TASKPRI, 0);
	(void)WAIT_FOR(!lapic_is_pending(VECTOR_HELD), TIMEOUT_HOST_TIMER);
}

/* A hypervisor may have to be told again of a register that it shows, so nothing is rewritten. */
static void prove(void)
{
	release();
	if (this_cpu_read(masked_itself))
		lapic_write(APIC_LVTPC, VECTOR_HELD);

	uint64_t before = this_cpu_read(pmis);

	for_each_counter_in_role(counter, ROLE_ARMED)
		if (!counter_has_loss(counter) &&
		    counter_is_armed(counter, rdmsr(counter->select_msr)))
			state_holds("an armed counter's interrupt", counter,
				    WAIT_FOR((work_in_ring3(ARMED_EVENTS),
					      this_cpu_read(pmis) != before),
					     TIMEOUT_HOST_THROTTLE));
}

static void unload(void)
{
	lapic_write(APIC_LVTPC, LVT_NMI | LVT_MASKED);
	release();
}

static void explain(void)
{
	for_each_loss(item)
		if (item->miss.what == status_words && !item->miss.observed)
			EXPLAIN("status-lost", "the global status is empty, so a handler would not "
					       "find the overflow that its PMI is for");
}

const struct unit overflow_unit = {"overflow", NEED_PMU, load, NULL, prove, unload, explain};
