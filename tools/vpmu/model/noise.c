/* What disturbs a measurement on a healthy machine: SMIs, the host, and slow interrupts. */
#include "lbr_internal.h"

#define MICROSECOND 1000
#define PAUSE_NANOSECONDS 50000000
#define LONG_PAUSE_NANOSECONDS UINT64_C(12000000000)
#define LONG_SKID 20000
#define LONG_SKID_NS (40 * MICROSECOND)
#define CLUSTER_INSTRUCTIONS 16
#define VERY_LATE 2000000

/* Mean nanoseconds of instructions between disturbances */
#define NOISE_INTERVAL 500000
#define AMD_MICROCODE_OPS (BIT(32) | 0xc2)
#define MICROCODE_OPS 300
#define SMI_INTERVAL 2000000
#define PAUSE_INTERVAL 20000000

/* Waits take long to emulate on a fast core, so only one seed in four may have the fastest. */
#define INSTRUCTION_PS_MIN(seed) ((seed) % 4 == 1 ? 125 : 250)
#define CYCLES_PER_256_MIN 51
#define CYCLES_PER_256_MAX 1024
#define CLOCK_MHZ_MIN 800
#define CLOCK_MHZ_MAX 5000
#define ACCESS_CYCLES_MIN 30
#define ACCESS_NS_MAX (20 * MICROSECOND)
/* The rest of a slow access is spent in a hypervisor, where a guest's counters stand still. */
#define ACCESS_CYCLES_COUNTED 1500
#define SLOW_IRR_NS (UINT64_C(200) * MICROSECOND)
#define IPI_NS_MAX (4000 * MICROSECOND)

/* SplitMix64 */
uint64_t vpmu_random(struct vpmu *pmu, uint64_t limit)
{
	uint64_t bits = pmu->random += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return (bits ^ bits >> 31) % limit;
}

/* Each octave is as likely as the next, and so is each of the two limits themselves. */
static uint64_t random_magnitude(struct vpmu *pmu, uint64_t least, uint64_t most)
{
	unsigned octaves = 1;

	while (least << octaves <= most)
		octaves++;
	uint64_t low = least << vpmu_random(pmu, octaves + 2) >> 1;
	uint64_t value = low + vpmu_random(pmu, low);

	return value < least ? least : MIN(value, most);
}

static uint64_t cycles_to_ps(const struct vpmu *pmu, uint64_t cycles)
{
	return cycles * pmu->pace.instruction_ps * 256 / pmu->cycles_per_256;
}

static void choose_pace(struct vpmu *pmu, uint64_t seed)
{
	struct vpmu_pace *pace = &pmu->pace;
	/* The core's clock comes out between this and half of it. */
	uint64_t core_mhz = random_magnitude(pmu, 2 * CLOCK_MHZ_MIN, CLOCK_MHZ_MAX);

	pmu->cycles_per_256 = random_magnitude(pmu, CYCLES_PER_256_MIN, CYCLES_PER_256_MAX);
	pace->instruction_ps = INSTRUCTION_PS_MIN(seed);
	while (cycles_to_ps(pmu, core_mhz) < 1000000)
		pace->instruction_ps *= 2;
	pace->tsc_mhz = CLOCK_MHZ_MIN + vpmu_random(pmu, CLOCK_MHZ_MAX - CLOCK_MHZ_MIN);
	pace->reference_per_256 = UINT64_C(256) * pace->instruction_ps * pace->tsc_mhz / 1000000;
	pace->access_ns =
		random_magnitude(pmu, cycles_to_ps(pmu, ACCESS_CYCLES_MIN) / 1000, ACCESS_NS_MAX);
}

void vpmu_add_noise(struct vpmu *pmu, uint64_t seed)
{
	pmu->noisy = true;
	pmu->random = seed;
	choose_pace(pmu, seed);
	pmu->random = vpmu_random(pmu, UINT64_MAX) + pmu->cpu;
	vpmu_plan_disturbance(pmu);
}

uint64_t vpmu_access_time(struct vpmu *pmu, bool user)
{
	uint64_t most = pmu->pace.access_ns, ns = most - vpmu_random(pmu, most / 4 + 1);
	uint64_t counted_ps = MIN(1000 * ns, cycles_to_ps(pmu, ACCESS_CYCLES_COUNTED));

	/* An echo that came this soon would meet a masked LVTPC, and so be no fault at all. */
	if (!HAS_FAULT(pmu, PMI_ECHO))
		vpmu_advance_interrupts(pmu, 1000 * ns / pmu->pace.instruction_ps);
	vpmu_count(
		pmu, pmu->running & ~pmu->pebs_enable,
		&(struct vpmu_run){.waited = counted_ps / pmu->pace.instruction_ps, .user = user});
	return ns;
}

