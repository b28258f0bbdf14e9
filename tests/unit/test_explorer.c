/* The explorer finds what it should. It also runs here, less deeply, under the sanitizers. */
#include <stdio.h>

#include "tests/unit/explorer/explorer.h"
#include "tests/unit/unit.h"

#define OPTIONS "period=100000 rate=500 hz=250"

static struct exploration result;

/* cmocka would cut the schedule short. */
static void assert_held(bool held)
{
	if (!held)
		fputs(result.failure, stderr);
	assert_true(held);
}

static void finds_in_2009(const char *invariant, const char *script, unsigned events,
			  const char *violation)
{
	struct scenario scenario = {"intel", OPTIONS, .subject = &subject_2009, .only = invariant};

	assert_false(explore_all(&scenario, script, 3, &result));
	printf("The 2009 design on %s", result.failure);
	assert_int_equal(result.failure_events, events);
	assert_contains(result.failure, violation);
	assert_false(explore_randomly(&scenario, 1, 10000, &result));
	assert_contains(result.failure, violation);

	scenario.subject = NULL;
	assert_held(explore_all(&scenario, script, events, &result));
}

TEST(it_finds_the_stuck_off_pmu_of_2009)
{
	finds_in_2009("resume", "b[w]", 3, "resume: units 0x1 stay off");
}

TEST(it_finds_the_undone_disable_of_2009)
{
	finds_in_2009("stop", "b[e]", 1, "stop: units 0x1 run after a deliberate stop");
}

TEST(every_scenario_holds_under_the_sanitizers)
{
	for (const struct scenario *scenario = scenarios; scenario->profile; scenario++) {
		for (const char *const *script = scripts_for(scenario); *script; script++)
			assert_held(explore_all(scenario, *script, 1, &result));
		assert_held(explore_randomly(scenario, 2, 1000, &result));
	}
}
