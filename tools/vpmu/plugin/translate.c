/* Attaches callbacks to the code that QEMU translates. */
#include <stdatomic.h>
#include <stdlib.h>

#include "blocks.h"

/* Retranslating everything is dear, so counting ends only after this long with nothing to count. */
#define IDLE_BEFORE_STOPPING 100000000

static _Atomic(struct block *) newest_block;
static atomic_bool counting_wanted, counting;

static struct instruction decode_instruction(const struct qemu_plugin_insn *insn)
{
	uint8_t bytes[INSTRUCTION_MAX] = {0};
	size_t size = qemu_plugin_insn_size(insn);

	qemu_instruction_bytes(insn, bytes);
	return decode(bytes, size < INSTRUCTION_MAX ? size : INSTRUCTION_MAX);
}

static void keep(struct block *block)
{
	block->older = newest_block;
	while (!atomic_compare_exchange_weak(&newest_block, &block->older, block))
		continue;
}

static void count_block(struct qemu_plugin_tb *tb, const struct vcpu *vcpu)
{
	size_t count = qemu_plugin_tb_n_insns(tb);
	struct qemu_plugin_insn *last_insn = qemu_plugin_tb_get_insn(tb, count - 1);
	struct instruction last = decode_instruction(last_insn);
	struct block *block = malloc(sizeof(*block) + count * sizeof(*block->offsets));
	uint64_t start = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(tb, 0));
	uint64_t last_offset = qemu_plugin_insn_vaddr(last_insn) - start;
	bool restarts_at_start = count == 1 && last.kind == REPEATED;

	*block = (struct block){
		.start = start,
		.doubtful_start = start + !restarts_at_start,
		.doubtful_size = last_offset + restarts_at_start,
		.count = count,
		.ends_in_branch = last.kind >= DIRECT_BRANCH && last.kind <= IRET,
		.ends_in_conditional = last.is_conditional,
		.context = (vcpu->state->mode & MODE_RING ? CONTEXT_USER : 0) |
			   (vcpu_in_guest(vcpu) ? CONTEXT_GUEST : 0),
		.last_kind = last.kind,
		.last_size = last.size,
		.branch_type = last.branch_type,
	};
	for (size_t i = 0; i < count; i++)
		block->offsets[i] = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(tb, i)) - start;
	keep(block);
	qemu_plugin_register_vcpu_tb_exec_cb(tb, on_block, PLUGIN_NO_REGISTERS, block);

	uint64_t target_offset = last_offset + last.size + last.displacement;
	if (count > 1 && (last.kind == INDIRECT_BRANCH ||
			  (last.kind == DIRECT_BRANCH && target_offset - 1 < last_offset)))
		qemu_plugin_register_vcpu_insn_exec_cb(last_insn, on_last_instruction,
						       PLUGIN_NO_REGISTERS, NULL);
}

static plugin_callback *callback_for(enum instruction_kind kind, bool counts)
{
	if (kind == HALT)
		return counts ? on_halt : NULL;
	if (kind == PAUSE)
		return hurrying ? on_host_poll : NULL;
	if (kind == VMRUN)
		return on_vmrun;
	if (kind == IRET)
		return always_counting ? on_iret : NULL;
	if (kind == RDTSC) {
		for (unsigned i = 0; i < vcpu_count; i++)
			if (FAULTY(&vcpus[i], TSC_SKEWED) ||
			    FAULTY(&vcpus[i], MIGRATION_REWINDS_TSC) ||
			    FAULTY(&vcpus[i], INIT_RESETS_TSC))
				return on_intercepted;
		return NULL;
	}
	return kind >= CPUID ? on_intercepted : NULL;
}

void translate(struct qemu_plugin_tb *tb)
{
	const struct vcpu *vcpu = this_vcpu();
	bool counts = counting || always_counting;

	if (vcpu_in_guest(vcpu))
		hurrying = false;
	if (counts)
		count_block(tb, vcpu);
	leap_if_countdown(tb, counts);
	hurry_port_reads(tb, vcpu);
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(tb); i++) {
		struct qemu_plugin_insn *insn = qemu_plugin_tb_get_insn(tb, i);
		struct instruction instruction = decode_instruction(insn);
		plugin_callback *callback = callback_for(instruction.kind, counts);
		uintptr_t packed = instruction.kind | instruction.size << 8;

		if (callback)
			qemu_plugin_register_vcpu_insn_exec_cb(
				insn, callback, PLUGIN_WRITES_REGISTERS, (void *)packed);
	}
}

static bool is_under_way(const struct block *block)
{
	for (unsigned i = 0; i < vcpu_count; i++)
		if (vcpus[i].block == block)
			return true;
	return false;
}

/* No CPU runs during this call. */
void translations_discarded(void)
{
	struct block *block = atomic_exchange(&newest_block, NULL);

	counting = counting_wanted;
	jump_caches_forget();
	while (block) {
		struct block *older = block->older;

		if (is_under_way(block))
			keep(block);
		else
			free(block);
		block = older;
	}
}

static bool is_any_cpu_busy(void)
{
	for (unsigned i = 0; i < vcpu_count; i++)
		if (vcpus[i].busy)
			return true;
	return false;
}

bool blocks_stay_counted(void)
{
	return always_counting || (counting && counting_wanted);
}

void translate_as_needed(struct vcpu *vcpu)
{
	if (always_counting)
		return;
	if (vcpu->busy && !blocks_stay_counted()) {
		/* QEMU discards before this CPU's next block, even if another CPU has asked
		 * already. */
		counting_wanted = true;
		qemu.discard_translations(vcpu->cpu);
	} else if (counting_wanted && vcpu->instructions - vcpu->last_busy > IDLE_BEFORE_STOPPING) {
		vcpu->last_busy = vcpu->instructions;
		if (is_any_cpu_busy())
			return;
		counting_wanted = false;
		qemu.discard_translations(vcpu->cpu);
	}
}
