/* mode=profile: a flat profile of the built-in workloads, beside their true shares. */
#include "drivers/pmu/lbr_source.h"
#include "harness/fixtures/workloads.h"
#include "kernel/symbols.h"
#include "modes/liveness.h"
#include "modes/modes.h"
#include "modes/tick_watchdog.h"

#define HOTTEST_BRANCHES 16
/* A stack is up to a hundred register reads, so by default it is taken less often than a sample. */
#define BRANCH_PERIOD_FACTOR 4

static void record_lines(const struct profile *profile)
{
	uint64_t unprinted = LOW_BITS(profile->line_count);

	while (unprinted) {
		unsigned best = __builtin_ctzll(unprinted);

		for_each_bit(line, unprinted)
			if (profile->lines[line].weight > profile->lines[best].weight)
				best = line;
		unprinted &= ~BIT(best);
		CHECK_RECORD(profile, .cpu = this_cpu_index(),
			     .function = profile->lines[best].function,
			     .samples = profile->lines[best].samples,
			     .share = profile_share(profile, best),
			     .truth = profile_true_share(profile, best));
	}
}

static void name_address(uint64_t address, char *text, size_t size)
{
	uintptr_t offset;
	const char *function = symbol_at(address, &offset);

	if (*function == '?')
		text_format(text, size, "0x%lx", address);
	else
		text_format(text, size, "%s+0x%lx", function, offset);
}

/* Lines of one weight are in the order of the table. */
static bool is_hotter(const struct branch_line *line, const struct branch_line *other)
{
	return line->weight > other->weight || (line->weight == other->weight && line < other);
}

/* The hottest after that one, which may be NULL. */
static const struct branch_line *next_hottest(const struct branch_profile *profile,
					      const struct branch_line *last)
{
	const struct branch_line *best = NULL;

	for (const struct branch_line *line = profile->lines; line < profile->lines + BRANCH_LINES;
	     line++)
		if (line->records && (!last || is_hotter(last, line)) &&
		    (!best || is_hotter(line, best)))
			best = line;
	return best;
}

static void record_branches(const struct branch_profile *profile)
{
	const struct branch_line *line = NULL;
	char from[80], to[80];

	for (unsigned i = 0; i < HOTTEST_BRANCHES && (line = next_hottest(profile, line)); i++) {
		name_address(line->from, from, sizeof(from));
		name_address(line->to, to, sizeof(to));
		CHECK_RECORD(profile_branch, .cpu = this_cpu_index(), .from = from, .to = to,
			     .records = line->records, .mispredicted = line->mispredicted,
			     .share = share_of(line->weight, profile->weight));
	}
	CHECK_RECORD(profile_branch_total, .cpu = this_cpu_index(), .stacks = profile->stacks,
		     .records = profile->records, .unplaced = profile->unplaced);
	/* The first may have overflowed before the records started. */
	if (profile->pmis > 1)
		EXPECT_AT_LEAST("branch records that PMIs froze", profile->records, 1);
}

static void profile(void)
{
	const struct options *options = check_options();
	struct sampling_config config;
	struct profile taken;
	char sources[48];

	if (!mode_choose_sampling(&config))
		return;
	if (!config.sources) {
		check_skip("no CPU has a source");
		return;
	}
	/*
	 * A throttled profile sees only a part of each tick, so the default stays under the rate.
	 */
	if (!config.period)
		config.period = 2 * count_bits(config.sources) * config.counters *
				(config.sources == BIT(SOURCE_TIMER) ? SECONDS(1) : clock_hz()) /
				config.rate * (config.branches ? BRANCH_PERIOD_FACTOR : 1);

	struct progress start = progress_so_far();

	tick_watchdog_begin();
	profile_run(&taken, &config, options->workload, MILLISECONDS(options->duration_ms));
	record_lines(&taken);
	mode_describe_sources(&config, sources, sizeof(sources));
	CHECK_RECORD(profile_total, .cpu = this_cpu_index(), .source = sources,
		     .samples = taken.samples, .overwritten = taken.overwritten, .nmis = taken.nmis,
		     .error = profile_error(&taken));
	if (config.branches)
		record_branches(lbr_source_finish());
	expect_samples(&config, &start);
	tick_watchdog_end();
}

const struct check profile_mode = {"profile", profile, all_describe_registers, .is_mode = true};
