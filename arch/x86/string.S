/* The functions that the compiler may call by itself. */
#include "arch/x86/asm.h"

	.text

/* In words first, because an emulator takes a step for each repetition. */
FUNCTION(memcpy)
	mov %rdi, %rax
	mov %rdx, %rcx
	shr $3, %rcx
	rep movsq
	mov %edx, %ecx
	and $7, %ecx
	rep movsb
	ret
END(memcpy)

FUNCTION(memmove)
	mov %rdi, %rax
	sub %rsi, %rax
	cmp %rdx, %rax
	jae memcpy
1:	mov -1(%rsi, %rdx), %al
	mov %al, -1(%rdi, %rdx)
	dec %rdx
	jnz 1b
	mov %rdi, %rax
	ret
END(memmove)

FUNCTION(memset)
	movzbl %sil, %esi
	movabs $0x0101010101010101, %rax
	imul %rsi, %rax
	mov %rdi, %rsi
	mov %rdx, %rcx
	shr $3, %rcx
	rep stosq
	mov %edx, %ecx
	and $7, %ecx
	rep stosb
	mov %rsi, %rax
	ret
END(memset)

FUNCTION(memcmp)
	xor %eax, %eax
	mov %rdx, %rcx
	repe cmpsb
	je 1f
	sbb %eax, %eax
	or $1, %eax
	neg %eax
1:	ret
END(memcmp)

FUNCTION(strlen)
	mov $-1, %rax
1:	inc %rax
	cmpb $0, (%rdi, %rax)
	jne 1b
	ret
END(strlen)
