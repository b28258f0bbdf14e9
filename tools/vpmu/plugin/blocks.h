/*
 * Counts instructions and branches by translation block. A block is counted once the CPU is known
 * to have left it, because a fault or a restart can cut it short. The model hears of the totals
 * only at its horizon, at a change of context, and before an instruction that could observe them.
 */
#pragma once

#include "vcpu.h"

struct block {
	uint64_t start;
	/* Going on inside this range may mean that the block was cut short there. */
	uint64_t doubtful_start;
	uint16_t doubtful_size;
	uint16_t count;
	bool ends_in_branch, ends_in_conditional;
	uint8_t context;
	uint8_t last_kind;
	struct block *older;
	uint8_t last_size, branch_type;
	uint16_t offsets[]; /* of each instruction */
};

extern const struct block no_block;

static inline uint64_t last_address(const struct block *block)
{
	return block->start + block->offsets[block->count - 1];
}

plugin_callback on_block, on_last_instruction;

/* Counts the current block, given that the CPU goes on at its present instruction. */
void finish_block(struct vcpu *vcpu);
/* The same where the instruction at `ip` has faulted, or is about to be emulated. */
void abandon_block(struct vcpu *vcpu, uint64_t ip);
/* Tells the model of all finished blocks. */
void report_blocks(struct vcpu *vcpu);
/* To be called after anything that changes the model. */
void look_ahead(struct vcpu *vcpu);
void notice(struct vcpu *vcpu, enum vpmu_incident incident);

/* Where a CPU stood before it entered a handler */
struct departure {
	uint64_t ip;
	uint32_t mode;
};

static inline struct departure departure_of(const struct vcpu *vcpu)
{
	return (struct departure){vcpu_ip(vcpu), vcpu->state->mode};
}

/* Once it has entered: the branch records take that as a far branch. */
void trace_entry(struct vcpu *vcpu, struct departure departure);
