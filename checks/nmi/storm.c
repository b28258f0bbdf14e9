/* NMIs as fast as they can come, on code that would notice any trace of them. */
#include "checks/nmi/listener.h"
#include "checks/nmi/outside.h"
#include "checks/runner/check.h"
#include "checks/runner/crew.h"
#include "checks/runner/waiting.h"

#define STORM_NMIS 1024
/* Where NMIs are slow to come, fewer have to do. */
#define STORM_NS (MILLISECONDS(40) / cpu_count)
#define GAP_NS MICROSECONDS(2)
#define GAP_SPREAD 61
#define BATCH 256
#define STEP 3

static PER_CPU uint64_t increments, sum;
static PER_CPU uint64_t storm_deadline, last_nmi;

static void update(void)
{
	this_cpu_inc(increments);
	this_cpu_add(sum, STEP);
}

/* The gap varies, so that the NMIs do not keep step with the loop. */
static void update_and_ask_again(const struct interrupt_frame *frame)
{
	(void)frame;
	update();
	if (this_cpu_read(last_nmi))
		return;
	if (heard() >= crew_share(STORM_NMIS) || deadline_passed(this_cpu_read(storm_deadline)))
		this_cpu_write(last_nmi, heard());
	else
		outside_request(GAP_NS + heard() % GAP_SPREAD);
}

/* Repeats the work until the storm is over, and returns how often it ran. */
static uint64_t weather_storm(void (*work)(void))
{
	uint64_t runs = 0, deadline = deadline_in(STORM_NS);

	this_cpu_write(increments, 0);
	this_cpu_write(sum, 0);
	this_cpu_write(last_nmi, 0);
	this_cpu_write(storm_deadline, deadline);
	listener_start(update_and_ask_again);
	outside_request(GAP_NS);
	for (; !this_cpu_read(last_nmi) && !deadline_passed(deadline); runs++) {
		work();
		cpu_relax();
	}

	bool every_request_was_answered = AWAIT(this_cpu_read(last_nmi));
	uint64_t nmis = listener_stop();

	if (EXPECT(every_request_was_answered))
		expect_nmis(nmis, this_cpu_read(last_nmi));
	return runs;
}

static void update_a_batch(void)
{
	for (unsigned i = 0; i < BATCH; i++)
		update();
}

static bool count_in_storm(void)
{
	uint64_t updates = weather_storm(update_a_batch) * BATCH;

	updates += heard();
	EXPECT_EQ(this_cpu_read(increments), updates);
	EXPECT_EQ(this_cpu_read(sum), updates * STEP);
	return !check_has_failed();
}

/* No per-CPU statistic loses an update when a storm of NMIs updates it too. */
CHECK(nmi, statistics, .where = ON_BOOT_CPU)
{
	outside_run(ALL_SENDERS, count_in_storm);
}

static void expect_registers_held(void)
{
	uint64_t changed_registers = hold_registers(BATCH);

	EXPECT_BITS(changed_registers, 0);
}

static bool hold_in_storm(void)
{
	weather_storm(expect_registers_held);
	return !check_has_failed();
}

/* A storm of NMIs changes no register or flag of the code that it interrupts. */
CHECK(nmi, registers, .where = ON_BOOT_CPU)
{
	outside_run(ALL_SENDERS, hold_in_storm);
}
