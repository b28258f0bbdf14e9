/*
 * The first PMI throttle in Linux, written from a description of its logic, defects included. It
 * keeps no enable mask of its own: each NMI saves whatever the global control holds.
 */
#include "drivers/apic/lapic.h"
#include "drivers/pmu/intel.h"
#include "drivers/pmu/pmu.h"
#include "tests/unit/explorer/explorer.h"

static PER_CPU uint64_t saved_mask;
static PER_CPU unsigned entries;

static unsigned limit(void)
{
	return rig_config.rate / rig_config.hz;
}

static void reload(void)
{
	counter_write(pmu_caps()->counters, -rig_config.period);
}

static void begin(void)
{
	tick_start(rig_config.hz);
	this_cpu_write(saved_mask, 0);
	wrmsr(MSR_GLOBAL_CONTROL, 0);
	reload();
	counter_program(pmu_caps()->counters, select_for(EVENT_CYCLES) | SELECT_INTERRUPT);
	lapic_write(LAPIC_LVT_PERF, LVT_NMI);
	wrmsr(MSR_GLOBAL_CONTROL, pmu_caps()->counters->bit);
}

static void end(void)
{
	wrmsr(MSR_GLOBAL_CONTROL, 0);
}

static void nmi(const struct interrupt_frame *frame)
{
	(void)frame;
	this_cpu_write(saved_mask, rdmsr(MSR_GLOBAL_CONTROL));
	wrmsr(MSR_GLOBAL_CONTROL, 0);

	uint64_t status = rdmsr(MSR_GLOBAL_STATUS);

	if (status) {
		reload();
		wrmsr(MSR_GLOBAL_CLEAR, status);
	}
	lapic_write(LAPIC_LVT_PERF, LVT_NMI);
	if (this_cpu_fetch_add(entries, 1) + 1 < limit())
		wrmsr(MSR_GLOBAL_CONTROL, this_cpu_read(saved_mask));
}

static void tick(const struct interrupt_frame *frame)
{
	(void)frame;
	if (this_cpu_read(entries) >= limit())
		wrmsr(MSR_GLOBAL_CONTROL, this_cpu_read(saved_mask));
	if (!rdmsr(MSR_GLOBAL_CONTROL) && this_cpu_read(saved_mask))
		wrmsr(MSR_GLOBAL_CONTROL, this_cpu_read(saved_mask));
	this_cpu_write(entries, 0);
}

const struct subject subject_2009 = {begin, end, nmi, tick};
