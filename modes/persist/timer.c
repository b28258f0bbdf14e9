/* The LAPIC timer, which is armed again whenever it fires, and the TSC that it goes by. */
#include "modes/persist/timer.h"

#include "arch/x86/bus.h"
#include "drivers/apic/setup.h"
#include "drivers/apic/vectors.h"
#include "harness/fixtures/timer.h"
#include "modes/persist/state.h"

#define VECTOR_ARMED (VECTOR_TICK + 1)
#define LVT_TIMER_MODES (LVT_TIMER_PERIODIC | LVT_TIMER_DEADLINE)
#define DIVIDE_BITS 0xb
/* A reset divides by 2. */
#define FIRST_SHIFT 2
#define REHEARSAL_NS MILLISECONDS(2)
#define SHORTEST_NS MILLISECONDS(10)
#define LONGEST_NS SECONDS(1)
/*
 * One part in so many covers the error of the calibration, and the order in which state is saved.
 */
#define SLACK_PARTS 32

static const char count_words[] = "the current count", early_words[] = "the time that was left";

static const struct timer_mode {
	const char *name;
	uint32_t bits;
} modes[] = {
	{"deadline", LVT_TIMER_DEADLINE},
	{"one-shot", LVT_TIMER_ONE_SHOT},
	{"periodic", LVT_TIMER_PERIODIC},
};

/* Times are in TSC cycles. Looks keep interrupts off, since the handler writes here too. */
static PER_CPU struct timer {
	const struct timer_mode *mode;
	unsigned shift;
	uint64_t ns;
	struct countdown run;
	uint64_t due; /* The earliest for the next interrupt. */
	uint64_t interrupts, most_early;
	uint64_t looked_at, count; /* The latest reading. */
	unsigned renewals;
	bool owes_one;
} timer;
static unsigned renewals;

const char *held_timer_mode(unsigned cpu)
{
	return per_cpu_ptr(timer, cpu)->mode->name;
}

static void arm(struct timer *mine)
{
	if (mine->mode->bits == LVT_TIMER_DEADLINE) {
		mine->run = (struct countdown){.start = rdtsc(), .length = ns_to_cycles(mine->ns)};
		wrmsr(IA32_TSC_DEADLINE, mine->run.start + mine->run.length);
	} else {
		mine->run = timer_load(mine->shift, mine->ns);
	}
	mine->due = mine->run.start + mine->run.length;
	mine->looked_at = MAX(mine->looked_at, mine->run.start);
	mine->count = mine->run.count;
}

void held_timers_keep_fresh(void)
{
	static uint64_t next;

	if (!deadline_passed(next))
		return;
	next = deadline_in(this_cpu_read(timer.ns) / 2);
	shared_fetch_add(renewals, 1);
}

static void note_interrupt(const struct interrupt_frame *frame)
{
	struct timer *mine = this_cpu_ptr(timer);
	uint64_t now = rdtsc(), early = mine->due - MIN(mine->due, now);

	(void)frame;
	mine->interrupts++;
	if (shared_exchange(mine->owes_one, false) && early)
		return;
	mine->most_early = MAX(mine->most_early, early);
	if (mine->mode->bits != LVT_TIMER_PERIODIC) {
		arm(mine);
		return;
	}
	/* Ticks that were missed may come in a burst, or never. A clock's error must not add up. */
	mine->due = MIN(mine->due, now) + mine->run.length;
	mine->run.start = now;
}

