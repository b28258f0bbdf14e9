/*
 * Everything that the plugin takes from QEMU beyond the public interface. QEMU promises none of it,
 * so the plugin accepts only the versions against which it was checked.
 */
#pragma once

#include "qemu_plugin.h"

#define INSTRUCTION_MAX 15

enum {
	RAX,
	RCX,
	RDX,
	RBX,
	RSP
};

struct x86_segment {
	uint32_t selector;
	uint64_t base;
	uint32_t limit, flags;
};

/* The beginning of CPUX86State */
struct x86_env {
	uint64_t general[16];
};

/* What follows its general registers, of which QEMU 11.1 has 32 for APX */
struct x86_state {
	uint64_t ip, flags;
	uint64_t condition_operands[3];
	uint32_t condition_operation, direction;
	uint32_t mode, more_mode; /* hflags and hflags2 */
	struct x86_segment es, cs, other_segments[8];
	uint64_t control[5];
};

#define MODE_RING 0x3
#define MODE_INTERRUPT_SHADOW 0x8
#define MODE_64_BIT 0x8000
#define MODE_GUEST 0x200000
#define MORE_MODE_NMI_BLOCKED 0x4

#define REQUEST_INTERRUPT 0x2
#define REQUEST_POLL 0x10
#define REQUEST_HALT 0x20
#define REQUEST_NMI 0x200
#define REQUEST_STARTUP 0x800

/* SVM's exit codes */
enum svm_exit {
	EXIT_INTERRUPT = 0x60,
	EXIT_NMI = 0x61,
	EXIT_RDPMC = 0x6f,
	EXIT_CPUID = 0x72,
	EXIT_HLT = 0x78,
	EXIT_MSR = 0x7c,
};

/* The running CPUState, which the functions below take as `cpu`. */
extern __thread void *current_cpu __attribute__((weak, tls_model("initial-exec")));

extern struct qemu_functions {
	void *(*get_cpu)(int index);
	void (*run_later)(void *cpu, void (*work)(void *cpu, void *data), void *data);
	void (*leave_cpu_loop)(void *cpu);
	void (*discard_translations)(void *cpu);
	void (*flush_jump_cache)(void *cpu);
	void (*on_reset)(void (*handler)(void *data), void *data);
	int (*access_memory)(void *cpu, uint64_t address, void *data, size_t size, bool write);
	void (*cpuid)(struct x86_env *env, uint32_t leaf, uint32_t subleaf, uint32_t *eax,
		      uint32_t *ebx, uint32_t *ecx, uint32_t *edx);
	/*
	 * `host_address` lies in the translation of the faulting instruction, or is 0 outside one.
	 */
	void (*raise_exception)(struct x86_env *env, int vector, int code, uintptr_t host_address);
	bool (*has_intercept)(struct x86_env *env, enum svm_exit exit);
	/* Returns only if there is no #VMEXIT. For an MSR, it consults the permission map. */
	void (*exit_if_intercepted)(struct x86_env *env, enum svm_exit exit, uint64_t is_write,
				    uintptr_t host_address);

	/* The rest need QEMU's big lock, and must not be called from inside a translation block. */
	uint64_t (*read_tsc)(struct x86_env *env);
	void (*request)(void *cpu, int requests);
	void (*withdraw)(void *cpu, int requests);
	int (*next_request)(void *cpu, int requests);
	void *(*current_apic)(void);
	uint64_t (*apic_base)(void *apic);
	int (*apic_highest_request)(void *apic);
	int (*apic_acknowledge)(void *apic);
	void (*set_timer)(void *timer, int64_t nanoseconds);
	void (*cancel_timer)(void *timer);
	/* NULL where QEMU has no x2APIC. A negative result means #GP. */
	int (*x2apic_read)(int index, uint64_t *value);
	int (*x2apic_write)(int index, uint64_t value);
} qemu;

/* What QEMU calls to enter a guest's handlers */
struct qemu_entry_points {
	void (*exception)(void *cpu);
	bool (*interrupt)(void *cpu, int requests); /* true if it took one */
};

struct qemu_device {
	uint64_t (*read)(void *unused, uint64_t offset, unsigned size);
	void (*write)(void *unused, uint64_t offset, uint64_t value, unsigned size);
};

/* Swaps `entry_points` with QEMU's own, or exits with the reason why this QEMU will not do. */
void qemu_bind(struct qemu_entry_points *entry_points);
void qemu_instruction_bytes(const struct qemu_plugin_insn *insn, uint8_t bytes[INSTRUCTION_MAX]);
void qemu_on_translation(uint64_t plugin, void (*callback)(struct qemu_plugin_tb *tb));
struct x86_env *qemu_env_of(void *cpu);
struct x86_state *qemu_state_in(struct x86_env *env);

/* Leaves the block by an exception of the plugin's own. Exception entry then calls the other. */
void qemu_raise_private(struct x86_env *env, uintptr_t host_address);
void qemu_note_private(void *cpu, struct x86_env *env);
/*
 * VMRUN delivers an injected interrupt and leaves its vector behind as a pending exception. If the
 * CPU leaves its loop before the next exit, QEMU delivers that too. This says if it is about to.
 */
bool qemu_repeats_injection(void *cpu, struct x86_env *env);
/* Whether the pending exception is the one by which QEMU carries out a #VMEXIT */
bool qemu_is_at_vmexit(void *cpu);

enum qemu_space {
	MEMORY,
	PORTS
};

/* Lays `device` over one of QEMU's and returns that, for the other two to reach. */
void *qemu_cover(const struct qemu_device *device, enum qemu_space space, uint64_t address,
		 uint64_t size);
uint64_t qemu_read(void *device, uint64_t offset, unsigned size);
void qemu_write(void *device, uint64_t offset, uint64_t value, unsigned size);

/* The guest's time, in nanoseconds */
int64_t qemu_now(void);
bool qemu_counts_instructions(void);
void *qemu_new_timer(void (*callback)(void *data), void *data);
/* Lets time pass while this CPU executes nothing. */
void qemu_stall(void *cpu, uint64_t nanoseconds);
