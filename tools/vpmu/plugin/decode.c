#include "decode.h"

#include <string.h>

static bool is_prefix(uint8_t byte)
{
	/* Outside 64-bit code 0x40 to 0x4f are whole instructions, and so the last byte. */
	return (byte & 0xf0) == 0x40 ||
	       (byte && strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", byte));
}

static enum instruction_kind two_byte_kind(uint8_t opcode, uint8_t next)
{
	switch (opcode) {
	case 0x01:
		return next == 0xd8 ? VMRUN : PLAIN;
	case 0x05: /* SYSCALL, SYSRET, SYSENTER, SYSEXIT */
	case 0x07:
	case 0x34:
	case 0x35:
		return RETURN;
	case 0x30:
		return WRMSR;
	case 0x31:
		return RDTSC;
	case 0x32:
		return RDMSR;
	case 0x33:
		return RDPMC;
	case 0x80 ... 0x8f: /* Jcc */
		return DIRECT_BRANCH;
	case 0xa2:
		return CPUID;
	default:
		return PLAIN;
	}
}

static enum instruction_kind one_byte_kind(uint8_t opcode, uint8_t next, bool repeats)
{
	unsigned group_member = next >> 3 & 7;

	switch (opcode) {
	case 0x70 ... 0x7f: /* Jcc */
	case 0xe0 ... 0xe3: /* LOOP, JRCXZ */
	case 0xe8 ... 0xe9: /* CALL, JMP */
	case 0xeb:
		return DIRECT_BRANCH;
	case 0x9a: /* far CALL and JMP */
	case 0xea:
		return INDIRECT_BRANCH;
	case 0xff:
		return group_member >= 2 && group_member <= 5 ? INDIRECT_BRANCH : PLAIN;
	case 0xc2 ... 0xc3:
	case 0xca ... 0xcb:
		return RETURN;
	case 0xcc ... 0xcd:
		return SOFTWARE_INTERRUPT;
	case 0xcf:
		return IRET;
	case 0x90:
		return repeats ? PAUSE : PLAIN;
	case 0xf4:
		return HALT;
	case 0x6c ... 0x6f: /* INS, OUTS, MOVS, CMPS, STOS, LODS, SCAS */
	case 0xa4 ... 0xa7:
	case 0xaa ... 0xaf:
		return repeats ? REPEATED : PLAIN;
	default:
		return PLAIN;
	}
}

/* `next` follows the first byte of the opcode. */
static enum vpmu_branch_type branch_type(uint8_t opcode, uint8_t next)
{
	switch (opcode) {
	case 0x0f:
		return next >= 0x80 ? VPMU_JCC : VPMU_FAR_BRANCH;
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
		return VPMU_JCC;
	case 0xc2 ... 0xc3:
		return VPMU_NEAR_RET;
	case 0xe8:
		return VPMU_NEAR_REL_CALL;
	case 0xe9:
	case 0xeb:
		return VPMU_NEAR_REL_JMP;
	case 0xff: /* members 2 and 4 of the group are near, and 3 and 5 far */
		if (next & 0x08)
			return VPMU_FAR_BRANCH;
		return next & 0x10 ? VPMU_NEAR_IND_CALL : VPMU_NEAR_IND_JMP;
	default:
		return VPMU_FAR_BRANCH;
	}
}

struct instruction decode(const uint8_t *bytes, unsigned size)
{
	struct instruction instruction = {.size = size};
	const uint8_t *end = bytes + size;
	bool repeats = false;

	for (; bytes + 1 < end && is_prefix(*bytes); bytes++)
		repeats |= *bytes == 0xf2 || *bytes == 0xf3;
	if (bytes == end)
		return instruction;
	uint8_t opcode = *bytes++, next = bytes < end ? *bytes : 0;

	if (opcode == 0x0f && bytes < end) {
		bytes++;
		instruction.kind = two_byte_kind(next, bytes < end ? *bytes : 0);
	} else {
		instruction.kind = one_byte_kind(opcode, next, repeats);
	}
	instruction.is_conditional = instruction.kind == DIRECT_BRANCH && opcode < 0xe8;
	instruction.branch_type = branch_type(opcode, next);
	if (instruction.kind == DIRECT_BRANCH && bytes < end) {
		instruction.displacement = *--end;
		instruction.displacement -= *end & 0x80 ? 0x100 : 0;
		while (end > bytes)
			instruction.displacement = instruction.displacement * 0x100 + *--end;
	}
	return instruction;
}
