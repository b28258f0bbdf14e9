/* The core counters: their values at full width, their selects, and the shared controls. */
#include "drivers/pmu/intel.h"
#include "modes/persist/roles.h"

/* No core is faster against its TSC. */
#define EVENTS_PER_CYCLE_MAX 64
/* The event, its unit mask, the rings, the edge, the inversion and the counter mask. */
#define IDLE_SELECT_BITS 0xff87ffff
#define AMD_HIGH_EVENT_BITS (LOW_BITS(4) << 32)
/* Xen shows its own GuestOnly bit above these, which counter.read_back reports. */
#define SELECT_BITS LOW_BITS(36)
#define TIMEOUT_STANDS_STILL timeout_after(MILLISECONDS(70), TIMEOUT_HOST_THROTTLE)

static const char select_words[] = "an event select";

static PER_CPU struct reading {
	uint64_t value, tsc;
} readings[COUNTERS_MAX];

static bool is_shared_out(const struct counter *counter)
{
	return counter->events & STEADY_EVENTS && !counter_is_taken(counter);
}

enum role role_of(const struct counter *counter)
{
	unsigned before = 0, count = 0;

	if (!is_shared_out(counter))
		return counter_is_taken(counter) ? ROLE_TAKEN : ROLE_STOPPED;
	for_each_counter(other) {
		count += is_shared_out(other);
		before += is_shared_out(other) && other < counter;
	}

	unsigned place = (before + state_variant()) % MAX(count, 1);
	enum role role = place % ROLE_TAKEN;

	if (role == ROLE_GATED ? !pmu_caps()->control_msr : role == ROLE_ARMED && place != role)
		return ROLE_STOPPED;
	return role;
}

static uint64_t select_in_role(const struct counter *counter, enum role role)
{
	bool has_high_events = pmu_caps()->driver == PMU_AMD && pmu_caps()->version;
	uint64_t idle_bits = IDLE_SELECT_BITS | (has_high_events ? AMD_HIGH_EVENT_BITS : 0);

	if (role == ROLE_STOPPED)
		return counter->fixed ? EVTSEL_INT : (check_random(UINT64_MAX) & idle_bits) | 1;

	uint64_t select = select_for(steady_event(counter));

	return role == ROLE_ARMED ? (select & ~EVTSEL_OS) | EVTSEL_INT : select;
}

static struct reading *reading_of(const struct counter *counter)
{
	return &(*this_cpu_ptr(readings))[counter - pmu_caps()->counters];
}

static bool counts_on(const struct counter *counter)
{
	uint64_t value = counter_read(counter);

	return WAIT_FOR(counter_read(counter) != value, TIMEOUT_STANDS_STILL);
}

static void load_counter(const struct counter *counter, enum role role)
{
	uint64_t mask = LOW_BITS(counter->width), select = select_in_role(counter, role);

	if (role == ROLE_RUNNING) {
		*reading_of(counter) = (struct reading){distinct_count(counter), rdtsc()};
		counter_write(counter, reading_of(counter)->value);
	} else if (role == ROLE_ARMED) {
		load_msr("an armed counter's value", counter, counter->count_msr,
			 -ARMED_EVENTS & mask, mask)
			->miss.most += ARMED_EVENTS / 2;
	} else {
		load_msr("a stopped counter's value", counter, counter->count_msr,
			 distinct_count(counter), mask);
	}
	if (counter->fixed)
		counter_program(counter, select);
	else
		load_msr(select_words, counter, counter->select_msr, select, SELECT_BITS);
}

static bool load(void)
{
	const struct pmu *pmu = pmu_caps();
	uint64_t gated = 0;

	pmu_keep_global_control();
	for_each_counter_in_role(counter, ROLE_GATED)
		gated |= counter->bit;
	if (pmu->control_msr)
		load_msr("the global control", NULL, pmu->control_msr,
			 rdmsr(pmu->control_msr) & ~gated, UINT64_MAX);
	/*
	 * After a select without the enable bit, Xen loses LVTPC whenever it switches the vCPU out.
	 * That is for pmi.halt to report: here it would be blamed on the event.
	 */
	for_each_counter_in_role(counter, ROLE_STOPPED)
		load_counter(counter, ROLE_STOPPED);
	for_each_counter(counter)
		if (role_of(counter) != ROLE_TAKEN && role_of(counter) != ROLE_STOPPED)
			load_counter(counter, role_of(counter));
	if (cpu_has(FEATURE_FIXED))
		hold_msr("the fixed counters' control", NULL, IA32_FIXED_CTR_CTRL, UINT64_MAX);
	for_each_counter_in_role(counter, ROLE_RUNNING)
		if (!state_needs(counts_on(counter),
				 "a counter does not count; mode=check finds out why"))
			reading_of(counter)->tsc = 0;
	return true;
}

/* A counter that may have wrapped since the last reading can have any value. */
static void follow(const struct counter *counter)
{
	struct reading *last = reading_of(counter), now = {.tsc = rdtsc()};

	now.value = counter_read(counter);

	uint64_t end = rdtsc(), cycles = DISTANCE(end, last->tsc),
		 room = LOW_BITS(counter->width) - last->value;

	if (cycles < room / EVENTS_PER_CYCLE_MAX)
		state_within("a running counter's value", counter, now.value, last->value,
			     last->value + cycles * EVENTS_PER_CYCLE_MAX);
	if (!counter_has_loss(counter))
		state_holds("a running counter's counting", counter, counts_on(counter));
	*last = now;
}

static void look(void)
{
	for_each_counter_in_role(counter, ROLE_RUNNING)
		if (reading_of(counter)->tsc)
			follow(counter);
}

static bool has_only_its_low_half(const struct miss *miss)
{
	if (!miss->counter || miss->what == select_words || miss->notation != AS_HEX)
		return false;

	uint64_t high = miss->observed >> 32;

	return (!high || high == LOW_BITS(miss->counter->width - 32)) &&
	       (uint32_t)(miss->observed - miss->least) <= miss->most - miss->least;
}

static void explain(void)
{
	unsigned general = 0, zero_selects = 0, cut = 0;

	for_each_counter(counter)
		general += !counter->fixed && !counter_is_taken(counter);
	for_each_loss(item) {
		zero_selects += item->miss.what == select_words && !item->miss.observed;
		cut += has_only_its_low_half(&item->miss) && item->miss.least == item->miss.most;
	}
	if (general && zero_selects == general)
		EXPLAIN("pmu-reset",
			"the counters are as after a reset: nothing carried their registers over");
	else if (cut)
		EXPLAIN("counters-cut", "counters kept only their low 32 bits, as when they are "
					"restored by a write that sign-extends");
}

const struct unit counters_unit = {"counters", NEED_PMU, load, look, .explain = explain};
