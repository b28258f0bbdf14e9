/* The core PMU's interrupt handlers: a short one for one counter, and a full one for any case. */
#include "drivers/apic/lapic.h"
#include "drivers/pmu/core_source.h"
#include "drivers/pmu/intel.h"
#include "drivers/pmu/pebs.h"
#include "drivers/pmu/together.h"
#include "kernel/dispatch.h"
#include "kernel/samples.h"

#define STATUS_PASSES_MAX 4
#define IN_STEP_PROOF 32
/* No event happens more often than this in a cycle, with room to spare for a cache miss. */
#define SAFE_PERIOD_PER_TAIL_CYCLE 8

static ALWAYS_INLINE void unmask(const struct core_source *core)
{
	lapic_write(APIC_LVTPC, core->lvt);
}

static bool is_masked(void)
{
	return lapic_read(APIC_LVTPC) & LVT_MASKED;
}

/* LVTPC comes last, because Haswell and later repeat a PMI that is unmasked before its reset. */
static ALWAYS_INLINE void sample_and_load(const struct core_source *core,
					  const struct interrupt_frame *frame, uint64_t tsc,
					  uint64_t value, bool unmasks_last)
{
	sample_record(SOURCE_PMU, frame->rip, tsc, core->source.period);
	wrmsr(core->count_msr, value);
	if (unmasks_last)
		unmask(core);
}

/* A parked counter needs no stopping. */
static COLD struct service finish_slice(struct core_source *core,
					const struct interrupt_frame *frame, uint64_t tsc,
					bool unmasks_last)
{
	bool runs = throttle_charge(&core->source, 1, tsc);

	if (!runs) {
		if (core->status_is_stale)
			wrmsr(core->clear_msr, core->counter_bits);
		core->loaded = 0;
	}
	sample_and_load(core, frame, tsc, runs ? core->source.reload : COUNTER_PARKED,
			unmasks_last);
	return SERVED_ONE;
}

static ALWAYS_INLINE struct service finish_short(struct core_source *core,
						 const struct interrupt_frame *frame, uint64_t tsc,
						 bool unmasks_last)
{
	if (unlikely(!throttle_has_room(&core->source)))
		return finish_slice(core, frame, tsc, unmasks_last);
	throttle_count(&core->source);
	sample_and_load(core, frame, tsc, core->source.reload, unmasks_last);
	return SERVED_ONE;
}

static ALWAYS_INLINE bool take_status(const struct core_source *core)
{
	uint64_t bit = core->counter_bits;

	if (unlikely(!(rdmsr(core->status_msr) & bit)))
		return false;
	wrmsr(core->clear_msr, bit);
	return true;
}

/*
 * A foreign NMI may have served this PMI's overflow while the PMI was on its way. This NMI then
 * goes unclaimed in that one's place, which keeps the count right, but it has masked LVTPC.
 */
static COLD struct service serve_short_empty(struct core_source *core,
					     const struct interrupt_frame *frame, uint64_t tsc)
{
	if (!is_masked())
		return SERVED_NOTHING;
	unmask(core);
	return take_status(core) ? finish_short(core, frame, tsc, true) : SERVED_NOTHING;
}

static struct service serve_by_status(struct source *source, const struct interrupt_frame *frame,
				      uint64_t tsc)
{
	struct core_source *core = core_of(source);

	return take_status(core) ? finish_short(core, frame, tsc, true)
				 : serve_short_empty(core, frame, tsc);
}

static ALWAYS_INLINE void finish_shortcut(struct source *source, bool has_overflowed,
					  const struct interrupt_frame *frame, uint64_t tsc,
					  bool unmasks_last)
{
	if (has_overflowed)
		sample_and_load(core_of(source), frame, tsc, source->reload, unmasks_last);
	dispatch_finish(source, has_overflowed, frame, tsc);
}

static void shortcut_by_status(struct source *source, const struct interrupt_frame *frame,
			       uint64_t tsc)
{
	finish_shortcut(source, take_status(core_of(source)), frame, tsc, true);
}

/* Unmasked first, an overflow is either seen here or raises a PMI of its own. */
static ALWAYS_INLINE bool has_wrapped(const struct core_source *core)
{
	if (core->unmasks)
		unmask(core);
	return core->loaded && !(rdpmc(core->rdpmc_index) & core->sign_bit);
}

/* A parked counter's sign says nothing. Where there is a status, that shows a hold that failed. */
static struct service serve_by_sign(struct source *source, const struct interrupt_frame *frame,
				    uint64_t tsc)
{
	struct core_source *core = core_of(source);

	if (has_wrapped(core) || (!core->loaded && core->status_msr && take_status(core)))
		return finish_short(core, frame, tsc, false);
	return SERVED_NOTHING;
}