uint64_t vpmu_ipi_time(struct vpmu *pmu, unsigned other_senders)
{
	if (!vpmu_random(pmu, other_senders ? 64 : 1024))
		return vpmu_random(pmu, MIN((1 + other_senders) * 1000 * MICROSECOND, IPI_NS_MAX));
	return vpmu_random(pmu, vpmu_random(pmu, 16) ? 2 * MICROSECOND : 50 * MICROSECOND);
}

uint64_t vpmu_time_in_irr(struct vpmu *pmu)
{
	if (HAS_FAULT(pmu, SLOW_IRR))
		return SLOW_IRR_NS;
	return vpmu_random(pmu, 8) ? 0 : vpmu_random(pmu, 30 * MICROSECOND);
}

static bool has_pauses(const struct vpmu *pmu)
{
	return HAS_FAULT(pmu, PAUSES) || HAS_FAULT(pmu, LONG_PAUSES) || HAS_FAULT(pmu, TICK_BURST);
}

/* Zero on a quiet machine. */
static uint64_t mean_interval(const struct vpmu *pmu)
{
	if (pmu->noisy)
		return NOISE_INTERVAL;
	if (HAS_FAULT(pmu, SMI) || HAS_FAULT(pmu, SMI_ENABLES))
		return SMI_INTERVAL;
	return has_pauses(pmu) ? PAUSE_INTERVAL : 0;
}

void vpmu_plan_disturbance(struct vpmu *pmu)
{
	uint64_t mean = mean_interval(pmu);

	if (pmu->noisy)
		mean = mean * 1000 / pmu->pace.instruction_ps;
	pmu->until_disturbance = mean ? 1 + vpmu_random(pmu, 2 * mean) : 0;
}

/* Counts instructions that the guest did not execute. PEBS samples only the guest's own. */
static void intrude(struct vpmu *pmu, uint64_t instructions, uint64_t branches)
{
	vpmu_count(pmu, pmu->running & ~pmu->pebs_enable,
		   &(struct vpmu_run){.instructions = instructions, .branches = branches});
}

static void enter_guest(struct vpmu *pmu)
{
	if (HAS_FAULT(pmu, ENTRY_BRANCHES) || (pmu->noisy && !is_intel(pmu)))
		intrude(pmu, 1, 1);
}

void vpmu_smi(struct vpmu *pmu)
{
	uint64_t instructions = 2000 + vpmu_random(pmu, 30000);

	pmu->smi_count++;
	vpmu_lbr_run_smm(pmu);
	/* AMD has no count of SMIs by which a guest could tell; its model leaves them uncounted. */
	if (is_intel(pmu) && !(pmu->debug_control & DEBUG_FREEZE_IN_SMM))
		intrude(pmu, instructions, instructions / 6);
	if (HAS_FAULT(pmu, SMI_ENABLES) && pmu->debug_control & DEBUG_FREEZE_IN_SMM) {
		pmu->global_control |= pmu->present;
		vpmu_update_running(pmu);
	}
	pmu->host->stall(pmu, 4 * instructions);
}

void vpmu_disturb(struct vpmu *pmu)
{
	uint64_t mean = mean_interval(pmu);

	if ((pmu->noisy || has_pauses(pmu)) && vpmu_random(pmu, PAUSE_INTERVAL) < mean) {
		pmu->host->stall(pmu, HAS_FAULT(pmu, LONG_PAUSES) ? LONG_PAUSE_NANOSECONDS
								  : PAUSE_NANOSECONDS);
		vpmu_lbr_lose_core(pmu);
		enter_guest(pmu);
	} else if (vpmu_random(pmu, SMI_INTERVAL) < mean) {
		vpmu_smi(pmu);
	} else { /* an interrupt of the host's */
		pmu->host->stall(pmu, 2 * MICROSECOND + vpmu_random(pmu, 20 * MICROSECOND));
		enter_guest(pmu);
	}
	vpmu_plan_disturbance(pmu);
}

/* A fast core gets further in the time that a slow interrupt takes. */
static unsigned long_skid(const struct vpmu *pmu)
{
	unsigned in_that_time = pmu->noisy ? LONG_SKID_NS * 1000 / pmu->pace.instruction_ps : 0;

	return in_that_time > LONG_SKID ? in_that_time : LONG_SKID;
}

