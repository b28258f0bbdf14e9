/* The APIC timer (SDM vol. 3, APIC Timer). Nothing bounds how late its interrupt may come. */
#include "drivers/apic/lapic.h"
#include "modes/random/predict.h"

#define LVT_TIMER_MODE (LVT_TIMER_PERIODIC | LVT_TIMER_DEADLINE)
/* The timer's rate was calibrated against the TSC to well within one part in so many. */
#define RATE_ERROR_PARTS 128
/* The divider's phase is unknown, and a period may be one count longer than its register says. */
#define SLACK_COUNTS 2
/* Neither RDTSC nor an access to the APIC is ordered with the other. */
#define SLACKS_PER_SECOND 500000

static uint32_t mode_of(const struct timer_prediction *timer)
{
	return timer->lvtt & LVT_TIMER_MODE;
}

static int64_t counts_in(const struct target *target, uint64_t cycles, unsigned shift)
{
	return (int64_t)((unsigned __int128)cycles * target->timer_hz / target->tsc_hz >> shift);
}

/* These go below zero once the count has ended. */
static int64_t least_count(const struct prediction *prediction, uint64_t tsc)
{
	const struct timer_prediction *timer = &prediction->timer;
	uint64_t cycles = tsc - timer->at.least + prediction->target->tsc_hz / SLACKS_PER_SECOND;

	cycles += cycles / RATE_ERROR_PARTS;
	return timer->least - counts_in(prediction->target, cycles, timer->fastest) - SLACK_COUNTS;
}

static int64_t most_count(const struct prediction *prediction, uint64_t tsc)
{
	const struct timer_prediction *timer = &prediction->timer;
	uint64_t start = timer->at.most + prediction->target->tsc_hz / SLACKS_PER_SECOND;
	uint64_t cycles = tsc - MIN(tsc, start);

	if (timer->has_reloaded || timer->state == TIMER_IN_DOUBT)
		return timer->initial;
	cycles -= cycles / RATE_ERROR_PARTS;
	return timer->most - counts_in(prediction->target, cycles, timer->slowest) + SLACK_COUNTS;
}

static void allow_ticks(struct timer_prediction *timer, uint64_t count)
{
	*(timer->lvtt & LVT_MASKED ? &timer->masked_ticks : &timer->ticks) +=
		MIN(count, INTERRUPTS_MAX);
}

void timer_advance(struct prediction *prediction, uint64_t tsc)
{
	struct timer_prediction *timer = &prediction->timer;

	if (timer->state == TIMER_STOPPED || timer->has_ended)
		return;

	uint64_t soon = tsc + prediction->target->tsc_hz / SLACKS_PER_SECOND;
	int64_t least = mode_of(timer) == LVT_TIMER_DEADLINE ? timer->deadline > soon
							     : least_count(prediction, tsc);

	if (least > 0)
		return;
	if (mode_of(timer) == LVT_TIMER_PERIODIC) {
		uint64_t periods = -least / timer->initial + 1;

		allow_ticks(timer, periods);
		timer->least += (int64_t)(periods * timer->initial);
		timer->has_reloaded = true;
	} else {
		allow_ticks(timer, 1);
		timer->has_ended = true;
	}
}

void timer_conclude(struct prediction *prediction, const struct observation *seen)
{
	struct timer_prediction *timer = &prediction->timer;
	unsigned ticks = seen->interrupts.ticks;

	if (!ticks || !expect_within(prediction, RULE_TICK_UNDUE, ticks, 0, timer->ticks))
		return;
	timer->ticks -= ticks;
	timer->is_due &= mode_of(timer) == LVT_TIMER_PERIODIC;
	/* Its own interrupt has come, and not only an earlier one. */
	if (timer->has_ended && !timer->ticks && !timer->masked_ticks)
		timer->state = TIMER_STOPPED;
}

bool timer_is_due(const struct prediction *prediction, uint64_t tsc)
{
	const struct timer_prediction *timer = &prediction->timer;
	uint64_t cycles = prediction->target->tsc_hz / 1000 * TIMER_WAIT_MAX_MS;

	if (!timer->is_due)
		return false;
	if (mode_of(timer) == LVT_TIMER_DEADLINE)
		return timer->deadline <= tsc + cycles;
	return most_count(prediction, tsc) <= counts_in(prediction->target, cycles, timer->slowest);
}

