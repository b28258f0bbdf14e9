/* What the model's files share. Bit names follow the Intel SDM and the AMD APM. */
#pragma once

#include "faults.h"
#include "vpmu.h"

#define BIT(n) (UINT64_C(1) << (n))
#define BITS(high, low) ((UINT64_MAX >> (63 - (high))) & ~(BIT(low) - 1))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

#define for_each_counter(counter, set)                                                             \
	for (uint64_t rest_ = (set), counter; rest_ && ((counter) = __builtin_ctzll(rest_), true); \
	     rest_ &= rest_ - 1)

#define SELECT_EVENT BITS(7, 0)
#define SELECT_UNIT_MASK BITS(15, 8)
#define SELECT_USER BIT(16)
#define SELECT_KERNEL BIT(17)
#define SELECT_EDGE BIT(18)
#define SELECT_PIN BIT(19)
#define SELECT_INTERRUPT BIT(20)
#define SELECT_ANY_THREAD BIT(21)
#define SELECT_ENABLE BIT(22)
#define SELECT_INVERT BIT(23)
#define SELECT_COUNTER_MASK BITS(31, 24)
#define SELECT_IN_TX BIT(32)
#define SELECT_IN_TXCP BIT(33)
#define SELECT_ADAPTIVE BIT(34)
#define SELECT_AMD_EVENT_HIGH BITS(35, 32)
#define SELECT_EQUAL BIT(36)
#define SELECT_UNIT_MASK2 BITS(47, 40)
#define SELECT_GUEST_ONLY BIT(40)
#define SELECT_HOST_ONLY BIT(41)
#define SELECT_RINGS (SELECT_USER | SELECT_KERNEL)
#define SELECT_HOST_AND_GUEST (SELECT_GUEST_ONLY | SELECT_HOST_ONLY)

#define FIXED_KERNEL 1
#define FIXED_USER 2
#define FIXED_ANY_THREAD 4
#define FIXED_INTERRUPT 8
#define FIXED_ADAPTIVE BIT(32)

#define SLOTS_PER_CYCLE 4
#define ALL_MAGIC_EVENTS 7
#define INTEL_CYCLES 0x3c
#define AMD_CYCLES 0x76

#define GLOBAL_METRICS BIT(48) /* in the control and in the status */
#define STATUS_LBR_FROZEN BIT(58)
#define STATUS_FROZEN BIT(59)
#define STATUS_SGX BIT(60)
#define STATUS_UNCORE BIT(61)
#define STATUS_BUFFER BIT(62)
#define STATUS_CONDITION_CHANGED BIT(63)
#define GENERAL_COUNTERS BITS(VPMU_FIRST_FIXED - 1, 0)

#define DEBUG_LBR BIT(0)
#define DEBUG_FREEZE_LBRS BIT(11)
#define DEBUG_FREEZE_ON_PMI BIT(12)
#define DEBUG_FREEZE_IN_SMM BIT(14)

#define LVT_MASKED (UINT32_C(1) << 16)
#define CORE_LVT 0
#define IBS_LVT_OFFSET 1 /* firmware usually picks 0; another exposes drivers that assume so */

enum event {
	EVENT_NONE,
	EVENT_CYCLES,
	EVENT_INSTRUCTIONS,
	EVENT_REFERENCE_CYCLES,
	EVENT_CACHE_REFERENCES,
	EVENT_CACHE_MISSES,
	EVENT_BRANCHES,
	EVENT_BRANCH_MISSES,
	EVENT_SLOTS,
	EVENT_CONDITIONALS,
};

static inline bool is_intel(const struct vpmu *pmu)
{
	return pmu->profile->vendor == VPMU_INTEL;
}

static inline bool has_trait(const struct vpmu *pmu, enum vpmu_trait trait)
{
	return pmu->profile->traits & trait;
}

static inline bool has_global_registers(const struct vpmu *pmu)
{
	return pmu->profile->version >= 2;
}

static inline bool is_efficiency_core(const struct vpmu *pmu)
{
	return has_trait(pmu, VPMU_HYBRID) && pmu->cpu % 2;
}

static inline bool is_atom(const struct vpmu *pmu)
{
	return has_trait(pmu, VPMU_ATOM) || is_efficiency_core(pmu);
}

/* On bare metal the instructions that a hypervisor would intercept are like any other. */
static inline bool overcounts_iret(const struct vpmu *pmu)
{
	return has_trait(pmu, VPMU_OVERCOUNTS) && is_atom(pmu);
}

static inline bool has_transactions(const struct vpmu *pmu)
{
	return is_intel(pmu) && (HAS_FAULT(pmu, TRANSACTIONS) || HAS_FAULT(pmu, IN_TX_IGNORED) ||
				 HAS_FAULT(pmu, IN_TXCP_REFUSED));
}

static inline bool is_hidden(const struct vpmu *pmu)
{
	return HAS_FAULT(pmu, NO_PMU) || HAS_FAULT(pmu, NO_PMU_ZEROES);
}

static inline uint64_t width_mask(const struct vpmu *pmu)
{
	return BIT(pmu->profile->width) - 1;
}

static inline unsigned slot_of(unsigned counter)
{
	return counter < VPMU_FIRST_FIXED ? counter : counter - VPMU_FIRST_FIXED + VPMU_GENERAL_MAX;
}

static inline struct vpmu_counter *counter_at(struct vpmu *pmu, unsigned counter)
{
	return &pmu->counters[slot_of(counter)];
}

