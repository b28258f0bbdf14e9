/* AMD's Instruction-Based Sampling. Each instruction is one fetch, one op and one cycle. */
#include "internal.h"

#define FETCH_CONTROL 0xc0011030
#define FETCH_LINEAR_ADDRESS 0xc0011031
#define OP_CONTROL 0xc0011033
#define OP_RIP 0xc0011034
#define OP_DATA 0xc0011035
#define DATA_LINEAR_ADDRESS 0xc0011038
#define DATA_PHYSICAL_ADDRESS 0xc0011039
#define IBS_CONTROL 0xc001103a
#define FETCH_EXTENDED_CONTROL 0xc001103c /* the last one that is advertised */
#define LAST_REGISTER 0xc001103f

#define MAX_COUNT BITS(15, 0) /* in sixteens */

#define FETCH_COUNT BITS(31, 16) /* in sixteens */
#define FETCH_LATENCY BITS(47, 32)
#define FETCH_ENABLE BIT(48)
#define FETCH_VALID BIT(49)
#define FETCH_COMPLETE BIT(50)
#define FETCH_BITS BITS(58, 0)
#define FETCH_ZEN4_BITS BITS(61, 59)

#define OP_L3_MISSES_ONLY BIT(16)
#define OP_ENABLE BIT(17)
#define OP_VALID BIT(18)
#define OP_MAX_COUNT_HIGH BITS(26, 20)
#define OP_COUNT BITS(58, 32)
#define OP_BITS (MAX_COUNT | BITS(26, 17) | OP_COUNT)
#define OP_LATENCY_FILTER BITS(63, 59)
#define OP_RANDOM_COUNTS 128

/* In bytes, and in instructions: the op cache is looked up at least once in a line of the loops. */
#define OP_CACHE_LINE 512
#define OP_CACHE_LOOKUP 128

#define DATA_LATENCIES 0x00080001 /* cycles from tag and from completion to retirement */
#define DATA_BRANCH BIT(37)
#define CONTROL_OFFSET_VALID BIT(8)

/* As `counter=` of a fault */
enum unit {
	FETCH,
	OP,
};

static const uint64_t enable_bit[] = {FETCH_ENABLE, OP_ENABLE};
static const uint64_t valid_bit[] = {FETCH_VALID, OP_VALID};

bool vpmu_is_ibs_msr(uint32_t msr)
{
	return msr >= FETCH_CONTROL && msr <= LAST_REGISTER;
}

static enum vpmu_result write_control(struct vpmu *pmu, enum unit unit, uint64_t value)
{
	struct vpmu_ibs_unit *state = unit == OP ? &pmu->ibs_op : &pmu->ibs_fetch;
	uint64_t allowed = unit == OP ? OP_BITS : FETCH_BITS;
	bool starts = value & ~state->control & enable_bit[unit];

	if (has_trait(pmu, VPMU_IBS_ZEN4))
		allowed |= unit == OP ? OP_L3_MISSES_ONLY : FETCH_ZEN4_BITS;
	if (has_trait(pmu, VPMU_IBS_ZEN5) && unit == OP)
		allowed |= OP_LATENCY_FILTER;
	if (value & ~allowed && !HAS_FAULT(pmu, RESERVED_ACCEPTED))
		return VPMU_GP;
	if (COUNTER_HAS_FAULT(pmu, unit, IBS_STOP_IGNORED) && !(value & enable_bit[unit]))
		value = state->control & ~valid_bit[unit];
	if (unit == OP &&
	    ((starts && HAS_FAULT(pmu, IBS_COUNT_IGNORED)) || has_trait(pmu, VPMU_IBS_FIRST)))
		value &= ~OP_COUNT;
	if (value & state->control & enable_bit[unit] &&
	    COUNTER_HAS_FAULT(pmu, unit, IBS_PERIOD_STICKS))
		value = (value & ~MAX_COUNT) | (state->control & MAX_COUNT);
	if (unit == OP)
		state->count = (value & OP_COUNT) >> 32;
	else if (starts || !has_trait(pmu, VPMU_IBS_FETCH_NEEDS_EDGE))
		state->count = (value & FETCH_COUNT) >> 16 << 4;
	state->control = value & allowed & ~(unit == OP ? OP_COUNT : FETCH_COUNT);
	return VPMU_OK;
}

static uint64_t read_control(const struct vpmu *pmu, enum unit unit)
{
	uint64_t control = (unit == OP ? pmu->ibs_op : pmu->ibs_fetch).control;

	return COUNTER_HAS_FAULT(pmu, unit, IBS_PERIOD_MISREAD) ? control & ~MAX_COUNT : control;
}

static uint64_t read_register(const struct vpmu *pmu, uint32_t msr)
{
	switch (msr) {
	case FETCH_CONTROL:
		return read_control(pmu, FETCH) | (pmu->ibs_fetch.count >> 4 << 16 & FETCH_COUNT);
	case FETCH_LINEAR_ADDRESS:
		return pmu->ibs_fetch.address;
	case OP_CONTROL:
		return read_control(pmu, OP) | (pmu->ibs_op.count << 32 & OP_COUNT);
	case OP_RIP:
		return pmu->ibs_op.address;
	case OP_DATA:
		return pmu->ibs_op.data;
	case IBS_CONTROL:
		return CONTROL_OFFSET_VALID | IBS_LVT_OFFSET;
	default: /* no physical addresses, loads or stores are reported */
		return 0;
	}
}

