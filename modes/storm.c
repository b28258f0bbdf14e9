/* mode=storm: every CPU samples a busy loop. */
#include "kernel/ring.h"
#include "kernel/ring_log.h"
#include "kernel/samples.h"
#include "kernel/throttle.h"
#include "modes/liveness.h"
#include "modes/modes.h"
#include "modes/run_timer.h"
#include "modes/tick_watchdog.h"
#include "runtime/pmi_probe.h"
#include "runtime/sampling.h"
#include "runtime/senders.h"
#include "runtime/trial.h"
#include "runtime/work.h"

#define TURNS_PER_LAP 2048
#define LAPS_PER_LOOK 64
/* A storm this short fits in the rings, so printing can wait until it is over. */
#define UNDISTURBED_NS MILLISECONDS(500)

/* Of the storm itself, without the probes before and after it. */
struct totals {
	uint64_t pmis, throttles, stalls, samples, full_buffers;
};

static struct totals totals_since(struct totals before)
{
	return (struct totals){
		stat_here(STAT_PMIS) - before.pmis,
		stat_here(STAT_THROTTLES) - before.throttles,
		stat_here(STAT_STALLS) - before.stalls,
		this_cpu_read(samples_written) - before.samples,
		stat_here(STAT_FULL_BUFFERS) - before.full_buffers,
	};
}

/* A storm that cannot reach its rate takes all of the CPU's time, and never meets the throttle. */
static void lower_rate_if_unreachable(struct sampling_config *config)
{
	uint64_t sustained = trial_sustained_rate(config);

	/* With an eighth to spare, since the tick takes time too. */
	if (!sustained || sustained >= config->rate + config->rate / 8)
		return;
	config->wanted_rate = config->rate;
	config->rate = MAX(sustained / 2 / config->hz, 1) * config->hz;
	check_note(
		"storm-rate",
		"this CPU sustains %lu interrupts a second, so the storm takes rate=%u and not %u",
		sustained, config->rate, config->wanted_rate);
}

static bool must_print(const struct run_timer *run_timer)
{
	for_each_cpu(cpu)
		if (ring_is_half_full(cpu))
			return true;
	return run_timer->elapsed > ns_to_cycles(UNDISTURBED_NS);
}

/* Returns the turns that it made. */
static uint64_t stay_busy(const struct sampling_config *config, struct run_timer *run_timer)
{
	bool is_printer = this_cpu_index() == 0, is_printing = false;
	uint64_t laps = 0;

	while (run_timer_goes_on(run_timer)) {
		work_for(config, TURNS_PER_LAP);
		/* Lets a CPU that shares this core have its turn. */
		cpu_relax();
		if (++laps % LAPS_PER_LOOK == 0 && is_printer) {
			is_printing = is_printing || must_print(run_timer);
			if (is_printing)
				senders_attend();
		}
		if (is_printing)
			is_printing = ring_log_feed();
	}
	return laps * TURNS_PER_LAP;
}

static void record_raw_samples(struct sample_reader reader)
{
	unsigned shown = 0;
	struct raw_registers raw;

	for (struct sample sample; sample_read(&reader, &sample, &raw);) {
		char text[LOG_QUOTED_MAX] = "";

		if (!raw.count || shown & BIT(sample.source))
			continue;
		shown |= BIT(sample.source);
		for (unsigned i = 0; i < raw.count; i++)
			text_append(text, sizeof(text), " msr_%x=0x%lx", raw.msr[i], raw.value[i]);
		CHECK_RECORD(sample, .cpu = this_cpu_index(), .t = ns_since_boot(sample.tsc),
			     .source = source_names[sample.source], .rip = sample.rip,
			     .registers = text);
	}
}

static void note_never_throttled(const struct sampling_config *config, uint64_t pmis, uint64_t ns)
{
	uint64_t reached = pmis * 1000 / MAX(1, ns / MILLISECONDS(1));

	if (reached / 2 >= config->hz)
		check_note("never-throttled",
			   "this CPU reached %lu interrupts a second; rate=%lu would throttle it",
			   reached, MIN(reached, config->rate) / 2);
	else
		check_note("never-throttled",
			   "this CPU reached %lu interrupts a second, too few for any rate to "
			   "throttle; try a shorter period",
			   reached);
}

/* Whether the options leave it to the storm to meet the throttle. */
static bool is_meant_to_throttle(const struct sampling_config *config, uint64_t ns)
{
	return !check_options()->rate_given && !config->period && config->batch == 1 &&
	       config->throttle == THROTTLE_WINDOW && BIT(config->event) & CERTAIN_EVENTS &&
	       ns >= SECONDS(2) / config->hz;
}

static void judge_limit(const struct sampling_config *config, struct totals totals, uint64_t ns)
{
	/* The first and the last window are partial. */
	uint64_t windows = ns / (SECONDS(1) / config->hz) + 2;
	/*
	 * What the last window overdraws is not repaid: one for each counter and each failed hold.
	 */
	uint64_t overdraft = (uint64_t)count_bits(config->sources) * (config->counters + HOLD_MASK);

	EXPECT_AT_MOST("interrupts that the throttle let through", totals.pmis,
		       windows * config->rate / config->hz + 1 + overdraft);
	if (!totals.samples || totals.throttles)
		return;
	note_never_throttled(config, totals.pmis, ns);
	if (is_meant_to_throttle(config, ns))
		check_untested("the storm never reached its limit");
}

static void storm(void)
{
	uint64_t unclaimed = stat_here(STAT_UNCLAIMED), late = stat_here(STAT_LATE);
	unsigned probes = pmi_probe_count();
	struct sampling_config config;
	char sources[48];

	if (!mode_choose_sampling(&config))
		return;
	sampling_prepare(&config);
	if (config.sources && !check_options()->rate_given)
		lower_rate_if_unreachable(&config);

	struct totals before = totals_since((struct totals){0});
	struct progress start = progress_so_far();
	struct sample_reader reader = samples_from_now();
	struct run_timer run_timer = run_timer_begin();

	config.deadline = run_timer_deadline(&run_timer);
	sampling_start(&config);

	uint64_t work = stay_busy(&config, &run_timer), ns = cycles_to_ns(run_timer.elapsed);

	throttle_end();

	struct totals totals = totals_since(before);

	record_raw_samples(reader);
	expect_samples(&config, &start);
	tick_watchdog_end();
	probes = pmi_probe_count() - probes;
	mode_describe_sources(&config, sources, sizeof(sources));
	CHECK_RECORD(storm, .cpu = this_cpu_index(), .source = sources,
		     .pmis = totals.pmis + probes, .throttles = totals.throttles,
		     .unclaimed = stat_here(STAT_UNCLAIMED) - unclaimed, .ns = ns, .work = work,
		     .samples = totals.samples, .probes = probes, .stalls = totals.stalls,
		     .full_buffers = totals.full_buffers, .rate = config.rate,
		     .late = stat_here(STAT_LATE) - late);
	judge_limit(&config, totals, ns);
}

const struct check storm_mode = {"storm", storm, all_describe_registers, .is_mode = true};
