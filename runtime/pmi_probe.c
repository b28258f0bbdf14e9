#include "runtime/pmi_probe.h"

#include "drivers/apic/lapic.h"
#include "drivers/pmu/intel.h"
#include "kernel/claim.h"
#include "kernel/clock.h"
#include "kernel/throttle.h"
#include "runtime/echo_probe.h"

#define PROBE_PERIOD 256
#define PROBE_TRIES 3
/* Enough to meet, 99 times in 100, a long skid that comes once in 200 PMIs. */
#define LATENCY_PROBES 1024
#define LATENCY_PROBING_MAX_NS SECONDS(1)
#define TAIL_PROBES 8
#define LAP_TURNS 32
/* Longer than a host's tick, for which it may hold a guest's counters. */
#define PROBE_TIMEOUT_NS MILLISECONDS(12)

struct probe {
	struct source source;
	const struct counter *counter;
	uint64_t select;
	bool waiting, keeps_status;
	uint64_t overshoot, cost;
	uint64_t started_at, served_at;
};

static PER_CPU struct pmi_behaviour behaviour;
static PER_CPU bool basics_known, latency_known, echo_known;

static struct service serve(struct source *source, const struct interrupt_frame *frame,
			    uint64_t tsc)
{
	struct probe *probe = CONTAINER_OF(source, struct probe, source);
	uint64_t value = counter_read(probe->counter);

	(void)frame;
	if (!probe->waiting || !counter_has_wrapped(probe->counter, value))
		return SERVED_NOTHING;
	probe->overshoot = value;
	probe->served_at = tsc;
	probe->waiting = false;
	throttle_count(source);
	return SERVED_ONE;
}

static void clear_status(const struct counter *counter)
{
	if (pmu_caps()->clear_msr)
		wrmsr(pmu_caps()->clear_msr, counter->bit);
}

/* The lap that holds the PMI is the longest. Returns its TSC cycles, or 0 if it was not seen. */
static uint64_t spin_through_pmi(const struct probe *probe)
{
	uint64_t last = rdtsc(), longest = 0;
	bool is_waiting = shared_read(probe->waiting);

	for (unsigned turns = 0; turns < signal_grace_turns && is_waiting; turns += LAP_TURNS) {
		cpu_spin(LAP_TURNS);
		is_waiting = shared_read(probe->waiting);

		uint64_t now = rdtsc();

		longest = MAX(longest, now - last);
		last = now;
	}
	return is_waiting ? 0 : longest;
}

static bool take_one_pmi(struct probe *probe, bool starts_first)
{
	/* Either value has the top bit set, so that no foreign NMI is taken for the PMI. */
	counter_write(probe->counter,
		      starts_first ? -(uint64_t)INT32_MAX : -(uint64_t)PROBE_PERIOD);
	if (!probe->keeps_status)
		clear_status(probe->counter);
	lapic_write(APIC_LVTPC, LVT_NMI);
	shared_write(probe->waiting, true);
	probe->started_at = rdtsc();
	counter_program(probe->counter, probe->select | EVTSEL_INT);
	if (starts_first)
		counter_write(probe->counter, -PROBE_PERIOD);
	/* The counter runs on until the NMI, so its value there is the latency. */
	probe->cost = spin_through_pmi(probe);
	(void)WAIT_IDLY(!shared_read(probe->waiting), PROBE_TIMEOUT_NS);
	counter_program(probe->counter, 0);
	return !shared_exchange(probe->waiting, false);
}

static bool pmi_comes(struct probe *probe, bool starts_first)
{
	for (unsigned try = 0; try < PROBE_TRIES; try++)
		if (take_one_pmi(probe, starts_first))
			return true;
	return false;
}

/*
 * KVM in Linux 5.10 gives the host no new period for an AMD counter that is running. On PerfMonV2
 * the same PMI shows whether the last one's status bit holds it back.
 */
static void probe_reload(struct probe *probe, struct pmi_behaviour *found)
{
	probe->keeps_status = pmu_caps()->status_msr && !pmu_caps()->masks_lvt;
	found->ignores_status = probe->keeps_status && pmi_comes(probe, true);
	probe->keeps_status = false;
	found->needs_stop_to_reload = !found->ignores_status && !pmi_comes(probe, true);
}

static uint64_t measure_tail(const struct probe *probe)
{
	uint64_t worst = 0;

	counter_program(probe->counter, probe->select);
	for (unsigned i = 0; i < TAIL_PROBES; i++) {
		counter_write(probe->counter, 0);
		lapic_write(APIC_LVTPC, LVT_NMI | LVT_MASKED);

		uint64_t cycles = counter_read(probe->counter);

		worst = MAX(worst, cycles);
	}
	counter_program(probe->counter, 0);
	return worst;
}

