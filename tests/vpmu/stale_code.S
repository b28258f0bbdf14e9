/*
 * A 32-bit hypervisor with paging, whose blocks the plugin keeps while a guest runs. It changes what
 * lies at CALLED in each way that it can, and prints what a call there returns.
 */
#include "svm.inc"

#define CALLED 0x400000
#define FIRST 0x800000
#define SECOND 0xc00000
#define LARGE_PAGE 0x83
#define CR4_PSE 0x10
#define CR0_PAGING 0x80000011
#define OPCODE_MOV_EAX 0xb8
#define OPCODE_RET 0xc3
#define VECTOR_UD 6
#define VMRUN_SIZE 3

.macro function at, returns
	movb $OPCODE_MOV_EAX, \at
	movl $\returns, \at + 1
	movb $OPCODE_RET, \at + 5
.endm

.macro map page
	movl $\page | LARGE_PAGE, directory + 4
	invlpg CALLED
.endm

.macro guest
	movl $1f, GUEST_RIP
	mov $vmcb, %eax
	vmrun
	jmp 9f
1:
.endm

.macro end
	hlt
9:
.endm

/* Through a register, or QEMU could chain the blocks. */
.macro call_there
	mov $CALLED, %eax
	call *%eax
.endm

.macro show name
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
	lgdt gdt_pointer
	lidt idt_pointer
	mov $skip_vmrun, %eax
	mov %ax, gate
	shr $16, %eax
	mov %ax, gate + 6
	start_svm
	/* The plugin learns from its first traps where QEMU keeps an exception. */
	.rept 3
	cpuid
	.endr
	function FIRST, 1
	function SECOND, 2
	movl $LARGE_PAGE, directory
	mov $CR4_PSE, %eax
	mov %eax, %cr4
	mov %eax, GUEST_CR4
	mov $directory, %eax
	mov %eax, %cr3
	mov %eax, GUEST_CR3
	mov $CR0_PAGING, %eax
	mov %eax, %cr0
	mov %eax, GUEST_CR0
	movl $ON_HLT, INTERCEPTS

	map FIRST
	call_there
	guest
	end
	call_there
	show kept

	map SECOND
	guest
	call_there
	end
	call_there
	show remapped

	map FIRST
	guest
	call_there
	end
	mov GUEST_RAX, %eax
	show guest_remapped

	call_there
	guest
	movl $3, CALLED + 1
	end
	call_there
	show rewritten

	/* The first counter to run makes QEMU discard all blocks, and so no longer mark them. */
	guest
	write_msr GLOBAL_CONTROL, 1
	write_msr SELECT0, INSTRUCTIONS
	movl $4, CALLED + 1
	end
	call_there
	show retranslated

	write_msr EFER, 0
	call_there
	vmrun
	map SECOND
	vmrun
	call_there
	show refused_vmrun

	out %al, $0xf4
	hlt

skip_vmrun:
	addl $VMRUN_SIZE, (%esp)
	iret

#include "print.inc"

	.data
gdt:	.quad 0, 0xcf9b000000ffff, 0xcf93000000ffff
gdt_pointer:
	.word 23
	.long gdt
gate:	.quad 0x8e0000080000
idt_pointer:
	.word 8 * VECTOR_UD + 7
	.long gate - 8 * VECTOR_UD

	.bss
	.balign 4096
vmcb:	.skip 4096
host_state:
	.skip 4096
directory:
	.skip 4096
	.skip 1024
stack:
