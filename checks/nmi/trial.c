#include "checks/nmi/trial.h"

#include "checks/nmi/observer.h"
#include "drivers/pmu/ibs.h"
#include "drivers/pmu/together.h"
#include "harness/check.h"
#include "harness/fixtures/ipi_flush.h"
#include "harness/fixtures/nmi_counter.h"
#include "kernel/dispatch.h"
#include "kernel/stats.h"
#include "kernel/throttle.h"
#include "runtime/pmi_probe.h"
#include "runtime/sampling.h"

#define LEAD_CYCLES 256
/* From within one instruction to beyond a whole handler. */
#define STAGGER_BITS 11
#define SOON_BITS 15

/* Totals since boot. */
struct tally {
	uint64_t nmis, overflows, reported;
	uint64_t doubtful;  /* Swallowed with no proof that it was a PMI. */
	uint64_t explained; /* The most NMIs that the overflows can account for. */
};

static const struct counter *counters[TRIAL_COUNTERS_MAX];
static unsigned counter_count;
static bool has_ibs, mask_is_proof;
static struct tally tally, at_silence;

/* Each order of magnitude is as likely as the next. */
static uint32_t random_span(unsigned bits)
{
	return check_random(BIT(check_random(bits + 1)));
}

static uint32_t random_lead(bool is_staggered)
{
	return LEAD_CYCLES + (is_staggered ? random_span(STAGGER_BITS) : 0);
}

/*
 * The counts of counters and of injections have no common factor, so every pair of them comes up.
 */
struct trial trial_plan(uint64_t number)
{
	struct trial trial = {
		.counters = TRIAL_COUNTERS_MAX - number % TRIAL_COUNTERS_MAX,
		.injection = number % INJECTION_KINDS,
	};
	/* The first is the textbook case: all overflow at once, and then the NMI is injected. */
	bool is_staggered = number && check_random(3);

	trial.inject_turns = 1 + (trial.injection == INJECT_SOON ? random_span(SOON_BITS)
								 : check_random(LEAD_CYCLES));
	for (unsigned i = 0; i < TRIAL_COUNTERS_MAX; i++)
		trial.lead[i] = random_lead(is_staggered);
	if (number && check_random(2))
		trial.ibs_lead = random_lead(true);
	return trial;
}

/* As the source chooses them. */
unsigned trial_counters(void)
{
	unsigned count = 0;

	for_each_counter(counter)
		if (count < TRIAL_COUNTERS_MAX && !counter->fixed &&
		    counter->events & BIT(EVENT_CYCLES))
			counters[count++] = counter;
	return count;
}

static uint64_t overflows_served(void)
{
	return stat_here(STAT_SAMPLES + SOURCE_PMU) + stat_here(STAT_SAMPLES + SOURCE_IBS_OP);
}

static struct tally tally_now(void)
{
	return (struct tally){stat_here(STAT_NMIS), overflows_served(),
			      stat_here(STAT_UNCLAIMED) + stat_here(STAT_EXTERNAL),
			      stat_here(STAT_SWALLOWED) - observer_proven_echoes(),
			      mask_is_proof ? stat_here(STAT_CLAIMED) + observer_possible_echoes()
					    : overflows_served()};
}

/* A late echo may interrupt this. */
static void update_tally(void)
{
	do
		tally = tally_now();
	while (tally.nmis != stat_here(STAT_NMIS));
}

/*
 * What has happened since the last call. expect_no_strays() answers for what was reported.
 */
static struct tally take_tally(void)
{
	struct tally then = tally;

	update_tally();
	check_allow_unclaimed(tally.reported - then.reported);
	return (struct tally){tally.nmis - then.nmis, tally.overflows - then.overflows,
			      tally.reported - then.reported, tally.doubtful - then.doubtful};
}

/* Once nothing is on its way, any NMIs too many are strays, whatever the policy made of them. */
static void expect_no_strays(bool injected)
{
	uint64_t nmis = tally.nmis - at_silence.nmis;
	uint64_t strays = nmis - MIN(nmis, tally.explained - at_silence.explained + injected);

	at_silence = tally;
	check_count_strays(strays);
	if (!EXPECT_EQ("NMIs with no overflow or injection behind them", strays, 0))
		nmi_excuse_surplus(strays);
}

