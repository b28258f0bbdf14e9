/* One emulated CPU, and what the plugin's files offer each other. */
#pragma once

#include "../model/faults.h"
#include "../model/vpmu.h"
#include "decode.h"
#include "qemu.h"

#define FLAG_INTERRUPTS 0x200
#define HANDLER_DEPTH 16
#define IPIS_IN_FLIGHT_MAX 64
#define VECTOR_NMI 2
#define FAULTY(vcpu, id) HAS_FAULT(&(vcpu)->pmu, id)

/* What a counter can filter by. QEMU keeps separate translations for each. */
#define CONTEXT_USER 1
#define CONTEXT_GUEST 2

struct block;

/* An interrupt handler that has not returned yet */
struct handler {
	unsigned vector;
	uint64_t return_ip;
	uint64_t instructions, accesses; /* the CPU's totals at entry, plus what nested ones took */
};

struct vcpu {
	/* What every block touches comes first. */
	void *cpu;
	const struct block *block; /* under way, and not yet in the totals */
	uint64_t instructions, branches;
	uint64_t conditionals; /* among the branches that the model has not been told of */
	uint64_t attention;    /* at this many instructions, blocks take the slow path */
	uint8_t context;       /* of the instructions that the model has not heard of */
	bool reached_last; /* instruction of `block`; only blocks that can branch into themselves
			      say so */

	uint64_t reported_instructions, reported_branches; /* to the model */
	uint64_t horizon;                                  /* as a total of instructions */
	uint64_t last_busy;                                /* likewise */
	bool busy;                                         /* the model needs to see instructions */
	bool traces; /* and each branch, so that every block takes the slow path */
	bool halted;
	int pending_at_halt; /* a vector if positive, under halt-ignores-pending */
	struct x86_env *env;
	struct x86_state *state;
	void *apic;
	uint32_t apic_id;
	struct vpmu pmu;

	/* Why the CPU left its block, and what waits for it outside */
	bool trapped;
	struct instruction trapped_instruction;
	bool pmi_as_nmi;
	uint8_t pmi_vector;
	uint64_t stall;

	struct {
		uint32_t entry, count, divide; /* as the guest wrote them */
		bool has_divide, has_lint;     /* written since INIT */
		uint64_t deadline;
		void *deadline_timer;
		unsigned ticks, owed_ticks;
		uint8_t overslept; /* the vector that waits for another interrupt, or 0 */
		struct countdown {
			uint32_t initial; /* 0 while QEMU runs the timer */
			uint32_t entry, shift;
			int64_t end; /* 0 once it has ended */
			void *timer;
		} countdown;
	} timer;

	struct {
		bool from_pmu, withheld, burst_done, repeating, streams;
		unsigned repeats, sent;
		uint64_t return_ip;
		bool has_handlers;
		uint64_t stray_at; /* as a total of instructions, or 0 for none */
	} nmi;

	struct {
		/* As a total of instructions: when a timer is due that QEMU expects later, or 0 */
		uint64_t timer_due_at;
		int64_t last_sent; /* an IPI, or 0 */
		int64_t irr_opens; /* when the CPU may take what is in its IRR, or 0 if that is
				      empty */
		void *irr_timer, *ipi_timer;
		struct ipi {
			int64_t arrival;
			uint16_t message;   /* delivery mode and vector */
		} ipis[IPIS_IN_FLIGHT_MAX]; /* on their way to this CPU, in order */
		unsigned ipi_count;
	} delays;

	/* The guest's cache of blocks by address, or the host's while that is aside */
	void *other_cache;
	bool host_cache_is_aside;

	int64_t migrates_at; /* in the guest's time, or 0 */
	uint64_t tsc_rewound;

	struct handler handlers[HANDLER_DEPTH];
	unsigned handler_count;
	uint64_t accesses, nmis;
} __attribute__((aligned(64)));

/* plugin.c */
extern struct vcpu *vcpus;
extern unsigned vcpu_count;
/* Statistics, faults and noise need every block, even while no counter runs. */
extern bool always_counting;
/* Until a host enters its first guest, each PAUSE and IN lets much time pass. */
extern bool hurrying;
void vcpu_reset(struct vcpu *vcpu);

