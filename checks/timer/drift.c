/*
 * Whether periodic ticks keep step with the TSC. Any one of them may be late, and late ones merge,
 * so only a steady series of ticks is evidence against the timer.
 */
#include "checks/runner/crew.h"
#include "checks/timer/stopwatch.h"

#define THIRD 7
#define TICKS (3 * THIRD)
#define LONGEST_PERIOD_NS MILLISECONDS(20)
/* The timer's rate was calibrated against the TSC to well within this. */
#define DRIFT_PPM_MAX 3000
#define MILLION 1000000
/* Steady intervals are alike to within one part in so many. */
#define STEADY_PARTS 16
#define DRIFTING_SERIES 4

enum finding {
	KEEPS_STEP,
	DRIFTS,
	/* Ticks are missing between punctual ones. A host with coarse timers does that too. */
	SKIPS,
	UNSTEADY,
};

struct series {
	enum finding finding;
	uint64_t drift_ppm;
	unsigned skips;
};

static bool halts;
static PER_CPU bool is_judged;

static int64_t median(const int64_t *values, unsigned count)
{
	for (const int64_t *value = values;; value++) {
		unsigned below = 0, above = 0;

		for (unsigned i = 0; i < count; i++) {
			below += values[i] < *value;
			above += values[i] > *value;
		}
		if (below <= count / 2 && above <= count / 2)
			return *value;
	}
}

static struct series judge(int64_t period)
{
	int64_t intervals[TICKS], lag[TICKS], steady = period / STEADY_PARTS, sum = 0;
	unsigned single = 0, alike = 0, skips = 0;

	/* The lag leaves out whole periods, since those are ticks that merged. */
	for (unsigned i = 0; i < TICKS; i++) {
		intervals[i] = (int64_t)(interrupt_time(i + 1) - interrupt_time(i));

		int64_t periods = (intervals[i] + period / 2) / period;
		int64_t excess = intervals[i] - periods * period;

		lag[i] = sum += excess;
		single += periods == 1;
		skips += periods > 1 && DISTANCE(excess, 0) <= steady;
	}

	int64_t usual = median(intervals, TICKS), middle = median(lag + THIRD, THIRD);
	int64_t early = middle - median(lag, THIRD),
		late = median(lag + TICKS - THIRD, THIRD) - middle;
	uint64_t drift_ppm = DISTANCE(early + late, 0) * MILLION / (TICKS - THIRD) / period;
	/* A step in the latency, as from a deeper sleep state, shows in one half alone. */
	bool is_gradual =
		MIN(DISTANCE(early, 0), DISTANCE(late, 0)) * 4 >= DISTANCE(early + late, 0);
	struct series series = {UNSTEADY, drift_ppm, skips};

	for (unsigned i = 0; i < TICKS; i++)
		alike += DISTANCE(intervals[i], usual) <= steady;
	if (drift_ppm <= DRIFT_PPM_MAX && single > TICKS / 2 && !skips)
		series.finding = KEEPS_STEP;
	else if (alike > TICKS / 2 && (skips || single <= TICKS / 2))
		series.finding = SKIPS;
	else if (alike > TICKS * 2 / 3 && is_gradual)
		series.finding = DRIFTS;
	return series;
}

static bool take_ticks(struct countdown period)
{
	uint64_t end = period.start + (TICKS + 1) * period.length;

	if (!halts)
		spin_until(end);
	return expect_interrupts_by(TICKS + 1, end);
}

/* Returns whether it came to a verdict. Noise matters less to a longer period. */
static bool follow_ticks(uint64_t longest_ns)
{
	unsigned drifting = 0, lengths = 0, lengths_that_skip = 0;

	for (uint64_t ns = SHORTEST_PERIOD_NS; ns <= longest_ns;) {
		struct countdown period = stopwatch_start(LVT_TIMER_PERIODIC, 0, ns);

		if (!take_ticks(period))
			return true;

		struct series series = judge((int64_t)period.length);

		if (series.finding == KEEPS_STEP ||
		    (series.finding == DRIFTS && ++drifting == DRIFTING_SERIES)) {
			if (!EXPECT_AT_MOST(series.drift_ppm, DRIFT_PPM_MAX))
				check_hint(HINT_TIMER_DRIFTS);
			return true;
		}
		if (series.finding == DRIFTS)
			continue;
		lengths++;
		lengths_that_skip += series.finding == SKIPS;
		ns *= 2;
	}
	if (longest_ns < LONGEST_PERIOD_NS || lengths_that_skip < lengths)
		return false;
	check_fail("periods at which a steady timer misses ticks", "none", "all");
	return true;
}

static bool follow(uint64_t longest_ns)
{
	this_cpu_write(is_judged, follow_ticks(longest_ns));
	stopwatch_reset();
	return this_cpu_read(is_judged);
}

static void follow_together(void *unused)
{
	(void)unused;
	follow(halts ? LONGEST_PERIOD_NS : 2 * SHORTEST_PERIOD_NS);
}

static bool follow_alone(void)
{
	if (!follow(LONGEST_PERIOD_NS) && !follow(LONGEST_PERIOD_NS))
		check_disturbed("the ticks were never steady enough to show a drift");
	return this_cpu_read(is_judged) && !check_has_failed();
}

/* Busy CPUs that share a core unsteady each other, so those get further tries alone. */
static void follow_on_every_cpu(bool halted)
{
	halts = halted;
	timer_checks_begin();
	crew_run(follow_together, NULL);
	for_each_cpu(cpu)
		if (!*per_cpu_ptr(is_judged, cpu) && !crew_ask(cpu, follow_alone))
			break;
	timer_checks_end();
}

/* On a busy CPU, periodic ticks neither drift against the TSC nor go missing. */
CHECK(timer, drift_busy, .where = ON_BOOT_CPU)
{
	follow_on_every_cpu(false);
}

/* On a halted CPU, periodic ticks neither drift against the TSC nor go missing. */
CHECK(timer, drift_halted, .needs = NEED_TIMER, .where = ON_BOOT_CPU)
{
	follow_on_every_cpu(true);
}
