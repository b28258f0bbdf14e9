/* Each CPU has a PMU of its own. */
#include "checks/counter/window.h"

#define SELECT_MARK (SELECT_CMASK(1) | SELECT_INTERRUPT)

static void mark_registers(void)
{
	mark_counters();
	for_each_counter(counter)
		if (!counter->fixed)
			wrmsr(counter->select_msr, SELECT_MARK);
	if (pmu_caps()->control_msr)
		window_by_global_control(pmu_caps()->counters->bit);
}

static void expect_registers_marked(void)
{
	const struct pmu *pmu = pmu_caps();

	expect_marks(NULL, "after another CPU used its own");
	for_each_counter(counter) {
		check_about(counter, "after another CPU used its own");
		if (!counter->fixed)
			EXPECT_BITS(rdmsr(counter->select_msr), SELECT_MARK);
	}
	check_about(NULL, "after another CPU used its own");
	if (pmu->control_msr)
		EXPECT_BITS(rdmsr(pmu->control_msr), pmu->enable_mask & ~pmu->counters->bit);
}

static void use_every_counter(void *unused)
{
	(void)unused;
	pmu_reset();
	for_each_steady_counter(counter)
		counter_program(counter, select_for(steady_event(counter)));
	cpu_spin(WINDOW_TURNS);
}

/* What one CPU writes to its counters, selects and global control does not show on another. */
CHECK(counter, own_cpu, .needs = NEED_PMU | NEED_SMP, .where = ON_BOOT_CPU)
{
	mark_registers();
	for (unsigned cpu = 1; cpu < cpu_count && !check_has_failed(); cpu++)
		if (check_dispatch(cpu, use_every_counter, NULL) && check_join(cpu))
			expect_registers_marked();
}