static void shortcut_by_sign(struct source *source, const struct interrupt_frame *frame,
			     uint64_t tsc)
{
	finish_shortcut(source, has_wrapped(core_of(source)), frame, tsc, false);
}

static uint64_t overflows_by_sign(const struct core_source *core)
{
	uint64_t overflowed = 0;

	for (unsigned i = 0; i < core->counter_count; i++) {
		const struct counter *counter = core->counters[i];

		if (core->loaded & counter->bit && !(counter_read(counter) & core->sign_bit))
			overflowed |= counter->bit;
	}
	return overflowed;
}

/* Bounded, because a status bit that will not clear is a known fault. */
static uint64_t overflows_by_status(const struct core_source *core)
{
	uint64_t overflowed = 0;

	for (unsigned pass = 0; pass < STATUS_PASSES_MAX; pass++) {
		uint64_t status = rdmsr(core->status_msr) & core->evidence_bits;

		if (!status)
			break;
		wrmsr(core->clear_msr, status);
		overflowed |= status;
		/* Only Intel's status is known to come back. */
		if (!core->pmu->masks_lvt)
			break;
		/*
		 * The buffer's bit does not, and a late unmask is followed by another look anyway.
		 */
		if (status == OVF_BUF && core->pmu->unmask_order == UNMASK_LAST)
			break;
	}
	return overflowed;
}

/*
 * Counters of one event that show the same value at the same moment overflowed in the same instant,
 * and on most machines raised one signal between them.
 */
static unsigned count_signals(const struct core_source *core, uint64_t overflowed)
{
	const struct counter *counters[GENERAL_COUNTERS_MAX];
	uint64_t values[GENERAL_COUNTERS_MAX];
	unsigned count = 0, distinct = 0;
	/* Without a global control they were stopped one by one, and their values say nothing. */
	bool is_comparable = core->status_msr || (core->source.state == SOURCE_RUNNING &&
						  !core->behaviour.needs_stop_to_reload);

	if (!(overflowed & (overflowed - 1)) || !is_comparable || core->behaviour.echoes)
		return count_bits(overflowed);
	for (unsigned i = 0; i < core->counter_count; i++)
		if (overflowed & core->counters[i]->bit)
			counters[count++] = core->counters[i];
	if (core->status_msr)
		for (unsigned i = 0; i < count; i++)
			values[i] = counter_read(counters[i]);
	else
		counters_read_together(counters, count, values);
	for (unsigned i = 0; i < count; i++) {
		unsigned first = 0;

		while (values[first] != values[i])
			first++;
		distinct += first == i;
	}
	return distinct + !!(overflowed & OVF_BUF);
}

/*
 * Counters of one event that a global control starts from one value should stay in step. Once
 * that has been seen often enough, and never the opposite, they are no longer read to compare them.
 * A drift below the latency then shows only as an empty NMI, after which the proof begins anew.
 */
static unsigned count_or_infer_signals(struct core_source *core, uint64_t overflowed)
{
	bool is_all = overflowed == core->counter_bits;

	if (is_all && core->may_be_in_step && core->times_in_step == IN_STEP_PROOF)
		return 1;

	unsigned signals = count_signals(core, overflowed);

	if (is_all && signals == 1)
		core->times_in_step += core->may_be_in_step;
	else if (overflowed)
		core->may_be_in_step = false;
	else
		core->times_in_step = 0;
	return signals;
}

/* Samples and reloads what has overflowed. Counts signals only where LVTPC does not mask. */
static struct service collect(struct core_source *core, uint64_t rip, uint64_t tsc)
{
	uint64_t overflowed =
		core->status_msr ? overflows_by_status(core) : overflows_by_sign(core);
	struct service service = {0,
				  core->trusts_mask ? 0 : count_or_infer_signals(core, overflowed)};
	bool running = core->source.state == SOURCE_RUNNING;
	uint64_t value = running ? core->source.reload : COUNTER_PARKED;

	if (overflowed & OVF_BUF) {
		pebs_drain(tsc, core->source.period);
		service.overflows++;
	}
	for (unsigned i = 0; i < core->counter_count; i++) {
		if (overflowed & core->counters[i]->bit) {
			wrmsr(core->counters[i]->count_msr, value);
			sample_record(SOURCE_PMU, rip, tsc, core->source.period);
			service.overflows++;
		}
	}
	if (!running)
		core->loaded &= ~overflowed;
	return service;
}