/* An end that may have passed without its interrupt may lose it to any write. */
static void reconsider(struct prediction *prediction)
{
	struct timer_prediction *timer = &prediction->timer;
	const struct target *target = prediction->target;

	timer->is_due =
		timer->state == TIMER_RUNNING && !timer->has_ended && !(timer->lvtt & LVT_MASKED);
	if (mode_of(timer) == LVT_TIMER_PERIODIC && timer->state != TIMER_STOPPED &&
	    (uint64_t)timer->initial << timer->fastest < target->timer_hz / PERIODS_PER_SECOND_MAX)
		prediction->is_open = true;
}

PREDICTOR(predict_lvtt)
{
	struct timer_prediction *timer = &prediction->timer;
	uint32_t changed = timer->lvtt ^ action->value;
	bool is_intel = prediction->target->pmu->cpu.vendor == VENDOR_INTEL;

	/* An interrupt that is on its way has either vector. */
	timer->is_vector_in_doubt |= (uint8_t)changed && (timer->ticks || timer->masked_ticks);
	timer->lvtt = action->value;
	/* Whether unmasking brings a missed interrupt is open. */
	if (!(timer->lvtt & LVT_MASKED)) {
		timer->ticks += timer->masked_ticks;
		timer->masked_ticks = 0;
	}
	if (changed & LVT_TIMER_DEADLINE) {
		/* It is disarmed. What becomes of the count is open. */
		timer->is_count_open |= timer->state != TIMER_STOPPED;
		timer->state = TIMER_STOPPED;
		timer->has_ended = false;
	} else if (changed & LVT_TIMER_PERIODIC && timer->has_ended &&
		   (timer->state != TIMER_STOPPED || !is_intel)) {
		/*
		 * It may not have ended yet, and only the SDM says that a new mode starts nothing.
		 */
		timer->state = TIMER_IN_DOUBT;
		timer->has_ended = false;
	}
	reconsider(prediction);
}

/* Whether a new divisor applies at once or to the next count is open. What is counted, stays. */
PREDICTOR(predict_divide)
{
	struct timer_prediction *timer = &prediction->timer;

	timer->shift = step->value;
	if (timer->state == TIMER_STOPPED || mode_of(timer) == LVT_TIMER_DEADLINE)
		return;
	timer->least = timer->has_reloaded ? 0 : least_count(prediction, seen->ended);
	timer->most = most_count(prediction, seen->began);
	timer->at = (struct bounds){seen->began, seen->ended};
	timer->fastest = MIN(timer->fastest, timer->shift);
	timer->slowest = MAX(timer->slowest, timer->shift);
	timer_advance(prediction, seen->ended);
	reconsider(prediction);
}

static void start(struct prediction *prediction, bool runs)
{
	struct timer_prediction *timer = &prediction->timer;

	timer->state = runs ? TIMER_RUNNING : TIMER_STOPPED;
	timer->has_ended = timer->has_reloaded = false;
	reconsider(prediction);
}

PREDICTOR(predict_count)
{
	struct timer_prediction *timer = &prediction->timer;

	if (mode_of(timer) == LVT_TIMER_DEADLINE)
		return;
	timer->least = timer->most = timer->initial = step->value;
	timer->fastest = timer->slowest = timer->shift;
	timer->is_count_open = false;
	timer->at = (struct bounds){seen->began, seen->ended};
	start(prediction, step->value);
}

PREDICTOR(predict_current)
{
	const struct timer_prediction *timer = &prediction->timer;
	bool is_open = timer->is_count_open && mode_of(timer) != LVT_TIMER_DEADLINE;
	int64_t least = 0, most = is_open ? timer->initial : 0;

	if (timer->state != TIMER_STOPPED && mode_of(timer) != LVT_TIMER_DEADLINE) {
		if (timer->state == TIMER_RUNNING && !timer->has_reloaded)
			least = least_count(prediction, seen->ended);
		most = MIN(most_count(prediction, seen->began), timer->initial);
	}
	expect_within(prediction, RULE_CURRENT, seen->result, MAX(least, 0), MAX(most, 0));
}

PREDICTOR(predict_deadline)
{
	if (mode_of(&prediction->timer) != LVT_TIMER_DEADLINE)
		return;
	prediction->timer.deadline = seen->result;
	start(prediction, seen->result);
}

PREDICTOR(predict_read_deadline)
{
	const struct timer_prediction *timer = &prediction->timer;
	bool is_armed = mode_of(timer) == LVT_TIMER_DEADLINE && timer->state != TIMER_STOPPED;
	uint64_t expected = is_armed && (seen->result || !timer->has_ended) ? timer->deadline : 0;

	expect_within(prediction, RULE_DEADLINE, seen->result, expected, expected);
}
