/* The error records of HEST's generic sources, acknowledged as ACPI 18.3.2.7 and 18.3.2.8 ask. */
#include "drivers/platform/acpi_register.h"
#include "drivers/platform/machine.h"
#include "drivers/platform/senders/cper.h"
#include "drivers/platform/senders/hest_table.h"
#include "drivers/platform/senders/senders.h"
#include "kernel/memory.h"

#define SOURCES_MAX 4096
#define BLOCK_SIZE_MAX 0x10000
/* Nothing is ever unmapped, and firmware may move a block. */
#define MAPPINGS_MAX (2 * SOURCES_MAX)

static struct watched {
	struct hest_source source; /* With its registers mapped. */
	uint64_t block_address;
	struct bytes block;
	bool is_stuck; /* Its record was reported, and is still there. */
} * watched;
static unsigned count, by_nmi, mappings;
static bool is_cut_short;

static void find_sources(struct bytes table)
{
	struct hest_walk walk = {table};
	struct hest_source source;

	while (hest_next_source(&walk, &source))
		count++;
	is_cut_short = walk.is_damaged || count > SOURCES_MAX;
	count = MIN(count, SOURCES_MAX);
	if (count)
		watched = memory_allocate(count * sizeof(*watched));
	walk = (struct hest_walk){table};
	for (unsigned i = 0; i < count && hest_next_source(&walk, &source); i++) {
		source.status_address = acpi_register_map(source.status_address);
		source.read_ack = acpi_register_map(source.read_ack);
		watched[i].source = source;
		by_nmi += source.notifies_by_nmi;
	}
}

/* False if the block cannot be reached. Without an address there is none yet, and it is empty. */
static bool follow_block(struct watched *its)
{
	if (!its->source.status_address.address)
		return false;

	uint64_t address =
		acpi_register_read(its->source.status_address, its->source.status_address_size);

	if (address != its->block_address) {
		its->block_address = address;
		its->block = address && mappings++ < MAPPINGS_MAX
				     ? firmware_bytes(address,
						      MIN(its->source.block_size, BLOCK_SIZE_MAX))
				     : (struct bytes){0};
	}
	return !address || its->block.length >= CPER_BLOCK_HEADER_SIZE;
}

static void acknowledge(const struct watched *its)
{
	const struct hest_source *source = &its->source;

	*(volatile uint32_t *)its->block.start = 0;
	if (!source->read_ack.address)
		return;

	uint64_t kept = acpi_register_read(source->read_ack, source->read_ack_size) &
			source->read_ack_preserve;

	acpi_register_write(source->read_ack, source->read_ack_size, kept | source->read_ack_write);
}

static void look_at(struct inquiry *inquiry, struct watched *its)
{
	char text[EVIDENCE_SIZE];

	if (!follow_block(its)) {
		evidence_unreadable(inquiry, "HEST source %u has no error status block in reach",
				    its->source.id);
		return;
	}
	if (!bytes_number(its->block, 0, 4)) {
		its->is_stuck = false;
		return;
	}
	text_format(text, sizeof(text), "the firmware reports through HEST source %u%s ",
		    its->source.id, its->source.notifies_by_nmi ? ", by NMI," : "");
	cper_describe(its->block, text, sizeof(text));

	/*
	 * What is no record may be other memory that a wrong address leads to, and is not written.
	 */
	bool is_sound = cper_is_sound(its->block);

	if (its->is_stuck && !is_sound)
		evidence_standing(inquiry, "%s", text);
	else
		evidence_found(inquiry,
			       its->source.notifies_by_nmi                   ? WEIGHT_LIKELY
			       : is_sound && cper_is_uncorrected(its->block) ? WEIGHT_POSSIBLE
									     : WEIGHT_NONE,
			       "%s", text);
	its->is_stuck = !is_sound;
	if (is_sound)
		acknowledge(its);
}

void hest_ask(struct inquiry *inquiry)
{
	struct bytes table = firmware_tables.acpi->hest;

	if (!table.length)
		return;
	if (inquiry->when == WHEN_START)
		find_sources(table);
	for (unsigned i = 0; i < count; i++)
		look_at(inquiry, &watched[i]);
	if (is_cut_short)
		evidence_unreadable(
			inquiry, "the HEST is damaged or too long after %u generic sources", count);
	evidence_clear(inquiry,
		       "no record from HEST's %u generic sources, %u of which notify by NMI", count,
		       by_nmi);
}