enum vpmu_result vpmu_ibs_msr(struct vpmu *pmu, uint32_t msr, uint64_t *value, bool write)
{
	if (!has_trait(pmu, VPMU_IBS) || msr > FETCH_EXTENDED_CONTROL)
		return VPMU_GP;
	if (HAS_FAULT(pmu, IBS_DATA_FAULTS) &&
	    (msr == DATA_LINEAR_ADDRESS || msr == DATA_PHYSICAL_ADDRESS))
		return VPMU_GP;
	if (!write)
		*value = read_register(pmu, msr);
	else if (msr == FETCH_CONTROL || msr == OP_CONTROL)
		return write_control(pmu, msr == OP_CONTROL ? OP : FETCH, *value);
	return write && msr == IBS_CONTROL ? VPMU_GP : VPMU_OK;
}

/* Instructions up to and with the next one to be sampled. */
static uint64_t distance(const struct vpmu *pmu, enum unit unit)
{
	const struct vpmu_ibs_unit *state = unit == OP ? &pmu->ibs_op : &pmu->ibs_fetch;
	uint64_t period = (state->control & MAX_COUNT) << 4 |
			  (unit == OP && !HAS_FAULT(pmu, IBS_LONG_PERIOD_CUT)
				   ? state->control & OP_MAX_COUNT_HIGH
				   : 0);

	if (!(state->control & enable_bit[unit]) || !period ||
	    COUNTER_HAS_FAULT(pmu, unit, IBS_DEAD))
		return VPMU_NEVER;
	if (state->control & valid_bit[unit] && !COUNTER_HAS_FAULT(pmu, unit, IBS_OVERWRITES))
		return VPMU_NEVER - 1;
	/* No op ever misses a cache. */
	if (unit == OP && state->control & OP_L3_MISSES_ONLY)
		return VPMU_NEVER - 1;
	if (HAS_FAULT(pmu, IBS_UNITS_EXCLUDE) &&
	    (pmu->ibs_op.control & OP_VALID || pmu->ibs_fetch.control & FETCH_VALID))
		return VPMU_NEVER - 1;
	if (COUNTER_HAS_FAULT(pmu, unit, IBS_WRONG_PERIOD))
		period *= 2;
	return state->count < period ? period - state->count : 1;
}

static bool is_off(const struct vpmu *pmu)
{
	return !(pmu->ibs_fetch.control & enable_bit[FETCH] ||
		 pmu->ibs_op.control & enable_bit[OP]);
}

uint64_t vpmu_ibs_horizon(const struct vpmu *pmu)
{
	if (is_off(pmu))
		return VPMU_NEVER;

	uint64_t fetch = distance(pmu, FETCH), op = distance(pmu, OP);

	if (fetch < VPMU_NEVER - 1 && HAS_FAULT(pmu, IBS_OP_CACHE))
		fetch = MIN(fetch, OP_CACHE_LOOKUP);
	return MIN(fetch, op);
}

static void sample(struct vpmu *pmu, enum unit unit, struct vpmu_ibs_unit *state,
		   const struct vpmu_run *run)
{
	pmu->totals.ibs_samples++;
	state->address = run->ip + (COUNTER_HAS_FAULT(pmu, unit, IBS_WRONG_ADDRESS) ? FAR_AWAY : 0);
	if (COUNTER_HAS_FAULT(pmu, unit, IBS_STALE_ADDRESS)) {
		state->address = state->last_address;
		state->last_address = run->ip;
	}
	if (unit == OP) {
		state->count = vpmu_random(pmu, OP_RANDOM_COUNTS);
		state->data =
			DATA_LATENCIES |
			(run->ends_in_branch != HAS_FAULT(pmu, IBS_WRONG_FLAGS) ? DATA_BRANCH : 0);
	} else {
		state->control = (state->control & ~FETCH_LATENCY) | FETCH_COMPLETE | BIT(32);
		if ((has_trait(pmu, VPMU_IBS_ZERO_FETCHES) && !vpmu_random(pmu, 16)) ||
		    pmu->ibs_has_slept)
			state->address = 0;
		pmu->ibs_has_slept = false;
	}
	if (COUNTER_HAS_FAULT(pmu, unit, IBS_NO_VALID) ||
	    COUNTER_HAS_FAULT(pmu, unit, IBS_OVERWRITES))
		state->count = 0;
	if (!COUNTER_HAS_FAULT(pmu, unit, IBS_NO_VALID))
		state->control |= valid_bit[unit];
	if (COUNTER_HAS_FAULT(pmu, unit, IBS_DOUBLED))
		vpmu_echo(pmu, 1 + IBS_LVT_OFFSET);
	if (!COUNTER_HAS_FAULT(pmu, unit, IBS_NO_INTERRUPT) &&
	    !(COUNTER_HAS_FAULT(pmu, unit, IBS_SOMETIMES_LOST) && !vpmu_random(pmu, 50)))
		vpmu_send(pmu, COUNTER_HAS_FAULT(pmu, unit, IBS_WRONG_LVT) ? CORE_LVT
									   : 1 + IBS_LVT_OFFSET);
}

static bool hits_op_cache(struct vpmu *pmu, const struct vpmu_run *run)
{
	uint32_t line = run->ip / OP_CACHE_LINE, *slot = &pmu->op_cache[line % VPMU_OP_CACHE_LINES];
	bool hits = *slot == line;

	*slot = line;
	return hits;
}

void vpmu_ibs_count(struct vpmu *pmu, const struct vpmu_run *run)
{
	if (is_off(pmu))
		return;
	for (enum unit unit = FETCH; unit <= OP; unit++) {
		struct vpmu_ibs_unit *state = unit == OP ? &pmu->ibs_op : &pmu->ibs_fetch;
		uint64_t left = distance(pmu, unit);

		if (left >= VPMU_NEVER - 1 ||
		    (unit == FETCH && HAS_FAULT(pmu, IBS_OP_CACHE) && hits_op_cache(pmu, run)))
			continue;
		state->count += run->instructions;
		if (run->instructions >= left)
			sample(pmu, unit, state, run);
	}
}
