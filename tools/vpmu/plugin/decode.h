/* Tells the few kinds of x86 instruction that matter here from all others. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "../model/lbr.h"

enum instruction_kind {
	PLAIN,
	REPEATED, /* a string instruction, which QEMU restarts for each round */
	HALT,
	PAUSE,
	VMRUN,
	/* Branches */
	DIRECT_BRANCH,
	INDIRECT_BRANCH,
	RETURN, /* and SYSCALL and its kin: none of them lands in its own block */
	SOFTWARE_INTERRUPT,
	IRET,
	/* Intercepted */
	CPUID,
	RDMSR,
	WRMSR,
	RDPMC,
	RDTSC,
};

struct instruction {
	uint8_t kind;
	uint8_t size;
	bool is_conditional;  /* a Jcc, LOOP or JRCXZ */
	uint8_t branch_type;  /* enum vpmu_branch_type, if it is a branch */
	int32_t displacement; /* of a direct branch, from its end */
};

struct instruction decode(const uint8_t *bytes, unsigned size);
