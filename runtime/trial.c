#include "runtime/trial.h"

#include "kernel/clock.h"
#include "kernel/ring.h"
#include "kernel/throttle.h"
#include "runtime/sources.h"
#include "runtime/work.h"

#define TRIES 3
#define PERIOD_MAX 100000
#define LAP_TURNS 256
#define LAPS_PER_PAUSE 8
/* A lap that takes longer was not running all that time. */
#define LAP_MAX_NS MICROSECONDS(100)
/* A host that throttles a guest's counters lets them go at its next tick, within 10 ms. */
#define COUNTER_TIMEOUT_NS MILLISECONDS(15)
/* A hypervisor's timers may wait for one of its threads, and that thread for a core. */
#define TIMER_TIMEOUT_NS MILLISECONDS(250)
#define TURNS_PER_EVENT_MAX (2 * TURNS_PER_FETCH_MAX)

#define SHORT_BURST 16
#define LONG_BURST_NS MILLISECONDS(20)
/* Each echo is logged, and nothing empties the ring meanwhile. */
#define ECHOING_BURST_MAX (RING_SIZE / 4)
#define FAR_ABOVE 4
#define AGREEMENT 64

struct burst {
	uint64_t interrupts;
	uint64_t cycles; /* Up to the last of them. */
};

static struct burst take_interrupts(const struct sampling_config *config, unsigned limit)
{
	/* The last of each other source's interrupts may be long in coming. */
	uint64_t wanted = limit - (count_bits(config->sources) - 1);
	uint64_t timeout = ns_to_cycles(config->sources == BIT(SOURCE_TIMER) ? TIMER_TIMEOUT_NS
									     : COUNTER_TIMEOUT_NS);
	uint64_t least_turns =
		TURNS_PER_EVENT_MAX * sampling_period(config, SOURCE_PMU) + signal_grace_turns;
	uint64_t longest_lap = ns_to_cycles(LAP_MAX_NS), before = stat_here(STAT_PMIS);
	uint64_t start = rdtsc(), last = start, waited = 0, turns = 0, laps = 0;
	struct burst burst = {0};

	throttle_begin_trial(limit);
	sources_start(config);
	while (burst.interrupts < wanted && (waited < timeout || turns < least_turns)) {
		work_for(config, LAP_TURNS);
		/*
		 * As a storm does, or a CPU that shares its core would be measured with all of it.
		 */
		if (++laps % LAPS_PER_PAUSE == 0)
			cpu_relax();

		uint64_t interrupts = stat_here(STAT_PMIS) - before, now = rdtsc();

		waited += MIN(now - last, longest_lap);
		turns += LAP_TURNS;
		last = now;
		if (interrupts > burst.interrupts) {
			burst = (struct burst){interrupts, now - start};
			waited = turns = 0;
		}
	}
	throttle_end();
	this_cpu_add(statistics[STAT_PROBES], stat_here(STAT_PMIS) - before);
	return burst;
}

/* Makes it one whose interrupts must come soon. False if the sources have no such event. */
static bool make_certain(struct sampling_config *config)
{
	config->batch = 1;
	config->raw = false;
	if (BIT(config->event) & CERTAIN_EVENTS)
		return true;
	for_each_bit(event, CERTAIN_EVENTS) {
		config->event = event;
		if (!sampling_unsupported(config))
			return true;
	}
	return false;
}

bool trial_source_works(const struct sampling_config *config, enum source_kind kind)
{
	struct sampling_config alone = *config;

	alone.sources = BIT(kind);
	alone.period = MIN(sampling_period(config, kind), PERIOD_MAX);
	if (!make_certain(&alone))
		return true;
	for (unsigned try = 0; try < TRIES; try++)
		if (take_interrupts(&alone, 1).interrupts)
			return true;
	return false;
}

static uint64_t rate_of_burst(const struct sampling_config *config, unsigned limit)
{
	struct burst burst = take_interrupts(config, limit);

	return burst.interrupts * clock_hz() / MAX(burst.cycles, 1);
}

/* A disturbance only ever lowers a rate, so the best counts. */
uint64_t trial_sustained_rate(const struct sampling_config *config)
{
	struct sampling_config fast = *config;

	if (!make_certain(&fast))
		return 0;
	fast.period = 0;
	if (config->period < sampling_period(&fast, __builtin_ctz(fast.sources)))
		fast.period = config->period;

	uint64_t swallowed = stat_here(STAT_SWALLOWED);
	uint64_t rate = rate_of_burst(&fast, SHORT_BURST), best = 0;

	if (!rate || rate >= (uint64_t)FAR_ABOVE * config->rate)
		return rate;
	/* A short burst does not meet the limit that a host sets for each of its ticks. */
	for (unsigned try = 0; try < TRIES && best < 2UL * config->rate; try++) {
		uint64_t length = MAX(rate, best) * LONG_BURST_NS / SECONDS(1);
		bool echoes = stat_here(STAT_SWALLOWED) != swallowed;

		if (try && echoes && ring_is_half_full(this_cpu_index()))
			break;
		rate = rate_of_burst(&fast, MIN(MAX(length, SHORT_BURST),
						echoes ? ECHOING_BURST_MAX : THROTTLE_SLICE));
		/* Two disturbances are hardly ever so alike. */
		if (DISTANCE(rate, best) < best / AGREEMENT)
			return MAX(best, rate);
		best = MAX(best, rate);
	}
	return best;
}
