#include "checks/throttle/overload.h"

#include "checks/runner/features.h"
#include "drivers/apic/lapic.h"
#include "drivers/pmu/pmi_probe.h"
#include "kernel/samples.h"

/* A step that takes longer was not running all that time. */
#define STEP_MAX_NS MICROSECONDS(100)
/* A host that throttles a guest's counters lets them go at its next tick, within 10 ms. */
#define COUNTER_PATIENCE_NS MILLISECONDS(30)
/* A hypervisor's timers may wait for one of its threads, and that thread for a core. */
#define TIMER_PATIENCE_NS MILLISECONDS(500)
#define WINDOW_HZ_MIN 50
#define WINDOW_HZ_MAX 2000
#define RATE_MARGIN 2
#define HALVINGS_MAX 4
#define WAITS_IN_VAIN_MAX 8
#define LATE_STEP_TURNS 8192
#define TOO_SLOW "interrupts came too slowly to reach the limit"

/* Once a CPU has failed for want of interrupts, the verdict is settled and waits can be short. */
static PER_CPU bool has_failed_waiting;
/* Since the throttle last engaged. Each halves the next wait that cannot fail. */
static PER_CPU unsigned waits_in_vain;

void overload_work_for_windows(const struct overload *overload, unsigned windows)
{
	uint64_t end = deadline_in(SECONDS(windows) / overload->config.hz);

	while (!deadline_passed(end))
		wait_briefly();
}

static bool reaches(const struct overload *overload, enum statistic statistic, uint64_t count,
		    unsigned halvings)
{
	bool needs_timer = statistic == STAT_WINDOWS ||
			   (statistic != STAT_NMIS && overload->config.sources & BIT(SOURCE_TIMER));
	uint64_t patience_ns = needs_timer ? TIMER_PATIENCE_NS : COUNTER_PATIENCE_NS;
	uint64_t longest_step = ns_to_cycles(STEP_MAX_NS), worked = 0, last = rdtsc();

	patience_ns >>=
		this_cpu_read(has_failed_waiting) ? HALVINGS_MAX : MIN(halvings, HALVINGS_MAX);

	uint64_t window = clock_hz() / overload->config.hz;
	uint64_t patience = ns_to_cycles(patience_ns) + 2 * window;

	while (overload_count(overload, statistic) < count && worked < patience) {
		/* Each look at the clock costs an emulator as much as thousands of instructions. */
		if (worked > window)
			cpu_spin(LATE_STEP_TURNS);
		wait_briefly();

		uint64_t now = rdtsc();

		worked += MIN(now - last, longest_step);
		last = now;
	}
	return overload_count(overload, statistic) >= count;
}

bool overload_await(const struct overload *overload, enum statistic statistic, uint64_t count)
{
	if (reaches(overload, statistic, count, this_cpu_read(waits_in_vain)))
		return true;
	this_cpu_add(waits_in_vain, 1);
	check_disturbed(TOO_SLOW);
	return false;
}

bool overload_expect(const struct overload *overload, enum statistic statistic, uint64_t count,
		     const char *what)
{
	bool happens = reaches(overload, statistic, count, 0);

	if (!happens)
		this_cpu_write(has_failed_waiting, true);
	return check_equal(what, happens, true, false);
}

bool overload_expect_resume(const struct overload *overload)
{
	uint64_t windows = overload_count(overload, STAT_WINDOWS);
	uint64_t pmis = overload_count(overload, STAT_PMIS);

	irq_enable();
	return overload_expect(overload, STAT_WINDOWS, windows + 1, "the tick opens a window") &&
	       overload_expect(overload, STAT_PMIS, pmis + 1, "sampling resumes");
}

void overload_start(struct overload *overload)
{
	unsigned probes = pmi_probe_count();

	for (unsigned statistic = 0; statistic < STAT_COUNT; statistic++)
		overload->before[statistic] = stat_here(statistic);
	overload->foreign_nmis = 0;
	overload->started = rdtsc();
	sampling_start(&overload->config);
	/* The driver's own probing is no part of the storm. */
	probes = pmi_probe_count() - probes;
	overload->before[STAT_PMIS] += probes;
	overload->before[STAT_CLAIMED] += probes;
}

bool overload_send_foreign_nmi(struct overload *overload)
{
	uint64_t nmis = overload_count(overload, STAT_NMIS), unclaimed = stat_here(STAT_UNCLAIMED);

	overload->foreign_nmis++;
	check_allow_unclaimed(1);
	lapic_send_nmi(this_cpu_index());
	overload_expect(overload, STAT_NMIS, nmis + 1, "a foreign NMI arrives");
	return stat_here(STAT_UNCLAIMED) > unclaimed;
}

/*
 * With several signals, one NMI can serve another's overflow. If that other is then later than any
 * that probing saw, or the CPU is away meanwhile, no claim policy can know it.
 */
static void stop(const struct overload *overload)
{
	irq_enable();
	sampling_stop();

	uint64_t unclaimed = overload_count(overload, STAT_UNCLAIMED);

	if (unclaimed > overload->foreign_nmis &&
	    (overload->config.counters > 1 || count_bits(overload->config.sources) > 1)) {
		check_allow_unclaimed(unclaimed - overload->foreign_nmis);
		check_disturbed("an NMI came too late to be matched with its overflow");
	}
}

