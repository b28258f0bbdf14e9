/*
 * Finding and taking over the PMU, on every profile and as firmware or a hypervisor may leave it.
 */
#include "drivers/apic/lapic.h"
#include "drivers/pmu/ibs.h"
#include "drivers/pmu/intel.h"
#include "drivers/pmu/pebs.h"
#include "tests/unit/host/console.h"
#include "tests/unit/host/rig.h"
#include "tests/unit/unit.h"

#define FIXED(index) BIT(FIXED_BIT_BASE + (index))

static uint32_t faulting_msr, patched_leaf;
static bool faults_on_write;
static struct cpuid cleared, set;

static void assert_describes(const struct vpmu_profile *profile)
{
	const struct pmu *pmu = pmu_caps();
	uint64_t usable = 0;

	assert_null(pmu_unsupported());
	assert_int_equal(pmu->driver, profile->vendor == VPMU_INTEL ? PMU_INTEL : PMU_AMD);
	assert_int_equal(pmu->offered, machine.pmu.present);
	assert_int_equal(pmu->width, profile->width);
	assert_int_equal(pmu->pebs_format, profile->pebs_format);
	assert_int_equal(ibs_caps()->op, !!(profile->traits & VPMU_IBS));
	assert_int_equal(pmu->status_msr != 0, profile->version >= 2);
	for_each_counter(counter) {
		counter_write(counter, -1000 - counter->index);
		assert_int_equal(counter_read(counter),
				 BIT(profile->width) - 1000 - counter->index);
		usable |= counter->bit;
	}
	assert_int_equal(usable, machine.pmu.present);
	assert_int_equal(machine.pmu.running, 0);
}

/* Even under try_rdmsr(), since some hypervisors log each such access or kill the guest. */
TEST(every_profile_is_described_without_a_fault_in_any_pmu_register)
{
	char text[1000] = "";

	for_each_profile(profile) {
		for (unsigned cpu = 0; cpu < 2; cpu++) {
			machine_reset(profile->name);
			vpmu_reset(&machine.pmu, &machine.profile, &machine_pmu_host, cpu);
			pmu_discover();
			ibs_discover();
			text[0] = 0;
			pmu_describe_registers(text, sizeof(text));
			assert_int_equal(machine.totals.writes, 0);
			rig_adopt();
			assert_describes(profile);

			/* As under KVM, CPUID implies freeze on PMI there, and the write faults. */
			bool refuses_freeze =
				!strcmp(profile->name, "intel-slow") || profile->traits & VPMU_KVM;

			assert_int_equal(machine.totals.caught_faults, refuses_freeze);
			assert_false(refuses_freeze && pmu_caps()->can_freeze);
		}
	}
}

TEST(the_records_name_what_was_found)
{
	char text[1000] = "";

	rig_boot("pebs4");
	pmu_log(0);
	assert_contains(console_text,
			"driver=intel version=5 gp=8 fixed=4 width=48 counters=0xf000000ff ");
	counter_program(pmu_caps()->counters + 2, 0x1234);
	pmu_describe_registers(text, sizeof(text));
	assert_contains(text, " global_control=0xf000000ff global_status=0x0 ");
	assert_contains(text, " gp2_select=0x1234 gp2=0x0 ");
	rig_boot("ibs");
	pmu_log(0);
	assert_contains(console_text, "driver=amd version=2 gp=6 fixed=0 ");
	assert_contains(console_text, " ibs=1");
}

static void boot_with(const char *profile, const char *oddity)
{
	rig_reset_with(profile, oddity);
	rig_adopt();
}

