#include "harness/job.h"

#include "arch/x86/cpu.h"
#include "arch/x86/exception.h"
#include "drivers/apic/lapic.h"
#include "drivers/apic/setup.h"
#include "drivers/apic/tick.h"
#include "drivers/console/console.h"
#include "drivers/platform/nmi_timer.h"
#include "drivers/platform/rtc.h"
#include "drivers/platform/smp.h"
#include "drivers/pmu/units.h"
#include "harness/report.h"
#include "kernel/dispatch.h"
#include "runtime/nmi_stream.h"
#include "runtime/sampling.h"

/* A check that has not looked at its deadline for longer was not running all that time. */
#define LOOK_GAP_MAX_NS MILLISECONDS(500)
#define HANG_PARTS 8
/* Well within the minute after which the host command takes silence for a hang. */
#define SILENCE_MAX_NS SECONDS(15)
#define ENDS_IN_TIME "the CPU ends the check in time"

struct job {
	void (*work)(void *argument);
	void *argument;
	uint64_t deadline, last_look; /* In TSC cycles. */
	uint64_t looks;
	void **way_out; /* NULL outside a job. */
	bool is_running, is_lost;
	char fault[96];
};

static PER_CPU struct job job;
static unsigned watchdog_seconds;

/* A CPU that still looks at its deadline will give up by itself, however slow it is. */
static void note_progress(void)
{
	this_cpu_inc(job.looks);
	if (this_cpu_index() == 0)
		shared_write(watchdog_seconds, 0);
}

/* The modes have heartbeats. */
static void break_silence(void)
{
	static const struct check *running;
	static uint64_t due;
	const struct check *check = report_of(0)->check;

	if (this_cpu_index() || check->is_mode || (check == running && !deadline_passed(due)))
		return;
	if (check == running) {
		log_note("still-running", "%s takes long on this machine", check->name);
		console_flush();
	}
	running = check;
	due = deadline_in(SILENCE_MAX_NS);
}

void check_renew_deadline(void)
{
	break_silence();
	this_cpu_write(job.last_look, rdtsc());
	this_cpu_write(job.deadline, deadline_in(TIMEOUT_CHECK.ns));
	note_progress();
}

/* A pause of the machine moves the deadline on. */
static bool is_past_deadline(struct job *mine)
{
	uint64_t now = rdtsc(), gap = now - MIN(now, mine->last_look);

	mine->deadline += gap - MIN(gap, ns_to_cycles(LOOK_GAP_MAX_NS));
	mine->last_look = now;
	if (now >= mine->deadline)
		return true;
	/* A TSC that stands still never gets there. */
	if (gap)
		note_progress();
	return false;
}

bool check_is_overdue(void)
{
	if (this_cpu_read(msr_fault.instruction))
		return true;
	if (this_cpu_ptr(per_cpu_report)->check->is_mode || !is_past_deadline(this_cpu_ptr(job)))
		return false;
	if (!this_cpu_ptr(per_cpu_report)->whole_check.excused)
		check_disturbed("the check ran out of time");
	return true;
}

bool check_should_stop(void)
{
	struct report *report = this_cpu_ptr(per_cpu_report);

	return report->failure_count || report_attempt(report)->excused || check_is_overdue();
}

static void restore_cpu(void)
{
	lapic_write(APIC_TASKPRI, 0);
	irq_enable();
	sampling_stop();
	units_reset();
	if (pmu_caps()->counter_count)
		pmu_freeze_in_smm();
	cpu_allow_user_rdpmc(false);
	dispatch_set_policy(check_options()->sampling.claim);
	nmi_stream_reconsider();
}

/*
 * An ordinary interrupt finds no lock taken and no handler running, so the job can be dropped here.
 * Its sources may lie on its stack, which is given up only afterwards.
 */
static _Noreturn void abandon(void **way_out)
{
	this_cpu_write(job.way_out, NULL);
	lapic_write(APIC_EOI, 0);
	if (nmi_timer_available())
		nmi_timer_close();
	/* That timer may have been what ended the halts. */
	wait_set_backstop(BACKSTOP_TICK);
	restore_cpu();
	sources_detach_all();
	__builtin_longjmp(way_out, 1);
}

/*
 * The RTC's seconds leave out a pause of the machine. An emulator's may be faster than its TSC's.
 */
static bool boot_cpu_hangs(void)
{
	rtc_acknowledge();
	return SECONDS(++watchdog_seconds) > TIMEOUT_HANG.ns &&
	       deadline_passed(this_cpu_read(job.deadline));
}

static void interrupt_hang(const struct interrupt_frame *frame)
{
	(void)frame;
	if (this_cpu_index() == 0 && !boot_cpu_hangs())
		return;
	/* The timer may be what leaves the CPU no time. */
	lapic_write(APIC_LVTT, LVT_MASKED | VECTOR_TICK);
	lapic_write(APIC_TMICT, 0);
	if (this_cpu_read(job.way_out))
		abandon(this_cpu_read(job.way_out));
}

