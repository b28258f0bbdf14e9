/* An SMI or a hypervisor can leave an armed source unable to interrupt. Here the check does. */
#include "drivers/apic/lapic.h"
#include "harness/fixtures/overload.h"

/* One may have been on its way. More show that the counter still runs. */
#define PMIS_DESPITE_DAMAGE 3
#define REPAIRS_FOR_PROOF 2
/* It keeps the period to a millisecond, for a CPU that is slow because it shares its core. */
#define RATE_LEAST 4000

static void mask_lvt(const struct counter *counter)
{
	(void)counter;
	lapic_write(APIC_LVTPC, LVT_NMI | LVT_MASKED);
}

static void clear_select(const struct counter *counter)
{
	counter_program(counter, 0);
}

static void clear_global_enable(const struct counter *counter)
{
	wrmsr(pmu_caps()->control_msr, pmu_caps()->enable_mask & ~counter->bit);
}

static void damage_once(struct overload *overload, void (*damage)(const struct counter *counter))
{
	uint64_t stalls = overload_count(overload, STAT_STALLS);

	damage(pmu_counter_for(overload->config.event));

	uint64_t pmis = overload_count(overload, STAT_PMIS);

	/* It takes an empty window, and the tick looks less often when looking is slow. */
	(void)WAIT_FOR(overload_count(overload, STAT_STALLS) > stalls ||
			       overload_count(overload, STAT_PMIS) >= pmis + PMIS_DESPITE_DAMAGE,
		       timeout_after(2 * overload_window_ns(overload), TIMEOUT_HOST_TIMER));

	bool is_noticed = overload_count(overload, STAT_STALLS) > stalls;
	bool still_runs = overload_count(overload, STAT_PMIS) >= pmis + PMIS_DESPITE_DAMAGE;

	if (!is_noticed && still_runs && overload_count(overload, STAT_UNCLAIMED) > 1)
		check_untested("NMIs from outside keep running the handler, which undoes a stall");
	else if (EXPECT("the tick notices the stall", is_noticed))
		overload_expect(overload, STAT_PMIS, overload_count(overload, STAT_PMIS) + 1,
				"sampling resumes");
	else if (still_runs)
		check_excuse("the handler of a PMI that was on its way can undo the damage");
}

static void expect_repair(struct overload *overload, const char *subject,
			  void (*damage)(const struct counter *counter))
{
	check_about(pmu_counter_for(overload->config.event), subject);
	if (!check_should_stop())
		RETRY
			damage_once(overload, damage);
}

/*
 * The manuals do not say that an overflow is forgotten while LVTPC is masked. A machine that keeps
 * it raises an empty NMI at every repair, which an NMI from outside does not.
 */
static void expect_unmasking(struct overload *overload)
{
	unsigned repairs = 0;

	do
		expect_repair(overload, "a masked LVTPC", mask_lvt);
	while (++repairs < REPAIRS_FOR_PROOF &&
	       overload_count(overload, STAT_UNCLAIMED) == repairs);
	if (overload_count(overload, STAT_UNCLAIMED) >= REPAIRS_FOR_PROOF)
		check_allow_unclaimed(REPAIRS_FOR_PROOF);
}

/*
 * Firmware or a hypervisor can stop a counter behind its driver's back. The tick notices, logs it
 * and starts the counter again.
 */
CHECK(throttle, stall, .needs = NEED_PMU,
      .after = "throttle.limit,pmi.masked,counter.global_enable",
      .source = "Linux, intel_pmu_reset()", .protects = "sampling")
{
	struct overload overload;

	if (!overload_prepare_any(&overload))
		return;
	pmu_keep_global_control();
	overload.config.rate =
		MAX(overload.config.rate, RATE_LEAST - RATE_LEAST % overload.config.hz);
	/* A quarter of the limit, since a held source cannot stall. */
	overload.config.period = clock_hz() / overload.config.rate * 4;
	overload_start(&overload);
	expect_unmasking(&overload);
	expect_repair(&overload, "a cleared event select", clear_select);
	if (pmu_caps()->control_msr)
		expect_repair(&overload, "a cleared global enable", clear_global_enable);
	check_about(NULL, NULL);
	overload_finish(&overload);
}
