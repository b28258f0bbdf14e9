/* A known run of instructions between two WRMSRs, and what a healthy counter makes of it. */
#pragma once

#include "checks/runner/attempt.h"

/* Each is a loop around what its name says. */
enum work {
	WORK_PLAIN,
	WORK_BRANCHES, /* One of each near kind. */
	WORK_IRET,
	/* A hypervisor emulates the rest, and has to count them itself. */
	WORK_CPUID,
	WORK_RDMSR,
	WORK_RDPMC,
	WORK_WRMSR, /* The opening write once more. */
	WORK_COUNT,
};

#define FIRST_EMULATED_WORK WORK_CPUID
extern const char *const work_names[WORK_COUNT];

/* Short enough that most windows are undisturbed. */
#define WINDOW_TURNS 1000
/* So that even the slowest reference clock ticks some dozens of times. */
#define LONG_TURNS 10000
/* Instructions to start and to stop one counter from C, VM entries included. */
#define SWITCH_OVERHEAD 256

struct msr_write {
	uint32_t msr;
	uint64_t value;
};

struct window {
	struct msr_write open, close;
	enum work work;
	uint64_t turns;
	/* Instructions or branches that the counters also see, outside the two writes. */
	uint64_t overhead;
	bool crowded;     /* Every counter runs. */
	uint64_t elapsed; /* TSC cycles, once it has run. */
};

/* These program a stopped counter, so that it counts in the window alone. */
struct window window_by_select(const struct counter *counter, uint64_t select);
/* By the global control if there is one, which gives the sharpest edges. */
struct window window_on(const struct counter *counter, uint64_t select);
/* Halts these counters in the global control, for the caller to program. */
struct window window_by_global_control(uint64_t counter_bits);

/* With interrupts off. An SMI in it disturbs the attempt. */
void window_run(struct window *window);

struct range {
	uint64_t least, most;
};

struct range window_range(const struct window *window, enum pmu_event event);

/* These expect, and say what the failure is about. `subject` defaults to the event's name. */
bool expect_count(const struct window *window, const struct counter *counter, enum pmu_event event,
		  uint64_t counted, const char *subject);
bool expect_no_count(const struct counter *counter, uint64_t counted, const char *subject);
/* Runs the window, and expects the counter to advance by its events. */
bool expect_window(struct window *window, const struct counter *counter, enum pmu_event event,
		   const char *subject);

static inline uint64_t counted_since(const struct counter *counter, uint64_t start)
{
	return (counter_read(counter) - start) & LOW_BITS(counter->width);
}

/* Those that a loop is sure to cause, and those of which it causes a known number. */
#define EXACT_EVENTS (BIT(EVENT_INSTRUCTIONS) | BIT(EVENT_BRANCHES))
#define STEADY_EVENTS (EXACT_EVENTS | BIT(EVENT_CYCLES) | BIT(EVENT_REF_CYCLES) | BIT(EVENT_SLOTS))

/* The best of the counter's steady events to test it with. */
enum pmu_event steady_event(const struct counter *counter);

#define for_each_steady_counter(counter) \
	for_each_counter(counter)        \
		if ((counter)->events & STEADY_EVENTS)

/* Whether a write can set any bit, and not only 32 and their sign. */
static inline bool takes_wide_writes(const struct counter *counter)
{
	return counter->fixed || pmu_caps()->full_width;
}

/* Gives every counter a value of its own, far from an overflow. */
void mark_counters(void);
uint64_t mark_of(const struct counter *counter);
/* Expects that all but this one, which may be NULL, still have theirs. */
bool expect_marks(const struct counter *except, const char *subject);
