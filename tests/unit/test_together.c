/* Whether running counters can be shown to have overflowed together, with no global control. */
#include "drivers/pmu/together.h"
#include "runtime/pmi_probe.h"
#include "tests/unit/host/rig.h"
#include "tests/unit/unit.h"

#define NEAR 1024
#define LAG 60

/* In the trials from `from` and before `until`, that counter is loaded so many events behind. */
struct lag {
	unsigned counter, events, from, until;
};

static struct lag lag;
static unsigned loads, reads;

static bool spoil_load(uint32_t msr, bool is_write, uint64_t *value)
{
	const struct counter *counter = &pmu_caps()->counters[lag.counter];

	if (is_write && msr == counter->count_msr && LOW_BITS(counter->width) - *value < NEAR) {
		if (loads >= lag.from && loads < lag.until)
			*value -= lag.events;
		loads++;
	}
	return false;
}

static bool distrusts_equal_values(struct lag wanted, const char *fault)
{
	if (fault)
		rig_reset_with("amd", fault);
	else
		machine_reset("amd");
	machine.profile.latency = 2 * LAG;
	rig_adopt();
	pmi_probe_latency();
	lag = wanted;
	loads = 0;
	machine.on_msr = spoil_load;
	pmi_probe_echoes();
	assert_int_equal(stat_here(STAT_UNCLAIMED), 0);
	return pmi_behaviour()->echoes;
}

TEST(an_echo_of_counters_that_were_loaded_apart_says_nothing_of_equal_values)
{
	assert_false(distrusts_equal_values((struct lag){0}, NULL));
	assert_false(distrusts_equal_values((struct lag){1, LAG, 0, 30}, NULL));
	assert_true(distrusts_equal_values((struct lag){1, LAG, 0, 30}, "back-to-back"));
}

TEST(either_counter_may_overflow_long_before_the_other)
{
	for (unsigned counter = 0; counter < 2; counter++)
		for (unsigned events = LAG; events < 100 * LAG; events *= 3)
			for (unsigned trial = 0; trial < 4; trial += 3)
				assert_false(distrusts_equal_values(
					(struct lag){counter, events, trial, trial + 2}, NULL));
}

TEST(equal_values_are_not_trusted_where_they_are_the_exception)
{
	assert_true(distrusts_equal_values((struct lag){1, LAG, 0, 90}, NULL));
}

static bool round_up_fourth_read(const struct step *step)
{
	if (step->kind == STEP_HARDWARE && ++reads == 4) {
		machine.pmu.counters[0].value++;
		machine.pmu.counters[1].value++;
	}
	return false;
}

TEST(counters_that_seem_half_an_event_apart_are_read_again)
{
	uint64_t doubled[2];

	rig_boot("amd");
	pmu_reset();

	const struct counter *counters[] = {&pmu_caps()->counters[0], &pmu_caps()->counters[1]};

	reads = 0;
	machine.on_step = round_up_fourth_read;
	counters_read_together(counters, 2, doubled);
	assert_int_equal(doubled[0], doubled[1]);
	assert_int_equal(reads, 8);
}
