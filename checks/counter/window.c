#include "checks/counter/window.h"

/* The three moves before the closing write. */
#define CLOSING_INSTRUCTIONS 3
/*
 * What one VM exit, IRET or host interrupt may add where counts are not exact: AMD counts the VM
 * entry, and Intel's erratum SRF7 adds about half a dozen.
 */
#define EVENTS_PER_DISTURBANCE 8
/* A host that interrupted more often would leave its guest no time. */
#define EVENTS_BETWEEN_INTERRUPTS 2048
/* No manual says at which instruction a write to AMD's controls takes effect. */
#define UNSHARP_EDGE 4
/* No core retires more in a cycle, has more slots, or runs that much faster than its TSC. */
#define WIDEST_CORE 16
#define FASTEST_CORE 16
/* On a general counter, reference cycles may be those of a 19.2 MHz crystal, under a core at 6 GHz.
 */
#define INSTRUCTIONS_PER_REFERENCE_CYCLE 4096

const char *const work_names[WORK_COUNT] = {
	"a plain loop", "branches of every kind", "IRET", "CPUID", "RDMSR", "RDPMC", "WRMSR"};

/* In one turn, the loop's own DEC and JNZ included. */
static const struct {
	uint8_t instructions, branches;
} per_turn[WORK_COUNT] = {
	[WORK_PLAIN] = {4, 1}, [WORK_BRANCHES] = {10, 6}, [WORK_IRET] = {12, 1},
	[WORK_CPUID] = {4, 1}, [WORK_RDMSR] = {4, 1},     [WORK_RDPMC] = {4, 1},
	[WORK_WRMSR] = {4, 1},
};

struct window window_by_select(const struct counter *counter, uint64_t select)
{
	return (struct window){
		.open = {counter->select_msr, counter_control_value(counter, select)},
		.close = {counter->select_msr,
			  counter_control_value(counter, select & ~SELECT_ENABLE)},
		.turns = WINDOW_TURNS,
	};
}

struct window window_by_global_control(uint64_t counter_bits)
{
	const struct pmu *pmu = pmu_caps();
	struct window window = {
		.open = {pmu->control_msr, pmu->enable_mask},
		.close = {pmu->control_msr, pmu->enable_mask & ~counter_bits},
		.turns = WINDOW_TURNS,
	};

	wrmsr(window.close.msr, window.close.value);
	return window;
}

struct window window_on(const struct counter *counter, uint64_t select)
{
	if (!pmu_caps()->control_msr)
		return window_by_select(counter, select);

	struct window window = window_by_global_control(counter->bit);

	counter_program(counter, select);
	return window;
}

/* One block, so that the compiler can put nothing between the writes. */
#define RUN(body)                                                                    \
	asm volatile("wrmsr\n"                                                       \
		     "1:\t" body "\n\t"                                              \
		     "dec %[turns]\n\t"                                              \
		     "jnz 1b\n\t"                                                    \
		     "mov %[msr], %%ecx\n\t"                                         \
		     "mov %[low], %%eax\n\t"                                         \
		     "mov %[high], %%edx\n\t"                                        \
		     "wrmsr"                                                         \
		     : [turns] "+&r"(turns), "+&c"(msr), "+&a"(low), "+&d"(high)     \
		     : [msr] "r"(window->close.msr), [low] "r"((uint32_t)close),     \
		       [high] "r"((uint32_t)(close >> 32)), [index] "r"(rdpmc_index) \
		     : "rbx", "cc", "memory")

static void run(const struct window *window)
{
	uint64_t turns = window->turns, close = window->close.value;
	uint32_t msr = window->open.msr, low = window->open.value, high = window->open.value >> 32;
	uint32_t rdpmc_index = pmu_caps()->counters[0].rdpmc_index;

	switch (window->work) {
	case WORK_BRANCHES:
		RUN("call 2f; jmp 3f; 2: ret; 3: lea 4f(%%rip), %%rax; jmp *%%rax; "
		    "4: test %%rax, %%rax; jz 5f; nop; 5:");
		break;
	case WORK_IRET:
		RUN("mov %%rsp, %%rdx; mov %%ss, %%eax; push %%rax; push %%rdx; pushf; "
		    "mov %%cs, %%eax; push %%rax; lea 2f(%%rip), %%rax; push %%rax; iretq; 2:");
		break;
	case WORK_CPUID:
		RUN("xor %%eax, %%eax; cpuid");
		break;
	case WORK_RDMSR:
		RUN("nop; rdmsr");
		break;
	case WORK_RDPMC:
		RUN("mov %[index], %%ecx; rdpmc");
		break;
	case WORK_WRMSR:
		RUN("nop; wrmsr");
		break;
	default:
		RUN("nop; nop");
	}
}

static uint64_t smi_count(void)
{
	return pmu_caps()->counts_smis ? rdmsr(MSR_SMI_COUNT) : 0;
}

void window_run(struct window *window)
{
	bool were_enabled = irq_disable();
	uint64_t smis = smi_count(), start = rdtsc();

	run(window);
	window->elapsed = rdtsc() - start;
	if (smi_count() != smis)
		attempt_disturbed("SMIs add to every count");
	irq_restore(were_enabled);
}

