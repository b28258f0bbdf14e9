/*
 * A processor tags its TLB with the ASID, so a host's entries outlast its guest's run. QEMU flushes
 * three times at each VMRUN and each #VMEXIT, and with the TLB its cache of blocks by address. To
 * look the host's blocks up again is a quarter of an exit's cost, so that cache is put aside
 * meanwhile.
 *
 * QEMU marks a block that it invalidates, and no cache then finds it. Only -icount ensures that no
 * other thread uses the cache.
 */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "vcpu.h"

#define CR0_PG (UINT32_C(1) << 31)
#define CACHE_BYTES_MAX (1 << 20)

/* The word of CPUState that tcg_flush_jmp_cache() follows. It skips a null pointer. */
static size_t find_place(void *cpu)
{
	size_t words = malloc_usable_size(cpu) / sizeof(void *), place;
	void **dummy_cpu = calloc(words, sizeof(void *));
	char *dummy_cache = memset(malloc(CACHE_BYTES_MAX), 1, CACHE_BYTES_MAX);

	for (place = 0; place < words; place++) {
		dummy_cpu[place] = dummy_cache;
		qemu.flush_jump_cache(dummy_cpu);
		if (memchr(dummy_cache, 0, 64))
			break;
	}
	if (place == words)
		abort();
	free(dummy_cache);
	free(dummy_cpu);
	return place;
}

static void **cache_of(const struct vcpu *vcpu)
{
	static size_t place;

	if (!place)
		place = find_place(vcpu->cpu);
	return (void **)vcpu->cpu + place;
}

static void exchange(struct vcpu *vcpu)
{
	void *present = *cache_of(vcpu);

	*cache_of(vcpu) = vcpu->other_cache ?: calloc(1, malloc_usable_size(present));
	vcpu->other_cache = present;
}

static void forget_other(const struct vcpu *vcpu)
{
	if (vcpu->other_cache)
		memset(vcpu->other_cache, 0, malloc_usable_size(vcpu->other_cache));
}

/* Where the host has paging, VMRUN is sure to flush what the last guest has left in the other. */
void on_vmrun(unsigned cpu_index, void *data)
{
	struct vcpu *vcpu = this_vcpu();

	(void)cpu_index, (void)data;
	if (vcpu_in_guest(vcpu))
		return;
	/*
	 * The last VMRUN faulted, or INIT ended its guest, and that cache has missed flushes since.
	 */
	if (vcpu->host_cache_is_aside)
		forget_other(vcpu);
	vcpu->host_cache_is_aside = qemu_counts_instructions() && vcpu->state->control[0] & CR0_PG;
	if (vcpu->host_cache_is_aside)
		exchange(vcpu);
}

void jump_cache_take_exception(struct vcpu *vcpu)
{
	if (!vcpu->host_cache_is_aside || !qemu_is_at_vmexit(vcpu->cpu)) {
		entry_points.exception(vcpu->cpu);
		return;
	}
	void *guests = *cache_of(vcpu);

	*cache_of(vcpu) = NULL;
	entry_points.exception(vcpu->cpu);
	*cache_of(vcpu) = guests;
	exchange(vcpu);
	vcpu->host_cache_is_aside = false;
}

void jump_caches_forget(void)
{
	for (unsigned i = 0; i < vcpu_count; i++)
		forget_other(&vcpus[i]);
}
