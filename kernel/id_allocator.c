#include "kernel/id_allocator.h"

bool id_allocator_init(struct id_allocator *allocator, unsigned bank_count, unsigned id_count)
{
	if (count_bits(bank_count) != 1 || bank_count > ID_BANKS_MAX ||
	    id_count > bank_count * IDS_PER_BANK_MAX)
		return false;
	*allocator = (struct id_allocator){.bank_count = bank_count, .id_count = id_count};
	for (unsigned id = 0; id < id_count; id++)
		allocator->banks[id % bank_count].free |= BIT(id / bank_count);
	return true;
}

int id_allocate(struct id_allocator *allocator)
{
	struct id_bank *lightest = NULL;

	for (unsigned index = 0; index < allocator->bank_count; index++) {
		struct id_bank *bank = &allocator->banks[index];

		if (bank->free && (!lightest || bank->load < lightest->load))
			lightest = bank;
	}
	if (!lightest)
		return ID_NONE;

	unsigned slot = __builtin_ctzll(lightest->free);

	lightest->free &= ~BIT(slot);
	lightest->load++;
	return (int)(slot * allocator->bank_count + (lightest - allocator->banks));
}

bool id_free(struct id_allocator *allocator, int id)
{
	if (id < 0 || (unsigned)id >= allocator->id_count)
		return false;

	struct id_bank *bank = &allocator->banks[id % allocator->bank_count];
	uint64_t slot = BIT(id / allocator->bank_count);

	if (bank->free & slot)
		return false;
	bank->free |= slot;
	bank->load--;
	return true;
}
