/* Every source on every profile that has it: what it samples, and what a sample costs. */
#include "drivers/apic/lapic.h"
#include "drivers/pmu/ibs.h"
#include "drivers/pmu/intel.h"
#include "drivers/pmu/pebs.h"
#include "drivers/pmu/pmi_probe.h"
#include "kernel/clock.h"
#include "kernel/samples.h"
#include "tests/unit/host/session.h"
#include "tests/unit/unit.h"

static void assert_healthy(void)
{
	if (stat_here(STAT_STALLS) || stat_here(STAT_UNCLAIMED))
		fail_msg("%s: %lu stalls and %lu unclaimed NMIs", machine.profile.name,
			 stat_here(STAT_STALLS), stat_here(STAT_UNCLAIMED));
}

static uint64_t samples_of(enum source_kind kind)
{
	return stat_here(STAT_SAMPLES + kind);
}

static void samples_each_period(const char *profile, const char *choice)
{
	char options[100];

	text_format(options, sizeof(options), "period=64000 %s", choice);
	session_boot(profile);
	if (session_configure(options))
		return;
	session_begin();
	machine.totals.instructions = 0;
	session_run(1);

	uint64_t periods = machine.totals.instructions / 64000;

	sampling_stop();
	assert_healthy();
	for_each_bit(kind, session_config.sources) {
		unsigned counters = kind == SOURCE_PMU ? session_config.counters : 1;

		if (kind != SOURCE_IBS_FETCH || !ibs_caps()->has_zen3_errata)
			assert_in_range(samples_of(kind), (periods - 1) * counters,
					(periods + 2) * counters);
	}
	assert_int_equal(vpmu_horizon(&machine.pmu), VPMU_NEVER);
}

static const char *const choices[] = {
	"",
	"event=instructions",
	"counter=fixed",
	"counters=2",
	"counters=4",
	"delivery=irq",
	"delivery=irq counters=2",
	"source=pebs",
	"source=pebs batch=7",
	"source=pmu,pebs",
	"source=pebs delivery=irq",
	"source=ibs-op",
	"source=ibs-op event=instructions raw=on",
	"source=ibs-op,pmu delivery=irq",
	"source=pmu,ibs-op",
	"source=ibs-op,ibs-fetch",
};

TEST(every_source_samples_once_a_period_and_stops_cleanly)
{
	for_each_profile(profile) {
		session_boot(profile->name);
		assert_null(session_configure(""));
		assert_int_equal(!session_configure("source=pebs"), profile->pebs_format != 0);
		assert_int_equal(!session_configure("source=ibs-op"),
				 !!(profile->traits & VPMU_IBS));
		for (unsigned i = 0; i < ARRAY_SIZE(choices); i++)
			samples_each_period(profile->name, choices[i]);
	}
}

/* Periods below, at and above the length of the handler. */
TEST(no_period_stalls_a_storm_or_passes_the_limit)
{
	static const unsigned periods[] = {2, 7, 11, 19, 33, 47, 61, 85, 130, 400};
	char options[100];

	for_each_profile(profile) {
		for (unsigned i = 0; i < ARRAY_SIZE(choices) * ARRAY_SIZE(periods); i++) {
			text_format(options, sizeof(options), "hz=2000 rate=20000 period=%u %s",
				    periods[i % ARRAY_SIZE(periods)],
				    choices[i / ARRAY_SIZE(periods)]);
			if (i % ARRAY_SIZE(periods) == 0)
				session_boot(profile->name);
			if (session_configure(options))
				continue;

			uint64_t throttles = stat_here(STAT_THROTTLES);

			session_begin();
			machine.totals.nmis = machine.totals.vectors = 0;
			session_run(2);
			assert_in_range(machine.totals.nmis + machine.totals.vectors, 1,
					3 * 10 + 4);
			sampling_stop();
			if (stat_here(STAT_THROTTLES) - throttles < 2 || stat_here(STAT_STALLS) ||
			    stat_here(STAT_UNCLAIMED))
				fail_msg("%s %s: %lu throttles, %lu stalls, %lu unclaimed",
					 profile->name, options,
					 stat_here(STAT_THROTTLES) - throttles,
					 stat_here(STAT_STALLS), stat_here(STAT_UNCLAIMED));
		}
	}
}

static uint64_t accesses_per_pmi(const char *profile, const char *options)
{
	session_boot(profile);
	session_start(options);
	machine.totals = (struct machine_totals){0};
	machine_work(20000);
	assert_in_range(machine.totals.nmis, 50, 130);
	assert_int_equal(machine.totals.accesses % machine.totals.nmis, 0);
	return machine.totals.accesses / machine.totals.nmis;
}

TEST(a_pmi_takes_the_fewest_hardware_accesses_that_are_correct)
{
	for_each_profile(profile) {
		unsigned accesses = 2 + (profile->vendor == VPMU_INTEL) + (profile->version >= 2);

		assert_int_equal(accesses_per_pmi(profile->name, "period=200"), accesses);
		if (profile->traits & VPMU_IBS)
			assert_int_equal(
				accesses_per_pmi(profile->name, "period=256 source=ibs-op"), 4);
	}
	assert_int_equal(accesses_per_pmi("ibs", "period=256 source=ibs-fetch"), 3);
	assert_int_equal(accesses_per_pmi("ibs-17h", "period=256 source=ibs-fetch"), 4);
}