void trials_begin(enum claim_policy policy, unsigned wanted)
{
	struct sampling_config config = SAMPLING_DEFAULTS;

	has_ibs = ibs_caps()->op;
	counter_count = MIN(wanted, trial_counters());
	config.sources |= has_ibs ? BIT(SOURCE_IBS_OP) : 0;
	config.counters = counter_count;
	config.period = INT32_MAX;
	config.claim = policy;
	observer_prepare();
	sampling_start(&config);
	mask_is_proof = pmi_mask_is_proof() && !has_ibs;
	observer_begin(mask_is_proof);
	update_tally();
	at_silence = tally;
}

/* The policy goes with the trials, or it might swallow a stray NMI. */
void trials_end(void)
{
	sampling_stop();
	dispatch_set_policy(check_options()->sampling.claim);
	take_tally();
	observer_end();
	expect_no_strays(false);
}

/*
 * An injected NMI counts as reported even if it served an overflow, and the PMI was logged for it.
 */
static void add_to_score(struct score *score, bool injected)
{
	struct tally seen = take_tally();
	enum injection_outcome outcome = observer_take_outcome();

	score->sent += injected;
	score->overflows += seen.overflows;
	if (seen.reported >= injected) {
		score->false_alarms += seen.reported - injected;
	} else if (!seen.doubtful || outcome == INJECTED_MERGED) {
		score->merged++;
	} else {
		score->eaten++;
		/* With an NMI for every cause, nothing can have merged. */
		score->uncertain +=
			!mask_is_proof && outcome == INJECTED_UNSEEN && seen.nmis <= seen.overflows;
	}
}

/* Returns how many overflows are now near. */
static unsigned bring_forward(const struct trial *trial)
{
	unsigned count = MIN(trial->counters, counter_count);
	bool with_ibs = has_ibs && trial->ibs_lead;
	uint64_t ibs_period = with_ibs ? ibs_round_period(SOURCE_IBS_OP, trial->ibs_lead) : 0;
	uint64_t ibs_control = ibs_encode_period(ibs_period) | IBS_OP_ENABLE;

	counters_load_together(counters, count, trial->lead);
	if (with_ibs)
		wrmsr(MSR_IBS_OP_CTL, ibs_control);
	return count + with_ibs;
}

/* This times the injection, so it has no steps as WAIT_FOR has. Nothing is judged at its end. */
static void run_until_served(uint64_t total)
{
	for (unsigned turn = 0; turn < TIMEOUT_SETTLE.turns && overflows_served() < total; turn++)
		;
}

static void play(const struct trial *trial, struct score *score)
{
	enum injection injection = trial->injection;

	observer_order_injection(injection == INJECT_IN_HANDLER);

	uint64_t all_served = tally.overflows + bring_forward(trial);

	if (injection != INJECT_RACING)
		run_until_served(all_served);
	if (injection == INJECT_LATER)
		observer_settle();
	else
		cpu_spin(trial->inject_turns);
	/* Scored apart, so that a false alarm cannot make up for an eaten NMI. */
	if (injection == INJECT_LATER || injection == INJECT_SOON)
		add_to_score(score, false);
	if (injection == INJECT_LATER)
		expect_no_strays(false);
	/* If the host has kept the counters, no handler has taken the order. */
	if (injection == INJECT_IN_HANDLER ? observer_order_injection(false)
					   : injection != INJECT_NONE)
		observer_inject();
	if (injection == INJECT_LATER)
		EXPECT("an NMI that is injected by itself arrives",
		       WAIT_FOR(stat_here(STAT_NMIS) > tally.nmis, TIMEOUT_LOST));
	if (injection != INJECT_NONE)
		ipi_flush();
	observer_settle();
	add_to_score(score, injection != INJECT_NONE);
	expect_no_strays(injection != INJECT_NONE);
}

/* With interrupts off: the tick would take counters that are being loaded for a stall. */
void trial_play(const struct trial *trial, struct score *score)
{
	ipi_flush_prepare();
	irq_disable();
	play(trial, score);
	/* A window of rest would hold the sources, which the next trial then starts by itself. */
	throttle_note_progress();
	irq_enable();
}
