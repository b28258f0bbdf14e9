#include "blocks.h"

/* How often a CPU with an idle model looks up, to see whether blocks still need counting. */
#define IDLE_INSTRUCTIONS 500000

const struct block no_block;

static void stop_at(struct vcpu *vcpu, uint64_t instructions)
{
	if (instructions > vcpu->instructions && instructions < vcpu->horizon)
		vcpu->horizon = instructions;
}

void look_ahead(struct vcpu *vcpu)
{
	uint64_t horizon = vpmu_horizon(&vcpu->pmu);

	vcpu->busy = horizon != VPMU_NEVER;
	if (vcpu->busy)
		vcpu->last_busy = vcpu->instructions;
	vcpu->horizon = vcpu->reported_instructions + (vcpu->busy ? horizon : IDLE_INSTRUCTIONS);
	stop_at(vcpu, vcpu->nmi.stray_at);
	stop_at(vcpu, vcpu->delays.timer_due_at);
	vcpu->traces = vpmu_records_branches(&vcpu->pmu);
	vcpu->attention = vcpu->traces || vcpu_needs_service(vcpu) ? 0 : vcpu->horizon;
}

static void report(struct vcpu *vcpu, struct vpmu_run run)
{
	run.instructions = vcpu->instructions - vcpu->reported_instructions;
	run.branches = vcpu->branches - vcpu->reported_branches;
	run.conditionals = vcpu->conditionals;
	vcpu->conditionals = 0;
	run.user = vcpu->context & CONTEXT_USER;
	vcpu->reported_instructions = vcpu->instructions;
	vcpu->reported_branches = vcpu->branches;
	vpmu_retire(&vcpu->pmu, &run);
	look_ahead(vcpu);
}

/* They all lie before the horizon, so no sample needs their address. */
void report_blocks(struct vcpu *vcpu)
{
	if (vcpu->instructions != vcpu->reported_instructions)
		report(vcpu, (struct vpmu_run){0});
}

void notice(struct vcpu *vcpu, enum vpmu_incident incident)
{
	report_blocks(vcpu);
	vpmu_notice(&vcpu->pmu, incident);
	look_ahead(vcpu);
}

/* The CPU is at the target by now, so its ring is the target's. INT is traced as an entry. */
static void trace_branch(struct vcpu *vcpu, const struct block *block, uint64_t target)
{
	uint64_t from = last_address(block);

	if (block->last_kind != SOFTWARE_INTERRUPT)
		vpmu_branch(&vcpu->pmu, &(struct vpmu_branch){
						.type = block->branch_type,
						.from = from,
						.to = target,
						.from_user = block->context & CONTEXT_USER,
						.to_user = vcpu->state->mode & MODE_RING,
						.goes_to_next = target == from + block->last_size,
						.time = vcpu->instructions,
					});
}

/* A #VMEXIT comes the same way, and is no branch. */
void trace_entry(struct vcpu *vcpu, struct departure departure)
{
	if (vcpu->traces && !((departure.mode ^ vcpu->state->mode) & MODE_GUEST))
		vpmu_branch(&vcpu->pmu, &(struct vpmu_branch){
						.type = VPMU_FAR_BRANCH,
						.from = departure.ip,
						.to = vcpu_ip(vcpu),
						.from_user = departure.mode & MODE_RING,
						.to_user = vcpu->state->mode & MODE_RING,
						.time = vcpu->instructions,
					});
}

