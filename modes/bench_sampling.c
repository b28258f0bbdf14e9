/* The measurements of mode=bench that use the real sources and handlers. */
#include "kernel/ring_log.h"
#include "kernel/stall.h"
#include "kernel/stats.h"
#include "kernel/throttle.h"
#include "modes/bench.h"
#include "modes/liveness.h"
#include "modes/modes.h"
#include "modes/tick_watchdog.h"
#include "runtime/pmi_probe.h"
#include "runtime/sampling.h"
#include "runtime/work.h"

#define INTERRUPTS 512
#define SLICES 25
#define RATE_SLICE_NS MICROSECONDS(200)
#define RATE_TIMEOUT_NS MILLISECONDS(250)
#define BASELINE_NS MILLISECONDS(4)
#define TURNS_PER_LAP 256
#define SPARSE_PERIOD 20011
#define SHORT_PERIOD 32
#define TIMEOUT_NS SECONDS(2)
/* A lap that takes longer was not running all that time. */
#define LAP_MAX_NS MILLISECONDS(1)

struct slice {
	uint64_t cycles, turns, interrupts;
};

static struct slice spin_for(const struct sampling_config *config, uint64_t ns)
{
	uint64_t start = rdtsc(), end = start + ns_to_cycles(ns), pmis = stat_here(STAT_PMIS);
	uint64_t turns = 0;

	do {
		work_for(config, TURNS_PER_LAP);
		turns += TURNS_PER_LAP;
	} while (rdtsc() < end);
	return (struct slice){rdtsc() - start, turns, stat_here(STAT_PMIS) - pmis};
}

/*
 * A short lap that holds one interrupt and no tick is longer than the others by its cost. Counters
 * that cannot be started together bring one each.
 */
static void measure_cost(struct sampling_config config)
{
	struct distribution *costs = bench_distribution();
	uint64_t timeout = ns_to_cycles(TIMEOUT_NS), longest_lap = ns_to_cycles(LAP_MAX_NS);
	uint64_t lap = UINT64_MAX;

	config.period = SPARSE_PERIOD;
	sampling_start(&config);
	for (uint64_t spent = 0;
	     costs->count < INTERRUPTS && spent < timeout && !this_cpu_read(dead_sources);) {
		/*
		 * Otherwise the interrupts can keep step with the loop, and all fall between laps.
		 */
		cpu_spin(1 + check_random(16));

		uint64_t start = rdtsc();
		uint64_t ticks = stat_here(STAT_TICKS), pmis = stat_here(STAT_PMIS);

		work_for(&config, TURNS_PER_LAP / 2);
		pmis = stat_here(STAT_PMIS) - pmis;
		ticks = stat_here(STAT_TICKS) - ticks;

		uint64_t now = rdtsc();

		spent += MIN(now - start, longest_lap);
		lap = MIN(lap, now - start);
		if (pmis && pmis <= config.counters && !ticks && now - start > lap)
			distribution_add(costs, (now - start - lap) / pmis);
	}
	sampling_stop();
	if (!costs->count)
		check_untested("no interrupt came that could be timed");
	check_measure("pmi.cost", "cycles", costs);
}

static void measure_latency(void)
{
	struct distribution *latencies = bench_distribution();
	unsigned wanted = pmi_probe_latencies(INTERRUPTS, latencies);

	EXPECT_EQ("PMIs that came of those that were to be timed", latencies->count, wanted);
	check_measure("pmi.latency", "cycles", latencies);
}

/*
 * With a limit far above what the machine can reach, which still ends a livelock. Work that crawls
 * on by a few instructions a window gets no rest from the throttle, so there is a deadline too.
 */
static void measure_highest_rate(struct sampling_config config)
{
	struct distribution *rates = bench_distribution();

	config.period = SHORT_PERIOD;
	config.rate = RATE_MAX;
	config.hz = HZ_MAX;
	config.throttle = THROTTLE_WINDOW;
	config.deadline = rdtsc() + ns_to_cycles(RATE_TIMEOUT_NS);
	sampling_start(&config);
	do {
		struct slice slice = spin_for(&config, RATE_SLICE_NS);

		distribution_add(rates, slice.interrupts * clock_hz() / slice.cycles);
	} while (rates->count < SLICES && rdtsc() < config.deadline);
	sampling_stop();
	check_measure("pmi.rate", "per-second", rates);
}

/* Each slice is one tick long, so that it holds one window's interrupts. */
static void measure_loss(const struct sampling_config *config)
{
	struct distribution *losses = bench_distribution();
	uint64_t slice_ns = SECONDS(1) / config->hz;
	struct slice best = spin_for(config, BASELINE_NS);

	for (unsigned i = 0; i < 2; i++) {
		struct slice slice = spin_for(config, BASELINE_NS);

		best = slice.turns > best.turns ? slice : best;
	}
	tick_watchdog_begin();
	sampling_start(config);
	/* At most a second, however slow the tick. */
	for (unsigned i = 0; i < MIN(SLICES, config->hz); i++) {
		struct slice slice = spin_for(config, slice_ns);
		uint64_t useful = best.cycles * 1024 / best.turns * slice.turns / 1024;

		distribution_add(losses, (slice.cycles - MIN(useful, slice.cycles)) * 1000000 /
						 slice.cycles);
	}
	throttle_end();
	tick_watchdog_end();
	sampling_stop();
	check_measure("storm.loss", "ppm", losses);
}

void bench_sampling(const struct sampling_config *config)
{
	sampling_prepare(config);
	if (!expect_live_sources(config))
		return;
	measure_cost(*config);
	if (!expect_live_sources(config))
		return;
	if (config->sources & CORE_SOURCES)
		measure_latency();
	measure_highest_rate(*config);
	ring_log_drain();
	measure_loss(config);
	expect_live_sources(config);
}
