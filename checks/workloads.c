#include "checks/workloads.h"

#include "checks/runner/check.h"
#include "checks/sampling.h"
#include "kernel/event_log.h"
#include "kernel/samples.h"
#include "kernel/symbols.h"

#define TURNS_PER_LAP 128
/* The length of a free round varies, so that no period can keep step with it. */
#define ROUND_NS MICROSECONDS(300)

/* Each part is the same loop, so its share of the turns is its share of any event. */
#define WORKLOAD(name)                                              \
	static __attribute__((noipa)) uint64_t name(uint64_t until) \
	{                                                           \
		uint64_t laps = 0;                                  \
                                                                    \
		for (; rdtsc() < until; laps++)                     \
			cpu_spin(TURNS_PER_LAP);                    \
		return laps * TURNS_PER_LAP;                        \
	}

WORKLOAD(workload_half)
WORKLOAD(workload_interrupts_off)
WORKLOAD(workload_quarter)
WORKLOAD(workload_tenth)

static const struct {
	uint64_t (*run)(uint64_t until);
	unsigned ends_at; /* In percent of a round. */
} parts[PART_COUNT] = {
	[PART_HALF] = {workload_half, 50},
	[PART_INTERRUPTS_OFF] = {workload_interrupts_off, 65},
	[PART_QUARTER] = {workload_quarter, 90},
	[PART_TENTH] = {workload_tenth, 100},
};

static struct profile_line *line_for(struct profile *profile, uintptr_t address)
{
	uintptr_t offset;
	const char *function = symbol_at(address, &offset);

	for (unsigned i = 0; i < profile->line_count; i++)
		if (profile->lines[i].function == function)
			return &profile->lines[i];
	if (profile->line_count < PROFILE_FUNCTIONS_MAX)
		profile->lines[profile->line_count++].function = function;
	else
		profile->lines[PROFILE_FUNCTIONS_MAX - 1].function = "(others)";
	return &profile->lines[profile->line_count - 1];
}

/* Bounded, because reading is itself sampled, and a short period could keep it going. */
static void gather(struct profile *profile, struct sample_reader *reader)
{
	uint64_t end = samples_from_now().next, last_rip = 0;
	struct profile_line *line = NULL;

	for (struct sample sample; reader->next < end && sample_read(reader, &sample, NULL);) {
		if (!line || sample.rip != last_rip)
			line = line_for(profile, sample.rip);
		last_rip = sample.rip;
		line->samples++;
		line->weight += sample.weight;
		profile->samples++;
		profile->weight += sample.weight;
	}
}

static void run_round(struct profile *profile, struct sample_reader *reader, uint64_t start,
		      uint64_t length)
{
	for (unsigned part = 0; part < PART_COUNT; part++) {
		if (part == PART_INTERRUPTS_OFF)
			irq_disable();

		uint64_t turns = parts[part].run(start + length * parts[part].ends_at / 100);

		irq_enable();
		profile->lines[part].turns += turns;
		profile->turns += turns;
		gather(profile, reader);
	}
}

/* A long profile must not look like a hang. No check's is that long. */
static void show_life(uint64_t done, uint64_t length)
{
	static bool is_printing;

	if (done / clock_hz() != (done + length) / clock_hz()) {
		event_log_heartbeat();
		is_printing = true;
	}
	if (is_printing)
		is_printing = !console_pump();
}

void profile_take(struct profile *profile, const struct sampling_config *config,
		  enum workload workload, uint64_t ns)
{
	uint64_t tick = clock_hz() / config->hz, round = ns_to_cycles(ROUND_NS);
	struct sample_reader reader = samples_from_now();

	*profile = (struct profile){0};
	for (unsigned part = 0; part < PART_COUNT; part++)
		line_for(profile, (uintptr_t)parts[part].run);
	sampling_start(config);

	uint64_t nmis = stat_here(STAT_NMIS);

	/* Rounds are counted, not the clock, so a CPU that loses its core still does its work. */
	for (uint64_t done = 0, wanted = ns_to_cycles(ns), length; done < wanted; done += length) {
		uint64_t last_tick = sampling_last_tick(), start = rdtsc();

		length = workload == WORKLOAD_LOCKSTEP ? tick : round / 2 + check_random(round);
		if (workload == WORKLOAD_LOCKSTEP && start > last_tick)
			start -= (start - last_tick) % tick;
		run_round(profile, &reader, start, length);
		cpu_relax();
		if (this_cpu_index() == 0)
			show_life(done, length);
	}
	sampling_stop();
	gather(profile, &reader);
	profile->overwritten = reader.overwritten;
	profile->nmis = stat_here(STAT_NMIS) - nmis;
}

static unsigned share_of(uint64_t part, uint64_t whole)
{
	/* Scaled down together, so that the product fits after any duration. */
	uint64_t scale = (whole >> 48) + 1;

	return whole ? part / scale * 100 * PERCENT / (whole / scale) : 0;
}

unsigned profile_share(const struct profile *profile, unsigned line)
{
	return share_of(profile->lines[line].weight, profile->weight);
}

unsigned profile_true_share(const struct profile *profile, unsigned line)
{
	return share_of(profile->lines[line].turns, profile->turns);
}

unsigned profile_error(const struct profile *profile)
{
	unsigned worst = 0;

	for (unsigned part = 0; part < PART_COUNT; part++)
		worst = MAX(worst, DISTANCE(profile_share(profile, part),
					    profile_true_share(profile, part)));
	return worst;
}
