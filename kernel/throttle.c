#include "kernel/throttle.h"

#include "kernel/claim.h"
#include "kernel/clock.h"
#include "kernel/events.h"
#include "kernel/pacing.h"

#define STUCK_TICKS_UNTIL_REST 2

struct throttle_state {
	struct source *sources[SOURCE_COUNT];
	unsigned source_count;
	uint64_t limit;
	bool engaged;
	uint64_t engaged_at;
	struct pacing pacing;
	/* As the last tick found them, and how many ticks in a row found no progress since. */
	uint64_t context, pmis;
	unsigned stuck_ticks;
};

PER_CPU struct throttle_gate throttle_gate;
static PER_CPU struct throttle_state per_cpu_throttle;

#define throttle (*this_cpu_ptr(per_cpu_throttle))

static void hold(struct source *source, uint64_t tsc)
{
	source->held_at = tsc;
	shared_write(source->state, SOURCE_HELD);
	this_cpu_add(throttle_gate.reserved, -1);
	if (shared_exchange(throttle.engaged, true))
		return;

	uint64_t limit = shared_read(throttle.limit);
	uint64_t count = limit + stat_here(STAT_PMIS) - this_cpu_read(throttle_gate.ceiling);

	throttle.engaged_at = tsc;
	this_cpu_inc(statistics[STAT_THROTTLES]);
	event_post((struct event){RECORD_THROTTLE, .name = source_names[source->kind], .tsc = tsc,
				  .window = {count, limit}});
}

static bool fits(uint64_t reserved)
{
	return stat_here(STAT_PMIS) + reserved <= this_cpu_read(throttle_gate.ceiling);
}

bool throttle_charge(struct source *source, unsigned interrupts, uint64_t tsc)
{
	while (interrupts--)
		throttle_count(source);
	if (source->state != SOURCE_RUNNING)
		return false;
	if (fits(this_cpu_read(throttle_gate.reserved)))
		return true;
	hold(source, tsc);
	return false;
}

/* With interrupts off. The reservation comes first, so that an NMI cannot take the same place. */
static void run_or_hold(struct source *source)
{
	if (!fits(this_cpu_fetch_add(throttle_gate.reserved, 1) + 1)) {
		hold(source, rdtsc());
		return;
	}
	if (source->ops->load)
		source->ops->load(source);
	shared_write(source->state, SOURCE_RUNNING);
	source->ops->run(source);
}

static void quiesce(struct source *source)
{
	bool was_running = shared_exchange(source->state, SOURCE_STOPPED) == SOURCE_RUNNING;

	source->ops->silence(source);
	cpu_spin(SIGNAL_GRACE_TURNS);
	if (was_running)
		this_cpu_add(throttle_gate.reserved, -1);
}

static bool seems_stalled(struct source *source)
{
	return shared_read(source->state) == SOURCE_RUNNING &&
	       shared_read(source->interrupts) == source->interrupts_at_tick &&
	       source->ops->looks_stalled(source) &&
	       shared_read(source->interrupts) == source->interrupts_at_tick;
}

/* An overflow that has only just happened looks like a stall, until its interrupt arrives. */
static bool has_stalled(struct source *source)
{
	if (!seems_stalled(source))
		return false;
	cpu_spin(SIGNAL_GRACE_TURNS);
	return seems_stalled(source);
}

static void repair(struct source *source, uint64_t now)
{
	this_cpu_inc(statistics[STAT_STALLS]);
	event_post((struct event){RECORD_STALLED, .name = source_names[source->kind], .tsc = now});
	quiesce(source);
	source->ops->configure(source);
	run_or_hold(source);
}

/* Interrupts that were on their way when the last window closed are taken from this one. */
static void open_window(uint64_t limit)
{
	uint64_t taken = stat_here(STAT_PMIS), ceiling = this_cpu_read(throttle_gate.ceiling);

	this_cpu_inc(statistics[STAT_WINDOWS]);
	shared_write(throttle.limit, limit);
	this_cpu_write(throttle_gate.ceiling, MIN(taken, ceiling) + limit);
}

