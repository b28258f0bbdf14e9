/* How a check is declared, and how it says what it found. docs/extending.md has an example. */
#pragma once

#include "drivers/pmu/pmu.h"
#include "harness/cpus.h"
#include "harness/registers.h"
#include "harness/retry.h"
#include "harness/wait.h"
#include "kernel/distribution.h"
#include "kernel/log.h"
#include "kernel/options.h"
#include "kernel/records.h"

/* Without a core PMU a check is untested; without any of the other features it is skipped. */
#define NEED_PMU BIT(FEATURE_PMU)
#define NEED_FIXED (NEED_PMU | BIT(FEATURE_FIXED))
#define NEED_GLOBAL (NEED_PMU | BIT(FEATURE_GLOBAL))
#define NEED_FULL_WIDTH (NEED_PMU | BIT(FEATURE_FULL_WIDTH))
#define NEED_FREEZE (NEED_PMU | BIT(FEATURE_FREEZE))
#define NEED_PEBS (NEED_PMU | BIT(FEATURE_PEBS))
#define NEED_IBS BIT(FEATURE_IBS)
#define NEED_LBR BIT(FEATURE_LBR)
#define NEED_SMP BIT(FEATURE_SMP)
#define NEED_X2APIC BIT(FEATURE_X2APIC)
#define NEED_DEADLINE BIT(FEATURE_DEADLINE)
#define NEED_TIMER BIT(FEATURE_TIMER)
/* The check takes NMIs, so an endless stream of them blocks it, and all that come after it. */
#define NEED_NMI BIT(FEATURE_COUNT)

struct check {
	const char *name;
	/*
	 * Starts with interrupts on, no tick, no NMI source, the counters stopped and zero, and
	 * LVTPC masked. The runner restores that, the task priority, CR4.PCE and the wait's
	 * backstop. Anything else is for the check to put back.
	 */
	void (*run)(void);
	describe_registers *describe;
	unsigned needs;
	/*
	 * The checks that this one builds on, separated by commas. Those that are selected run
	 * first, and if one has failed, directly or further down, this one is skipped as blocked.
	 */
	const char *after;
	/* A section of a manual, the software that relies on the behaviour, or a known bug. */
	const char *source;
	/*
	 * What cannot be trusted if it fails, separated by commas: counting, sampling, precise,
	 * watchdog, replay or timer. Or "none". The host command's answer follows from these.
	 */
	const char *protects;
	enum {
		ON_EVERY_CPU, /* At the same time. */
		ON_BOOT_CPU,  /* It may then use the others, through harness/cpus.h. */
	} where;
	bool runs_last;
	bool is_mode; /* A mode has no deadline and is never repeated. */
};

/* Checks run in the order of their names, but for `after`. The comment before one describes it. */
#define CHECK(group, title, ...)                                                                \
	static void check_##group##_##title(void);                                              \
	static const struct check declared_##group##_##title = {                                \
		#group "." #title, check_##group##_##title, REGISTERS_OF_##group, __VA_ARGS__}; \
	static const struct check *const listed_##group##_##title                               \
		__attribute__((used, section(".checks." #group "." #title))) =                  \
			&declared_##group##_##title;                                            \
	static void check_##group##_##title(void)

/*
 * Nothing below is for interrupt context or ring 3, and all strings are kept as pointers.
 *
 * Each expectation returns whether it held, and the check goes on. One that did not hold fails the
 * check at first sight, unless harness/retry.h excuses it. A check that expected nothing has
 * failed. `what` is for the user, in words: a quantity such as "PMIs that masked LVTPC", or for
 * EXPECT a statement such as "the overflow sets its status bit".
 */
#define EXPECT(what, condition) check_range(what, !!(condition), true, true, AS_YES_OR_NO)
#define EXPECT_EQ(what, observed, expected) check_equal(what, observed, expected, AS_DECIMAL)
#define EXPECT_BITS(what, observed, expected) check_equal(what, observed, expected, AS_HEX)
#define EXPECT_WITHIN(what, observed, least, most) \
	check_range(what, observed, least, most, AS_DECIMAL)
#define EXPECT_AT_LEAST(what, observed, least) EXPECT_WITHIN(what, observed, least, UINT64_MAX)
#define EXPECT_AT_MOST(what, observed, most) EXPECT_WITHIN(what, observed, 0, most)

enum notation {
	AS_DECIMAL,
	AS_HEX,
	AS_YES_OR_NO,
};

bool check_range(const char *what, uint64_t observed, uint64_t least, uint64_t most,
		 enum notation notation);

static inline bool check_equal(const char *what, uint64_t observed, uint64_t expected,
			       enum notation notation)
{
	return check_range(what, observed, expected, expected, notation);
}

/* Whether the check has failed on this CPU. An excused miss is no failure yet. */
bool check_has_failed(void);
/*
 * Long loops ask this, and give up if it is true: the check has failed, is going to be repeated, or
 * has run out of time.
 */
bool check_should_stop(void);

/* What later failures are about: a counter and words such as an event's name, either NULL. */
void check_about(const struct counter *counter, const char *subject);
const char *check_subject(void);

/* An explanation of a failure. */
struct cause {
	const char *id; /* The word by which faults.def names it. */
	/* It names a known bug only if the evidence rules out others, and then with its commit. */
	const char *text;
	const char *linux_says; /* What Linux prints on such a machine, or NULL. */
};

#define LINUX_UNKNOWN_NMI "Uhhuh. NMI received for unknown reason"
#define LINUX_MSR_ERROR "unchecked MSR access error"
#define LINUX_RCU_STALL "rcu: INFO: rcu_sched detected stalls on CPUs/tasks"

/* Explains the expectation that has just missed: `if (!EXPECT(...)) EXPLAIN("id", "text")`. */
#define EXPLAIN(...) check_explain((struct cause){__VA_ARGS__})
void check_explain(struct cause cause);

/* This CPU lacks something optional. Any expectation outweighs it. */
void check_skip(const char *reason);
/* This CPU cannot be judged, and repeating the check would not help. */
void check_untested(const char *reason);

/*
 * The check causes so many NMIs that no source claims, on any CPU. Any others came from outside:
 * they fail nmi.stray, and not the check during which they happened to arrive.
 */
void check_allow_unclaimed(uint64_t count);
/* A source of the check's has claimed so many NMIs, which turned out to have come from outside. */
void check_count_strays(uint64_t count);

/* These are printed when the check has ended on all CPUs. Their strings are copied. */
#define CHECK_RECORD(kind, ...)                          \
	do {                                             \
		char text_[LOG_LINE_MAX];                \
                                                         \
		FORMAT_RECORD(text_, kind, __VA_ARGS__); \
		check_keep_record(text_);                \
	} while (0)
void check_keep_record(const char *text);
void check_note(const char *name, const char *format, ...) PRINTF_LIKE(2, 3);
void check_measure(const char *name, const char *unit, const struct distribution *distribution);

/* Below `bound`. The sequence depends on `seed=`, the check and the CPU alone. */
uint64_t check_random(uint64_t bound);
const struct options *check_options(void);
bool cpu_has(enum feature feature);

/* For a check whose length varies: it has got further, so its deadline starts again. */
void check_renew_deadline(void);
