/* Many overflows: one after another, on emulated instructions, and of several counters. */
#include "drivers/pmu/models.h"
#include "harness/fixtures/test_handler.h"

/* Of one counter, so that a loss of one in a thousand shows on any. */
#define SERIES_LENGTH 1100
/* Long enough that a repeated PMI does not merge with the next one. */
#define SERIES_PERIOD 1024
/* More rounds over all counters show rarer losses, where PMIs are quick enough to allow them. */
#define SERIES_IN_ALL 20000
#define MORE_ROUNDS_NS MILLISECONDS(100)

#define EXIT_TURNS 16
#define INSTRUCTIONS_PER_EXIT_TURN 4
/* Several times what the handler takes, so that a wrap seldom finds LVTPC masked. */
#define STAGGER 4096
/* Instructions for one PMI, from its entry to its IRET. */
#define HANDLER_OVERHEAD 1024
#define BYSTANDER_PMIS 4

static void overflow_in_series(const struct counter *counter)
{
	uint64_t period = SERIES_PERIOD + check_random(SERIES_PERIOD / 4);

	check_about(counter, "a long series of overflows");
	if (expect_overflows(counter, interrupting(counter), period, SERIES_LENGTH) &&
	    expect_no_more_interrupts())
		return;
	if (test_handler.surplus)
		EXPLAIN("pmi-repeats", "some overflows interrupt more than once",
			LINUX_UNKNOWN_NMI);
}

/*
 * One lost PMI stops a sampler, and one too many is an unknown NMI. Thousands of overflows, on
 * every counter, give exactly as many interrupts.
 */
CHECK(pmi, exact_count, .needs = NEED_PMU, .after = "pmi.as_nmi,nmi.registers",
      .source = "Linux, x86_pmu_handle_irq()", .protects = "sampling,watchdog,replay")
{
	uint64_t deadline = deadline_in(MORE_ROUNDS_NS);
	unsigned counters = pmu_caps()->counter_count;

	test_handler_try_each_counter(overflow_in_series);
	for (unsigned series = counters;
	     series * SERIES_LENGTH < SERIES_IN_ALL && !deadline_passed(deadline); series++) {
		const struct counter *counter = &pmu_caps()->counters[series % counters];

		if (counter->events & STEADY_EVENTS)
			test_handler_try(overflow_in_series, counter);
	}
}

static bool expect_one_each_on_exits(const struct counter *counter, enum work work)
{
	struct block block = block_by_select(counter, interrupting(counter));

	block.close = block.open;
	/*
	 * Within its host's floor, KVM's counter moves only by the instructions that it emulates.
	 */
	block.turns = EXIT_TURNS + (is_under_kvm(&pmu_caps()->cpu) ? pmu_caps()->period_floor : 0);
	block.work = work;
	check_about(counter, work_names[work]);
	/* One of these falls on the emulated instruction, wherever the count begins. */
	for (unsigned offset = 0; offset < INSTRUCTIONS_PER_EXIT_TURN; offset++) {
		test_handler_arm(counter, EXIT_TURNS * INSTRUCTIONS_PER_EXIT_TURN / 2 + offset);
		block_run(&block);
		if (!expect_served())
			return false;
		counter_program(counter, 0);
	}
	/* Interrupts are counted throughout, so one wait shows a late one of any kind of work. */
	return work + 1 < WORK_COUNT || expect_no_more_interrupts();
}

static void overflow_on_exits(const struct counter *counter)
{
	for (enum work work = FIRST_EMULATED_WORK; work < WORK_COUNT; work++) {
		if (expect_one_each_on_exits(counter, work))
			continue;
		if (test_handler.surplus && !test_handler.masked && pmu_caps()->cpu.virtual)
			EXPLAIN("double-pmi",
				"two PMIs for one overflow on an emulated instruction, as in KVM "
				"before "
				"Linux commit 73554b29bd70 (2023)",
				LINUX_UNKNOWN_NMI);
		return;
	}
}

/*
 * A hypervisor counts the instructions that it emulates in software. An overflow that falls on one
 * gives one interrupt, like any other.
 */