/* vcpu.c */
extern const struct vpmu_host vcpu_host;
extern __thread struct vcpu *last_vcpu __attribute__((tls_model("initial-exec")));
struct vcpu *vcpu_find(void *cpu);
/* Delivers the model's interrupts and stalls. Needs the big lock. */
void vcpu_serve(struct vcpu *vcpu);

static inline struct vcpu *this_vcpu(void)
{
	return __builtin_expect(last_vcpu->cpu == current_cpu, 1) ? last_vcpu
								  : vcpu_find(current_cpu);
}

static inline uint64_t vcpu_ip(const struct vcpu *vcpu)
{
	return vcpu->state->cs.base + vcpu->state->ip;
}

static inline bool vcpu_in_guest(const struct vcpu *vcpu)
{
	return vcpu->state->mode & MODE_GUEST;
}

static inline bool vcpu_intercepts(const struct vcpu *vcpu, enum svm_exit exit)
{
	return vcpu_in_guest(vcpu) && qemu.has_intercept(vcpu->env, exit);
}

static inline bool vcpu_stray_is_due(const struct vcpu *vcpu)
{
	return vcpu->nmi.stray_at && vcpu->instructions >= vcpu->nmi.stray_at;
}

static inline bool vcpu_timer_is_due(const struct vcpu *vcpu)
{
	return vcpu->delays.timer_due_at && vcpu->instructions >= vcpu->delays.timer_due_at;
}

static inline bool vcpu_needs_service(const struct vcpu *vcpu)
{
	return vcpu->pmi_as_nmi || vcpu->pmi_vector || vcpu->stall || vcpu_stray_is_due(vcpu) ||
	       vcpu_timer_is_due(vcpu);
}

/* translate.c */
void translate(struct qemu_plugin_tb *tb);
void translations_discarded(void);
bool blocks_stay_counted(void);
/* Makes blocks count, or stop counting, as the CPUs' models need. Needs the big lock. */
void translate_as_needed(struct vcpu *vcpu);

/* countdown.c: its callback must follow the one that counts the block */
void leap_if_countdown(struct qemu_plugin_tb *tb, bool is_counted);

/* traps.c */
extern struct qemu_entry_points entry_points;
/* Leaves the block for exception entry, where the big lock is held and the registers are exact. */
void trap(struct vcpu *vcpu, struct instruction instruction, void *host_address);
plugin_callback on_intercepted, on_iret, on_halt;

/* hurry.c */
plugin_callback on_host_poll;
void hurry_port_reads(struct qemu_plugin_tb *tb, const struct vcpu *vcpu);

/* emulate.c */
bool is_emulated_msr(const struct vcpu *vcpu, uint32_t msr);
bool may_read_counters(const struct vcpu *vcpu);
/* False means #GP. */
bool emulate(struct vcpu *vcpu, enum instruction_kind kind);

/* qemu_clock.c: all of it does nothing without -icount */
void clock_set_pace(const struct vpmu_pace *chosen);
/* Returns in how many instructions the next timer is due now, or VPMU_NEVER. */
uint64_t clock_advance(uint64_t nanoseconds);

/* qemu_jump_cache.c */
plugin_callback on_vmrun;
/* As QEMU's own entry point, but a #VMEXIT brings the host's cache back. */
void jump_cache_take_exception(struct vcpu *vcpu);
void jump_caches_forget(void);

/* migration.c: for each access to a register of the PMU */
void migration_note_access(struct vcpu *vcpu, bool write);

/* trace.c */
const char *trace_open(const char *path);
void trace_access(const struct vcpu *vcpu, const char *access, uint32_t address, uint64_t value);

/* uart.c */
extern uint64_t uart_overruns;
void uart_attach(void);

/* stats.c */
const char *stats_open(const char *path);
void stats_enter(struct vcpu *vcpu, unsigned vector);
void stats_leave(struct vcpu *vcpu, uint64_t return_ip, uint64_t instructions);
void stats_write(void);