static void firmware_keeps(const char *profile, const char *oddity, uint64_t bits,
			   const char *options)
{
	char text[1000] = "";

	rig_reset_with(profile, oddity);

	struct vpmu before = machine.pmu;

	rig_adopt();
	assert_int_equal(pmu_caps()->firmware_owned, bits);
	rig_start(options);
	rig_run(2);
	sampling_stop();
	pmu_reset();
	assert_int_equal(stat_here(STAT_THROTTLES), 2);
	assert_int_equal(machine.pmu.running, bits);
	assert_int_equal(machine.pmu.fixed_control, before.fixed_control);
	for_each_bit(bit, bits) {
		unsigned slot =
			bit < FIXED_BIT_BASE ? bit : bit - FIXED_BIT_BASE + VPMU_GENERAL_MAX;

		assert_int_equal(machine.pmu.counters[slot].value - before.counters[slot].value,
				 machine.totals.instructions);
	}
	pmu_describe_registers(text, sizeof(text));
	assert_contains(text, bits & 1 ? " gp0=0x" : " fixed1=0x");
}

TEST(counters_that_firmware_owns_never_miss_an_event)
{
	firmware_keeps("intel", "firmware-counters", FIXED(1) | FIXED(2),
		       "rate=1000 counter=fixed event=instructions");
	assert_contains(rig_configure("counter=fixed"), "too few free counters");
	firmware_keeps("intel-v4", "firmware-general-counter", BIT(0), "rate=1000 counters=3");
	firmware_keeps("amd-v2", "firmware-general-counter", BIT(0), "rate=1000 counters=2");
	firmware_keeps("pebs2", "firmware-general-counter", BIT(0), "rate=1000 source=pebs");
}

TEST(firmware_may_own_every_counter)
{
	machine_reset("intel-v1");
	wrmsr(IA32_PERFEVTSEL0, EVTSEL_EN | EVTSEL_OS);
	wrmsr(IA32_PERFEVTSEL0 + 1, EVTSEL_EN | EVTSEL_OS);
	rig_adopt();
	pmu_reset();
	assert_contains(rig_configure(""), "firmware owns every counter");
	assert_int_equal(machine.pmu.running, 3);
}

TEST(leftovers_are_quieted_and_stale_status_is_cleared)
{
	boot_with("amd", "leftover-counter");
	assert_int_equal(pmu_caps()->leftovers, BIT(0));
	assert_describes(&machine.profile);

	machine_reset("intel");
	wrmsr(IA32_FIXED_CTR_CTRL, (FIXED_KERNEL | FIXED_INTERRUPT) << FIXED_FIELD_BITS);
	rig_adopt();
	assert_int_equal(pmu_caps()->leftovers, FIXED(1));
	assert_int_equal(machine.pmu.fixed_control, 0);

	boot_with("intel", "stale-status");
	assert_int_equal(machine.pmu.global_status, 0);
	boot_with("intel", "global-control-zero");
	assert_describes(&machine.profile);
}

TEST(an_absent_pmu_is_no_defect_and_one_that_does_not_count_is)
{
	rig_boot(NULL);
	assert_string_equal(pmu_unsupported(), "no core PMU");
	for_each_profile(profile) {
		boot_with(profile->name, "no-pmu");
		assert_string_equal(pmu_unsupported(), "no core PMU");
		boot_with(profile->name, "no-pmu-zeroes");
		assert_string_equal(pmu_unsupported(), "no core PMU");
		assert_string_equal(rig_configure("source=ibs-op"), "no IBS");
		boot_with(profile->name, "no-count");
		assert_contains(rig_configure(""), "does not count");
	}
	machine.timer.is_absent = true;
	assert_contains(rig_configure("source=timer"), "no HPET or PIT");
}

static bool fault(uint32_t msr, bool is_write, uint64_t *value)
{
	(void)value;
	return msr == faulting_msr && is_write == faults_on_write;
}

static void boot_faulting(const char *profile, uint32_t msr, bool on_write)
{
	machine_reset(profile);
	faulting_msr = msr;
	faults_on_write = on_write;
	machine.on_msr = fault;
	rig_adopt();
}