static bool load(void)
{
	struct timer *mine = this_cpu_ptr(timer);
	unsigned first = !cpu_has(FEATURE_DEADLINE);
	uint64_t ns =
		MIN(MAX(MILLISECONDS(check_options()->duration_ms) / 2, SHORTEST_NS), LONGEST_NS);

	*mine = (struct timer){
		.mode = &modes[first + state_variant() % (ARRAY_SIZE(modes) - first)],
		.shift = FIRST_SHIFT + state_variant() % (DIVISOR_SHIFTS - FIRST_SHIFT),
		.ns = (this_cpu_read(per_cpu_state.is_rehearsal) ? REHEARSAL_NS : ns) +
		      check_random(MILLISECONDS(1)),
	};
	vector_set_handler(VECTOR_ARMED, note_interrupt);
	irq_disable();
	load_apic("the divisor", APIC_TDCR, TIMER_DIVIDE(mine->shift), DIVIDE_BITS);
	load_apic("the timer's LVT entry", APIC_LVTT, mine->mode->bits | VECTOR_ARMED,
		  LVT_SETTINGS | LVT_TIMER_MODES);
	bus_fence();
	arm(mine);
	if (mine->mode->bits != LVT_TIMER_DEADLINE)
		hold_apic("the initial count", APIC_TMICT, UINT32_MAX);
	irq_enable();
	return true;
}

static void look_at_deadline(const struct timer *mine)
{
	uint64_t deadline = rdmsr(IA32_TSC_DEADLINE);

	if (deadline || !deadline_passed(mine->due - mine->run.length / SLACK_PARTS))
		state_within("the TSC deadline", NULL, deadline, mine->due, mine->due);
}

/* It may stand still during a pause, but it never rises or gets ahead of the TSC. */
static void look_at_count(struct timer *mine)
{
	bool is_periodic = mine->mode->bits == LVT_TIMER_PERIODIC;
	uint64_t count = lapic_read(APIC_TMCCT), last = mine->count;
	uint64_t cycles = rdtsc() - mine->looked_at, slack = mine->run.count / SLACK_PARTS;

	mine->count = count;
	/* A host that is late with a periodic timer shows zero until it has caught up. */
	if (is_periodic && (!last || cycles >= mine->run.length / 2))
		return;
	if (is_periodic && count > last + slack / 8)
		last += mine->run.count;

	uint64_t fall = (unsigned __int128)cycles * mine->run.count / mine->run.length + slack;

	state_within(count_words, NULL, count, last - MIN(last, fall), last + slack / 8);
}

/* A pause may have stopped the timer and not the TSC, so it gets its whole length again. */
static void await_interrupt(const struct timer *mine, uint64_t before)
{
	state_holds("the timer's interrupt", NULL,
		    WAIT_FOR(shared_read(mine->interrupts) != before,
			     timeout_after(mine->ns, TIMEOUT_HOST_TIMER)));
}

/* If the old countdown may have ended meanwhile, its interrupt must not count as early. */
static void renew(struct timer *mine)
{
	uint64_t old_due = mine->due - mine->run.length / SLACK_PARTS;

	if (deadline_passed(old_due))
		return;
	arm(mine);
	mine->owes_one = deadline_passed(old_due);
}

static void look(void)
{
	struct timer *mine = this_cpu_ptr(timer);

	if (loss_after(NULL))
		return;
	irq_disable();

	uint64_t now = rdtsc(), interrupts = mine->interrupts;
	unsigned wanted = shared_read(renewals);
	bool is_due = now > mine->run.start + mine->run.length;

	if (state_within("the TSC", NULL, now, mine->looked_at, UINT64_MAX)) {
		state_holds(early_words, NULL, mine->most_early <= mine->run.length / SLACK_PARTS);
		if (mine->mode->bits == LVT_TIMER_DEADLINE)
			look_at_deadline(mine);
		else
			look_at_count(mine);
	}
	mine->looked_at = now;
	if (mine->renewals != wanted)
		renew(mine);
	mine->renewals = wanted;
	irq_enable();
	if (is_due && !loss_after(NULL))
		await_interrupt(mine, interrupts);
}

static void prove(void)
{
	if (!loss_after(NULL))
		await_interrupt(this_cpu_ptr(timer), this_cpu_read(timer.interrupts));
	look();
}

static void explain(void)
{
	for_each_loss(item)
		if (item->miss.what != count_words && item->miss.what != early_words)
			return;
	EXPLAIN("countdown-lost",
		"the timer has its settings, but did not go on from where it was: "
		"it fired at once or began again");
}

const struct unit timer_unit = {"timer", 0, load, look, prove, timer_reset, explain};
