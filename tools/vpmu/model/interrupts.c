/* The way from an overflow through the local vector table to the CPU. */
#include "lbr_internal.h"

#define APIC_LVTPC 0x340
#define APIC_EXTENDED_FEATURES 0x400
#define APIC_EXTENDED_LVT 0x500
#define APIC_STRIDE 0x10

#define LVT_VECTOR 0xff
#define LVT_MODE 0x700
#define LVT_MODE_FIXED 0x000
#define LVT_MODE_NMI 0x400
#define FIRST_LEGAL_VECTOR 16
#define FIRST_TOP_VECTOR 0xf0

#define NO_LVT UINT32_MAX

#define ECHO_DELAY 400
#define SLOW_NMI_DELAY 20000
#define LATE_NMI_PS 2000000000
#define BACK_TO_BACK_DELAY 32
#define SMI_NANOSECONDS 100000
#define PMI_WITH_SMI 100
#define SLOW_PMI_NS 12000000
#define HOST_THROTTLE_INSTRUCTIONS 500000

static bool masks_itself(const struct vpmu *pmu)
{
	if (!is_intel(pmu))
		return HAS_FAULT(pmu, LVT_MASKED_ON_AMD);
	return !HAS_FAULT(pmu, LVT_NOT_MASKED) && !HAS_FAULT(pmu, DOUBLE_PMI);
}

static bool passes(struct vpmu *pmu, unsigned lvt, bool nmi)
{
	uint32_t entry = pmu->lvt[lvt];
	bool ignores_mask = lvt == CORE_LVT ? HAS_FAULT(pmu, LVT_MASK_IGNORED)
					    : HAS_FAULT(pmu, IBS_MASK_IGNORED);

	if ((entry & LVT_MASKED && !ignores_mask) || (lvt == CORE_LVT && pmu->lvt_is_forgotten))
		return false;
	if (lvt == CORE_LVT && masks_itself(pmu))
		pmu->lvt[lvt] |= LVT_MASKED;
	if (HAS_FAULT(pmu, SMI_STALL) && pmu->totals.requested % 500 == 0) {
		pmu->lvt[lvt] |= LVT_MASKED;
		pmu->smi_count++;
		pmu->host->stall(pmu, SMI_NANOSECONDS);
		return false;
	}
	if (!nmi && (entry & LVT_VECTOR) >= FIRST_TOP_VECTOR && HAS_FAULT(pmu, PMI_TOP_VECTOR_LOST))
		return false;
	return nmi ||
	       ((entry & LVT_MODE) == LVT_MODE_FIXED &&
		(entry & LVT_VECTOR) >= FIRST_LEGAL_VECTOR && !HAS_FAULT(pmu, PMI_NEVER_FIXED));
}

static void arrive(struct vpmu *pmu, unsigned lvt)
{
	if (lvt == NO_LVT) {
		pmu->host->interrupt(pmu, true, 0);
		return;
	}
	bool nmi = (pmu->lvt[lvt] & LVT_MODE) == LVT_MODE_NMI || HAS_FAULT(pmu, PMI_ALWAYS_NMI);

	if (lvt == CORE_LVT)
		vpmu_lbr_freeze(pmu, true);
	if (!passes(pmu, lvt, nmi)) {
		pmu->totals.dropped++;
		return;
	}
	pmu->totals.delivered++;
	if (HAS_FAULT(pmu, PMI_LOSES_ONE))
		vpmu_take_one_from_user(pmu, pmu->present, EVENT_INSTRUCTIONS);
	if (HAS_FAULT(pmu, SLOW_PMI))
		pmu->host->stall(pmu, SLOW_PMI_NS);
	else if (pmu->profile->pmi_cost)
		pmu->host->stall(pmu, pmu->profile->pmi_cost);
	if ((HAS_FAULT(pmu, HOST_THROTTLE) && pmu->totals.delivered % 1000 == 0) ||
	    (pmu->noisy && !vpmu_random(pmu, 5000)))
		pmu->throttled_for = HOST_THROTTLE_INSTRUCTIONS;
	pmu->host->interrupt(pmu, nmi,
			     (pmu->lvt[lvt] & LVT_VECTOR) ^ HAS_FAULT(pmu, PMI_WRONG_VECTOR));
}

static void send_after(struct vpmu *pmu, unsigned lvt, unsigned instructions)
{
	pmu->totals.requested += lvt != NO_LVT;
	if (!instructions || pmu->in_flight_count == VPMU_IN_FLIGHT_MAX) {
		arrive(pmu, lvt);
		return;
	}
	pmu->in_flight[pmu->in_flight_count].lvt = lvt;
	pmu->in_flight[pmu->in_flight_count++].instructions_left = instructions;
}

void vpmu_send(struct vpmu *pmu, unsigned lvt)
{
	unsigned latency = vpmu_latency(pmu);

	if (HAS_FAULT(pmu, BACK_TO_BACK))
		latency += BACK_TO_BACK_DELAY * pmu->in_flight_count;
	send_after(pmu, lvt, latency);
}

