/* Loops in which the address of every instruction is known, for checks of precise sampling. */
#pragma once

#include "kernel/base.h"

/* All instructions have this size, but for the closing branch. Each is one op on every core. */
#define LOOP_INSTRUCTION_SIZE 3
/* What R8 holds while a loop runs. */
#define LOOP_MARKER 0x706d69636865636b

struct known_loop {
	/* One or more turns, each of which takes at least half as many cycles as instructions. */
	void (*run)(uint64_t turns);
	uint64_t length; /* Instructions in a turn. The last is its only branch. */
	uintptr_t first, branch, end;
};

/* Pairs, so that a sample which is left over from one shows while the other runs. */
extern const struct known_loop short_loops[2];
/* Too long for a loop buffer, from which a core would run them without fetching. */
extern const struct known_loop long_loops[2];

/* Whole turns, with at least so many instructions. */
static inline void loop_run(const struct known_loop *loop, uint64_t instructions)
{
	loop->run((instructions + loop->length - 1) / loop->length);
}

static inline bool loop_holds(const struct known_loop *loop, uintptr_t address)
{
	return address >= loop->first && address < loop->end;
}

static inline bool loop_has_instruction_at(const struct known_loop *loop, uintptr_t address)
{
	return address >= loop->first && address <= loop->branch &&
	       (address - loop->first) % LOOP_INSTRUCTION_SIZE == 0;
}
