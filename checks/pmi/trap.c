#include "checks/pmi/trap.h"

/* Enough to show in a failure that there were too many. */
#define SURPLUS_MAX 2
#define RING_MASK 3

PER_CPU struct pmi_trap per_cpu_trap;

uint64_t overflow_status(void)
{
	const struct pmu *pmu = pmu_caps();

	return pmu->status_msr ? rdmsr(pmu->status_msr) & pmu->offered & ~pmu->firmware_owned : 0;
}

void clear_overflow(const struct counter *counter)
{
	if (pmu_caps()->clear_msr)
		wrmsr(pmu_caps()->clear_msr, counter->bit);
}

static void stop_everything(const struct pmu *pmu)
{
	lapic_write(LAPIC_LVT_PERF, LVT_NMI | LVT_MASKED);
	if (pmu->control_msr)
		wrmsr(pmu->control_msr, pmu->enable_mask & pmu->firmware_owned);
	for_each_counter(counter)
		if (!counter->fixed)
			wrmsr(counter->select_msr, 0);
}

/* Returns the counter to reload, if any. Until then it stays at zero, far from an overflow. */
static const struct counter *collect(struct pmi_trap *mine, const struct pmu *pmu)
{
	const struct counter *again = NULL;

	for_each_counter(counter) {
		if (!(mine->watched & counter->bit))
			continue;

		uint64_t value = counter_read(counter);

		if (!counter_has_wrapped(counter, value))
			continue;
		if (mine->skid)
			distribution_add(mine->skid, value);
		mine->overflows++;
		mine->without_status += pmu->status_msr && !(overflow_status() & counter->bit);
		clear_overflow(counter);
		counter_write(counter, 0);
		if (mine->reloads_left) {
			mine->reloads_left--;
			again = counter;
		} else {
			mine->watched &= ~counter->bit;
		}
	}
	return again;
}

/* LVTPC is unmasked only once the status is clear, or Haswell and later would repeat the PMI. */
static void handle(struct pmi_trap *mine, const struct interrupt_frame *frame)
{
	const struct pmu *pmu = pmu_caps();

	mine->masked += (lapic_read(LAPIC_LVT_PERF) & LVT_MASKED) != 0;
	mine->from_ring3 += (frame->cs & RING_MASK) != 0;
	mine->back_to_back += mine->has_run;
	mine->has_run = true;
	if (++mine->interrupts > mine->permitted + SURPLUS_MAX) {
		stop_everything(pmu);
		mine->has_stopped_everything = true;
		return;
	}
	if (!mine->watched)
		return;

	const struct counter *again = collect(mine, pmu);

	if (again && mine->races)
		counter_write(again, -mine->period);
	lapic_write(LAPIC_LVT_PERF, mine->lvt);
	if (again && !mine->races)
		counter_write(again, -mine->period);
	mine->done = !mine->watched;
}

/* An NMI that no overflow accounts for is left unclaimed, and so is logged. */
static struct service serve_nmi(struct source *source, const struct interrupt_frame *frame,
				uint64_t tsc)
{
	struct pmi_trap *mine = CONTAINER_OF(source, struct pmi_trap, source);

	(void)tsc;
	mine->nmis++;
	handle(mine, frame);
	if (!mine->owed) {
		mine->unclaimed++;
		return SERVED_NOTHING;
	}
	mine->owed--;
	return SERVED_ONE;
}

void trap_vector_handler(const struct interrupt_frame *frame)
{
	handle(&trap, frame);
}

void trap_set_lvt(uint32_t lvt)
{
	shared_write(trap.lvt, lvt);
	lapic_write(LAPIC_LVT_PERF, lvt);
}

void trap_permit(uint64_t interrupts)
{
	this_cpu_add(per_cpu_trap.permitted, interrupts);
	this_cpu_add(per_cpu_trap.owed, interrupts);
}

void trap_mask(void)
{
	trap_set_lvt(LVT_NMI | LVT_MASKED);
	trap_permit(1);
}

void trap_arm(const struct counter *counter, uint64_t period, uint64_t overflows)
{
	trap_permit(overflows);
	trap.period = period;
	trap.reloads_left = overflows - 1;
	trap.done = false;
	counter_write(counter, -period);
	shared_write(trap.watched, trap.watched | counter->bit);
}

void trap_settle(void)
{
	cpu_spin(SIGNAL_GRACE_TURNS);
}

/* What is still owed stays owed: the interrupt that an attempt gave up on may come in the next. */
static void try_once(trap_trial *trial, const struct counter *counter)
{
	trap = (struct pmi_trap){
		.source = {.serve = serve_nmi, .kind = SOURCE_PROBE},
		.owed = trap.owed,
		.unclaimed = trap.unclaimed,
	};
	source_attach(&trap.source);
	trap_set_lvt(LVT_NMI);
	check_about(counter, NULL);
	trial(counter);
	shared_write(trap.watched, 0);
	pmu_reset();
	if (trap.interrupts != trap.permitted)
		trap_settle();
	source_detach(&trap.source);
}

void trap_try(trap_trial *trial, const struct counter *counter, unsigned strikes)
{
	trap.owed = trap.unclaimed = 0;
	UNTIL_IT_HOLDS_OR(strikes)
		try_once(trial, counter);
	/* A failure already says more about them than their number would. */
	if (check_has_failed())
		check_allow_unclaimed(trap.unclaimed);
}

void trap_try_each_counter(trap_trial *trial)
{
	check_skip("no counter for a steady event");
	for_each_steady_counter(counter)
		trap_try(trial, counter, STRIKES);
}
