#include "checks/runner/crew.h"

#include "checks/runner/check.h"
#include "checks/runner/waiting.h"

#define MEETING_PATIENCE_NS (2 * HOST_PATIENCE_NS)

static void (*common_work)(void *argument);
static unsigned members, arrivals;
static bool has_broken_up;
static PER_CPU unsigned meetings;
static PER_CPU bool is_working;
static bool answer;

static void work_and_report(void *argument)
{
	this_cpu_write(meetings, 0);
	common_work(argument);
	shared_write(*this_cpu_ptr(is_working), false);
	wait_notify(0);
}

static bool hand_over(unsigned cpu, void *argument)
{
	bool *theirs = per_cpu_ptr(is_working, cpu);

	shared_write(*theirs, true);
	if (check_dispatch(cpu, work_and_report, argument))
		return true;
	shared_write(*theirs, false);
	return false;
}

/* check_join() spins, and has the last word on a CPU that takes too long. */
static bool join(unsigned cpu)
{
	(void)AWAIT(!shared_read(*per_cpu_ptr(is_working, cpu)));
	return check_join(cpu);
}

void crew_run(void (*work)(void *argument), void *argument)
{
	common_work = work;
	arrivals = 0;
	has_broken_up = false;
	/* No meeting ends before the boot CPU, which starts last, has come. */
	members = cpu_count;
	for (unsigned cpu = cpu_count; cpu--;)
		if (!hand_over(cpu, argument))
			shared_write(members, members - 1);
	for_each_cpu(cpu)
		join(cpu);
}

static bool all_have_met(unsigned times)
{
	return shared_read(arrivals) >= times * shared_read(members) || shared_read(has_broken_up);
}

bool crew_meet(void)
{
	unsigned times = this_cpu_fetch_add(meetings, 1) + 1;

	if (shared_fetch_add(arrivals, 1) + 1 == times * shared_read(members))
		for_each_cpu(cpu)
			wait_notify(cpu);
	if (!AWAIT_FOR(all_have_met(times), MEETING_PATIENCE_NS))
		shared_write(has_broken_up, true);
	if (shared_read(has_broken_up))
		check_disturbed("the CPUs did not meet in time");
	return !shared_read(has_broken_up);
}

static void take_answer(void *work)
{
	answer = (*(bool (**)(void))work)();
}

bool crew_ask(unsigned cpu, bool (*work)(void))
{
	static bool (*asked)(void);

	asked = work;
	common_work = take_answer;
	return hand_over(cpu, &asked) && join(cpu) && answer;
}

unsigned crew_share(unsigned total)
{
	return MAX(total / cpu_count, 2);
}