/* A core can be slower than the TSC. In 256ths, and too high if the CPU was held up. */
static uint64_t tsc_per_cycle(const struct probe *probe)
{
	return (probe->served_at - probe->started_at) * 256 / (PROBE_PERIOD + probe->overshoot);
}

/*
 * A fast core can slow down to the TSC's rate. The claim policy doubles this, and so covers that.
 */
static uint64_t in_tsc_cycles(uint64_t cycles)
{
	return cycles * MAX(this_cpu_read(behaviour.slowness), 128) / 256;
}

/* If a foreign NMI was taken for the last PMI, the PMI itself has yet to mask LVTPC. */
static void note_mask(struct pmi_behaviour *found)
{
	cpu_spin(signal_grace_turns);
	found->masks_lvt |= (lapic_read(APIC_LVTPC) & LVT_MASKED) != 0;
}

static struct probe new_probe(void)
{
	enum pmu_event event = pmu_counter_for(EVENT_CYCLES) ? EVENT_CYCLES : EVENT_INSTRUCTIONS;

	return (struct probe){
		.source = {.serve = serve, .kind = SOURCE_PROBE},
		.counter = pmu_counter_for(event),
		.select = select_for(event),
	};
}

static void finish_probe(struct probe *probe)
{
	source_detach(&probe->source);
	this_cpu_add(statistics[STAT_PROBES], probe->source.interrupts);
}

unsigned pmi_probe_latencies(unsigned wanted, struct distribution *latencies)
{
	struct pmi_behaviour *found = this_cpu_ptr(behaviour);
	struct probe probe = new_probe();
	bool is_first = !shared_exchange(*this_cpu_ptr(basics_known), true);
	uint64_t quickest = UINT64_MAX;

	/* With nothing to measure by, no period is safe for the short handler. */
	found->tail = INT32_MAX;
	if (!probe.counter)
		return wanted;
	source_attach(&probe.source);
	for (unsigned missed = 0; probe.source.interrupts < wanted && missed < PROBE_TRIES;) {
		missed = take_one_pmi(&probe, false) ? 0 : missed + 1;
		quickest = MIN(quickest, rdtsc() - probe.started_at);
		found->latency = MAX(found->latency, probe.overshoot);
		if (probe.cost && (!found->cost || probe.cost < found->cost))
			found->cost = probe.cost;
		if (!missed && (!found->slowness || tsc_per_cycle(&probe) < found->slowness))
			found->slowness = tsc_per_cycle(&probe);
		if (latencies && !missed)
			distribution_add(latencies, probe.overshoot);
		/* By the quickest, so that a pause of the machine does not shorten the sample. */
		if (probe.source.interrupts > 1 &&
		    probe.source.interrupts * quickest > ns_to_cycles(LATENCY_PROBING_MAX_NS))
			wanted = probe.source.interrupts;
	}
	note_mask(found);
	if (is_first && probe.source.interrupts) {
		probe_reload(&probe, found);
		note_mask(found);
	}
	finish_probe(&probe);
	found->tail = measure_tail(&probe);
	clear_status(probe.counter);
	claim_set_latency(in_tsc_cycles(found->latency));
	return wanted;
}

void pmi_probe(void)
{
	if (!this_cpu_read(basics_known))
		pmi_probe_latencies(1, NULL);
}

void pmi_probe_latency(void)
{
	struct distribution latencies = {0};

	if (shared_exchange(*this_cpu_ptr(latency_known), true))
		return;
	pmi_probe_latencies(LATENCY_PROBES, &latencies);
	/* At the speed that the core really had, where the longest allows for it to slow down. */
	claim_set_usual_latency(distribution_percentile(&latencies, USUAL_LATENCY_PERCENT) *
				this_cpu_read(behaviour.slowness) / 256);
}

void pmi_probe_echoes(void)
{
	if (!shared_exchange(*this_cpu_ptr(echo_known), true))
		this_cpu_write(behaviour.echoes, echo_probe(this_cpu_read(behaviour.latency)));
}

bool pmi_probe_freezes(void)
{
	const struct pmu *pmu = pmu_caps();
	struct probe probe = new_probe();

	if (!probe.counter)
		return false;

	uint64_t debug_control = rdmsr(IA32_DEBUGCTL);

	wrmsr(IA32_DEBUGCTL, debug_control | FREEZE_PERFMON_ON_PMI);
	source_attach(&probe.source);

	/* By a status bit from version 4, and by the global control before. */
	bool freezes =
		pmi_comes(&probe, false) && (rdmsr(pmu->status_msr) & CTR_FRZ ||
					     !(rdmsr(pmu->control_msr) & probe.counter->bit));

	cpu_spin(signal_grace_turns);
	finish_probe(&probe);
	wrmsr(IA32_DEBUGCTL, debug_control);
	pmu_reset();
	return freezes;
}

const struct pmi_behaviour *pmi_behaviour(void)
{
	return this_cpu_ptr(behaviour);
}
