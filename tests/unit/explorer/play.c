#include "tests/unit/explorer/play.h"

#include <setjmp.h>
#include <string.h>

#include "drivers/pmu/pmu.h"
#include "kernel/clock.h"
#include "kernel/dispatch.h"
#include "kernel/throttle.h"
#include "tests/unit/explorer/judge.h"
#include "tests/unit/explorer/units.h"

/* In instructions: more than any run retires while an interrupt is on its way. */
#define LATENCY 2000
#define WORK_NS MICROSECONDS(10)
#define SAFE_PERIOD 10000
#define RESUME_TICKS_MAX 32

const struct subject subject_kernel = {rig_begin, sampling_stop, nmi_handle, tick_handle};

static const struct subject *subject;
static struct judge fresh_judge;
static jmp_buf abandon;

static struct {
	bool (*offer)(const struct step *step);
	bool is_sampling, is_stopping, is_reading, tick_is_early, is_terse;
	uint64_t served_here; /* Counters that had wrapped during the running handler. */
	char *trace;
	size_t trace_size;
} run;

#define TRACE(...) (run.trace ? text_append(run.trace, run.trace_size, __VA_ARGS__) : (void)0)

static void fail(const char *message)
{
	TRACE("  => %s\n", message);
	longjmp(abandon, 1);
}

static void tick(const struct interrupt_frame *frame)
{
	bool is_early = run.tick_is_early;

	run.tick_is_early = false;
	judge.opening = is_early ? 0 : judge_limit();
	subject->tick(frame);
	/* An interrupt that is still on its way belongs to the window of its overflow. */
	if (!is_early)
		judge.allowance =
			MIN(judge.allowance, (int64_t)machine.pmu.in_flight_count) + judge.opening;
	judge.opening = 0;
}

/* Even after tick_stop(), which the throttle must not rely on. */
static void raise_tick(void)
{
	units_creep();
	machine_raise_tick();
	machine.tick_due = machine.tsc + machine.tick_length;
}

static void overflow(uint64_t units, bool late)
{
	judge.overflows += count_bits(units & ~UNIT_TIMER);
	if (run.is_stopping)
		judge.erasable += count_bits(units & (UNIT_IBS_OP | UNIT_IBS_FETCH));
	else if (machine.profile.traits & VPMU_IBS_ZERO_FETCHES)
		judge.erasable += count_bits(units & UNIT_IBS_FETCH);
	units_overflow(units, late);
}

static void leak(void)
{
	uint64_t unit = units_leaking(judge.scenario->needs);

	judge_leak();
	units_leak(unit);
}

/* A long period outlasts the short handler's reload and unmask. */
static uint64_t units_that_can_overflow(void)
{
	uint64_t armed = units_armed();

	if (!judge.is_unhurried || !units_are_masked(UNIT_COUNTERS))
		return armed;
	/* Some parts would repeat the PMI at the unmask, which no handler can prevent. */
	return armed &
	       ~(machine.profile.traits & VPMU_LATE_UNMASK ? UNIT_COUNTERS : run.served_here);
}

static unsigned overflow_choices(bool everything, struct injection *choices)
{
	uint64_t armed = units_that_can_overflow(), counters = armed & UNIT_COUNTERS;
	uint64_t first = counters & -counters,
		 last = counters ? BIT(63 - __builtin_clzl(counters)) : 0;
	unsigned count = 0;

	for_each_bit(bit, everything ? armed : (armed & ~counters) | first | last) {
		choices[count++] = (struct injection){INJECT_OVERFLOW, BIT(bit)};
		if (BIT(bit) != UNIT_TIMER && (everything || !(BIT(bit) & counters & ~first)) &&
		    machine.pmu.in_flight_count < VPMU_IN_FLIGHT_MAX / 2)
			choices[count++] = (struct injection){INJECT_LATE_OVERFLOW, BIT(bit)};
	}
	if (count_bits(armed) > 1)
		choices[count++] = (struct injection){INJECT_OVERFLOW, armed};
	return count;
}

