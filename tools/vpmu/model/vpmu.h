/*
 * A model of one CPU's performance monitoring unit: Intel's architectural PMU with PEBS, and AMD's
 * core counters with IBS. It is as strict as hardware, and knows nothing of QEMU.
 *
 * All state is in `struct vpmu`, which may be copied, compared and hashed as bytes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lbr.h"
#include "profiles.h"

#define VPMU_GENERAL_MAX 10
#define VPMU_FIXED_MAX 7
#define VPMU_FIRST_FIXED 32 /* counters are numbered like their bits in the global registers */
#define VPMU_EXTENDED_LVTS 4
#define VPMU_IN_FLIGHT_MAX 8
#define VPMU_FAULTS_MAX 8
#define VPMU_OP_CACHE_LINES 24
#define VPMU_NEVER (UINT64_C(1) << 56)

struct vpmu;

/* What a PEBS record copies from the CPU. */
struct vpmu_cpu_state {
	uint64_t general[16]; /* RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8 to R15 */
	uint64_t flags;
	uint64_t tsc;
};

/* The machine around the PMU. No callback may call back into the model. */
struct vpmu_host {
	/* The local APIC accepted an interrupt: an NMI, or else `vector`. */
	void (*interrupt)(struct vpmu *pmu, bool nmi, uint8_t vector);
	/* The CPU is away for this long, in system management mode or in a hypervisor. */
	void (*stall)(struct vpmu *pmu, uint64_t nanoseconds);
	/* Only for PEBS. Addresses are linear; false means that one is not mapped. */
	bool (*memory)(struct vpmu *pmu, uint64_t address, void *data, unsigned size, bool write);
	void (*cpu_state)(struct vpmu *pmu, struct vpmu_cpu_state *state);
};

struct vpmu_counter {
	uint64_t value;
	uint64_t select; /* general counters only */
	/*
	 * Under running-write-period: events since it was programmed, and so many at its last write
	 */
	uint64_t counted, lag;
};

struct vpmu_metrics {
	uint64_t value;
	uint64_t eighths[8]; /* of a slot, behind each fraction */
};

struct vpmu_ibs_unit {
	uint64_t control; /* without the current count */
	uint64_t count;
	uint64_t address;
	uint64_t data;
	uint64_t last_address;
};

/* How fast a noisy machine is. All its CPUs are alike. */
struct vpmu_pace {
	uint32_t instruction_ps; /* a power of two times a nanosecond */
	uint32_t access_ns;      /* the most that a register access takes */
	uint32_t tsc_mhz;
	uint32_t reference_per_256; /* instructions */
};

struct vpmu {
	const struct vpmu_profile *profile;
	const struct vpmu_host *host;
	unsigned cpu;

	/* Sets of counters */
	uint64_t present;
	uint64_t running;
	uint64_t asserted; /* the condition that edge detection watches was true last cycle */
	uint64_t pebs_armed;
	uint64_t sign_extended; /* last written through the 32-bit alias, with bit 31 set */
	uint64_t just_wrapped;  /* for faults that act on the events after an overflow */
	uint64_t short_period;  /* last written close to overflow, if a fault cares */
	uint64_t stuck;         /* a fault keeps them from counting until they are next started */
	uint64_t unselected;    /* the same, until their select is written */
	uint64_t refused;       /* KVM's host has refused their period */
	uint8_t magic_events;   /* bits for those of Nehalem's three that have run */

	struct vpmu_counter counters[VPMU_GENERAL_MAX + VPMU_FIXED_MAX];
	uint64_t fixed_control, global_control, global_status, debug_control, force_abort;
	uint64_t ds_area, pebs_enable, pebs_data_config;
	struct vpmu_metrics metrics;
	struct vpmu_ibs_unit ibs_fetch, ibs_op;
	struct vpmu_lbr lbr;
	uint32_t lvt[1 + VPMU_EXTENDED_LVTS]; /* LVTPC, then AMD's extended entries */
	uint32_t smi_count;
	uint64_t last_status_reset;   /* under status-reset-reads-back */
	uint64_t hidden_capabilities; /* under capabilities-writable */
	struct {
		uint64_t instructions, conditionals;
	} since_cpuid;                           /* under cpuid-cluster */
	bool last_select_runs, lvt_is_forgotten; /* for the faults of a halt */
	bool ibs_has_slept;
	uint32_t op_cache[VPMU_OP_CACHE_LINES]; /* under ibs-op-cache */

	/* Interrupts between their cause and the local APIC */
	struct {
		uint32_t instructions_left;
		uint32_t lvt;
	} in_flight[VPMU_IN_FLIGHT_MAX];
	unsigned in_flight_count;