/*
 * Parks the counters, so that the hold survives a start that it interrupted. Those that ran on
 * meanwhile are looked at once more.
 */
static COLD struct service park(struct core_source *core, struct service service, uint64_t rip,
				uint64_t tsc)
{
	if (!core->status_msr) {
		core_stop(&core->source);

		struct service late = collect(core, rip, tsc);

		for (unsigned i = 0; i < late.signals; i++)
			throttle_count(&core->source);
		service.overflows += late.overflows;
		service.signals += late.signals;
	}
	core->loaded = 0;
	for (unsigned i = 0; i < core->counter_count; i++)
		counter_write(core->counters[i], COUNTER_PARKED);
	if (core->pebs_counter)
		pebs_park(core->pebs_counter);
	return service;
}

static void set_global_control(const struct core_source *core, uint64_t value)
{
	if (core->status_msr)
		wrmsr(core->pmu->control_msr, value);
}

/* A counter may have wrapped between the restart and the unmask, and lost its PMI. */
static unsigned recover_masked_overflows(struct core_source *core, uint64_t rip, uint64_t tsc)
{
	if (!(rdmsr(core->status_msr) & core->evidence_bits))
		return 0;
	set_global_control(core, core->halted_mask);

	unsigned overflows = collect(core, rip, tsc).overflows;

	set_global_control(core, core->pmu->enable_mask);
	return overflows;
}

/* Flattened, or collect() would become a call for the sake of its rare callers. */
static __attribute__((noinline, flatten)) struct service
serve_full(struct source *source, const struct interrupt_frame *frame, uint64_t tsc)
{
	struct core_source *core = core_of(source);
	enum unmask_order order = core->pmu->unmask_order;
	bool was_running = source->state == SOURCE_RUNNING, runs = was_running;
	bool was_masked = core->trusts_mask && is_masked();

	/* No PMI was delivered. If a counter has just overflowed, its own will follow. */
	if (core->mask_proves_pmi && !was_masked)
		return SERVED_NOTHING;
	set_global_control(core, core->halted_mask);
	if (core->unmasks && order == UNMASK_EARLY)
		unmask(core);

	struct service service = collect(core, frame->rip, tsc);

	if (core->trusts_mask)
		service.signals = service.overflows || core->mask_proves_pmi;
	/* An empty PMI is charged even where the claim policy is not told of it. */
	if (likely(service.overflows))
		runs = throttle_charge(source, service.signals, tsc);
	else if (was_masked)
		runs = throttle_charge_empty(source, tsc);
	if (was_running && !runs)
		service = park(core, service, frame->rip, tsc);
	if (order == UNMASK_BEFORE_RESTART)
		unmask(core);
	if (runs)
		set_global_control(core, core->pmu->enable_mask);
	if (order == UNMASK_LAST) {
		unmask(core);
		if (runs)
			service.overflows += recover_masked_overflows(core, frame->rip, tsc);
	}
	return service;
}

/* Without a global control, the full handler would reload counters that are running. */
static struct service serve_stopped(struct source *source, const struct interrupt_frame *frame,
				    uint64_t tsc)
{
	core_stop(source);

	struct service service = serve_full(source, frame, tsc);

	if (source->state == SOURCE_RUNNING)
		core_run(source);
	return service;
}

void core_choose_handlers(struct core_source *core)
{
	const struct pmi_behaviour *behaviour = &core->behaviour;
	struct source *source = &core->source;
	bool needs_status = core->status_msr && (core->unmasks || !behaviour->ignores_status);
	bool races = needs_status &&
		     source->shortest_period < SAFE_PERIOD_PER_TAIL_CYCLE * behaviour->tail;

	/* Another source's NMI could serve a late PMI's overflow, and only the mask would tell. */
	races |= core->shares_nmi && core->trusts_mask;

	bool is_short = core->counter_count == 1 && !core->pebs_counter && !races &&
			!behaviour->needs_stop_to_reload;

	core->status_is_stale = is_short && core->status_msr && !needs_status;
	core->mask_proves_pmi =
		!is_short && core->trusts_mask && core->lvt == LVT_NMI && core->wants_proof;
	if (is_short && needs_status)
		source_set_handlers(source, serve_by_status, shortcut_by_status);
	else if (is_short)
		source_set_handlers(source, serve_by_sign, shortcut_by_sign);
	else if (behaviour->needs_stop_to_reload && !core->status_msr)
		source_set_handlers(source, serve_stopped, NULL);
	else
		source_set_handlers(source, serve_full, NULL);
}
