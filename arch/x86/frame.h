/* What the entry stubs leave on the stack, and the hooks that they call. */
#pragma once

#include "arch/x86/bits.h"

#define SCRATCH_REGISTERS 9

/* NMIs and ordinary interrupts save only the registers that C code may clobber. */
struct interrupt_frame {
	uint64_t scratch[SCRATCH_REGISTERS];
	uint64_t rip, cs, rflags, rsp, ss;
};

/* A tight loop repeats its RIP, but hardly ever with the same registers. */
static inline uint64_t frame_fingerprint(const struct interrupt_frame *frame)
{
	uint64_t sum = frame->rip ^ frame->rsp << 32;

#pragma GCC unroll 9
	for (unsigned i = 0; i < SCRATCH_REGISTERS; i++)
		sum = sum * 31 + frame->scratch[i];
	return sum;
}

/* Hook: called once for every NMI, never re-entered. */
FOR_ASSEMBLY void nmi_handle(const struct interrupt_frame *frame);

/*
 * Hook: an NMI arrived inside nmi_handle(), because a fault's IRET reopened NMIs. It runs on a
 * stack of its own and returns without an IRET, so NMIs are blocked again from then on. It must
 * latch a new NMI, which is delivered when the outer handler returns.
 */
FOR_ASSEMBLY void nmi_nested(void);

/* Hook: an ordinary interrupt. */
void interrupt_handle(const struct interrupt_frame *frame, unsigned vector);