CHECK(pmi, on_exit, .needs = NEED_PMU, .after = "pmi.exact_count",
      .source = "Linux commit 73554b29bd70", .protects = "sampling,watchdog,replay")
{
	test_handler_try_each_counter(overflow_on_exits);
}

static void overflow_together(const struct counter *unused)
{
	const struct pmu *pmu = pmu_caps();
	uint64_t all = 0;
	bool have_wrapped = true;

	(void)unused;
	pmu_keep_global_control();
	if (pmu->control_msr)
		block_by_global_control(pmu->offered & ~pmu->firmware_owned);
	for_each_steady_counter(counter) {
		all |= counter->bit;
		test_handler_permit(1);
		counter_write(counter, -BLOCK_TURNS);
	}
	for_each_steady_counter(counter)
		counter_program(counter, interrupting(counter));
	if (pmu->control_msr)
		wrmsr(pmu->control_msr, pmu->enable_mask);
	check_about(NULL, "all counters overflow at once");
	for_each_steady_counter(counter)
		have_wrapped &= expect_wrap(counter, true);
	if (have_wrapped && expect_status(NULL, pmu->status_msr ? all : 0, check_subject()))
		expect_interrupts(1);
}

/*
 * A handler serves all that has overflowed. Counters that overflow at once all show it, and raise
 * from one interrupt to one each.
 */
CHECK(pmi, simultaneous, .needs = NEED_PMU, .after = "pmi.status,counter.together",
      .source = "Linux, intel_pmu_handle_irq() and amd_pmu_v2_handle_irq()",
      .protects = "sampling,watchdog")
{
	test_handler_try(overflow_together, NULL);
}

static void overflow_in_turn(const struct counter *first)
{
	const struct pmu *pmu = pmu_caps();

	check_about(NULL, "several counters overflow in turn");
	for_each_counter(counter) {
		unsigned place = (counter - first + pmu->counter_count) % pmu->counter_count;

		if (counter->events & BIT(EVENT_INSTRUCTIONS))
			test_handler_arm(counter, (uint64_t)STAGGER * (place + 1) +
							  check_random(STAGGER / 2));
	}
	for_each_counter(counter)
		if (counter->events & BIT(EVENT_INSTRUCTIONS))
			counter_program(counter, interrupting(counter));
	expect_served();
}

/* Several events are often sampled at once. Each one's overflow interrupts, whichever is first. */
CHECK(pmi, staggered, .needs = NEED_PMU, .after = "pmi.simultaneous",
      .source = "Linux, x86_pmu_handle_irq()", .protects = "sampling,watchdog")
{
	check_skip("no instruction event");
	for_each_counter(counter)
		if (counter->events & BIT(EVENT_INSTRUCTIONS))
			test_handler_try(overflow_in_turn, counter);
}

static void count_through_own_pmi(const struct counter *counter)
{
	struct block block = block_on(counter, interrupting(counter));

	block.overhead = HANDLER_OVERHEAD;
	block.turns = 4 * BLOCK_TURNS;
	test_handler_permit(1);
	counter_write(counter, -SHORT_PERIOD);
	if (!expect_block(&block, counter, steady_event(counter), "through its own PMI"))
		explain_if_frozen();
}

static void count_through_others_pmis(const struct counter *counter)
{
	const struct counter *other = another_counter(counter);

	if (!other)
		return;

	struct block block = block_on(counter, select_for(steady_event(counter)));

	block.overhead = BYSTANDER_PMIS * HANDLER_OVERHEAD;
	block.turns = 4 * BLOCK_TURNS;
	test_handler_start(other, interrupting(other), BLOCK_TURNS, BYSTANDER_PMIS);

	bool has_counted =
		expect_block(&block, counter, steady_event(counter), "through another's PMIs");

	if (has_counted)
		expect_served();
	else
		test_handler_permit(1);
}

/*
 * Totals are taken from counters that sample, and from those beside them. A PMI stops neither
 * kind.
 */
CHECK(pmi, counts_on, .needs = NEED_PMU, .after = "pmi.exact_count,counter.wrap",
      .source = "Linux, x86_perf_event_update()", .protects = "counting,sampling,replay")
{
	test_handler_try_each_counter(count_through_own_pmi);
	test_handler_try_each_counter(count_through_others_pmis);
}
