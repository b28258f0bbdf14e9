#include "arch/x86/identity.h"

#include "arch/x86/io.h"

#define CPUID_1_ECX_HYPERVISOR BIT(31)
#define LEAF_HYPERVISOR 0x40000000
#define HYPERVISOR_LEAVES 0x100
#define LEAF_EXTENDED 0x80000000
#define LEAF_BRAND 0x80000002
#define BRAND_LEAVES 3
#define MSR_MICROCODE_REVISION 0x8b

/* Without the spaces that pad it on either side. */
static void copy_text(char *to, const void *registers, size_t size)
{
	size_t length = 0;

	__builtin_memcpy(to, registers, size);
	for (size_t i = 0; i < size && to[i]; i++)
		if (length || to[i] != ' ')
			to[length++] = to[i];
	while (length && to[length - 1] == ' ')
		length--;
	__builtin_memset(to + length, 0, size + 1 - length);
}

static enum cpu_vendor vendor_named(const char name[13])
{
	static const char names[][13] = {
		[VENDOR_INTEL] = "GenuineIntel",
		[VENDOR_AMD] = "AuthenticAMD",
		[VENDOR_HYGON] = "HygonGenuine",
	};

	for (enum cpu_vendor vendor = VENDOR_INTEL; vendor <= VENDOR_HYGON; vendor++)
		if (!__builtin_memcmp(name, names[vendor], sizeof(names[vendor])))
			return vendor;
	return VENDOR_OTHER;
}

static uint64_t microcode_revision(enum cpu_vendor vendor)
{
	uint64_t value = 0;

	/* Intel's CPUID deposits it in the upper half of the cleared register. */
	if (vendor == VENDOR_INTEL && try_wrmsr(MSR_MICROCODE_REVISION, 0))
		cpuid(1, 0);
	if (vendor == VENDOR_OTHER || !try_rdmsr(MSR_MICROCODE_REVISION, &value))
		return 0;
	return vendor == VENDOR_INTEL ? value >> 32 : (uint32_t)value;
}

/* Where a leaf is absent, Intel answers with the highest basic one. */
static bool starts_leaves(uint32_t base, struct cpuid leaf)
{
	return leaf.eax >= base && leaf.eax < base + HYPERVISOR_LEAVES;
}

/* Xen and KVM move their own leaves up when they also offer Hyper-V's. */
static void identify_hypervisor(struct cpu_identity *cpu)
{
	uint32_t base = LEAF_HYPERVISOR + HYPERVISOR_LEAVES;

	if (!starts_leaves(base, cpuid(base, 0)))
		base = LEAF_HYPERVISOR;

	struct cpuid leaf = cpuid(base, 0);

	cpu->hypervisor_base = base;
	cpu->max_hypervisor_leaf = starts_leaves(base, leaf) ? leaf.eax : base;
	copy_text(cpu->hypervisor, (uint32_t[]){leaf.ebx, leaf.ecx, leaf.edx}, 12);
}

bool cpu_is_under_kvm(const struct cpu_identity *cpu)
{
	return !__builtin_memcmp(cpu->hypervisor, "KVMKVMKVM\0\0\0", sizeof(cpu->hypervisor));
}

bool cpu_is_under_xen(const struct cpu_identity *cpu)
{
	return !__builtin_memcmp(cpu->hypervisor, "XenVMMXenVMM", sizeof(cpu->hypervisor));
}

bool running_under_xen(void)
{
	struct cpu_identity cpu = {0};

	if (cpuid(1, 0).ecx & CPUID_1_ECX_HYPERVISOR)
		identify_hypervisor(&cpu);
	return cpu_is_under_xen(&cpu);
}

struct cpu_identity cpu_identify(void)
{
	struct cpuid basic = cpuid(0, 0), version = cpuid(1, 0);
	struct cpu_identity cpu = {
		.family = FIELD(version.eax, 11, 8),
		.model = FIELD(version.eax, 7, 4),
		.stepping = FIELD(version.eax, 3, 0),
		.max_leaf = basic.eax,
		.max_extended_leaf = cpuid(LEAF_EXTENDED, 0).eax,
		.virtual = version.ecx & CPUID_1_ECX_HYPERVISOR,
	};

	if (cpu.family == 0xf)
		cpu.family += FIELD(version.eax, 27, 20);
	if (cpu.family >= 6)
		cpu.model |= FIELD(version.eax, 19, 16) << 4;
	copy_text(cpu.vendor_name, (uint32_t[]){basic.ebx, basic.edx, basic.ecx}, 12);
	cpu.vendor = vendor_named(cpu.vendor_name);
	cpu.microcode = microcode_revision(cpu.vendor);
	if (cpu.virtual)
		identify_hypervisor(&cpu);
	if (cpu.max_extended_leaf >= LEAF_BRAND + BRAND_LEAVES - 1) {
		struct cpuid brand[BRAND_LEAVES];

		for (unsigned i = 0; i < BRAND_LEAVES; i++)
			brand[i] = cpuid(LEAF_BRAND + i, 0);
		copy_text(cpu.brand, brand, sizeof(brand));
	}
	return cpu;
}
