#include "drivers/pmu/together.h"

/* Far from an overflow, and from the sign bit's changing. */
#define FAR_LEAD BIT(30)
/* More events than that between two writes are an interruption. */
#define GAP_MAX 4096
#define READINGS_MAX 4

/* There and back in steps of equal length, so that all pairs of reads have the same midpoint. */
static void read_there_and_back(const struct counter *const *counters, unsigned count,
				uint64_t *doubled)
{
	uint64_t values[2 * GENERAL_COUNTERS_MAX];
	unsigned last = 2 * count - 1;

	for (unsigned i = 0; i < count; i++)
		values[i] = values[last - i] = counters[i]->rdpmc_index;
	for (unsigned step = 0; step < 2 * count; step++)
		values[step] = rdpmc(values[step]);
	for (unsigned i = 0; i < count; i++)
		doubled[i] = values[i] + values[last - i];
}

/* Half an event between two counters is rounding, and could stand for one or for none. */
static bool is_ambiguous(const uint64_t *doubled, unsigned count)
{
	for (unsigned i = 1; i < count; i++)
		if (DISTANCE(doubled[i], doubled[0]) == 1)
			return true;
	return false;
}

void counters_read_together(const struct counter *const *counters, unsigned count,
			    uint64_t *doubled)
{
	unsigned readings = 0;

	do
		read_there_and_back(counters, count, doubled);
	while (++readings < READINGS_MAX && is_ambiguous(doubled, count));
}

/* One copy of the loop, so that it takes as long as it was measured to. */
/* NOLINTNEXTLINE(clang-diagnostic-unknown-attributes) */
static __attribute__((noinline, noclone)) void write_each(const struct counter *const *counters,
							  unsigned count, const uint64_t *leads)
{
	for (unsigned i = 0; i < count; i++)
		counter_write(counters[i], -leads[i]);
}

/* The events that pass from one write to the next. */
static uint64_t measure_gap(const struct counter *const *counters)
{
	uint64_t doubled[2];

	write_each(counters, 2, (const uint64_t[]){FAR_LEAD, FAR_LEAD});
	counters_read_together(counters, 2, doubled);

	uint64_t gap = (doubled[0] - doubled[1]) / 2;

	return gap <= GAP_MAX ? gap : 0;
}

void counters_load_together(const struct counter *const *counters, unsigned count,
			    const uint32_t *leads)
{
	const struct pmu *pmu = pmu_caps();
	uint64_t gap = count > 1 && !pmu->control_msr ? measure_gap(counters) : 0;
	uint64_t adjusted[GENERAL_COUNTERS_MAX], others = pmu->enable_mask;

	for (unsigned i = 0; i < count; i++) {
		adjusted[i] = leads[i] + (count - 1 - i) * gap;
		others &= ~counters[i]->bit;
	}
	if (pmu->control_msr)
		wrmsr(pmu->control_msr, others);
	write_each(counters, count, adjusted);
	if (pmu->control_msr)
		wrmsr(pmu->control_msr, pmu->enable_mask);
}