	/* Where the events that are derived from instructions and branches stand in their cycles */
	uint8_t instruction_phase, branch_phase;
	uint16_t cycles_per_256; /* instructions */
	bool exiting;  /* the next instruction to retire is one that a hypervisor intercepts */
	bool in_guest; /* between SVM's VMRUN and #VMEXIT */

	struct {
		unsigned id;
		uint64_t counters;
	} faults[VPMU_FAULTS_MAX];
	unsigned fault_count;
	uint64_t stray_nmi_at; /* in instructions, for the plugin */
	unsigned migration_delay_ms;
	bool noisy;
	struct vpmu_pace pace; /* if noisy */
	uint64_t random;
	uint64_t until_disturbance; /* in instructions */
	uint64_t throttled_for; /* instructions in which a host stops the counters that interrupt */

	/* Totals. Only faults depend on them, so a search may zero them before it compares. */
	struct vpmu_totals {
		uint64_t requested, delivered, dropped, pebs_records, ibs_samples;
	} totals;
};

enum vpmu_result {
	VPMU_OK,
	VPMU_GP,       /* the instruction raises #GP(0) */
	VPMU_NOT_MINE, /* the register has nothing to do with any PMU */
};

/* Instructions that ran one after another, in one ring. */
struct vpmu_run {
	uint64_t instructions;
	uint64_t branches;     /* how many of them were branches */
	uint64_t conditionals; /* and how many of those were conditional */
	uint64_t waited;       /* the time of so many more passed, with the core's clock running */
	bool user;
	bool ends_in_branch;
	uint64_t ip, next_ip; /* of the last of them, and of the one that follows it */
};

/* What happened to the CPU, apart from instructions. Only faults and noise count it as an event. */
enum vpmu_incident {
	VPMU_EXIT,      /* an instruction that a hypervisor intercepts, such as CPUID */
	VPMU_CPUID,     /* after VPMU_EXIT: one that no hypervisor can pass through */
	VPMU_INTERRUPT, /* an interrupt, NMI or exception was taken */
	VPMU_IRET,
	VPMU_SLOW_NMI, /* was sent to this CPU, and the model is to deliver it */
	VPMU_HALT,     /* also lets every interrupt in flight arrive */
	VPMU_VMRUN,
	VPMU_VMEXIT,
};

/* The state after reset. Add faults and noise next, before anything else. */
void vpmu_reset(struct vpmu *pmu, const struct vpmu_profile *profile, const struct vpmu_host *host,
		unsigned cpu);
/* `text` is NAME[:cpu=N][:counter=N][:at=N]. Returns NULL, or what is wrong with it. */
const char *vpmu_add_fault(struct vpmu *pmu, const char *text);
void vpmu_add_noise(struct vpmu *pmu, uint64_t seed);
/* Noise's delays, in nanoseconds. The first also counts the cycles of the access. */
uint64_t vpmu_access_time(struct vpmu *pmu, bool user);
uint64_t vpmu_ipi_time(struct vpmu *pmu, unsigned other_senders);
uint64_t vpmu_time_in_irr(struct vpmu *pmu);

/* `registers` (EAX, EBX, ECX, EDX) holds the answer of a CPU with no PMU, or zeroes. */
void vpmu_cpuid(const struct vpmu *pmu, uint32_t leaf, uint32_t subleaf, uint32_t registers[4]);

/* Whether RDMSR and WRMSR would answer anything but VPMU_NOT_MINE. */
bool vpmu_owns_msr(uint32_t msr);
enum vpmu_result vpmu_rdmsr(struct vpmu *pmu, uint32_t msr, uint64_t *value);
enum vpmu_result vpmu_wrmsr(struct vpmu *pmu, uint32_t msr, uint64_t value);
/* `permitted`: in ring 0, or with CR4.PCE set. */
enum vpmu_result vpmu_rdpmc(struct vpmu *pmu, uint32_t index, bool permitted, uint64_t *value);

/* By offset in the local APIC's page: LVTPC at 0x340, and AMD's extended registers from 0x400. */
enum vpmu_result vpmu_apic_read(struct vpmu *pmu, unsigned offset, uint32_t *value);
enum vpmu_result vpmu_apic_write(struct vpmu *pmu, unsigned offset, uint32_t value);

/* INIT or software has disabled the local APIC, which masks every entry. */
void vpmu_mask_all(struct vpmu *pmu);

/* Counts a run of any length. Samples are exact in place if it is no longer than the horizon. */
void vpmu_retire(struct vpmu *pmu, const struct vpmu_run *run);
/*
 * At least 1: no instruction before that one overflows, samples or interrupts. VPMU_NEVER means
 * that nothing depends on instructions at all.
 */
uint64_t vpmu_horizon(const struct vpmu *pmu);
/* Whether a fault needs to hear of every halt. */
bool vpmu_loses_in_halts(const struct vpmu *pmu);
void vpmu_notice(struct vpmu *pmu, enum vpmu_incident incident);
