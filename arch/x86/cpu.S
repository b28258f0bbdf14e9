/* What io.h and cpu.h declare and C cannot say. */
#include "arch/x86/asm.h"

	.text

/* A fault between tries_start and try_failed resumes at the latter; see exception.c. */
LABEL(tries_start)
FUNCTION(try_rdmsr)
	mov %edi, %ecx
	rdmsr
	jmp 1f
END(try_rdmsr)

FUNCTION(try_wrmsr)
	mov %edi, %ecx
	mov %esi, %eax
	mov %rsi, %rdx
	shr $32, %rdx
	wrmsr
	jmp 2f
END(try_wrmsr)

FUNCTION(try_rdpmc)
	mov %edi, %ecx
	rdpmc
	jmp 1f
END(try_rdpmc)

FUNCTION(try_failed)
	xor %eax, %eax
	ret
END(try_failed)

FUNCTION(try_succeeded)
1:	mov %eax, (%rsi)
	mov %edx, 4(%rsi)
2:	mov $1, %eax
	ret
END(try_succeeded)

/* Goes on at the next instruction, with the same stack and flags, in the given segments. */
.macro iret_into code, data
	mov %rsp, %rax
	push $\data
	push %rax
	pushfq
	push $\code
	push $1f
	iretq
1:
.endm

FUNCTION(cpu_iret)
	iret_into SELECTOR_KERNEL_CODE, SELECTOR_KERNEL_DATA
	ret
END(cpu_iret)

FUNCTION(call_in_ring3)
	push %rbp
	mov %rsp, %rbp
	iret_into SELECTOR_USER_CODE, SELECTOR_USER_DATA
	xchg %rdi, %rsi
	call *%rsi
	/* exception.c resumes after this in ring 0. Not every hypervisor can emulate an INT. */
LABEL(leave_ring3)
	ud2
	pop %rbp
	ret
END(call_in_ring3)

FUNCTION(cpu_switch_stack)
	mov %rdi, %rsp
	xor %ebp, %ebp
	call *%rsi
	ud2
END(cpu_switch_stack)
