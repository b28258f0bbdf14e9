#include "kernel/stats.h"

PER_CPU uint64_t statistics[STAT_COUNT];

uint64_t stat_of(enum statistic statistic, unsigned cpu)
{
	return shared_read(*per_cpu_ptr(statistics[statistic], cpu));
}

uint64_t stat_total(enum statistic statistic)
{
	uint64_t total = 0;

	for_each_cpu(cpu)
		total += stat_of(statistic, cpu);
	return total;
}
