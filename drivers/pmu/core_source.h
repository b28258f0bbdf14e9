/* Sampling with the core PMU. Counters and PEBS share one interrupt, and so are one source. */
#pragma once

#include "drivers/pmu/pmu.h"
#include "kernel/source.h"

/* Why this CPU cannot sample so with SOURCE_PMU or SOURCE_PEBS, or NULL if it can. */
const char *core_source_unsupported(const struct sampling_config *config, enum source_kind kind);

/* How this CPU really delivers PMIs, which on a faulty hypervisor is not what the manual says. */
struct pmi_behaviour {
	bool masks_lvt;
	/* Counters that show the same value at their overflow may still raise one NMI each. */
	bool echoes;
	/* A period that is written to a running counter brings no PMI. */
	bool needs_stop_to_reload;
	/* PerfMonV2 was seen to interrupt again while the counter's status bit was still set. */
	bool ignores_status;
	/* The most cycles seen from a short handler's reload to its unmask. */
	uint64_t tail;
	/* The most cycles seen from an overflow to its handler. */
	uint64_t latency;
	/* The fewest TSC cycles seen for 256 of the core's. */
	uint64_t slowness;
	/* The fewest TSC cycles that a PMI was seen to take from the code that it interrupted. */
	uint64_t cost;
};

/* Whether LVTPC is masked if and only if a PMI was delivered. */
static inline bool mask_is_proof_of_pmi(const struct pmi_behaviour *behaviour)
{
	return pmu_caps()->masks_lvt && behaviour->masks_lvt;
}

struct core_setup {
	uint32_t lvt; /* LVT_NMI or a vector. */
	const struct pmi_behaviour *behaviour;
	/* Where the mask can tell, an NMI that is no PMI is to serve no overflow. */
	bool wants_proof;
};

/*
 * Prepares the source for throttle_start(). It takes the first counters that suit, and leaves the
 * others free for counting.
 */
struct source *core_source_open(const struct sampling_config *config, enum source_kind kind,
				struct core_setup setup);

/* The rest is shared with the handlers. */
struct core_source {
	struct source source;
	const struct pmu *pmu;
	struct pmi_behaviour behaviour;
	uint32_t lvt; /* What unmasking writes. It has the mask bit while a hold needs that. */

	/* Copies of what the short handlers need, one load away. */
	uint32_t status_msr, clear_msr, count_msr, rdpmc_index;
	uint64_t sign_bit;

	const struct counter *counters[GENERAL_COUNTERS_MAX];
	unsigned counter_count;
	uint64_t select;
	uint64_t counter_bits;
	/* Those that hold a period. Without a status register, any other looks overflowed. */
	uint64_t loaded;
	bool may_be_in_step;
	unsigned times_in_step;

	const struct counter *pebs_counter; /* NULL without PEBS. */
	enum pmu_event pebs_event;
	uint64_t pebs_select;
	unsigned batch;

	bool must_move; /* Any code causes the event. */
	/* The tick's last look at the first counter. Times are in TSC cycles. */
	struct {
		uint64_t value, interrupts, at, still_for;
	} seen;

	uint64_t evidence_bits; /* In the status register. */
	uint64_t halted_mask;   /* The global control with all but this source's counters on. */
	/*
	 * A lone counter is served by its sign, which saves one access in three, and its bit stays
	 * set. AMD's manual says that a handler should clear it, so this needs `ignores_status`.
	 */
	bool status_is_stale;
	bool unmasks;
	bool shares_nmi; /* Other sources' NMIs ask it too. */
	bool trusts_mask;
	bool wants_proof, mask_proves_pmi;
};

static inline struct core_source *core_of(struct source *source)
{
	return CONTAINER_OF(source, struct core_source, source);
}

/* The cheapest that cannot lose a PMI. It also decides `status_is_stale` and `mask_proves_pmi`. */
void core_choose_handlers(struct core_source *core);

/* Stops the source's counters through their selects. */
void core_stop(struct source *source);
void core_run(struct source *source);