void overload_finish(struct overload *overload)
{
	const struct sampling_config *config = &overload->config;

	stop(overload);

	uint64_t limit = overload_limit(overload), sources = count_bits(config->sources);
	uint64_t whole_windows = (rdtsc() - overload->started) / (clock_hz() / config->hz);
	uint64_t windows = overload_count(overload, STAT_WINDOWS);
	uint64_t interrupts = overload_count(overload, STAT_PMIS);
	uint64_t claimed_nmis = overload_count(overload, STAT_CLAIMED);
	/* Counters that do not halt together can each overflow while the handler stops the rest. */
	uint64_t overrun = 2 * (config->counters - 1);
	uint64_t throttles = overload_count(overload, STAT_THROTTLES);
	/* In a window of rest the throttle engages at once. */
	uint64_t full_windows = throttles - MIN(throttles, overload_count(overload, STAT_RESTS));
	/* The first source is held when the window has room only for the others. */
	uint64_t least = full_windows * (limit - (sources - 1));

	if (least)
		this_cpu_write(waits_in_vain, 0);
	/* One opens at the start, and one may open half a window early. */
	EXPECT_AT_MOST(windows, whole_windows + 2);
	EXPECT_WITHIN(interrupts, least, windows * limit + overrun);
	EXPECT_AT_MOST(claimed_nmis, interrupts);
}

void overload_run(struct overload *overload)
{
	/* Without a tick, even a slow CPU gets to the limit. */
	if (overload->config.delivery == DELIVERY_NMI)
		irq_disable();
	overload_start(overload);
	if (overload_await(overload, STAT_THROTTLES, 1) && overload_expect_resume(overload))
		overload_await(overload, STAT_THROTTLES, 2);
	overload_finish(overload);
}

/* A host's throttle is part of the rate, but a gap too long for that means the CPU was away. */
static uint64_t interrupts_per_second(struct sample_reader reader)
{
	uint64_t last = 0, gaps = 0, span = 0;

	for (struct sample sample; sample_read(&reader, &sample, NULL); last = sample.tsc) {
		if (last && sample.tsc > last &&
		    sample.tsc - last < ns_to_cycles(COUNTER_PATIENCE_NS)) {
			gaps++;
			span += sample.tsc - last;
		}
	}
	return span ? gaps * clock_hz() / span : 0;
}

/* Lowers the rate to one that leaves a margin, by timing so many interrupts. */
static bool calibrate(struct overload *overload, struct sampling_config config, unsigned wanted)
{
	const char *obstacle = sampling_obstacle(&config);

	if (obstacle) {
		check_skip(obstacle);
		return false;
	}
	if (this_cpu_read(waits_in_vain) >= WAITS_IN_VAIN_MAX) {
		check_untested(TOO_SLOW);
		return false;
	}
	if (!config.period)
		config.period = sampling_period(&config, __builtin_ctz(config.sources));

	struct overload trial = {.config = config};
	struct sample_reader reader = samples_from_now();

	trial.config.rate = 2 * wanted * config.hz;
	overload_start(&trial);

	bool interrupts = overload_expect(&trial, STAT_PMIS, 1, "sampling interrupts");
	bool is_timed = interrupts && overload_await(&trial, STAT_PMIS, OVERLOAD_LIMIT);

	if (is_timed)
		reaches(&trial, STAT_PMIS, wanted, 0);
	stop(&trial);
	if (!interrupts)
		check_hint(HINT_PMI_LOST);
	if (!is_timed)
		return false;

	uint64_t reachable = interrupts_per_second(reader) / RATE_MARGIN;

	config.rate = MIN(MAX(reachable, OVERLOAD_LIMIT * WINDOW_HZ_MIN), config.rate);
	overload->config = config;
	return true;
}

bool overload_prepare(struct overload *overload, struct sampling_config config)
{
	if (!calibrate(overload, config, 4 * OVERLOAD_LIMIT))
		return false;
	overload->config.hz = MIN(overload->config.rate / OVERLOAD_LIMIT, WINDOW_HZ_MAX);
	overload->config.rate = overload->config.hz * OVERLOAD_LIMIT;
	return true;
}

/* A machine that has lost its PMU must not pass on the timer's merits. */
static bool choose_source(struct sampling_config *config)
{
	*config = SAMPLING_DEFAULTS;
	if (features_suffice(NEED_PMU)) {
		if (!pmu_counter_for(EVENT_CYCLES))
			config->event = EVENT_INSTRUCTIONS;
		return true;
	}
	config->sources = BIT(SOURCE_TIMER);
	return this_cpu_index() == 0;
}

bool overload_prepare_any(struct overload *overload)
{
	struct sampling_config config;

	return choose_source(&config) && overload_prepare(overload, config);
}

bool overload_prepare_default_storm(struct overload *overload)
{
	struct sampling_config config;

	if (!choose_source(&config) || !calibrate(overload, config, config.rate / config.hz))
		return false;
	overload->config.rate -= overload->config.rate % config.hz;
	return true;
}