/* The record comes before the flag is cleared, so that it precedes the next throttle record. */
static void disengage(void)
{
	uint64_t now = rdtsc();

	event_post((struct event){RECORD_UNTHROTTLE, .tsc = now,
				  .held = now - MIN(now, throttle.engaged_at)});
	shared_write(throttle.engaged, false);
}

static void resume_held_sources(void)
{
	unsigned count = throttle.source_count;
	/* They take turns to go first, in case the window has no room for all. */
	uint64_t first = stat_here(STAT_WINDOWS);

	disengage();
	for (unsigned i = 0; i < count; i++) {
		struct source *source = throttle.sources[(first + i) % count];

		if (shared_read(source->state) == SOURCE_HELD)
			run_or_hold(source);
	}
}

void throttle_watch_progress(const struct interrupt_frame *frame)
{
	struct throttle_state *state = &throttle;
	uint64_t pmis = stat_here(STAT_PMIS), last_context = state->context;
	bool had_rest = shared_read(state->engaged) && state->engaged_at < state->pacing.due;

	state->context = pmis == state->pmis || had_rest ? 0 : frame_fingerprint(frame);
	state->stuck_ticks =
		state->context && state->context == last_context ? state->stuck_ticks + 1 : 0;
	state->pmis = pmis;
}

static uint64_t next_limit(void)
{
	if (throttle.stuck_ticks < STUCK_TICKS_UNTIL_REST)
		return pacing_next_limit(&throttle.pacing);
	throttle.stuck_ticks = 0;
	this_cpu_inc(statistics[STAT_RESTS]);
	return 0;
}

void throttle_tick(uint64_t now)
{
	struct pacing *pacing = &throttle.pacing;

	claim_tick();
	if (!pacing_window_is_due(pacing, now))
		return;
	open_window(next_limit());
	for (unsigned i = 0; i < throttle.source_count; i++) {
		struct source *source = throttle.sources[i];

		pacing_adapt(pacing, source, throttle.source_count, now);
		if (has_stalled(source))
			repair(source, now);
		source->interrupts_at_tick = shared_read(source->interrupts);
	}
	pacing->opened_at = now;
	if (shared_read(throttle.engaged) && fits(this_cpu_read(throttle_gate.reserved) + 1))
		resume_held_sources();
}

void throttle_begin(const struct sampling_config *config)
{
	bool were_enabled = irq_disable();

	pacing_begin(&throttle.pacing, config, rdtsc());
	this_cpu_write(throttle_gate.ceiling, stat_here(STAT_PMIS));
	open_window(pacing_next_limit(&throttle.pacing));
	irq_restore(were_enabled);
}

void throttle_end(void)
{
	while (throttle.source_count)
		throttle_stop(throttle.sources[0]);

	bool were_enabled = irq_disable();

	if (shared_read(throttle.engaged))
		disengage();
	pacing_end(&throttle.pacing);
	irq_restore(were_enabled);
}

void throttle_start(struct source *source, uint64_t period)
{
	bool were_enabled = irq_disable();

	source->ops->tune(source, period);
	source->shortest_period = source->period;
	source->ops->configure(source);
	source_attach(source);
	throttle.sources[throttle.source_count++] = source;
	run_or_hold(source);
	irq_restore(were_enabled);
}

void throttle_stop(struct source *source)
{
	bool were_enabled = irq_disable();

	/* Hidden from the tick first, which could otherwise undo the stop. */
	for (unsigned i = 0; i < throttle.source_count; i++)
		if (throttle.sources[i] == source)
			throttle.sources[i] = throttle.sources[--throttle.source_count];
	irq_restore(were_enabled);
	quiesce(source);
	source_detach(source);
	source->ops->release(source);
	claim_tick();
}