void vpmu_echo(struct vpmu *pmu, unsigned lvt)
{
	send_after(pmu, lvt, ECHO_DELAY);
}

void vpmu_send_slow_nmi(struct vpmu *pmu)
{
	unsigned late = LATE_NMI_PS / (pmu->noisy ? pmu->pace.instruction_ps : 1000);

	send_after(pmu, NO_LVT, HAS_FAULT(pmu, NMI_SELF_LATE) ? late : SLOW_NMI_DELAY);
}

void vpmu_advance_interrupts(struct vpmu *pmu, uint64_t instructions)
{
	unsigned count = pmu->in_flight_count;

	pmu->in_flight_count = 0;
	for (unsigned i = 0; i < count; i++) {
		unsigned left = pmu->in_flight[i].instructions_left, lvt = pmu->in_flight[i].lvt;

		pmu->in_flight[i].instructions_left = pmu->in_flight[i].lvt = 0;
		if (left <= instructions) {
			arrive(pmu, lvt);
		} else {
			pmu->in_flight[pmu->in_flight_count].lvt = lvt;
			pmu->in_flight[pmu->in_flight_count++].instructions_left =
				left - instructions;
		}
	}
}

static void freeze(struct vpmu *pmu)
{
	if (pmu->debug_control & DEBUG_FREEZE_ON_PMI ? HAS_FAULT(pmu, FREEZE_IGNORED)
						     : !HAS_FAULT(pmu, FREEZE_UNASKED))
		return;
	if (pmu->profile->version >= 4)
		pmu->global_status |= STATUS_FROZEN;
	else
		pmu->global_control = 0;
	vpmu_update_running(pmu);
}

void vpmu_request_pmi(struct vpmu *pmu)
{
	freeze(pmu);
	vpmu_lbr_freeze(pmu, false);
	vpmu_send(pmu, CORE_LVT);
	if (pmu->exiting && HAS_FAULT(pmu, DOUBLE_PMI))
		send_after(pmu, CORE_LVT, BACK_TO_BACK_DELAY);
	if (HAS_FAULT(pmu, PMI_ECHO) && !vpmu_random(pmu, 100))
		vpmu_echo(pmu, CORE_LVT);
}

static bool repeats_on_unmask(const struct vpmu *pmu)
{
	if (!has_trait(pmu, VPMU_LATE_UNMASK) && !HAS_FAULT(pmu, EARLY_UNMASK))
		return false;
	for_each_counter(counter, pmu->global_status & pmu->present & ~pmu->pebs_armed)
		if (vpmu_select_of(pmu, counter) & SELECT_INTERRUPT)
			return true;
	return false;
}

void vpmu_mask_all(struct vpmu *pmu)
{
	for (unsigned i = 0; i <= VPMU_EXTENDED_LVTS; i++)
		pmu->lvt[i] |= LVT_MASKED;
}

/* The index into `lvt`, or -1. */
static int lvt_at(const struct vpmu *pmu, unsigned offset)
{
	unsigned extended = (offset - APIC_EXTENDED_LVT) / APIC_STRIDE;

	if (offset == APIC_LVTPC)
		return CORE_LVT;
	if (has_trait(pmu, VPMU_IBS) && offset % APIC_STRIDE == 0 && extended < VPMU_EXTENDED_LVTS)
		return 1 + (int)extended;
	return -1;
}

enum vpmu_result vpmu_apic_read(struct vpmu *pmu, unsigned offset, uint32_t *value)
{
	int lvt = lvt_at(pmu, offset);

	if (lvt >= 0)
		*value = pmu->lvt[lvt] &
			 ~(lvt == CORE_LVT && HAS_FAULT(pmu, LVT_MISREAD) ? LVT_VECTOR : 0);
	else if (offset == APIC_EXTENDED_FEATURES && has_trait(pmu, VPMU_IBS))
		*value = VPMU_EXTENDED_LVTS << 16;
	else
		return VPMU_NOT_MINE;
	return VPMU_OK;
}

enum vpmu_result vpmu_apic_write(struct vpmu *pmu, unsigned offset, uint32_t value)
{
	int lvt = lvt_at(pmu, offset);

	if (lvt < 0)
		return VPMU_NOT_MINE;
	bool unmasks = pmu->lvt[lvt] & ~value & LVT_MASKED;

	if (HAS_FAULT(pmu, SMI_IN_HANDLER) && unmasks && pmu->totals.delivered == PMI_WITH_SMI)
		vpmu_smi(pmu);
	pmu->lvt[lvt] = value & (LVT_MASKED | LVT_MODE | LVT_VECTOR);
	pmu->lvt_is_forgotten &= lvt != CORE_LVT;
	if (lvt == CORE_LVT && unmasks && repeats_on_unmask(pmu))
		send_after(pmu, CORE_LVT, 0);
	return VPMU_OK;
}
