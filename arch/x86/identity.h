/* Which CPU this is, from CPUID. */
#pragma once

#include "arch/x86/bits.h"

enum cpu_vendor {
	VENDOR_OTHER,
	VENDOR_INTEL,
	VENDOR_AMD,
	VENDOR_HYGON
};

struct cpu_identity {
	enum cpu_vendor vendor;
	unsigned family, model, stepping; /* With the extended fields folded in. */
	uint32_t max_leaf, max_extended_leaf;
	uint32_t hypervisor_base, max_hypervisor_leaf; /* The leaves of `hypervisor`, or 0. */
	uint64_t microcode;                            /* 0 if it cannot be read. */
	bool virtual;
	char vendor_name[13], hypervisor[13], brand[49];
};

/* Describes the calling CPU. Uses only arch/x86/io.h, so host tests compile it too. */
struct cpu_identity cpu_identify(void);
bool cpu_is_under_kvm(const struct cpu_identity *cpu);
bool cpu_is_under_xen(const struct cpu_identity *cpu);
/* By CPUID alone, so it cannot fault. */
bool running_under_xen(void);
