/*
 * PerfMonV2 handlers that make their accesses and nothing else. `make bench` runs them under KVM,
 * whose own work is then all that they cost.
 */
#include "arch/x86/io.h"
#include "kernel/distribution.h"
#include "tests/probe/probe.h"

#define MSR_F15H_PERF_CTL(n) (0xc0010200 + 2 * (n))
#define MSR_F15H_PERF_CTR(n) (0xc0010201 + 2 * (n))
#define MSR_AMD64_PERF_CNTR_GLOBAL_STATUS 0xc0000300
#define MSR_AMD64_PERF_CNTR_GLOBAL_CTL 0xc0000301
#define MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_CLR 0xc0000302
/* Cycles in all rings, with an interrupt */
#define SELECT 0x530076
#define WIDTH 48
#define RELOAD (-20011 & LOW_BITS(WIDTH))
#define SEVERAL 4
#define ROUNDS 256
#define LAP_TURNS 128

static unsigned overflows;

/*
 * The fewest accesses: one read as evidence, and a reload for each counter. The counters run on, so
 * they share an NMI only while the writes follow each other within the skid.
 */
static inline void serve_running(unsigned counters)
{
	if (rdpmc(0) & BIT(WIDTH - 1))
		return;
#pragma GCC unroll 4
	for (unsigned i = 0; i < counters; i++)
		wrmsr(MSR_F15H_PERF_CTR(i), RELOAD);
	overflows += counters;
}

static void serve_one(const struct interrupt_frame *frame)
{
	(void)frame;
	serve_running(1);
}

static void serve_several(const struct interrupt_frame *frame)
{
	(void)frame;
	serve_running(SEVERAL);
}

/* The accesses that pmicheck makes for several counters. */
static void serve_halted(const struct interrupt_frame *frame)
{
	(void)frame;
	wrmsr(MSR_AMD64_PERF_CNTR_GLOBAL_CTL, 0);

	uint64_t status = rdmsr(MSR_AMD64_PERF_CNTR_GLOBAL_STATUS);

	wrmsr(MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_CLR, status);
	for (unsigned i = 0; i < SEVERAL; i++)
		if (status & BIT(i))
			wrmsr(MSR_F15H_PERF_CTR(i), RELOAD);
	overflows += count_bits(status);
	wrmsr(MSR_AMD64_PERF_CNTR_GLOBAL_CTL, LOW_BITS(SEVERAL));
}

/* A round is one overflow of each counter. Its cost is what its NMIs add to the laps of a loop. */
static void measure(const char *name, unsigned counters,
		    void (*serve)(const struct interrupt_frame *frame))
{
	static struct distribution costs;
	uint64_t deadline = deadline_in(PROBE_TIMEOUT), lap = UINT64_MAX, cost = 0;

	costs = (struct distribution){0};
	overflows = probe_nmis = 0;
	probe_on_nmi = serve;
	lapic_write(APIC_LVTPC, LVT_NMI);
	wrmsr(MSR_AMD64_PERF_CNTR_GLOBAL_CTL, 0);
	wrmsr(MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_CLR, LOW_BITS(SEVERAL));
	for (unsigned i = 0; i < counters; i++) {
		wrmsr(MSR_F15H_PERF_CTR(i), RELOAD);
		wrmsr(MSR_F15H_PERF_CTL(i), SELECT);
	}
	wrmsr(MSR_AMD64_PERF_CNTR_GLOBAL_CTL, LOW_BITS(counters));
	for (uint64_t last = rdtsc(), nmis = 0; costs.count < ROUNDS && last < deadline;) {
		uint64_t nmis_before = nmis, rounds, now;

		cpu_spin(LAP_TURNS);
		do {
			nmis = shared_read(probe_nmis);
			rounds = shared_read(overflows) / counters;
			now = rdtsc();
		} while (nmis != shared_read(probe_nmis));
		lap = MIN(lap, now - last);
		if (nmis != nmis_before) {
			cost += now - last - lap;
		} else if (rounds > costs.count) {
			distribution_add(&costs, cost);
			cost = 0;
		}
		last = now;
	}
	for (unsigned i = 0; i < counters; i++)
		wrmsr(MSR_F15H_PERF_CTL(i), 0);
	probe_record("floor", "name=%s rounds=%lu nmis=%u median=%lu", name, costs.count,
		     probe_nmis, distribution_percentile(&costs, 50));
}

PROBE(floors)
{
	measure("one", 1, serve_one);
	measure("halted", SEVERAL, serve_halted);
	measure("running", SEVERAL, serve_several);
}
