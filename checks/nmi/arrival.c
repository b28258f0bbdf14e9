/* NMIs from outside, in each state that they can find a CPU in. */
#include "arch/x86/cpu.h"
#include "arch/x86/layout.h"
#include "checks/nmi/listener.h"
#include "checks/nmi/outside.h"
#include "checks/runner/check.h"
#include "checks/runner/crew.h"
#include "checks/runner/waiting.h"
#include "drivers/apic/lapic.h"
#include "drivers/apic/setup.h"
#include "drivers/apic/tick.h"
#include "drivers/platform/nmi_timer.h"
#include "kernel/stats.h"

/* Time for the CPU to get into the state. It doubles whenever the NMI has missed that. */
#define LEAD_NS MICROSECONDS(20)
#define MISSES_MAX 11
#define STAY_NS MILLISECONDS(1)
#define OPCODE_HLT 0xf4
#define TRIAL_HZ 5000
#define BACKSTOP_HZ 2
/* Shorter than the backstop, and longer than a host keeps a CPU waiting several times over. */
#define WAKE_NS MILLISECONDS(450)
#define OVERSLEEPS_MAX 4

static bool expect_next(uint64_t before)
{
	return expect_nmis(await_nmis(this_cpu_index(), before + 1), before + 1);
}

/* Nothing more may follow the last one. */
static bool finish(void)
{
	uint64_t expected = heard(), nmis = listener_stop();

	return !check_has_failed() && expect_nmis(nmis, expected);
}

static bool receive_shots(void)
{
	listener_start(NULL);
	for (unsigned shot = 0; shot < crew_share(128); shot++) {
		outside_request(LEAD_NS + check_random(LEAD_NS));
		if (!expect_next(shot) || !EXPECT(nmi_timer_fired()))
			break;
	}
	return finish();
}

static bool leave_one_unclaimed(void)
{
	uint64_t before = stat_here(STAT_NMIS), claimed = stat_here(STAT_CLAIMED);

	check_allow_unclaimed(1);
	nmi_timer_open();
	nmi_timer_arm(LEAD_NS);
	(void)WAIT_IDLY(stat_here(STAT_NMIS) != before, HOST_PATIENCE_NS);
	nmi_timer_close();
	return expect_nmis(stat_here(STAT_NMIS) - before, 1) &&
	       EXPECT_EQ(stat_here(STAT_CLAIMED) - claimed, 0);
}

/* Each shot of the HPET or PIT is one NMI on the chosen CPU, and is foreign to the PMU's sources.
 */
CHECK(nmi, platform_timer, .needs = NEED_TIMER, .where = ON_BOOT_CPU)
{
	outside_run(BIT(SENDER_TIMER), receive_shots);
	if (!check_has_failed())
		leave_one_unclaimed();
}

struct stay {
	uint64_t heard_before, deadline;
	uintptr_t stack;
};

static void stay_in_ring3(void *argument)
{
	struct stay *stay = argument;

	stay->stack = (uintptr_t)__builtin_frame_address(0);
	while (heard() == stay->heard_before && !deadline_passed(stay->deadline))
		wait_briefly();
}

static bool receive_in_ring3(void)
{
	unsigned hits = 0, misses = 0;

	listener_start(NULL);
	while (hits < crew_share(16) && misses < MISSES_MAX) {
		struct stay stay = {heard(), deadline_in(STAY_NS << misses)};

		outside_request(LEAD_NS << misses);
		call_in_ring3(stay_in_ring3, &stay);
		if (!expect_next(stay.heard_before))
			break;

		const struct interrupt_frame *frame = last_interrupted();

		if (frame->cs == SELECTOR_KERNEL_CODE) {
			misses++;
			continue;
		}
		hits++;
		EXPECT_BITS(frame->cs, SELECTOR_USER_CODE);
		EXPECT_BITS(frame->ss, SELECTOR_USER_DATA);
		EXPECT_AT_MOST(DISTANCE(frame->rsp, stay.stack), PAGE_SIZE);
	}
	EXPECT_AT_LEAST(hits, 1);
	return finish();
}

/* An NMI interrupts ring 3, and its frame holds that ring's segments and stack. */
CHECK(nmi, ring3, .where = ON_BOOT_CPU)
{
	outside_run(ALL_SENDERS, receive_in_ring3);
}

static bool ended_a_halt(const struct interrupt_frame *frame)
{
	return ((const uint8_t *)frame->rip)[-1] == OPCODE_HLT;
}

/* An NMI that came too soon leaves an interrupt waiting, so that the halt does not begin. */
static void cancel_halt(const struct interrupt_frame *frame)
{
	if (!ended_a_halt(frame))
		lapic_send_vector(this_cpu_index(), VECTOR_WAKE);
}

static bool tick_works(void)
{
	uint64_t ticks = stat_here(STAT_TICKS);

	tick_start(TRIAL_HZ);

	bool has_ticked = WAIT_IDLY(stat_here(STAT_TICKS) != ticks, HOST_PATIENCE_NS);

	tick_stop();
	return has_ticked;
}

/* Returns how long the halt took. */
static uint64_t halt_for_nmi(uint64_t lead_ns)
{
	uint64_t start = rdtsc();

	irq_disable();
	tick_start(BACKSTOP_HZ);
	outside_request(lead_ns);
	halt_until_interrupt();
	tick_stop();
	return cycles_to_ns(rdtsc() - start);
}

static bool wakes_with_interrupts_on(void)
{
	unsigned wakes = 0, misses = 0, oversleeps = 0;

	listener_start(cancel_halt);
	while (wakes < crew_share(16) && misses < MISSES_MAX && oversleeps < OVERSLEEPS_MAX) {
		uint64_t before = heard(), ns = halt_for_nmi(LEAD_NS << misses);

		if (!expect_next(before))
			break;
		if (ns >= WAKE_NS)
			oversleeps++;
		else if (ended_a_halt(last_interrupted()))
			wakes++;
		else
			misses++;
	}
	if (!EXPECT_AT_MOST(oversleeps, OVERSLEEPS_MAX - 1))
		check_hint(HINT_NMI_DOES_NOT_WAKE);
	else if (!wakes)
		check_disturbed("no NMI found the CPU halted");
	return finish() && wakes;
}

static void ask_until_halted(const struct interrupt_frame *frame)
{
	if (!ended_a_halt(frame))
		outside_request(LEAD_NS << MIN(heard(), MISSES_MAX));
}

/* Nothing else can end this halt, so it is not for the CPU that has to report on it. */
static bool wakes_with_interrupts_off(void)
{
	listener_start(ask_until_halted);
	irq_disable();
	outside_request(LEAD_NS);
	do
		cpu_halt();
	while (!heard() || !ended_a_halt(last_interrupted()));
	irq_enable();
	return finish();
}

static bool receive_halted(void)
{
	if (!tick_works()) {
		check_untested("without a tick, a halt might never end");
		return false;
	}
	return wakes_with_interrupts_on() && (!this_cpu_index() || wakes_with_interrupts_off());
}

/* An NMI wakes a halted CPU by itself. */
CHECK(nmi, halt, .where = ON_BOOT_CPU)
{
	outside_run(ALL_SENDERS, receive_halted);
}
