/*
 * One x86 CPU as the kernel sees it, for host tests: a 1 GHz clock, the NMI latch, the tick, port
 * 0x61, the platform timer and the emulated PMU. Handlers are called from inside the accessors.
 * A #GP, or a broken rule of NMI context, fails the running test.
 */
#pragma once

#include "arch/x86/io.h"
#include "drivers/apic/tick.h"
#include "kernel/base.h"
#include "tools/vpmu/model/vpmu.h"

#define MACHINE_CPUS_MAX 4
#define MACHINE_VECTOR 0x40
/* Where the interrupted code seems to be, plus the number of steps that it has made. */
#define MACHINE_RIP 0x100000

/* A place where an interrupt can arrive: just before an access, or in code that makes none. */
struct step {
	enum {
		STEP_SHARED,
		STEP_HARDWARE,
		STEP_WORK,
		STEP_IRET
	} kind;
	const char *name; /* A file or an instruction. */
	uint32_t number;  /* A line or a register. */
};

/* What really happened. */
struct machine_totals {
	uint64_t nmis, vectors;
	uint64_t signals; /* Interrupts that the PMU or the timer has raised. */
	uint64_t foreign, timer_shots;
	uint64_t merged;   /* NMIs that found the latch full. */
	uint64_t accesses; /* To MSRs, counters and the APIC. */
	uint64_t writes;
	uint64_t caught_faults, end_of_interrupts;
	uint64_t instructions, nmi_time;
};

struct machine {
	struct vpmu pmu;
	struct vpmu_profile profile;
	bool has_pmu;

	uint64_t tsc, steps;
	bool interrupts_on, in_nmi, in_interrupt;
	bool nmi_is_latched, tick_is_pending, vector_is_pending;
	uint64_t handler_steps;
	bool tick_runs;
	uint64_t tick_length, tick_due;
	uint8_t port61;
	struct {
		bool is_absent, is_open, is_armed, has_fired;
		uint64_t due;
	} timer;
	struct machine_totals totals;

	/* In instructions, for each hardware access. */
	unsigned access_cost;
	/* No counter, timer or tick moves by itself: a test decides when each goes off. */
	bool is_frozen;

	/* The kernel's handlers, unless a test brings its own. */
	vector_handler *nmi, *tick, *vector;

	/* Optional. While it returns true, it is asked again once interrupts have been taken. */
	bool (*on_step)(const struct step *step);
	void (*on_signal)(void); /* For one that did not merge with another. */
	void (*on_cpuid)(uint32_t leaf, uint32_t subleaf, struct cpuid *result);
	/* Returns whether the access faults. `value` may be changed. */
	bool (*on_msr)(uint32_t msr, bool is_write, uint64_t *value);
	/* Does not return. */
	void (*on_failure)(const char *message);
};

extern struct machine machine;

/* Power on, with zeroed per-CPU data and interrupts enabled. A NULL profile gives no PMU. */
void machine_reset(const char *profile);
/* Makes per-CPU variables those of another CPU, and counts it as running. */
void machine_switch_cpu(unsigned cpu);
/* The machine and the boot CPU's variables. */
void machine_save(void);
void machine_restore(void);

/* Runs code that touches nothing. */
void machine_work(uint64_t instructions);

/* Each is taken at the next step at which the CPU can. */
void machine_raise_foreign_nmi(void);
void machine_fire_timer(void);
/* After moving the clock on to when it is due. */
void machine_raise_tick(void);

_Noreturn void machine_fail(const char *format, ...) PRINTF_LIKE(1, 2);

/* For the machine's other files. */
extern const struct vpmu_host machine_pmu_host;
void machine_step(struct step step);
void machine_hardware_access(const char *name, uint32_t number);
void machine_signal(bool is_nmi);
void machine_free_memory(void);