unsigned play_choices(const struct step *step, bool everything, struct injection *choices)
{
	bool nmi_is_blocked = machine.in_nmi && !everything;
	unsigned count = 0;

	/* While NMIs are blocked, only a hardware access can tell when an overflow happened. */
	if (!nmi_is_blocked || step->kind != STEP_SHARED) {
		count = overflow_choices(everything, choices);
		if (machine.pmu.in_flight_count)
			choices[count++] = (struct injection){INJECT_ARRIVAL, 0};
	}
	/*
	 * Only where its interrupt is taken at once: a later one may find the unit running again.
	 */
	if ((rig_config.delivery == DELIVERY_NMI ? !machine.in_nmi : irq_enabled()) &&
	    units_leaking(judge.scenario->needs))
		choices[count++] = (struct injection){INJECT_LEAK, 0};
	if (!nmi_is_blocked || step->kind == STEP_IRET)
		choices[count++] = (struct injection){INJECT_FOREIGN_NMI, 0};
	if (!machine.tick_is_pending && (everything || irq_enabled())) {
		choices[count++] = (struct injection){INJECT_TICK, 0};
		if (everything && irq_enabled() &&
		    machine.tsc + machine.tick_length * 3 / 4 < machine.tick_due)
			choices[count++] = (struct injection){INJECT_EARLY_TICK, 0};
	}
	if (!run.is_reading && (everything || judge.scenario->rings_nearly_full) &&
	    !strcmp(step->name, "kernel/ring.c"))
		choices[count++] = (struct injection){INJECT_READER, 0};
	return count;
}

static void trace_injection(const struct step *step, struct injection injection)
{
	static const char *const names[] = {"overflow",
					    "overflow with a late interrupt",
					    "late interrupts arrive",
					    "foreign NMI",
					    "tick",
					    "early tick",
					    "another CPU reads a record",
					    "a held unit overflows"};
	const char *context = machine.in_nmi         ? "an NMI"
			      : machine.in_interrupt ? "an interrupt"
						     : NULL;

	TRACE("    + %s", names[injection.kind]);
	if (injection.units)
		TRACE(", units 0x%lx", injection.units);
	TRACE(", at %s", step->name);
	if (step->number)
		TRACE(step->kind == STEP_HARDWARE ? " 0x%x" : ":%u", step->number);
	if (context)
		TRACE(" in %s", context);
	TRACE("\n");
}

static void undisturbed(void (*action)(void))
{
	bool (*offer)(const struct step *step) = run.offer;

	run.offer = NULL;
	action();
	run.offer = offer;
}

static void read_record(void)
{
	run.is_reading = true;
	judge_read();
	run.is_reading = false;
}

void play_inject(const struct step *step, struct injection injection)
{
	if (run.trace)
		trace_injection(step, injection);
	switch (injection.kind) {
	case INJECT_OVERFLOW:
	case INJECT_LATE_OVERFLOW:
		overflow(injection.units, injection.kind == INJECT_LATE_OVERFLOW);
		break;
	case INJECT_ARRIVAL:
		units_deliver();
		break;
	case INJECT_FOREIGN_NMI:
		machine_raise_foreign_nmi();
		break;
	case INJECT_TICK:
		raise_tick();
		break;
	case INJECT_EARLY_TICK:
		machine.tick_is_pending = run.tick_is_early = true;
		break;
	case INJECT_READER:
		undisturbed(read_record);
		break;
	case INJECT_LEAK:
		leak();
	}
}

static bool on_step(const struct step *step)
{
	if (step->kind != STEP_SHARED) {
		judge_hardware();
		if ((machine.in_nmi || machine.in_interrupt) && units_are_masked(UNIT_COUNTERS))
			run.served_here |= UNIT_COUNTERS & ~units_armed();
	}

	bool injected = run.offer && run.offer(step);

	if (step->kind == STEP_IRET && !(machine.in_nmi && machine.in_interrupt))
		run.served_here = 0;
	return injected;
}

static void begin(void)
{
	judge.stopped = 0;
	judge.allowance = judge_limit();
	judge.leaks = judge.read_steps = 0;
	subject->begin();
	judge.wanted = judge.units;
	run.is_sampling = true;
}

static void stop(uint64_t units, void (*action)(void))
{
	judge.wanted &= ~units;
	run.is_stopping = true;
	action();
	run.is_stopping = false;
	judge.stopped |= units;
}

static struct source *first_source(void)
{
	return sources_by_delivery[rig_config.delivery];
}

static void stop_first_source(void)
{
	throttle_stop(first_source());
}

static void act(char letter)
{
	static const char *const names[] = {['b'] = "begin sampling",
					    ['e'] = "end sampling",
					    ['s'] = "stop one source",
					    ['o'] = "overflow",
					    ['O'] = "overflow until throttled",
					    ['t'] = "tick",
					    ['r'] = "read a record",
					    ['x'] = "an SMI masks the LVT",
					    ['l'] = "held units overflow while they can",
					    ['n'] = "overflow, up to one short of a slice",
					    ['w'] = "other code runs"};

	if (!run.is_terse)
		TRACE("  %s\n", names[(int)letter]);
	if (letter == 'b') {
		begin();
	} else if (letter == 'e') {
		stop(judge.units, subject->end);
		run.is_sampling = false;
	} else if (letter == 's' && first_source()) {
		stop(units_of(first_source()), stop_first_source);
	} else if (letter == 'o') {
		overflow(units_armed(), false);
	} else if (letter == 'O') {
		for (; units_armed(); machine_work(WORK_NS))
			overflow(units_armed(), false);
	} else if (letter == 'l') {
		for (; units_leaking(judge.scenario->needs); machine_work(WORK_NS))
			leak();
	} else if (letter == 'n') {
		for (unsigned i = 0; i < THROTTLE_SLICE - 2; i++, machine_work(1))
			overflow(units_armed(), false);
	} else if (letter == 't') {
		raise_tick();
	} else if (letter == 'r') {
		read_record();
	} else if (letter == 'x') {
		judge.is_sabotaged = true;
		units_mask(judge.wanted);
	}
	machine_work(WORK_NS);
	undisturbed(judge_at_rest);
}

