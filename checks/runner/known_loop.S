/* The loops and tables that known_loop.h declares. */

.macro known_loop name, length
	.text
	.balign 64
	.type \name, @function
\name:
	movabs $0x706d69636865636b, %r8
1:	dec %rdi
	/* NOT leaves the flags alone, and keeps the branch from fusing with the decrement. */
	.rept \length - 2
	not %rax
	.endr
2:	jnz 1b
3:	ret
	.size \name, . - \name

	.section .rodata
	.quad \name, \length, 1b, 2b, 3b
.endm

	.section .rodata
	.balign 8
	.globl short_loops, long_loops
short_loops:
	known_loop first_short_loop, 16
	known_loop second_short_loop, 16
long_loops:
	known_loop first_long_loop, 256
	known_loop second_long_loop, 256