/* As KVM does on a start, a new select or an overflow: the period follows the value again. */
static inline void reprogram(struct vpmu_counter *state)
{
	state->counted = state->lag = 0;
}

/* Where faults that confuse two counters go wrong. */
static inline unsigned neighbour_of(const struct vpmu *pmu, unsigned counter)
{
	return pmu->present & BIT(counter ^ 1) ? counter ^ 1 : counter - 1;
}

/* vpmu.c */
uint64_t vpmu_counters_of(const struct vpmu_profile *profile, bool efficiency_core);

/* counters.c */
/* A fixed counter's controls, too, in the layout of an event select. */
uint64_t vpmu_select_of(const struct vpmu *pmu, unsigned counter);
void vpmu_update_running(struct vpmu *pmu);
void vpmu_write_counter(struct vpmu *pmu, unsigned counter, uint64_t value);
uint64_t vpmu_read_counter(struct vpmu *pmu, unsigned counter);
void vpmu_write_select(struct vpmu *pmu, unsigned counter, uint64_t value);
uint64_t vpmu_read_select(struct vpmu *pmu, unsigned counter);
uint64_t vpmu_read_status(struct vpmu *pmu);
void vpmu_clear_status(struct vpmu *pmu, uint64_t bits);

/* counting.c */
void vpmu_count(struct vpmu *pmu, uint64_t counters, const struct vpmu_run *run);
uint64_t vpmu_counting_horizon(const struct vpmu *pmu);
/* For faults: those of the counters that count the event in ring 3 alone go back by one. */
void vpmu_take_one_from_user(struct vpmu *pmu, uint64_t counters, enum event event);
void vpmu_overflow(struct vpmu *pmu, unsigned counter);

/* events.c */
enum event vpmu_event_of(const struct vpmu *pmu, unsigned counter);
uint64_t vpmu_events_in(struct vpmu *pmu, unsigned counter, const struct vpmu_run *run);
/* The most that the counter can gain in 256 instructions, spread evenly. */
unsigned vpmu_top_rate(const struct vpmu *pmu, unsigned counter);

/* interrupts.c */
void vpmu_request_pmi(struct vpmu *pmu);
void vpmu_send(struct vpmu *pmu, unsigned lvt);
void vpmu_echo(struct vpmu *pmu, unsigned lvt);
void vpmu_send_slow_nmi(struct vpmu *pmu);
void vpmu_advance_interrupts(struct vpmu *pmu, uint64_t instructions);

/* intel.c, amd.c, ibs.c: `value` is read or written */
enum vpmu_result vpmu_intel_msr(struct vpmu *pmu, uint32_t msr, uint64_t *value, bool write);
enum vpmu_result vpmu_amd_msr(struct vpmu *pmu, uint32_t msr, uint64_t *value, bool write);
enum vpmu_result vpmu_ibs_msr(struct vpmu *pmu, uint32_t msr, uint64_t *value, bool write);
bool vpmu_has_capabilities(const struct vpmu *pmu);
bool vpmu_is_intel_msr(uint32_t msr);
bool vpmu_is_amd_msr(uint32_t msr);
bool vpmu_is_ibs_msr(uint32_t msr);
void vpmu_ibs_count(struct vpmu *pmu, const struct vpmu_run *run);
uint64_t vpmu_ibs_horizon(const struct vpmu *pmu);

/* halt.c */
void vpmu_lose_in_halt(struct vpmu *pmu);

/* kvm.c */
void vpmu_kvm_reprogram(struct vpmu *pmu, uint64_t counters);
void vpmu_kvm_reenter(struct vpmu *pmu, const struct vpmu_run *run);
/* Those of the counters that the host's event counts this run on, or KVM itself. */
uint64_t vpmu_kvm_counting(const struct vpmu *pmu, uint64_t counters);
uint64_t vpmu_kvm_cross_mapped(const struct vpmu *pmu);

/* pebs.c */
bool vpmu_uses_pebs(const struct vpmu *pmu, unsigned counter);
void vpmu_pebs_assist(struct vpmu *pmu, uint64_t counters, const struct vpmu_run *run);

/* topdown.c: first, the bits that it adds to other registers */
uint64_t vpmu_metrics_capabilities(const struct vpmu *pmu);
uint64_t vpmu_metrics_control_bit(const struct vpmu *pmu);
uint64_t vpmu_metrics_status_bit(const struct vpmu *pmu);
uint64_t vpmu_metrics_fixed_bit(const struct vpmu *pmu);
enum vpmu_result vpmu_metrics_msr(struct vpmu *pmu, uint64_t *value, bool write);
enum vpmu_result vpmu_metrics_rdpmc(struct vpmu *pmu, uint64_t *value);
/* After a counter has counted. Returns whether the metrics ask for an interrupt. */
bool vpmu_metrics_count(struct vpmu *pmu, unsigned counter, uint64_t slots,
			const struct vpmu_run *run);

/* noise.c */
/* From 0 to limit - 1. */
uint64_t vpmu_random(struct vpmu *pmu, uint64_t limit);
void vpmu_plan_disturbance(struct vpmu *pmu);
void vpmu_disturb(struct vpmu *pmu);
void vpmu_smi(struct vpmu *pmu);
unsigned vpmu_latency(struct vpmu *pmu);

/* How far faults put a sampled address off, and by how many bits they narrow a counter. */
#define FAR_AWAY BIT(30)
#define NARROWED_BY 8