unsigned vpmu_latency(struct vpmu *pmu)
{
	if (HAS_FAULT(pmu, PMI_VERY_LATE))
		return VERY_LATE;
	if ((pmu->noisy || HAS_FAULT(pmu, LONG_SKID)) && !vpmu_random(pmu, 200))
		return long_skid(pmu);
	if (HAS_FAULT(pmu, LATE_NMI) && !vpmu_random(pmu, 4))
		return 1 + vpmu_random(pmu, 3000);
	return pmu->profile->latency + (pmu->noisy ? vpmu_random(pmu, 150) : 0);
}

static void overcount(struct vpmu *pmu)
{
	if (HAS_FAULT(pmu, IRET_OVERCOUNTED) || HAS_FAULT(pmu, OVERCOUNT_ERRATUM))
		intrude(pmu, 2, 1);
}

static void exit_to_hypervisor(struct vpmu *pmu)
{
	overcount(pmu);
	enter_guest(pmu);
	if (HAS_FAULT(pmu, EXIT_COUNTED_TWICE))
		intrude(pmu, 1, 0);
	if (HAS_FAULT(pmu, EXIT_OVERCOUNTED))
		intrude(pmu, 40, 8);
	for_each_counter(counter, pmu->running & pmu->sign_extended)
		vpmu_overflow(pmu, counter);
	pmu->exiting = true;
}

static void drop_conditional_branch(struct vpmu *pmu)
{
	for_each_counter(counter, pmu->running)
		if (vpmu_event_of(pmu, counter) == EVENT_CONDITIONALS &&
		    counter_at(pmu, counter)->value)
			counter_at(pmu, counter)->value--;
}

/* VMware runs what lies between two close exits in software. */
static void end_cluster(struct vpmu *pmu)
{
	if (HAS_FAULT(pmu, CPUID_CLUSTER) &&
	    pmu->since_cpuid.instructions <= CLUSTER_INSTRUCTIONS && !vpmu_random(pmu, 4))
		while (pmu->since_cpuid.conditionals--)
			drop_conditional_branch(pmu);
	pmu->since_cpuid.instructions = pmu->since_cpuid.conditionals = 0;
}

/* The amount, and that it counts in either ring, is a guess. */
static void count_microcode(struct vpmu *pmu)
{
	for_each_counter(counter, pmu->present) {
		struct vpmu_counter *state = counter_at(pmu, counter);

		if ((state->select & (SELECT_AMD_EVENT_HIGH | SELECT_EVENT)) == AMD_MICROCODE_OPS &&
		    state->select & SELECT_ENABLE)
			state->value = (state->value + MICROCODE_OPS) & width_mask(pmu);
	}
}

void vpmu_notice(struct vpmu *pmu, enum vpmu_incident incident)
{
	switch (incident) {
	case VPMU_EXIT:
		exit_to_hypervisor(pmu);
		break;
	case VPMU_INTERRUPT:
		if (HAS_FAULT(pmu, PMI_DROPS_CONDITIONAL) && pmu->totals.delivered % 3 == 0)
			drop_conditional_branch(pmu);
		enter_guest(pmu);
		break;
	case VPMU_IRET:
		if (HAS_FAULT(pmu, IRET_MICROCODE))
			count_microcode(pmu);
		overcount(pmu);
		if (overcounts_iret(pmu))
			intrude(pmu, 4, 3);
		break;
	case VPMU_SLOW_NMI:
		vpmu_send_slow_nmi(pmu);
		break;
	case VPMU_HALT:
		pmu->throttled_for = 0;
		vpmu_advance_interrupts(pmu, VPMU_NEVER);
		if (HAS_FAULT(pmu, HALT_STOPS_COUNTERS) && !pmu->last_select_runs)
			pmu->stuck |= pmu->running;
		vpmu_lose_in_halt(pmu);
		pmu->lvt_is_forgotten |= HAS_FAULT(pmu, HALT_MASKS_PMI) && !pmu->running;
		break;
	case VPMU_VMRUN:
		pmu->in_guest = true;
		enter_guest(pmu);
		break;
	case VPMU_VMEXIT:
		pmu->in_guest = false;
		break;
	case VPMU_CPUID:
		end_cluster(pmu);
		break;
	}
	vpmu_lbr_notice(pmu, incident);
}