void job_watchdog_start(void)
{
	vector_set_handler(VECTOR_WATCHDOG, interrupt_hang);
	rtc_start_seconds(VECTOR_WATCHDOG);
}

void job_watchdog_stop(void)
{
	rtc_stop_seconds();
}

/* NOLINTNEXTLINE(clang-diagnostic-unknown-attributes) */
static __attribute__((noipa)) bool runs_to_its_end(struct job *mine)
{
	void *way_out[JUMP_WORDS];

	if (__builtin_setjmp(way_out))
		return false;
	shared_write(mine->way_out, way_out);
	mine->work(mine->argument);
	restore_cpu();
	return true;
}

/* On the boot CPU, a job may start another. */
static void do_job(void *unused)
{
	struct job *mine = this_cpu_ptr(job);
	void **outer = mine->way_out;

	(void)unused;
	check_renew_deadline();
	this_cpu_ptr(per_cpu_report)->whole_check.smis = pmu_smi_count();

	bool has_ended = runs_to_its_end(mine);

	shared_write(mine->way_out, outer);
	check_renew_deadline();
	if (!has_ended) {
		this_cpu_ptr(per_cpu_report)->is_in_statement = false;
		EXPECT(ENDS_IN_TIME, has_ended);
		tick_stop();
	}
	shared_write(mine->is_running, false);
	wait_notify(0);
}

bool check_dispatch(unsigned cpu, void (*work)(void *argument), void *argument)
{
	struct job *theirs = per_cpu_ptr(job, cpu);

	if (cpu && (theirs->is_lost || !smp_is_idle(cpu)))
		return false;
	theirs->work = work;
	theirs->argument = argument;
	theirs->is_running = true;
	if (cpu)
		smp_dispatch(cpu, do_job, NULL);
	else
		do_job(NULL);
	return true;
}

/* The boot CPU is not hanging while it waits for another. */
static bool ends_within(unsigned cpu, struct timeout timeout)
{
	const struct job *theirs = per_cpu_ptr(job, cpu);

	return smp_is_idle(cpu) ||
	       (WAIT_FOR((shared_write(watchdog_seconds, 0), !shared_read(theirs->is_running)),
			 timeout) &&
		WAIT_FOR(smp_is_idle(cpu), without_halting(TIMEOUT_REMOTE)));
}

/* It hangs once it has not looked at its deadline in all parts of TIMEOUT_HANG. */
static bool ends_by_itself(unsigned cpu)
{
	const struct job *theirs = per_cpu_ptr(job, cpu);

	for (unsigned parts = 0; parts < HANG_PARTS;) {
		uint64_t looks = shared_read(theirs->looks);

		if (ends_within(cpu, TIMEOUT(WAIT_HALTS, TIMEOUT_HANG.ns / HANG_PARTS)))
			return true;
		parts = shared_read(theirs->looks) == looks ? parts + 1 : 0;
		break_silence();
	}
	return false;
}

bool check_join(unsigned cpu)
{
	struct job *theirs = per_cpu_ptr(job, cpu);
	bool has_ended = !cpu || (!theirs->is_lost && ends_by_itself(cpu));

	if (!has_ended && !theirs->is_lost) {
		lapic_send_vector(cpu, VECTOR_WATCHDOG);
		theirs->is_lost = !ends_within(cpu, TIMEOUT_REMOTE);
		if (theirs->is_lost)
			report_fail(report_of(cpu),
				    (struct miss){ENDS_IN_TIME, false, true, true, AS_YES_OR_NO});
	}
	check_renew_deadline();
	return has_ended;
}

bool job_cpu_is_lost(unsigned cpu)
{
	return per_cpu_ptr(job, cpu)->is_lost;
}

/* What else missed in the check may only follow from the access that did not happen. */
void job_report_msr_fault(unsigned cpu)
{
	struct msr_fault *fault = per_cpu_ptr(msr_fault, cpu);
	struct job *theirs = per_cpu_ptr(job, cpu);
	struct report *report = report_of(cpu);

	if (!fault->instruction)
		return;
	if (fault->is_single_step) {
		report_fail(report, (struct miss){"the trap flag stays clear", false, true, true,
						  AS_YES_OR_NO})
			->cause = (struct cause){
			"trap-flag",
			"the hypervisor has single-stepped its guest, as on AMD it must to "
			"find the end of an NMI handler, and has left the flag set"};
		*fault = (struct msr_fault){0};
		return;
	}
	text_format(theirs->fault, sizeof(theirs->fault), "%s 0x%x", fault->instruction,
		    fault->number);
	if (fault->is_write)
		text_append(theirs->fault, sizeof(theirs->fault), " of 0x%lx", fault->value);
	text_append(theirs->fault, sizeof(theirs->fault), " is taken without a fault");
	report->failure_count = 0;
	report_fail(report, (struct miss){theirs->fault, false, true, true, AS_YES_OR_NO})->cause =
		(struct cause){"msr-faults",
			       "the CPU offers this register or value, and refuses it",
			       LINUX_MSR_ERROR};
	*fault = (struct msr_fault){0};
}
