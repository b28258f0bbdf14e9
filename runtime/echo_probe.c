#include "runtime/echo_probe.h"

#include "drivers/apic/lapic.h"
#include "drivers/pmu/together.h"
#include "kernel/throttle.h"

#define TRIALS_IN_STEP 16
#define TRIALS_MAX 96
#define LEAD 256

struct probe {
	struct source source;
	const struct counter *counters[2];
	bool is_waiting, echoes;
	/* In the latest trial. Counters that were apart are entitled to an echo. */
	bool is_in_step;
	unsigned in_step;
	unsigned owed; /* One trial's second signal may come as late as the next one's. */
};

/* As the handlers would judge it. Only a global control is sure to have started them together. */
static bool are_in_step(const struct probe *probe)
{
	uint64_t doubled[2];

	if (pmu_caps()->control_msr)
		return true;
	counters_read_together(probe->counters, 2, doubled);
	return doubled[0] == doubled[1];
}

/* The gap between their loads is only an estimate, so either may be the first. */
static bool has_either_wrapped(const struct probe *probe)
{
	for (unsigned i = 0; i < 2; i++)
		if (counter_has_wrapped(probe->counters[i], counter_read(probe->counters[i])))
			return true;
	return false;
}

static struct service serve(struct source *source, const struct interrupt_frame *frame,
			    uint64_t tsc)
{
	struct probe *probe = CONTAINER_OF(source, struct probe, source);

	(void)frame;
	(void)tsc;
	if (probe->is_waiting && has_either_wrapped(probe)) {
		probe->is_waiting = false;
		probe->is_in_step = are_in_step(probe);
		probe->in_step += probe->is_in_step;
		probe->owed++;
		throttle_count(source);
		return SERVED_ONE;
	}
	if (!probe->owed)
		return SERVED_NOTHING;
	probe->owed--;
	probe->echoes |= probe->is_in_step;
	throttle_count(source);
	return SERVED_ECHO;
}

static void overflow_both(struct probe *probe, uint64_t latency)
{
	lapic_write(APIC_LVTPC, LVT_NMI);
	for (unsigned i = 0; i < 2; i++) {
		counter_write(probe->counters[i], -(uint64_t)INT32_MAX);
		counter_program(probe->counters[i], select_for(EVENT_CYCLES) | EVTSEL_INT);
	}
	shared_write(probe->is_waiting, true);
	counters_load_together(probe->counters, 2, (const uint32_t[]){LEAD, LEAD});
	cpu_spin(LEAD + MIN(latency, signal_grace_turns));
	for (unsigned i = 0; i < 2; i++)
		counter_program(probe->counters[i], 0);
	if (shared_read(probe->is_waiting))
		cpu_spin(signal_grace_turns);
}

static bool has_answer(const struct probe *probe)
{
	return shared_read(probe->echoes) || shared_read(probe->in_step) >= TRIALS_IN_STEP;
}

bool echo_probe(uint64_t latency)
{
	struct probe probe = {.source = {.serve = serve, .kind = SOURCE_PROBE}};
	unsigned count = 0;

	for_each_counter(counter)
		if (count < 2 && !counter->fixed && counter->events & BIT(EVENT_CYCLES))
			probe.counters[count++] = counter;
	if (count < 2)
		return false;
	source_attach(&probe.source);
	for (unsigned trial = 0; trial < TRIALS_MAX && !has_answer(&probe); trial++)
		overflow_both(&probe, latency);
	cpu_spin(signal_grace_turns);
	source_detach(&probe.source);
	lapic_write(APIC_LVTPC, LVT_NMI | LVT_MASKED);
	if (pmu_caps()->clear_msr)
		wrmsr(pmu_caps()->clear_msr, probe.counters[0]->bit | probe.counters[1]->bit);
	this_cpu_add(statistics[STAT_PROBES], probe.source.interrupts);
	/* Where accesses vary in length, equal values are rare and come by chance. */
	return probe.echoes || probe.in_step < TRIALS_IN_STEP;
}