/* Counts the first `count` instructions of the current block. */
static void retire(struct vcpu *vcpu, unsigned count, uint64_t next_ip)
{
	const struct block *block = vcpu->block;

	for (unsigned done = 0; done < count;) {
		uint64_t step = vcpu->horizon - vcpu->instructions;

		step = step < count - done ? step : count - done;
		done += step;
		bool branch = done == block->count && block->ends_in_branch;

		vcpu->instructions += step;
		vcpu->branches += branch;
		vcpu->conditionals += branch && block->ends_in_conditional;
		if (vcpu->traces && branch)
			trace_branch(vcpu, block, next_ip);
		if (vcpu->instructions == vcpu->horizon)
			report(vcpu,
			       (struct vpmu_run){
				       .ends_in_branch = branch,
				       .ip = block->start + block->offsets[done - 1],
				       .next_ip = done < count ? block->start + block->offsets[done]
							       : next_ip,
			       });
	}
	vcpu->block = &no_block;
	vcpu->reached_last = false;
}

/* The number of instructions before `ip`, or all of them if it is not in the block. */
static unsigned count_before(const struct block *block, uint64_t ip)
{
	unsigned count = 0;

	while (count < block->count && block->start + block->offsets[count] != ip)
		count++;
	return count;
}

static bool is_doubtful(const struct block *block, uint64_t ip)
{
	return ip - block->doubtful_start < block->doubtful_size;
}

/*
 * QEMU abandons a block at an instruction that does I/O, changes code or needs exclusive access.
 * It goes on with that instruction, or runs it unseen by plugins and goes on with the next.
 */
static void go_on_at(struct vcpu *vcpu, uint64_t ip)
{
	const struct block *block = vcpu->block;
	bool cut_short = is_doubtful(block, ip) && !vcpu->reached_last;

	retire(vcpu, cut_short ? count_before(block, ip) : block->count, ip);
}

void finish_block(struct vcpu *vcpu)
{
	go_on_at(vcpu, vcpu_ip(vcpu));
}

void abandon_block(struct vcpu *vcpu, uint64_t ip)
{
	const struct block *block = vcpu->block;
	unsigned count = count_before(block, ip);

	/* INT raises its exception with the address of itself, but has retired. */
	count += count + 1 == block->count && block->last_kind == SOFTWARE_INTERRUPT;
	retire(vcpu, count, ip);
}

static void change_context(struct vcpu *vcpu, uint8_t context)
{
	report_blocks(vcpu);
	if ((context ^ vcpu->context) & CONTEXT_GUEST)
		notice(vcpu, context & CONTEXT_GUEST ? VPMU_VMRUN : VPMU_VMEXIT);
	vcpu->context = context;
}

__attribute__((noinline)) static void enter_carefully(const struct block *block, void *host_address)
{
	struct vcpu *vcpu = this_vcpu();
	bool at_horizon = vcpu->instructions + vcpu->block->count >= vcpu->horizon;

	/* A PEBS record holds the TSC, which cannot be read inside a block. */
	if (at_horizon && (vcpu->pmu.pebs_enable || !vcpu->busy))
		trap(vcpu, (struct instruction){.kind = PLAIN}, host_address);
	go_on_at(vcpu, block->start);
	if (block->context != vcpu->context)
		change_context(vcpu, block->context);
	if (vcpu_needs_service(vcpu))
		trap(vcpu, (struct instruction){.kind = PLAIN}, host_address);
	vcpu->block = block;
}

void on_block(unsigned cpu_index, void *data)
{
	struct vcpu *vcpu = last_vcpu;
	const struct block *block = data, *previous = vcpu->block;
	uint64_t instructions = vcpu->instructions + previous->count;

	(void)cpu_index; /* wrong in QEMU 10.0 when one thread runs several CPUs */
	if (__builtin_expect(vcpu->cpu != current_cpu || instructions >= vcpu->attention ||
				     block->context != vcpu->context || vcpu->reached_last ||
				     is_doubtful(previous, block->start),
			     0)) {
		enter_carefully(block, __builtin_return_address(0));
		return;
	}
	vcpu->instructions = instructions;
	vcpu->branches += previous->ends_in_branch;
	vcpu->conditionals += previous->ends_in_conditional;
	vcpu->block = block;
}

void on_last_instruction(unsigned cpu_index, void *data)
{
	(void)cpu_index, (void)data;
	this_vcpu()->reached_last = true;
}
