/* A program: a few steps, each an operation of the table in operations.c. */
#pragma once

#include "drivers/pmu/pmu.h"
#include "kernel/text.h"
#include "modes/random/lbr.h"

#define STEPS_MAX 20
/* With the steps that set up the registers before it and read them after it. */
#define FRAMED_STEPS_MAX (4 * STEPS_MAX + 36)

/* What the manuals need to know of a CPU to say what it does. */
struct target {
	const struct pmu *pmu;
	unsigned features;     /* Bits by enum target_feature. */
	unsigned exact_events; /* Bits by enum pmu_event. */
	uint64_t counters;     /* Those that programs use, as in the global registers. */
	unsigned counters_at_once;
	bool has_hosts_floor; /* KVM begins a new period at any exit. */
	bool has_filters;     /* The counter mask, invert and edge. */
	/*
	 * All of these add the core's other thread or the host, and those leave only transactions.
	 */
	uint64_t wide_scope, narrow_scope;
	uint16_t conditionals_code; /* The event of conditional branches, or 0. */
	const struct counter *precise_counter;
	uint64_t precise_select; /* The one select that PEBS is sure to work with. */
	uint64_t debug_control;  /* Without the bit that freezes. */
	const struct lbr *lbr;
	unsigned lbr_depth;                       /* The largest. */
	const struct branch_chain *const *chains; /* By enum chain. */
	const struct counter *slots; /* With top-down metrics. It is not among `counters`. */
	uint64_t tsc_hz, timer_hz;
	uint8_t pmi_vector, timer_vectors[2];
	/* Once a count is written, programs keep the divisor, and one-shot or periodic mode. */
	bool keeps_timer_settings;
	/* No time goes into waiting for late PMIs, or thousands of runs into a rare mismatch. */
	bool is_brief;
};

enum target_feature {
	HAS_COUNTERS = 1 << 0,
	HAS_GLOBAL = 1 << 1,
	HAS_STATUS_SET = 1 << 2,
	HAS_INTEL = 1 << 3,
	HAS_IN_USE = 1 << 4,
	HAS_FREEZE = 1 << 5,
	HAS_HALT = 1 << 6,
	HAS_TIMER = 1 << 7,
	HAS_DEADLINE = 1 << 8,
	HAS_IBS = 1 << 9,
	HAS_PEBS = 1 << 10,
	HAS_REFUSALS = 1 << 11,       /* Accesses that must fault. */
	HAS_STRICT_SELECTS = 1 << 12, /* Their reserved bits fault. */
	HAS_LBR = 1 << 13,
	HAS_TOPDOWN = 1 << 14,
	HAS_METRICS_CLEAR = 1 << 15,
	HAS_SCOPES = 1 << 16,        /* Bits of a select that widen or narrow what it counts. */
	HAS_STRICT_GLOBAL = 1 << 17, /* The bit of an absent counter faults. */
	HAS_CAPABILITIES = 1 << 18,
};

struct step {
	const struct operation *operation;
	const struct counter *counter; /* NULL unless the operation takes one. */
	uint64_t value;
};

struct program {
	unsigned length;
	struct step steps[STEPS_MAX];
};

/* What the CPU is to do for a step. */
struct action {
	enum action_kind {
		DO_WRMSR,
		DO_RDMSR,
		DO_RDPMC,
		DO_APIC_WRITE,
		DO_APIC_READ,
		DO_LOOP,
		DO_USER_LOOP,
		DO_CPUID_LOOP,
		DO_IRET_LOOP,
		/* These run compiled code, whose instructions nobody has counted. */
		DO_USER_RDPMC,
		DO_APIC_WRITE_WITH_CLI,
		DO_DEADLINE,
		DO_NMI,
		DO_HALT,
		DO_WAIT,
		DO_RECORDS,
		DO_LBR_FILTER,
		DO_LBR_CLEAR,
		DO_LBR_CHAIN,
		DO_LBR_COUNT,
		DO_LBR_RECORD,
		ACTION_KINDS
	} kind;
	uint32_t address;
	uint64_t value;
};

#define FIRST_COMPILED_ACTION DO_USER_RDPMC

/* One word, which a step reads with one instruction. */
struct interrupts {
	uint16_t nmis, vectors, ticks;
	uint16_t alarms; /* From the platform timer, which ends halts. */
};

/* Of one kind, after which the handler masks their source and nothing more is predicted. */
#define INTERRUPTS_MAX 64

struct observation {
	uint64_t result;
	uint64_t began, ended; /* By the TSC. */
	struct interrupts interrupts;
	bool faulted;
};

/* A program as it runs: set-up, its own steps from `first` on, and the closing reads. */
struct script {
	unsigned length, first, end;
	unsigned features; /* Those that it uses. */
	struct step steps[FRAMED_STEPS_MAX];
	struct action actions[FRAMED_STEPS_MAX];
};

/* Returns a number below `bound`. */
typedef uint64_t random_source(uint64_t bound);

void program_generate(struct program *program, const struct target *target, random_source *random);
/*
 * Changes a write of a program that has run, so that its counter would end on all ones or on zero.
 * False if it has no such write.
 */
bool program_aim(struct program *program, const struct script *script,
		 const struct observation *seen, random_source *random);
void program_frame(struct script *script, const struct program *program,
		   const struct target *target);
/* Bits by enum operation_id. */
uint64_t program_operations(const struct program *program);

/* Drops and simplifies steps for as long as the program still fails. */
void program_shrink(struct program *program, const struct target *target,
		    bool (*still_fails)(const struct program *program));

/* As the value of `program=`. */
void program_spell(const struct program *program, char *text, size_t size);
/* False, with the reason in `error`, if it is no program or one that the target cannot run. */
bool program_parse(struct program *program, struct span text, const struct target *target,
		   char *error, size_t size);
/* In the manuals' words. */
void step_describe(const struct step *step, const struct action *action, char *text, size_t size);