static struct range exact_range(const struct window *window, enum pmu_event event, uint64_t events)
{
	const struct pmu *pmu = pmu_caps();
	struct range range = {events, events + window->overhead};
	bool is_instructions = event == EVENT_INSTRUCTIONS;

	/* An IRET is a far branch, which the manuals neither clearly include nor leave out. */
	if (window->work == WORK_IRET && !is_instructions)
		range.most += window->turns;
	if (pmu->cpu.vendor != VENDOR_INTEL || pmu->overcounted_events & BIT(event)) {
		/* The two writes, and one interrupt of the host's however short the window. */
		uint64_t disturbances = 3 + events / EVENTS_BETWEEN_INTERRUPTS +
					(window->work >= WORK_IRET ? window->turns : 0);

		range.least -= MIN(events, UNSHARP_EDGE);
		range.most += disturbances * EVENTS_PER_DISTURBANCE;
	} else if (is_instructions && window->open.msr == pmu->control_msr) {
		/* Exactly one of the two writes retires while the counter runs. */
		range.least++;
		range.most++;
	} else if (is_instructions) {
		range.most += 2;
	}
	return range;
}

struct range window_range(const struct window *window, enum pmu_event event)
{
	uint64_t instructions =
		window->turns * per_turn[window->work].instructions + CLOSING_INSTRUCTIONS;
	uint64_t branches = window->turns * per_turn[window->work].branches;
	uint64_t most_cycles = (window->elapsed + instructions + window->overhead) * FASTEST_CORE;

	switch (event) {
	case EVENT_INSTRUCTIONS:
		return exact_range(window, event, instructions);
	case EVENT_BRANCHES:
		return exact_range(window, event, branches);
	case EVENT_CYCLES:
		return (struct range){instructions / WIDEST_CORE, most_cycles};
	case EVENT_REF_CYCLES:
		return (struct range){instructions / INSTRUCTIONS_PER_REFERENCE_CYCLE, most_cycles};
	case EVENT_SLOTS:
		/* Fusion puts two instructions in one slot. */
		return (struct range){instructions / 2, most_cycles * WIDEST_CORE};
	case EVENT_BRANCH_MISSES:
		/* A loop may cause none of these, but cannot cause one in every turn. */
		return (struct range){0, branches * 3 / 4 + window->overhead};
	default:
		return (struct range){0, instructions * 3 / 4 + window->overhead};
	}
}

/*
 * Without a count of SMIs, or with a host's interrupts, a long window may never be clean. A fault
 * adds the same each time, or else shows in the short windows too.
 */
static void doubt_overcount(const struct counter *counter, uint64_t counted)
{
	static PER_CPU uint64_t last_overcounts[COUNTERS_MAX];
	uint64_t *last = *this_cpu_ptr(last_overcounts) + (counter - pmu_caps()->counters);

	if (counted != *last)
		attempt_disturbed("something adds to every long count");
	*last = counted;
}

bool expect_count(const struct window *window, const struct counter *counter, enum pmu_event event,
		  uint64_t counted, const char *subject)
{
	struct range range = window_range(window, event);

	if (counter->fixed && event == EVENT_REF_CYCLES)
		range.least = window_range(window, EVENT_CYCLES).least / FASTEST_CORE;
	check_about(counter, subject ? subject : event_names[event]);
	if (check_range(event_names[event], counted, range.least, range.most))
		return true;
	/* A few events short of an exact count is another fault. */
	if (counted < range.least && (counted <= range.least / 2 || !(BIT(event) & EXACT_EVENTS)))
		attempt_starved(counter, window->crowded);
	else if (counted > range.most && window->turns > WINDOW_TURNS)
		doubt_overcount(counter, counted);
	return false;
}

bool expect_no_count(const struct counter *counter, uint64_t counted, const char *subject)
{
	check_about(counter, subject);
	return EXPECT_EQ(counted, 0);
}

bool expect_window(struct window *window, const struct counter *counter, enum pmu_event event,
		   const char *subject)
{
	uint64_t start = counter_read(counter);

	window_run(window);
	return expect_count(window, counter, event, counted_since(counter, start), subject);
}

enum pmu_event steady_event(const struct counter *counter)
{
	unsigned exact = counter->events & EXACT_EVENTS;

	return __builtin_ctz(exact ? exact : counter->events & STEADY_EVENTS);
}

uint64_t mark_of(const struct counter *counter)
{
	return 0x01010101 * (counter - pmu_caps()->counters + 1);
}

void mark_counters(void)
{
	for_each_counter(counter)
		counter_write(counter, mark_of(counter));
}

bool expect_marks(const struct counter *except, const char *subject)
{
	for_each_counter(counter) {
		if (counter == except)
			continue;

		uint64_t untouched_counter = counter_read(counter);

		check_about(counter, subject);
		if (!EXPECT_BITS(untouched_counter, mark_of(counter)))
			return false;
	}
	return true;
}