/* A lone unit resumes at the next tick. Others may have to pay a debt, or wait for their turn. */
static void require_resumption(void)
{
	bool is_prompt = !judge.has_leaked && count_bits(judge.units) == 1 && !judge.is_sabotaged &&
			 rig_config.throttle != THROTTLE_BUDGET && subject == &subject_kernel;
	unsigned ticks = is_prompt ? 1 : RESUME_TICKS_MAX;
	uint64_t silent = judge.wanted;

	TRACE("  ticks and overflows, until all units have run\n");
	run.is_terse = true;
	for (unsigned left = ticks; silent && left; left--) {
		act('t');
		/* They overflow together, so that one interrupt is enough. */
		for_each_bit(bit, units_armed())
			if (!units_are_masked(BIT(bit)))
				silent &= ~units_armed();
		act('o');
	}
	run.is_terse = false;
	REQUIRE("resume", !silent, "units 0x%lx stay off for %u ticks", silent, ticks);
}

bool play(const char *script, bool (*offer)(const struct step *step), char *trace, size_t size)
{
	machine_restore();
	judge = fresh_judge;
	run = (typeof(run)){.trace = trace, .trace_size = size};
	if (setjmp(abandon))
		return false;
	for (const char *letter = script; *letter; letter++) {
		if (*letter == '[' || *letter == ']')
			run.offer = *letter == '[' ? offer : NULL;
		else
			act(*letter);
	}
	if (run.is_sampling) {
		require_resumption();
		act('e');
	}
	act('t');
	judge_end();
	return true;
}

static uint64_t start_bystander(void)
{
	const struct counter *spare = NULL;

	for_each_counter(counter)
		if (!(counter->bit & judge.units) && counter->events & BIT(EVENT_INSTRUCTIONS))
			spare = counter;
	if (!spare)
		return 0;
	counter_program(spare, select_for(EVENT_INSTRUCTIONS));
	return spare->bit;
}

static void fill_ring(enum record_kind kind)
{
	for (; judge.posted[kind] < RING_SIZE - 1; judge.posted[kind]++)
		ring_post((struct ring_record){kind, .tsc = machine.tsc});
}

void play_prepare(const struct scenario *scenario)
{
	subject = scenario->subject ? scenario->subject : &subject_kernel;
	judge = (struct judge){.scenario = scenario};
	if (scenario->fault) {
		rig_reset_with(scenario->profile, scenario->fault);
		rig_adopt();
	} else {
		rig_boot(scenario->profile);
	}

	const char *unsupported = rig_configure(scenario->options);

	if (unsupported)
		machine_fail("%s %s: %s", scenario->profile, scenario->options, unsupported);
	/* A first start probes the hardware and takes memory. */
	machine.nmi = subject->nmi;
	subject->begin();
	subject->end();
	machine.is_frozen = true;
	machine.profile.latency = LATENCY;
	claim_set_latency(LATENCY);

	/* A second one, with room for all, shows which units it samples with. */
	rig_config.rate *= SOURCE_COUNT;
	subject->begin();
	judge.units = units_armed();
	subject->end();
	rig_config.rate /= SOURCE_COUNT;
	rig_count(RECORD_NONE);
	if (!judge.units)
		machine_fail("%s %s arms nothing", scenario->profile, scenario->options);
	judge.is_unhurried = count_bits(judge.units & UNIT_COUNTERS) <= 1 &&
			     !(rig_config.sources & BIT(SOURCE_PEBS)) &&
			     rig_config.period >= SAFE_PERIOD;
	if (!scenario->subject)
		judge.bystander = start_bystander();
	judge_begin();
	if (scenario->rings_nearly_full) {
		fill_ring(RECORD_TICK_LATE);
		fill_ring(RECORD_EXTERNAL);
	}
	machine.tick = tick;
	machine.on_step = on_step;
	machine.on_signal = judge_signal;
	machine.on_failure = fail;
	fresh_judge = judge;
	machine_save();
}
