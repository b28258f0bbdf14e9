#include "drivers/pmu/pebs.h"

#include "drivers/pmu/intel.h"
#include "drivers/pmu/models.h"
#include "kernel/memory.h"
#include "kernel/samples.h"

/* Before format 4, only these general counters can be precise. */
#define EARLY_PRECISE_COUNTERS 4
#define PREC_DIST_COUNTER 1
#define INST_RETIRED_PREC_DIST 0x01c0
#define BR_INST_RETIRED_ALL_BRANCHES_PEBS 0x04c4
#define PRECISE_PERIOD_MIN 128UL
/* The handler restarts the counter in mid-period, and KVM's host must accept what is left. */
#define BORROWED_PERIOD_MIN 1024UL
#define PRECISE_PERIOD_STEP 64UL

/* Offsets are in 64-bit words; a `tsc` of 0 means that there is none. */
static const struct layout {
	uint8_t size, ip, tsc;
} layouts[] = {
	[1] = {176, 1, 0},
	[2] = {192, 22, 0},
	[3] = {200, 22, 24},
	[ADAPTIVE_FORMAT] = {32, 1, 3},
};

static PER_CPU struct debug_store *store;
static PER_CPU unsigned allocated; /* Records. */

static const struct layout *layout(void)
{
	unsigned format = this_cpu_read(per_cpu_pmu.pebs_format);

	return &layouts[MIN(format, ADAPTIVE_FORMAT)];
}

unsigned pebs_record_size(void)
{
	return layout()->size;
}

enum pmu_event pebs_event(enum pmu_event wanted)
{
	return wanted == EVENT_CYCLES ? EVENT_INSTRUCTIONS : wanted;
}

/* From Intel's event files and Linux's PEBS constraints. */
static unsigned precise_events_of(const struct pmu *pmu, const struct counter *counter)
{
	const struct cpu_identity *cpu = &pmu->cpu;

	if (counter->fixed)
		return pmu->pebs_baseline ? BIT(EVENT_INSTRUCTIONS) : 0;
	/* Golden Cove cannot sample instructions on counter 0, and other parts can spare it. */
	if (pmu->pebs_format >= ADAPTIVE_FORMAT)
		return counter->index ? ~0U : ~(unsigned)BIT(EVENT_INSTRUCTIONS);
	if (counter->index >=
	    (IS_MODEL(cpu, BONNELL, SILVERMONT, GOLDMONT) ? 1 : EARLY_PRECISE_COUNTERS))
		return 0;
	/*
	 * From Sandy Bridge to Skylake, the only precise instructions are INST_RETIRED.PREC_DIST.
	 */
	if (counter->index != PREC_DIST_COUNTER && !is_atom(cpu) &&
	    !IS_MODEL(cpu, NEHALEM, WESTMERE))
		return BIT(EVENT_BRANCHES);
	return BIT(EVENT_INSTRUCTIONS) | BIT(EVENT_BRANCHES);
}

void pebs_discover(struct pmu *pmu)
{
	if (!pmu->pebs_format)
		return;
	for (unsigned event = 0; event < EVENT_COUNT; event++)
		pmu->precise_codes[event] = pmu->event_codes[event];
	if (pmu->pebs_format < ADAPTIVE_FORMAT && !is_atom(&pmu->cpu)) {
		pmu->precise_codes[EVENT_INSTRUCTIONS] = INST_RETIRED_PREC_DIST;
		pmu->precise_codes[EVENT_BRANCHES] = BR_INST_RETIRED_ALL_BRANCHES_PEBS;
	}
	for (struct counter *counter = pmu->counters; counter < pmu->counters + pmu->counter_count;
	     counter++)
		counter->precise_events = counter->events & precise_events_of(pmu, counter);
}

bool pebs_accepts(const struct counter *counter)
{
	uint64_t area, enabled = rdmsr(IA32_PEBS_ENABLE);

	return try_rdmsr(IA32_DS_AREA, &area) && try_wrmsr(IA32_DS_AREA, area) &&
	       try_wrmsr(IA32_PEBS_ENABLE, enabled | counter->bit) &&
	       try_wrmsr(IA32_PEBS_ENABLE, enabled);
}

const struct counter *pebs_counter(enum pmu_event event)
{
	for_each_counter(counter)
		if (!counter->fixed && counter->precise_events & BIT(pebs_event(event)))
			return counter;
	return NULL;
}

