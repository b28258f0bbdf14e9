#include "kernel/symbols.h"

#include "arch/x86/layout.h"

/* Written by scripts/symbol-table.awk, in order of address. Names count from the table's start. */
extern const struct {
	uint32_t count;
	struct symbol {
		uint32_t start, size, name;
	} symbols[];
} symbol_table;

const char *symbol_at(uintptr_t address, uintptr_t *offset)
{
	uint32_t low = 0, high = symbol_table.count;

	while (low < high) {
		uint32_t middle = (low + high) / 2;
		const struct symbol *symbol = &symbol_table.symbols[middle];
		uintptr_t start = (KERNEL_OFFSET & ~LOW_BITS(32)) | symbol->start;

		if (address < start) {
			high = middle;
		} else if (address - start >= symbol->size) {
			low = middle + 1;
		} else {
			*offset = address - start;
			return (const char *)&symbol_table + symbol->name;
		}
	}
	*offset = 0;
	return "?";
}