TEST(an_advertised_register_that_faults_is_a_named_defect)
{
	static const uint32_t read[] = {IA32_PERFEVTSEL0 + 3, IA32_FIXED_CTR_CTRL,
					IA32_PERF_GLOBAL_CTRL, IA32_PERF_GLOBAL_STATUS};
	static const uint32_t written[] = {IA32_PERFEVTSEL0, IA32_A_PMC0 + 1, IA32_FIXED_CTR0 + 2,
					   IA32_PERF_GLOBAL_CTRL, IA32_PERF_GLOBAL_OVF_CTRL};
	char text[1000] = "", name[32];

	for (unsigned i = 0; i < ARRAY_SIZE(written); i++) {
		boot_faulting("intel", written[i], true);
		text_format(name, sizeof(name), "WRMSR 0x%x faults", written[i]);
		assert_contains(pmu_unsupported(), name);
	}
	for (unsigned i = 0; i < ARRAY_SIZE(read); i++) {
		boot_faulting("intel", read[i], false);
		text_format(name, sizeof(name), "RDMSR 0x%x faults", read[i]);
		assert_contains(pmu_unsupported(), name);
	}
	pmu_describe_registers(text, sizeof(text));
	assert_contains(text, " global_status=fault");
}

TEST(an_optional_register_that_faults_costs_only_its_feature)
{
	static const uint32_t msrs[] = {IA32_PERF_CAPABILITIES, IA32_MISC_ENABLE, IA32_PEBS_ENABLE};

	for (unsigned i = 0; i < ARRAY_SIZE(msrs); i++) {
		boot_faulting("pebs4", msrs[i], false);
		assert_null(rig_configure(""));
		assert_string_equal(rig_configure("source=pebs"), "no PEBS");
	}
	boot_faulting("ibs", MSR_IBS_CTL, false);
	assert_null(rig_configure(""));
	assert_contains(rig_configure("source=ibs-fetch"), "no LVT entry");
}

static void patch(uint32_t leaf, uint32_t subleaf, struct cpuid *result)
{
	if (leaf == patched_leaf && !subleaf)
		*result = (struct cpuid){(result->eax & ~cleared.eax) | set.eax,
					 (result->ebx & ~cleared.ebx) | set.ebx,
					 (result->ecx & ~cleared.ecx) | set.ecx,
					 (result->edx & ~cleared.edx) | set.edx};
}

static void boot_patched(const char *profile, uint32_t leaf, struct cpuid without,
			 struct cpuid with)
{
	machine_reset(profile);
	patched_leaf = leaf;
	cleared = without;
	set = with;
	machine.on_cpuid = patch;
	rig_adopt();
}

#define REGISTERS(...) ((struct cpuid){__VA_ARGS__})
#define NOTHING REGISTERS(0)

TEST(only_what_cpuid_offers_is_used)
{
	boot_patched("intel", 0xa, NOTHING, REGISTERS(.ebx = BIT(EVENT_CYCLES)));
	assert_contains(rig_configure(""), "too few free counters");
	assert_contains(rig_configure("event=slots"), "does not offer that event");
	rig_start("event=instructions rate=1000");
	rig_run(1);
	assert_int_equal(stat_here(STAT_PMIS) - stat_here(STAT_PROBES), 4);

	boot_patched("pebs4", 0xa, NOTHING, REGISTERS(.ebx = BIT(EVENT_INSTRUCTIONS)));
	assert_contains(rig_configure("source=pebs"), "does not offer that event");
	boot_patched("pebs4", 1, REGISTERS(.ecx = BIT(2)), NOTHING);
	assert_string_equal(rig_configure("source=pebs"), "no PEBS");
	boot_patched("intel-v6", 0x23, REGISTERS(.eax = ~1U), NOTHING);
	assert_int_equal((uint32_t)pmu_caps()->offered, 0xff);
	boot_patched("intel", 0xa, REGISTERS(.eax = 0xff00), NOTHING);
	assert_string_equal(pmu_unsupported(), "no core PMU");
}

TEST(an_impossible_width_is_a_named_defect)
{
	boot_patched("intel", 0xa, REGISTERS(.eax = 0xff0000), NOTHING);
	assert_contains(pmu_unsupported(), "impossible counter width");
	boot_patched("intel", 0xa, NOTHING, REGISTERS(.edx = 64 << 5));
	assert_contains(pmu_unsupported(), "impossible counter width");
}

