#include "harness/strays.h"

#include "harness/report.h"
#include "kernel/stats.h"
#include "runtime/nmi_stream.h"
#include "runtime/senders.h"

static PER_CPU uint64_t seen, claimed_strays;
static PER_CPU bool has_had_one;
static uint64_t allowed, strays, most_on_one_cpu;
static unsigned worst_cpu;

void check_allow_unclaimed(uint64_t count)
{
	(void)shared_fetch_add(allowed, count);
}

void check_count_strays(uint64_t count)
{
	this_cpu_add(claimed_strays, count);
	senders_suspect(count);
}

static uint64_t take_unexplained(unsigned cpu)
{
	uint64_t total = stat_of(STAT_UNCLAIMED, cpu) + stat_of(STAT_EXTERNAL, cpu) +
			 *per_cpu_ptr(claimed_strays, cpu);

	return total - shared_exchange(*per_cpu_ptr(seen, cpu), total);
}

/* A counter that was live at entry explains the NMIs that came before it was stopped. */
void strays_begin(void)
{
	for_each_cpu(cpu)
		if (per_cpu_ptr(per_cpu_pmu, cpu)->leftovers)
			take_unexplained(cpu);
	strays_collect();
}

void strays_collect(void)
{
	uint64_t total = 0, most = 0;
	unsigned worst = 0;

	/*
	 * No check says where its NMIs went. The boot CPU comes last, as the platform's go there.
	 */
	for (unsigned cpu = cpu_count; cpu--;) {
		uint64_t count = take_unexplained(cpu);
		uint64_t excused = MIN(count, allowed - MIN(allowed, total));

		senders_excuse(cpu, excused);
		*per_cpu_ptr(has_had_one, cpu) |= count > excused;
		total += count;
		if (count >= most) {
			most = count;
			worst = cpu;
		}
	}
	total -= MIN(total, allowed);
	allowed = 0;
	/* A stream has failed a check of its own, and lets in one more NMI at each IRET. */
	if (nmi_stream_anywhere())
		return;
	strays += total;
	if (MIN(total, most) > most_on_one_cpu) {
		most_on_one_cpu = MIN(total, most);
		worst_cpu = worst;
	}
}

bool strays_came_to(unsigned cpu)
{
	return *per_cpu_ptr(has_had_one, cpu);
}

void strays_expect_none(void)
{
	strays_collect();
	if (strays && !check_options()->allows_unclaimed)
		report_fail(report_of(worst_cpu),
			    (struct miss){"NMIs that the run did not cause", strays})
			->cause = (struct cause){
			"stray-nmi",
			"an NMI came with no overflow or request of this run behind it; "
			"unclaimed=allow lets that pass",
			LINUX_UNKNOWN_NMI};
	strays = most_on_one_cpu = 0;
}
