#include "drivers/platform/rate.h"

#include "arch/x86/io.h"
#include "kernel/base.h"

/* The counter's step and the time that reading it takes may each cost one part in this many. */
#define PRECISION 8000
#define AGREEMENT 2500
#define ATTEMPTS 8
#define READS_PER_SAMPLE 4
/* More pauses in a row are the machine's usual pace. */
#define PAUSES_MAX 4
#define LAP_TURNS 500
#define TURNS_BETWEEN_SAMPLES 20000
#define CYCLES_PER_REST_TURN 32
#define CYCLES_MIN (1UL << 19)
#define CYCLES_MAX (1UL << 28)
/* The PIT wraps soonest, after 55 ms, which is longer than this at 1.3 GHz or more. */
#define CYCLES_AWAY (1UL << 26)

struct sample {
	uint32_t count;
	uint64_t tsc, doubt;
};

/* The quickest of a few reads, so that an SMI or the host's scheduler does not spoil it. */
static struct sample take_sample(uint32_t (*read)(void))
{
	struct sample best = {.doubt = UINT64_MAX};

	for (unsigned i = 0; i < READS_PER_SAMPLE; i++) {
		uint64_t before = rdtsc();
		uint32_t count = read();
		uint64_t doubt = (rdtsc() - before) / 2;

		if (doubt < best.doubt)
			best = (struct sample){count, before + doubt, doubt};
	}
	return best;
}

/*
 * Rests grow with the measurement, since only its first and last samples count and each read may be
 * an exit. A hypervisor that emulates ring 0 takes so long for all the turns that it looks like a
 * pause.
 */
static void rest_after(struct sample sample, uint64_t cycles_so_far)
{
	uint64_t wanted = MAX(TURNS_BETWEEN_SAMPLES, cycles_so_far / CYCLES_PER_REST_TURN);

	for (unsigned turns = 0; turns < wanted && rdtsc() - sample.tsc < CYCLES_MIN;
	     turns += LAP_TURNS)
		cpu_spin(LAP_TURNS);
}

static struct rate measure_once(uint32_t (*read)(void), unsigned bits)
{
	struct sample first = take_sample(read), last = first;
	struct rate rate = {0};
	unsigned pauses = 0;

	/* The count of turns bounds it even if the TSC stands still. */
	for (unsigned turn = 0; turn < CYCLES_MAX / TURNS_BETWEEN_SAMPLES; turn++) {
		struct sample previous = last;

		rest_after(last, rate.cycles);
		last = take_sample(read);
		/* The counter may have wrapped any number of times while the CPU was away. */
		pauses = last.tsc - previous.tsc >= CYCLES_AWAY ? pauses + 1 : 0;
		if (pauses && pauses <= PAUSES_MAX) {
			first = last;
			rate = (struct rate){0};
			continue;
		}
		rate.ticks += (last.count - previous.count) & LOW_BITS(bits);
		rate.cycles = last.tsc - first.tsc;

		bool is_precise = rate.ticks >= PRECISION &&
				  rate.cycles / PRECISION >= first.doubt + last.doubt;

		if (rate.cycles >= CYCLES_MAX ||
		    (rate.cycles >= CYCLES_MIN && (is_precise || !rate.ticks)))
			break;
	}
	return rate.ticks && rate.cycles ? rate : (struct rate){0};
}

static bool agree(struct rate a, struct rate b)
{
	unsigned __int128 left = (unsigned __int128)a.ticks * b.cycles;
	unsigned __int128 right = (unsigned __int128)b.ticks * a.cycles;

	return left && DISTANCE(left, right) * AGREEMENT <= left;
}

struct rate rate_measure(uint32_t (*read)(void), unsigned bits)
{
	struct rate rate = measure_once(read, bits);

	for (unsigned attempt = 1; attempt < ATTEMPTS && !rate.is_steady; attempt++) {
		struct rate previous = rate;

		rate = measure_once(read, bits);
		rate.is_steady = agree(previous, rate);
	}
	return rate;
}
