#include "arch/x86/exception.h"

#include "arch/x86/layout.h"
#include "arch/x86/percpu.h"

#define UD2_SIZE 2

extern const char tries_start[], try_failed[], leave_ring3[];

static PER_CPU const char *raised_message;

static const char *const names[EXCEPTION_COUNT] = {
	[0] = "divide error",
	[1] = "debug exception",
	[3] = "breakpoint",
	[EXCEPTION_INVALID_OPCODE] = "invalid opcode",
	[EXCEPTION_DOUBLE_FAULT] = "double fault",
	[12] = "stack fault",
	[EXCEPTION_GENERAL_PROTECTION] = "general protection fault",
	[EXCEPTION_PAGE_FAULT] = "page fault",
	[EXCEPTION_MACHINE_CHECK] = "machine check",
};

void exception_raise(const char *message)
{
	this_cpu_write(raised_message, message);
	__builtin_trap();
}

/* From entry.S: an NMI came in on the very stack that the one before it was still using. */
FOR_ASSEMBLY _Noreturn void nmi_frame_lost(void)
{
	exception_raise("an NMI was delivered while NMIs were blocked");
}

/* An emulator without a PMU answers RDPMC with #UD. */
static bool is_refused_try(const struct exception_frame *frame)
{
	return frame->rip >= (uintptr_t)tries_start && frame->rip < (uintptr_t)try_failed &&
	       (frame->vector == EXCEPTION_GENERAL_PROTECTION ||
		frame->vector == EXCEPTION_INVALID_OPCODE);
}

static const char *describe(const struct exception_frame *frame, uintptr_t address)
{
	if (this_cpu_read(raised_message))
		return this_cpu_read(raised_message);
	/* The page fault on a guard page has no stack to be delivered on. */
	if (frame->vector == EXCEPTION_DOUBLE_FAULT &&
	    address - (frame->rsp - PAGE_SIZE) < 2 * PAGE_SIZE)
		return "stack overflow";
	return names[frame->vector] ? names[frame->vector] : "unexpected exception";
}

FOR_ASSEMBLY void exception_handle(struct exception_frame *frame)
{
	uintptr_t address;

	if (frame->rip == (uintptr_t)leave_ring3 && frame->vector == EXCEPTION_INVALID_OPCODE) {
		frame->rip += UD2_SIZE;
		frame->cs = SELECTOR_KERNEL_CODE;
		frame->ss = SELECTOR_KERNEL_DATA;
		return;
	}
	if (is_refused_try(frame)) {
		frame->rip = (uintptr_t)try_failed;
		return;
	}
	asm volatile("mov %%cr2, %0" : "=r"(address));
	exception_fatal(describe(frame, address), frame, address);
}