TEST(x2apic_mode_costs_the_same)
{
	uintptr_t base = lapic_base;

	lapic_base = 0;

	uint64_t accesses = accesses_per_pmi("intel", "period=200");

	lapic_base = base;
	assert_int_equal(accesses, 4);
}

TEST(a_held_ibs_unit_costs_a_foreign_nmi_no_access)
{
	session_boot("ibs");
	session_start("source=ibs-op,ibs-fetch rate=1000");
	machine_work(MILLISECONDS(1));
	machine.totals.accesses = 0;
	machine_raise_foreign_nmi();
	machine_work(1);
	assert_int_equal(machine.totals.accesses, 0);
	assert_int_equal(stat_here(STAT_UNCLAIMED), 1);
}

static void storm_with(const char *profile, const char *fault, const char *options)
{
	session_reset_with(profile, fault);
	session_adopt();
	session_start(options);
	session_run(10);
	sampling_stop();
}

TEST(sampling_adapts_to_how_the_machine_really_masks)
{
	static const char *const machines[][2] = {
		{"intel", "lvt-not-masked"},  {"intel-v1", "lvt-not-masked"},
		{"amd", "lvt-masked-on-amd"}, {"amd-v2", "lvt-masked-on-amd"},
		{"intel-v3", "early-unmask"}, {"intel", "cond-changed"},
		{"amd", "late-nmi"},          {"amd", "long-skid"}};

	for (unsigned i = 0; i < 2 * ARRAY_SIZE(machines); i++) {
		storm_with(machines[i / 2][0], machines[i / 2][1],
			   i % 2 ? "rate=10000 counters=2" : "rate=10000");
		assert_healthy();
		assert_int_equal(stat_here(STAT_THROTTLES), 10);
	}
}

TEST(a_status_bit_that_is_no_evidence_hides_no_foreign_nmi)
{
	session_reset_with("intel", "cond-changed");
	session_adopt();
	session_start("period=1000000");
	machine_raise_foreign_nmi();
	machine_work(1);
	assert_int_equal(stat_here(STAT_UNCLAIMED), 1);
}

TEST(a_machine_whose_pmis_never_come_stalls_in_each_window_and_does_not_hang)
{
	storm_with("intel", "pmi-lost", "");
	assert_int_equal(stat_here(STAT_STALLS), 10);
	assert_int_equal(pmi_probe_count(), 0);
}

TEST(the_probe_finds_the_latency_once)
{
	struct distribution latencies = {0};

	session_boot("amd");
	machine.profile.latency = 900;
	pmi_probe_latencies(5, &latencies);
	assert_int_equal(latencies.count, 5);
	assert_in_range(latencies.least, 900, 950);
	pmi_probe_latency();

	unsigned taken = pmi_probe_count();

	pmi_probe_latency();
	assert_int_equal(pmi_probe_count(), taken);
	assert_int_equal(machine.totals.signals, taken);
	assert_in_range(pmi_behaviour()->latency, 900, 950);
}

TEST(ibs_periods_are_rounded_to_what_the_unit_can_count)
{
	session_boot("ibs");
	assert_int_equal(ibs_round_period(SOURCE_IBS_OP, 2), 0x90);
	assert_int_equal(ibs_round_period(SOURCE_IBS_FETCH, 2), 0x10);
	assert_int_equal(ibs_round_period(SOURCE_IBS_OP, INT32_MAX), 0x7fffff0);
	assert_int_equal(ibs_round_period(SOURCE_IBS_FETCH, INT32_MAX), 0xffff0);
	session_start("source=ibs-op period=0x123456f");
	assert_int_equal(vpmu_horizon(&machine.pmu), 0x1234560);
}

static uint64_t op_data, op_data3;

static bool fill_op_data(uint32_t msr, bool is_write, uint64_t *value)
{
	if (!is_write && msr >= MSR_IBS_OP_RIP && msr <= MSR_IBS_OP_DATA3)
		*value = (uint64_t[]){0xabc, op_data, 0x22, op_data3}[msr - MSR_IBS_OP_RIP];
	return false;
}

static struct sample first_sample(const char *profile, const char *options,
				  struct raw_registers *raw)
{
	struct sample_reader reader = {0};
	struct sample sample;

	session_boot(profile);
	machine.on_msr = fill_op_data;
	session_start(options);
	machine_work(20000);
	assert_true(sample_read(&reader, &sample, raw));
	return sample;
}

static uint64_t raw_value(const struct raw_registers *raw, uint32_t msr)
{
	for (unsigned i = 0; i < raw->count; i++)
		if (raw->msr[i] == msr)
			return raw->value[i];
	machine_fail("the sample lacks MSR 0x%x", msr);
}

