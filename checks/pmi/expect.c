/* Waiting for an overflow and its interrupt, and telling apart the ways in which neither comes. */
#include "checks/pmi/trap.h"

#define LOOK_NS MICROSECONDS(250)
/* Fifty times the longest skid reported from the field. */
#define PATIENCE_NS MILLISECONDS(1)
/* A long series may meet the host's throttle in every attempt, so it sits that out. */
#define LONG_SERIES 64
#define SERIES_PATIENCE_NS MILLISECONDS(60)
#define WRAP_LOOK_TURNS 100
/* Too long for a starved counter to get through. */
#define RUN_OVER_PERIOD 1024

#define HINT_NO_STATUS HINT("the counter wraps, but sets no status bit")

/* Once the handler has stopped the counters, their values are no evidence. */
static bool expect_no_flood(void)
{
	if (!shared_read(trap.has_stopped_everything))
		return true;

	uint64_t interrupts = trap.interrupts;

	EXPECT_AT_MOST(interrupts, trap.permitted);
	check_hint(HINT_DOUBLE_PMI);
	return false;
}

static bool expect_wrapped(const struct counter *counter, bool crowded)
{
	bool counts_up_to_its_overflow = counter_has_wrapped(counter, counter_read(counter));

	check_about(counter, report_so_far().subject);
	if (!EXPECT(counts_up_to_its_overflow))
		attempt_starved(counter, crowded);
	return counts_up_to_its_overflow;
}

static void explain_silence(const struct counter *counter, bool crowded)
{
	bool status_bit_is_set = !pmu_caps()->status_msr || overflow_status() & counter->bit;
	bool interrupt_arrives = false;

	if (!expect_wrapped(counter, crowded))
		return;
	if (!EXPECT(status_bit_is_set))
		check_hint(HINT_NO_STATUS);
	else if (!EXPECT(interrupt_arrives))
		check_hint(HINT_PMI_LOST);
}

bool expect_served(void)
{
	bool crowded = count_bits(trap.watched) > 1;
	uint64_t seen = trap.overflows, idle = 0;
	uint64_t series_patience = MAX(attempt_patience(SERIES_PATIENCE_NS), PATIENCE_NS);

	while (idle < (seen < LONG_SERIES ? PATIENCE_NS : series_patience) &&
	       !spin_until_set(&trap.done, LOOK_NS)) {
		idle += LOOK_NS;
		if (shared_read(trap.overflows) == seen)
			continue;
		if (check_is_overdue())
			return false;
		seen = trap.overflows;
		idle = 0;
	}

	uint64_t unserved = shared_exchange(trap.watched, 0);

	if (!expect_no_flood())
		return false;
	for_each_counter(counter)
		if (unserved & counter->bit)
			explain_silence(counter, crowded);
	if (unserved)
		return false;

	uint64_t interrupts_without_a_status_bit = trap.without_status;

	if (EXPECT_EQ(interrupts_without_a_status_bit, 0))
		return true;
	check_hint(HINT_NO_STATUS);
	return false;
}

bool expect_one_interrupt_each(void)
{
	trap_settle();

	uint64_t interrupts = trap.interrupts;

	if (EXPECT_EQ(interrupts, trap.overflows))
		return true;
	check_hint(HINT_DOUBLE_PMI);
	return false;
}

bool expect_overflows(const struct counter *counter, uint64_t select, uint64_t period,
		      uint64_t overflows)
{
	trap_arm(counter, period, overflows);
	counter_program(counter, select);

	bool served = expect_served();

	counter_program(counter, 0);
	return served;
}

bool expect_wrap(const struct counter *counter, bool crowded)
{
	for (uint64_t spun = 0; spun < PATIENCE_NS; spun += 2 * WRAP_LOOK_TURNS) {
		bool has_wrapped = counter_has_wrapped(counter, counter_read(counter));

		/* Once more after the wrap: a hypervisor hears of it only after a skid of its own.
		 */
		cpu_spin(WRAP_LOOK_TURNS);
		if (has_wrapped)
			break;
	}
	return expect_no_flood() && expect_wrapped(counter, crowded);
}

bool expect_run_over(const struct counter *counter, uint64_t select)
{
	counter_write(counter, -RUN_OVER_PERIOD);
	counter_program(counter, select);

	bool has_wrapped = expect_wrap(counter, false);

	counter_program(counter, 0);
	return has_wrapped;
}

bool expect_no_interrupt(void)
{
	trap_settle();

	uint64_t interrupts = trap.interrupts;

	return EXPECT_EQ(interrupts, 0);
}

bool expect_status(const struct counter *counter, uint64_t expected, const char *subject)
{
	uint64_t status = overflow_status();

	check_about(counter, subject);
	if (EXPECT_BITS(status, expected))
		return true;
	pmu_reset();
	if (overflow_status())
		check_hint(HINT_STATUS_STUCK);
	return false;
}
