/* What the hypervisors share. Each defines vmcb, host_state, gdt and stack. */
#define EFER 0xc0000080
#define EFER_SVME 0x1000
#define HOST_SAVE_AREA 0xc0010117
#define SELECT0 0xc0010200
#define COUNTER0 0xc0010201
#define SELECT1 0xc0010202
#define COUNTER1 0xc0010203
#define COUNTER2 0xc0010205
#define GLOBAL_CONTROL 0xc0000301
#define INSTRUCTIONS 0x4300c0 /* enabled, in all rings */
#define GUEST_ONLY 0x100      /* in the high half */
#define HOST_ONLY 0x200

/* APM volume 2, appendix B */
#define INTERCEPTS (vmcb + 0xc)
#define MORE_INTERCEPTS (vmcb + 0x10)
#define PERMISSION_MAP (vmcb + 0x48)
#define ASID (vmcb + 0x58)
#define EXIT_CODE (vmcb + 0x70)
#define INJECTED_EVENT (vmcb + 0xa8)
#define GUEST_CS (vmcb + 0x410)
#define GUEST_SS (vmcb + 0x420)
#define GUEST_GDT (vmcb + 0x460)
#define GUEST_IDT (vmcb + 0x480)
#define GUEST_EFER (vmcb + 0x4d0)
#define GUEST_CR4 (vmcb + 0x548)
#define GUEST_CR3 (vmcb + 0x550)
#define GUEST_CR0 (vmcb + 0x558)
#define GUEST_RIP (vmcb + 0x578)
#define GUEST_RSP (vmcb + 0x5d8)
#define GUEST_RAX (vmcb + 0x5f8)
#define VALID_INTERRUPT 0x80000000
#define VECTOR 0x40
#define ON_RDPMC (1 << 15)
#define ON_CPUID (1 << 18)
#define ON_HLT (1 << 24)
#define ON_MSR (1 << 28)
#define ON_VMRUN 1

.macro write_msr msr, low, high=0
	mov $\msr, %ecx
	mov $\low, %eax
	mov $\high, %edx
	wrmsr
.endm

.macro start_svm
	write_msr EFER, EFER_SVME
	write_msr HOST_SAVE_AREA, host_state
	movl $ON_VMRUN, MORE_INTERCEPTS
	movl $1, ASID
	movl $0x0c9b0008, GUEST_CS
	movl $-1, GUEST_CS + 4
	movl $0x0c930010, GUEST_SS
	movl $-1, GUEST_SS + 4
	movl $stack - 512, GUEST_RSP
	movl $15, GUEST_GDT + 4
	movl $gdt, GUEST_GDT + 8
	movl $EFER_SVME, GUEST_EFER
	movl $0x11, GUEST_CR0
.endm