TEST(an_ibs_sample_has_the_units_address_unless_that_is_invalid)
{
	struct raw_registers raw;

	op_data = 0;
	assert_int_equal(first_sample("ibs", "source=ibs-op", &raw).rip, 0xabc);
	assert_int_equal(raw.count, 0);
	op_data = IBS_OP_DATA_RIP_INVALID;
	assert_in_range(first_sample("ibs", "source=ibs-op", NULL).rip, MACHINE_RIP, UINT32_MAX);

	struct sample sample = first_sample("ibs", "source=ibs-fetch raw=on period=1000", &raw);

	assert_int_equal(raw_value(&raw, MSR_IBS_FETCH_LINEAR), sample.rip);
	assert_true(raw_value(&raw, MSR_IBS_FETCH_CONTROL) & IBS_FETCH_VALID);
	assert_int_equal(sample.weight, 992);
}

TEST(erratum_1293_drops_only_what_is_unreliable)
{
	const uint64_t l2_miss = BIT(20), prefetch = BIT(21);
	struct raw_registers raw;

	for (unsigned i = 0; i < 4; i++) {
		op_data3 = l2_miss | (i & 1 ? prefetch : 0);
		first_sample(i & 2 ? "ibs-19h" : "ibs", "source=ibs-op raw=on", &raw);
		assert_int_equal(raw_value(&raw, MSR_IBS_OP_DATA2), i == 3 ? 0 : 0x22);
		assert_int_equal(raw_value(&raw, MSR_IBS_OP_DATA3), i == 3 ? prefetch : op_data3);
	}
}

TEST(erratum_1197_samples_are_dropped_and_still_charged)
{
	struct sample_reader reader = {0};
	struct sample sample;

	session_boot("ibs-19h");
	session_start("source=ibs-fetch");
	machine.totals.signals = 0;
	session_run(1);
	assert_int_equal(machine.totals.signals, 400);
	assert_in_range(samples_of(SOURCE_IBS_FETCH), 350, 395);
	while (sample_read(&reader, &sample, NULL))
		assert_int_not_equal(sample.rip, 0);
}

TEST(fetch_keeps_its_period_where_it_needs_an_enable_edge)
{
	samples_each_period("ibs-17h", "source=ibs-fetch");
	assert_int_equal(samples_of(SOURCE_IBS_FETCH), 62);
}

static bool complete_a_sample_before_the_stop(const struct step *step)
{
	if (step->number != MSR_IBS_OP_CONTROL || strcmp(step->name, "wrmsr") != 0)
		return false;
	machine.on_step = NULL;
	vpmu_retire(&machine.pmu, &(struct vpmu_run){.instructions = vpmu_horizon(&machine.pmu)});
	return false;
}

TEST(the_nmi_of_a_sample_that_a_stop_erased_is_accounted_for_and_no_later_one)
{
	session_boot("ibs");
	session_start("source=ibs-op period=100000");
	machine.on_step = complete_a_sample_before_the_stop;
	sampling_stop();
	assert_string_equal(session_expect(RECORD_SWALLOWED).name, "own-echo");
	session_begin();
	sampling_stop();
	machine_raise_foreign_nmi();
	machine_work(1);
	session_expect(RECORD_UNCLAIMED);
}

TEST(each_pebs_format_gives_the_best_address_and_time_that_it_has)
{
	for_each_profile(profile) {
		if (!profile->pebs_format)
			continue;
		session_boot(profile->name);
		session_start("source=pebs batch=8 period=1000");

		uint64_t ip = MACHINE_RIP + machine.steps + 3, start = machine.tsc;
		struct sample_reader reader = samples_from_now();
		struct sample sample;

		machine.totals.nmis = 0;
		machine_work(1500);

		struct pebs_record record = pebs_decode(pebs_debug_store()->base);

		assert_int_equal(record.size, pebs_debug_store()->index - pebs_debug_store()->base);
		machine_work(7000);
		assert_int_equal(machine.totals.nmis, 1);
		assert_int_equal(samples_of(SOURCE_PEBS), 8);
		assert_true(sample_read(&reader, &sample, NULL));
		assert_int_equal(sample.rip, ip + (profile->pebs_format == 1));
		assert_int_equal((sample.tsc - start + 500) / 1000,
				 profile->pebs_format >= 3 ? 1 : 8);
		assert_int_equal(!session_configure("source=pebs event=branches"),
				 profile->pebs_format >= 4);
	}
}

TEST(a_full_pebs_buffer_is_counted_and_sampling_goes_on)
{
	session_boot("pebs4");
	session_start("source=pebs delivery=irq period=100");
	irq_disable();
	machine_work(2UL * PEBS_CAPACITY * 100);
	irq_enable();
	machine_work(1);
	assert_int_equal(stat_here(STAT_FULL_BUFFERS), 1);
	assert_in_range(samples_of(SOURCE_PEBS), PEBS_CAPACITY, PEBS_CAPACITY + 1);
	machine_work(1000);
	assert_in_range(samples_of(SOURCE_PEBS), PEBS_CAPACITY + 10, PEBS_CAPACITY + 20);
}