TEST(ibs_without_valid_flags_is_plain_fetch_and_op)
{
	boot_patched("ibs", 0x8000001b, REGISTERS(.eax = BIT(0)), NOTHING);
	assert_null(rig_configure("source=ibs-op,ibs-fetch"));
	assert_contains(rig_configure("source=ibs-op event=instructions"), "cannot count");
	assert_int_equal(ibs_round_period(SOURCE_IBS_OP, INT32_MAX), 0xffff0);
	boot_patched("ibs", 0x8000001b, REGISTERS(.eax = BIT(2)), NOTHING);
	assert_null(rig_configure("source=ibs-fetch"));
	assert_contains(rig_configure("source=ibs-op"), "lacks that unit");
}

static void boot_model(const char *profile, unsigned family, unsigned model)
{
	machine_reset(profile);
	machine.profile.family = family;
	machine.profile.model = model;
	rig_adopt();
}

/* Version 2 throughout, as under KVM, so that only the model can tell. */
TEST(errata_follow_the_model)
{
	enum {
		INSTRUCTIONS = BIT(ERRATUM_INSTRUCTIONS_OVERCOUNTED),
		BOTH = INSTRUCTIONS | BIT(ERRATUM_BRANCHES_OVERCOUNTED)
	};
	static const struct {
		unsigned family, model, floor, order, overcounted;
	} parts[] = {
		{6, 0x17, 2, UNMASK_EARLY, 0},                     /* Core 2 */
		{6, 0x2e, 32, UNMASK_EARLY, 0},                    /* Nehalem */
		{6, 0x3a, 2, UNMASK_EARLY, 0},                     /* Ivy Bridge */
		{6, 0x3f, 32, UNMASK_LAST, 0},                     /* Haswell */
		{6, 0x3d, 2, UNMASK_LAST, 0},                      /* Broadwell */
		{6, 0x55, 2, UNMASK_LAST, 0},                      /* Skylake */
		{6, 0x4d, 2, UNMASK_EARLY, BOTH},                  /* Silvermont */
		{6, 0x5f, 2, UNMASK_EARLY, BOTH},                  /* Goldmont */
		{6, 0x7a, 2, UNMASK_EARLY, BOTH},                  /* Goldmont Plus */
		{6, 0xbe, 2, UNMASK_BEFORE_RESTART, BOTH},         /* Alder Lake-N */
		{6, 0x86, 2, UNMASK_LAST, BOTH},                   /* Tremont */
		{6, 0xaf, 2, UNMASK_BEFORE_RESTART, BOTH},         /* Sierra Forest */
		{6, 0xdd, 2, UNMASK_BEFORE_RESTART, INSTRUCTIONS}, /* Clearwater Forest */
		{7, 0x3f, 2, UNMASK_EARLY, 0},
		{19, 0x01, 2, UNMASK_LAST, 0}, /* Diamond Rapids */
	};

	for (unsigned i = 0; i < ARRAY_SIZE(parts); i++) {
		boot_model("intel", parts[i].family, parts[i].model);
		assert_int_equal(pmu_caps()->period_floor, parts[i].floor);
		assert_int_equal(pmu_caps()->unmask_order, parts[i].order);
		assert_int_equal(pmu_caps()->errata & BOTH, parts[i].overcounted);
	}
}

TEST(family_15h_counts_cycles_on_three_counters_only)
{
	boot_model("amd", 0x15, 2);
	assert_null(rig_configure("counters=3"));
	assert_contains(rig_configure("counters=4"), "too few free counters");
	assert_null(rig_configure("counters=6 event=instructions"));
}

TEST(the_counter_that_tsx_holds_is_taken_back)
{
	boot_with("intel-v4", "tsx-counter");
	counter_program(pmu_caps()->counters + 3, select_for(EVENT_INSTRUCTIONS));
	machine_work(1000);
	assert_in_range(counter_read(pmu_caps()->counters + 3), 1000, 2000);
}