const char *pebs_unsupported(enum pmu_event event)
{
	const struct pmu *pmu = pmu_caps();

	if (has_erratum(ERRATUM_PEBS_MICROCODE))
		return "PEBS is unreliable on Sandy Bridge without newer microcode";
	if (!pmu->pebs_format || !pmu->counter_count)
		return "no PEBS";
	if (!pmu->counters->fixed && !(pmu->counters->events & BIT(pebs_event(event))))
		return "this PMU does not offer that event";
	return pebs_counter(event) ? NULL : "no free counter can sample that event with PEBS";
}

uint64_t pebs_round_period(const struct counter *counter, enum pmu_event event, uint64_t period)
{
	bool is_instructions = pebs_event(event) == EVENT_INSTRUCTIONS;
	/* Precise distribution has a floor: on counter 0 from Gracemont on, on 1 from Crestmont. */
	bool has_floor = pmu_caps()->pebs_format >= ADAPTIVE_FORMAT
				 ? counter->index <= (counter->fixed ? 0 : 1)
				 : is_instructions && has_erratum(ERRATUM_PRECISE_PERIOD_128);

	if (is_instructions && has_erratum(ERRATUM_PRECISE_PERIOD_STEP))
		period &= -PRECISE_PERIOD_STEP;
	if (!has_floor)
		return period;
	return MAX(period, pebs_is_borrowed() ? BORROWED_PERIOD_MIN : PRECISE_PERIOD_MIN);
}

struct debug_store *pebs_debug_store(void)
{
	return this_cpu_read(store);
}

void pebs_enable(const struct counter *counter, unsigned batch, unsigned capacity)
{
	uint64_t size = pebs_record_size();

	/* One record more, so that a CPU which writes past the maximum harms nothing. */
	if (capacity > this_cpu_read(allocated)) {
		this_cpu_write(store, memory_allocate(sizeof(*store) + (capacity + 1) * size));
		this_cpu_write(allocated, capacity);
	}

	struct debug_store *area = pebs_debug_store();

	area->base = area->index = (uintptr_t)(area + 1);
	area->maximum = area->base + capacity * size;
	area->threshold = area->base + batch * size;
	wrmsr(IA32_DS_AREA, (uintptr_t)area);
	wrmsr(IA32_PEBS_ENABLE, counter->bit);
}

void pebs_disable(void)
{
	wrmsr(IA32_PEBS_ENABLE, 0);
}

void pebs_set_reload(const struct counter *counter, uint64_t period)
{
	shared_write(pebs_debug_store()->reset[counter->index], -period & LOW_BITS(counter->width));
}

void pebs_load(const struct counter *counter, uint64_t period)
{
	pebs_set_reload(counter, period);
	counter_write(counter, -period);
}

void pebs_park(const struct counter *counter)
{
	pebs_load(counter, -(uint64_t)COUNTER_PARKED);
}

bool pebs_is_borrowed(void)
{
	return is_under_kvm(&pmu_caps()->cpu);
}

static inline struct pebs_record decode(const struct layout *layout, uint64_t address)
{
	const uint64_t *words = (const uint64_t *)address;
	bool is_adaptive = layout == &layouts[ADAPTIVE_FORMAT];

	return (struct pebs_record){
		.ip = words[layout->ip],
		.tsc = layout->tsc ? words[layout->tsc] : 0,
		.size = is_adaptive ? words[0] >> 48 : layout->size,
	};
}

struct pebs_record pebs_decode(uint64_t address)
{
	return decode(layout(), address);
}

/* We ask for no groups, so all records have one size, and a wrong index cannot lead us astray. */
void pebs_drain(uint64_t tsc, uint64_t weight)
{
	struct debug_store *area = pebs_debug_store();
	const struct layout *format = layout();

	if (!area)
		return;

	uint64_t end = MIN(area->index, area->maximum);

	for (uint64_t at = area->base; at + format->size <= end; at += format->size) {
		struct pebs_record record = decode(format, at);

		sample_record(SOURCE_PEBS, record.ip, record.tsc ? record.tsc : tsc, weight);
	}
	if (end == area->maximum)
		this_cpu_inc(statistics[STAT_FULL_BUFFERS]);
	area->index = area->base;
}

bool pebs_looks_stalled(const struct counter *counter)
{
	struct debug_store *area = pebs_debug_store();

	return !(rdmsr(IA32_PEBS_ENABLE) & counter->bit) ||
	       shared_read(area->index) >= area->threshold ||
	       counter_has_wrapped(counter, counter_read(counter));
}
