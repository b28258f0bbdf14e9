/*
 * The moments at which a CPU leaves its blocks: traps of our own, exceptions, interrupts and HLT.
 */
#include "apic.h"
#include "blocks.h"

#define VECTOR_GP 13

static void reset_machine(void *unused)
{
	(void)unused;
	for (unsigned i = 0; i < vcpu_count; i++)
		vcpu_reset(&vcpus[i]);
}

/* The plugin is loaded before the machine exists, so the first exit from a block completes it. */
static struct vcpu *enter(void *cpu)
{
	static bool attached;

	if (!attached) {
		attached = true;
		apic_attach();
		uart_attach();
		qemu.on_reset(reset_machine, NULL);
	}
	return last_vcpu->cpu == cpu ? last_vcpu : vcpu_find(cpu);
}

void trap(struct vcpu *vcpu, struct instruction instruction, void *host_address)
{
	vcpu->trapped = true;
	vcpu->trapped_instruction = instruction;
	qemu_raise_private(vcpu->env, (uintptr_t)host_address);
}

static enum svm_exit exit_for(enum instruction_kind kind)
{
	if (kind == CPUID)
		return EXIT_CPUID;
	return kind == RDPMC ? EXIT_RDPMC : EXIT_MSR;
}

/* The instruction lies at `ip`, in the current block. False means #GP. */
static bool execute(struct vcpu *vcpu, struct instruction instruction, uint64_t ip)
{
	struct vpmu_run run = {.instructions = 1, .user = vcpu->state->mode & MODE_RING};

	abandon_block(vcpu, ip);
	report_blocks(vcpu);
	vpmu_notice(&vcpu->pmu, VPMU_EXIT);
	if (instruction.kind == CPUID)
		vpmu_notice(&vcpu->pmu, VPMU_CPUID);
	if (instruction.kind != RDTSC)
		delay_access(vcpu);
	bool retired = emulate(vcpu, instruction.kind);

	if (retired) {
		run.branches =
			instruction.kind == CPUID && vcpu->pmu.profile->traits & VPMU_CORE2_ERRATA;
		run.ip = ip;
		run.next_ip = ip + instruction.size;
		vcpu->reported_instructions = ++vcpu->instructions;
		vpmu_retire(&vcpu->pmu, &run);
	} else { /* or the next ordinary instructions would be taken for this one */
		vcpu->pmu.exiting = false;
	}
	look_ahead(vcpu);
	return retired;
}

/*
 * Leaving the block costs more than the write does. QEMU's own WRMSR then does nothing that a guest
 * can see and ends the block, and the next block leaves for whatever is then due. PEBS, faults and
 * noise need QEMU's clock or lock at once, as does a model whose blocks another thread may stop
 * counting.
 */
static bool may_write_in_block(const struct vcpu *vcpu)
{
	const struct vpmu *pmu = &vcpu->pmu;

	return vpmu_owns_msr(vcpu->env->general[RCX]) && vcpu->block->last_kind == WRMSR &&
	       !(pmu->pebs_enable | pmu->pebs_armed) && !pmu->fault_count && !pmu->noisy &&
	       qemu_counts_instructions() && blocks_stay_counted();
}

void on_intercepted(unsigned cpu_index, void *data)
{
	struct vcpu *vcpu = this_vcpu();
	struct instruction instruction = {.kind = (uintptr_t)data, .size = (uintptr_t)data >> 8};

	(void)cpu_index;
	if ((instruction.kind == RDMSR || instruction.kind == WRMSR) &&
	    (vcpu->state->mode & MODE_RING || !is_emulated_msr(vcpu, vcpu->env->general[RCX])))
		return;
	if (vcpu_in_guest(vcpu)) {
		/*
		 * QEMU adds the guest's TSC offset, and puts a #GP for RDPMC before its intercept.
		 */
		if (instruction.kind == RDTSC ||
		    (instruction.kind == RDPMC && !may_read_counters(vcpu)))
			return;
		qemu.exit_if_intercepted(vcpu->env, exit_for(instruction.kind),
					 instruction.kind == WRMSR,
					 (uintptr_t)__builtin_return_address(0));
	}
	if (instruction.kind != WRMSR || !may_write_in_block(vcpu))
		trap(vcpu, instruction, __builtin_return_address(0));
	else if (!execute(vcpu, instruction, last_address(vcpu->block)))
		qemu.raise_exception(vcpu->env, VECTOR_GP, 0,
				     (uintptr_t)__builtin_return_address(0));
}

/* QEMU never gets to the instruction. False means #GP. */
static bool execute_trapped(struct vcpu *vcpu)
{
	if (!execute(vcpu, vcpu->trapped_instruction, vcpu_ip(vcpu)))
		return false;
	vcpu->state->ip += vcpu->trapped_instruction.size;
	vcpu->state->mode &= ~MODE_INTERRUPT_SHADOW;
	return true;
}