TEST(a_guest_on_alder_lake_gets_only_the_counters_that_cpuid_offers)
{
	boot_patched("alder-lake", 1, NOTHING, REGISTERS(.ecx = BIT(31)));
	assert_int_equal(pmu_caps()->offered, 0x70000003f);
	boot_faulting("alder-lake", IA32_PERFEVTSEL0 + 7, false);
	assert_int_equal(pmu_caps()->offered, 0xf0000007f);
	assert_null(pmu_unsupported());
}

TEST(nehalem_counts_on_bare_metal_after_its_magic_events)
{
	rig_boot("pebs1");
	counter_program(pmu_caps()->counters, select_for(EVENT_INSTRUCTIONS));
	machine_work(1000);
	assert_in_range(counter_read(pmu_caps()->counters), 1000, 2000);
}

TEST(sandy_bridge_has_pebs_only_with_the_microcode_that_linux_demands)
{
	static const struct {
		unsigned model, stepping, microcode;
		bool works;
	} parts[] = {
		{0x2a, 7, 0x28, true},  {0x2a, 7, 0x27, false},  {0x2a, 6, 0x28, false},
		{0x2d, 6, 0x618, true}, {0x2d, 7, 0x618, false}, {0x2d, 7, 0x70c, true},
	};

	for (unsigned i = 0; i < ARRAY_SIZE(parts); i++) {
		machine_reset("sandy-bridge");
		machine.profile.model = parts[i].model;
		machine.profile.stepping = parts[i].stepping;
		machine.profile.microcode = parts[i].microcode;
		rig_adopt();
		if (parts[i].works)
			assert_null(rig_configure("source=pebs"));
		else
			assert_contains(rig_configure("source=pebs"), "microcode");
	}
}

TEST(pebs_is_not_enabled_on_a_counter_that_lacks_or_refuses_it)
{
	boot_with("goldmont", "firmware-general-counter");
	assert_contains(rig_configure("source=pebs"), "no free counter");
	boot_with("haswell", "firmware-general-counter:counter=1");
	assert_contains(rig_configure("source=pebs"), "no free counter");
	assert_null(rig_configure("source=pebs event=branches"));
	boot_faulting("pebs4", IA32_DS_AREA, true);
	assert_contains(rig_configure("source=pebs"), "faults");
	boot_faulting("pebs4", IA32_PEBS_ENABLE, true);
	assert_string_equal(rig_configure("source=pebs"), "no PEBS");
}

TEST(precise_distribution_has_a_floor_on_two_counters)
{
	machine_reset("pebs4");
	rig_adopt();
	for (unsigned index = 0; index < 3; index++)
		assert_int_equal(
			pebs_round_period(&pmu_caps()->counters[index], EVENT_BRANCHES, 40) >= 128,
			index < 2);
}

TEST(precise_periods_keep_to_the_errata)
{
	static const struct {
		unsigned model, step, period;
		const char *options;
	} parts[] = {
		{0x3c, 0, 128, "source=pebs period=40"},
		{0x3c, 0, 1000, "source=pebs period=1000"},
		{0x3d, 64, 128, "source=pebs period=40"},
		{0x3d, 64, 960, "source=pebs period=1000"},
		{0x3d, 64, 1000, "source=pebs period=1000 event=branches"},
	};

	for (unsigned i = 0; i < ARRAY_SIZE(parts); i++) {
		machine_reset("haswell");
		machine.profile.model = parts[i].model;
		machine.profile.precise_step = parts[i].step;
		rig_adopt();
		rig_start(parts[i].options);
		rig_run(1);
		assert_in_range(samples_of(SOURCE_PEBS), 1, UINT32_MAX);
		assert_int_equal(-pebs_debug_store()->reset[pebs_counter(rig_config.event)->index] &
					 LOW_BITS(48),
				 parts[i].period);
	}
}
