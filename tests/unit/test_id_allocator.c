#include <stdlib.h>

#include "kernel/id_allocator.h"
#include "tests/unit/unit.h"

static struct id_allocator allocator;

static void fills_evenly_then_runs_out(unsigned banks, unsigned ids)
{
	assert_true(id_allocator_init(&allocator, banks, ids));
	for (unsigned id = 0; id < ids; id++)
		assert_int_equal(id_allocate(&allocator), id);
	assert_int_equal(id_allocate(&allocator), ID_NONE);
}

TEST(four_banks_fill_evenly_then_run_out)
{
	fills_evenly_then_runs_out(4, 4 * IDS_PER_BANK_MAX);
	fills_evenly_then_runs_out(4, 7);
}

TEST(eight_banks_fill_evenly_then_run_out)
{
	fills_evenly_then_runs_out(8, 8 * IDS_PER_BANK_MAX);
	fills_evenly_then_runs_out(8, 3);
}

TEST(the_lightest_bank_goes_before_the_lowest_id)
{
	fills_evenly_then_runs_out(4, 16);
	assert_true(id_free(&allocator, 0));
	assert_true(id_free(&allocator, 11));
	assert_true(id_free(&allocator, 15));
	assert_int_equal(id_allocate(&allocator), 11);
	assert_int_equal(id_allocate(&allocator), 0);
	assert_int_equal(id_allocate(&allocator), 15);
}

TEST(a_bad_free_changes_nothing)
{
	static const int bad[] = {3, -1, 6, INT32_MAX};

	fills_evenly_then_runs_out(4, 6);
	assert_true(id_free(&allocator, 3));

	struct id_allocator before = allocator;

	for (unsigned i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(id_free(&allocator, bad[i]));
	assert_memory_equal(allocator.banks, before.banks, sizeof(before.banks));
}

TEST(impossible_shapes_are_refused)
{
	assert_false(id_allocator_init(&allocator, 0, 0));
	assert_false(id_allocator_init(&allocator, 6, 12));
	assert_false(id_allocator_init(&allocator, 2 * ID_BANKS_MAX, 64));
	assert_false(id_allocator_init(&allocator, 4, 4 * IDS_PER_BANK_MAX + 1));
}

static void churn(unsigned banks)
{
	enum {
		IDS = 61
	};
	bool taken[IDS] = {false};
	unsigned load[ID_BANKS_MAX] = {0}, seed = banks;

	assert_true(id_allocator_init(&allocator, banks, IDS));
	for (unsigned round = 0; round < 20000; round++) {
		int id = rand_r(&seed) % IDS;

		if (rand_r(&seed) % 3) {
			assert_int_equal(id_free(&allocator, id), taken[id]);
			load[id % banks] -= taken[id];
			taken[id] = false;
			continue;
		}
		id = id_allocate(&allocator);
		for (unsigned other = 0; other < IDS; other++)
			assert_true(taken[other] ||
				    (id != ID_NONE && load[other % banks] >= load[id % banks]));
		if (id != ID_NONE) {
			assert_false(taken[id]);
			taken[id] = true;
			load[id % banks]++;
		}
	}
}

TEST(under_churn_no_lighter_bank_is_passed_over)
{
	churn(4);
	churn(8);
}