static void take_exception(void *cpu)
{
	struct vcpu *vcpu = enter(cpu);
	bool retired = true;

	if (qemu_repeats_injection(cpu, vcpu->env)) {
		qemu.leave_cpu_loop(cpu); /* as it meant to */
		return;
	}
	if (!vcpu->trapped) {
		abandon_block(vcpu, vcpu_ip(vcpu));
		if (always_counting)
			notice(vcpu, VPMU_INTERRUPT);
		vcpu_serve(vcpu);

		struct departure departure = departure_of(vcpu);

		jump_cache_take_exception(vcpu);
		trace_entry(vcpu, departure);
		return;
	}
	vcpu->trapped = false;
	qemu_note_private(cpu, vcpu->env);
	if (vcpu->trapped_instruction.kind == PLAIN)
		finish_block(vcpu);
	else
		retired = execute_trapped(vcpu);
	nmi_spuriously(vcpu);
	if (vcpu->trapped_instruction.kind != PLAIN)
		nmi_note_exit(vcpu);
	vcpu_serve(vcpu);
	translate_as_needed(vcpu);
	if (!retired)
		qemu.raise_exception(vcpu->env, VECTOR_GP, 0, 0);
}

static bool take_interrupt(void *cpu, int requests)
{
	struct vcpu *vcpu = enter(cpu);
	int vector = -1;
	bool woken = vcpu->halted && qemu.next_request(cpu, requests);

	if (vcpu->pmu.fault_count)
		requests = nmi_filter_requests(vcpu, requests);
	requests = delay_requests(vcpu, requests);
	int request = qemu.next_request(cpu, requests);

	if (request)
		finish_block(vcpu);
	if (request == REQUEST_NMI)
		vector = VECTOR_NMI;
	else if (request == REQUEST_INTERRUPT)
		vector = qemu.apic_highest_request(vcpu->apic);
	/* An intercepted interrupt stays pending, and comes here again in the host. */
	if (vcpu_intercepts(vcpu, request == REQUEST_NMI ? EXIT_NMI : EXIT_INTERRUPT))
		vector = -1;
	if (vector >= 0 && vcpu->pmu.fault_count && timer_loses(vcpu, vector))
		request = 0;
	if (request == REQUEST_STARTUP && !init_lets_start(vcpu)) {
		qemu.withdraw(cpu, REQUEST_STARTUP);
		qemu.request(cpu, REQUEST_HALT);
		return true;
	}
	if (!request) {
		if (woken) /* a fault took away what woke the CPU: back to the HLT */
			vcpu->state->ip--;
		vcpu->halted = false;
		return false;
	}
	if (vector >= 0 && always_counting) {
		notice(vcpu, VPMU_INTERRUPT);
		stats_enter(vcpu, vector);
		nmi_note_entry(vcpu, vector);
	}
	if (request == REQUEST_INTERRUPT && vector >= 0)
		vcpu->delays.irr_opens = 0;
	if (request != REQUEST_POLL)
		vcpu->halted = false;
	struct departure departure = departure_of(vcpu);
	bool taken = entry_points.interrupt(cpu, requests);

	if (vector >= 0)
		trace_entry(vcpu, departure);
	if (vcpu->nmi.streams)
		qemu.request(cpu, REQUEST_NMI);
	vcpu_serve(vcpu);
	return taken;
}

struct qemu_entry_points entry_points = {take_exception, take_interrupt};

void on_iret(unsigned cpu_index, void *data)
{
	struct vcpu *vcpu = this_vcpu();
	uint64_t return_ip = 0;
	size_t size = vcpu->state->mode & MODE_64_BIT ? 8 : 4;

	(void)cpu_index, (void)data;
	/* A guest's handlers are not followed: the host injects their events. */
	if (!vcpu_in_guest(vcpu) &&
	    !qemu.access_memory(vcpu->cpu, vcpu->env->general[RSP], &return_ip, size, false)) {
		stats_leave(vcpu, return_ip, vcpu->instructions + vcpu->block->count);
		nmi_note_return(vcpu, return_ip);
	}
	if (vcpu->pmu.fault_count || vcpu->pmu.profile->traits & VPMU_OVERCOUNTS)
		notice(vcpu, VPMU_IRET);
}

static void settle_halted(void *cpu, void *unused)
{
	struct vcpu *vcpu = enter(cpu);

	(void)unused;
	if (!vcpu->halted)
		return;
	finish_block(vcpu);
	notice(vcpu, VPMU_HALT);
	vcpu_serve(vcpu);
}

/* No next block will count this one, so whatever is due needs another way out. */
void on_halt(unsigned cpu_index, void *data)
{
	struct vcpu *vcpu = this_vcpu();

	(void)cpu_index, (void)data;
	vcpu->halted = !(vcpu->state->mode & MODE_RING) && !vcpu_intercepts(vcpu, EXIT_HLT);
	if (FAULTY(vcpu, HALT_IGNORES_PENDING))
		vcpu->pending_at_halt = qemu.apic_highest_request(vcpu->apic);
	if (vcpu->instructions + vcpu->block->count >= vcpu->attention ||
	    vcpu->pmu.in_flight_count || vcpu->pmu.throttled_for ||
	    FAULTY(vcpu, HALT_STOPS_COUNTERS) || FAULTY(vcpu, HALT_MASKS_PMI) ||
	    vpmu_lbr_minds_halts(&vcpu->pmu) || vpmu_loses_in_halts(&vcpu->pmu))
		qemu.run_later(vcpu->cpu, settle_halted, NULL);
}
