/*
 * A 32-bit Multiboot hypervisor for SVM. For each piece of guest code it prints "NAME HOST GUEST" in
 * hex to port 0xe9: the instructions that a HostOnly and a GuestOnly counter saw. Before that come
 * the exit code and the guest's EAX. test_plugin.py holds the right answers.
 */
#include "svm.inc"

/* Two bits for each MSR from 0xc0010000 on: read, then write */
#define COUNTER2_WRITE_BIT (0x1000 * 8 + 2 * 0x205 + 1)

/* The code up to `end` is the guest's. The host counts 6 instructions of its own, with VMRUN. */
.macro guest intercepts=0
	movl $(ON_HLT | \intercepts), INTERCEPTS
	movl $1f, GUEST_RIP
	movl $0, GUEST_RAX
	write_msr COUNTER0, 0
	write_msr COUNTER1, 0
	write_msr GLOBAL_CONTROL, 3
	mov $vmcb, %eax
	vmrun
	write_msr GLOBAL_CONTROL, 0
	jmp 9f
1:
.endm

.macro end name
	hlt
9:	mov EXIT_CODE, %eax
	call print_number
	mov GUEST_RAX, %eax
	call print_number
	mov $' ', %al
	out %al, $0xe9
	call print
	.asciz "\name"
.endm

	.text
	.long 0x1badb002, 0, -0x1badb002

	.globl _start
_start:	mov $stack, %esp
	start_svm
	write_msr GLOBAL_CONTROL, 0
	write_msr SELECT0, INSTRUCTIONS, HOST_ONLY
	write_msr SELECT1, INSTRUCTIONS, GUEST_ONLY
	write_msr COUNTER2, 0x123
	movl $permissions, PERMISSION_MAP
	movl $8 * VECTOR + 7, GUEST_IDT + 4
	movl $gate - 8 * VECTOR, GUEST_IDT + 8
	movb $(1 << (COUNTER2_WRITE_BIT % 8)), permissions + COUNTER2_WRITE_BIT / 8

	guest
	mov $100, %esi
2:	dec %esi
	jnz 2b
	end loop

	guest ON_CPUID
	nop
	cpuid
	end cpuid_intercepted

	guest
	mov $0x80000022, %eax
	cpuid
	end cpuid_passed

	guest ON_RDPMC
	mov $2, %ecx
	rdpmc
	end rdpmc_intercepted

	guest
	mov $2, %ecx
	rdpmc
	end rdpmc_passed

	guest ON_MSR
	mov $COUNTER2, %ecx
	rdmsr
	inc %eax
	wrmsr
	end only_write_intercepted

	guest
	write_msr COUNTER2, 0x456
	xor %eax, %eax
	rdmsr
	end msrs_passed

	/* The handler outlasts a tick of the PIT, for which QEMU leaves its loop. */
	mov $handler, %eax
	mov %ax, gate
	shr $16, %eax
	mov %ax, gate + 6
	movl $VALID_INTERRUPT | VECTOR, INJECTED_EVENT
	guest
handler:
	inc %eax
	mov $30000000, %esi
2:	dec %esi
	jnz 2b
	end injected_once

	write_msr SELECT0, INSTRUCTIONS, (HOST_ONLY | GUEST_ONLY)
	write_msr SELECT1, INSTRUCTIONS
	guest
	nop
	end both_or_neither

	out %al, $0xf4
	hlt

#include "print.inc"

	.data
gdt:	.quad 0, 0xcf9b000000ffff
gate:	.quad 0x8e0000080000

	.bss
	.balign 4096
vmcb:	.skip 4096
host_state:
	.skip 4096
permissions:
	.skip 8192
	.skip 1024
stack:
