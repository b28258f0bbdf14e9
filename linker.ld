/*
 * The image runs at KERNEL_OFFSET above its link address, wherever the loader puts it. Only the
 * 32-bit entry code runs at a physical address.
 */
KERNEL_OFFSET = 0xffffffff80000000;
LINK_ADDRESS = 2M;

ENTRY(multiboot2_entry)

PHDRS {
	entry PT_LOAD FLAGS(5);
	text PT_LOAD FLAGS(5);
	data PT_LOAD FLAGS(6);
	note PT_NOTE;
}

SECTIONS {
	. = LINK_ADDRESS;
	image_start = . + KERNEL_OFFSET;
	.entry : { KEEP(*(.entry)) } :entry
	.note.pvh : { KEEP(*(.note.pvh)) } :entry :note

	. = ALIGN(4K) + KERNEL_OFFSET;
	.text : AT(ADDR(.text) - KERNEL_OFFSET) { *(.text .text.*) } :text

	.rodata ALIGN(4K) : AT(ADDR(.rodata) - KERNEL_OFFSET) {
		*(.rodata .rodata.*)
		. = ALIGN(64);
		checks_start = .;
		KEEP(*(SORT(.checks.*)))
		checks_end = .;
		. = ALIGN(8);
		gcov_info_start = .;
		KEEP(*(.gcov_info))
		gcov_info_end = .;
		destructors_start = .;
		KEEP(*(.fini_array .fini_array.*))
		destructors_end = .;
	} :data
	/* Filled in after the link. */
	.symbols ALIGN(8) : {
		symbol_table = .;
		LONG(0)
		. = symbol_table + SYMBOL_TABLE_SIZE;
	}
	.data ALIGN(4K) : { *(.data .data.* .got .got.plt) }

	.bss ALIGN(4K) : {
		bss_start = .;
		/* The boot CPU's own copy. */
		percpu_start = .;
		*(.bss.percpu)
		. = ALIGN(4K);
		percpu_end = .;
		*(.bss .bss.* COMMON)
		. = ALIGN(4K);
		bss_end = .;
		/* Memory to allocate before the loader's map is read, or if there is none. */
		. += 1M;
	}
	image_end = .;

	/DISCARD/ : { *(.eh_frame .note.* .comment) }
}

ASSERT(image_end - image_start <= 16M, "the image is larger than boot/entry.S maps")
