#include "checks/nmi/episode.h"

#include "checks/runner/check.h"
#include "checks/sampling.h"
#include "drivers/apic/lapic.h"
#include "drivers/pmu/ibs.h"
#include "drivers/pmu/pmi_probe.h"
#include "kernel/stats.h"

#define LEAD_CYCLES 256
/* From within one instruction to beyond a whole handler. */
#define STAGGER_BITS 11

/* Totals since boot. */
struct tally {
	uint64_t nmis, overflows, reported, swallowed;
	uint64_t proven_echoes; /* Swallowed, and a masked LVTPC showed that a PMI had come. */
};

/* A source that claims nothing. It is asked first, so it sees LVTPC as the NMI found it. */
static struct {
	struct source source;
	bool presses, was_masked;
	uint64_t swallowed, proven_echoes;
} witness;

static const struct counter *counters[EPISODE_COUNTERS_MAX];
static unsigned counter_count;
static bool has_ibs, mask_is_proof;

static uint32_t random_lead(bool is_staggered)
{
	return LEAD_CYCLES + (is_staggered ? check_random(BIT(check_random(STAGGER_BITS + 1))) : 0);
}

/* The counts of counters and of presses have no common factor, so every pair of them comes up. */
struct episode episode_plan(uint64_t number)
{
	struct episode episode = {
		.counters = EPISODE_COUNTERS_MAX - number % EPISODE_COUNTERS_MAX,
		.press = number % PRESS_KINDS,
		.press_turns = 1 + check_random(LEAD_CYCLES),
	};
	/* The first is the textbook case: all overflow at once, and then the button is pressed. */
	bool is_staggered = number && check_random(3);

	for (unsigned i = 0; i < EPISODE_COUNTERS_MAX; i++)
		episode.lead[i] = random_lead(is_staggered);
	if (number && check_random(2))
		episode.ibs_lead = random_lead(true);
	return episode;
}

/* As the source chooses them. */
unsigned episode_counters(void)
{
	unsigned count = 0;

	for_each_counter(counter)
		if (count < EPISODE_COUNTERS_MAX && !counter->fixed &&
		    counter->events & BIT(EVENT_CYCLES))
			counters[count++] = counter;
	return count;
}

static void note_last_outcome(void)
{
	if (witness.was_masked && stat_here(STAT_SWALLOWED) != witness.swallowed)
		witness.proven_echoes++;
	witness.swallowed = stat_here(STAT_SWALLOWED);
}

static struct service watch(struct source *source, const struct interrupt_frame *frame,
			    uint64_t tsc)
{
	(void)source;
	(void)frame;
	(void)tsc;
	note_last_outcome();
	witness.was_masked = mask_is_proof && lapic_read(LAPIC_LVT_PERF) & LVT_MASKED;
	if (shared_exchange(witness.presses, false))
		lapic_send_nmi(this_cpu_index());
	return SERVED_NOTHING;
}

void episodes_begin(enum claim_policy policy, unsigned wanted)
{
	struct sampling_config config = SAMPLING_DEFAULTS;

	has_ibs = ibs_caps()->op;
	counter_count = MIN(wanted, episode_counters());
	config.sources |= has_ibs ? BIT(SOURCE_IBS_OP) : 0;
	config.counters = counter_count;
	config.period = INT32_MAX;
	config.claim = policy;
	sampling_start(&config);
	mask_is_proof = pmi_behaviour()->masks_lvt && !has_ibs;
	witness.source = (struct source){.serve = watch, .kind = SOURCE_PROBE};
	source_attach(&witness.source);
}

void episodes_end(void)
{
	source_detach(&witness.source);
	sampling_stop();
}

static uint64_t overflows_served(void)
{
	return stat_here(STAT_SAMPLES + SOURCE_PMU) + stat_here(STAT_SAMPLES + SOURCE_IBS_OP);
}

static struct tally tally_now(void)
{
	note_last_outcome();
	return (struct tally){stat_here(STAT_NMIS), overflows_served(),
			      stat_here(STAT_UNCLAIMED) + stat_here(STAT_EXTERNAL),
			      stat_here(STAT_SWALLOWED), witness.proven_echoes};
}

/* Scores what has happened since `before`, which then moves on. Returns the number of NMIs. */
static uint64_t settle(struct tally *before, bool pressed, struct score *score)
{
	cpu_spin(SIGNAL_GRACE_TURNS);

	struct tally now = tally_now();
	uint64_t nmis = now.nmis - before->nmis, overflows = now.overflows - before->overflows;
	uint64_t reported = now.reported - before->reported;
	uint64_t doubtful =
		now.swallowed - before->swallowed - (now.proven_echoes - before->proven_echoes);

	score->sent += pressed;
	score->overflows += overflows;
	if (reported >= pressed) {
		score->false_alarms += reported - pressed;
	} else if (!doubtful) {
		score->merged++;
	} else {
		score->eaten++;
		/* With an NMI for every cause, nothing can have merged. */
		score->uncertain += !mask_is_proof && nmis <= overflows;
	}
	*before = now;
	return nmis;
}

/* Returns how many overflows are now near. The global control starts them in the same instant. */
static unsigned bring_forward(const struct episode *episode)
{
	const struct pmu *pmu = pmu_caps();
	unsigned count = MIN(episode->counters, counter_count);
	bool with_ibs = has_ibs && episode->ibs_lead;
	uint64_t ibs_period = with_ibs ? ibs_round_period(SOURCE_IBS_OP, episode->ibs_lead) : 0;
	uint64_t ibs_control = ibs_encode_period(ibs_period) | IBS_OP_ENABLE;

	if (pmu->control_msr)
		wrmsr(pmu->control_msr, pmu->enable_mask & pmu->firmware_owned);
	for (unsigned i = 0; i < count; i++)
		counter_write(counters[i], -(uint64_t)episode->lead[i]);
	if (with_ibs)
		wrmsr(MSR_IBS_OP_CONTROL, ibs_control);
	if (pmu->control_msr)
		wrmsr(pmu->control_msr, pmu->enable_mask);
	return count + with_ibs;
}

void episode_play(const struct episode *episode, struct score *score)
{
	/* The tick would take the halted counters for a stall. */
	irq_disable();

	struct tally tally = tally_now();
	bool pressed = episode->press != PRESS_NONE && episode->press != PRESS_LATER;

	shared_write(witness.presses, episode->press == PRESS_IN_HANDLER);

	uint64_t all_served = tally.overflows + bring_forward(episode);

	if (episode->press != PRESS_RACING)
		for (unsigned turn = 0; turn < SIGNAL_GRACE_TURNS; turn++)
			if (overflows_served() >= all_served)
				break;
	cpu_spin(episode->press_turns);
	/* Also the press that was meant for a handler, if the host has kept the counters. */
	if (pressed &&
	    (episode->press != PRESS_IN_HANDLER || shared_exchange(witness.presses, false)))
		lapic_send_nmi(this_cpu_index());
	settle(&tally, pressed, score);
	if (episode->press == PRESS_LATER) {
		uint64_t overflows = score->overflows;

		lapic_send_nmi(this_cpu_index());

		uint64_t nmis_from_a_lone_press = settle(&tally, true, score);

		if (score->overflows == overflows)
			EXPECT_EQ(nmis_from_a_lone_press, 1);
	}
	irq_enable();
}
