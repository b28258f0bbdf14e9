/*
 * The error status of each PCI function: SERR# and parity, and PCI Express's Device Status and
 * Advanced Error Reporting. The firmware owns these until a system asks for them, so they are only
 * read, and an error is new if its bit was clear at the last look.
 */
#include "drivers/platform/machine.h"
#include "drivers/platform/pci.h"
#include "drivers/platform/senders/senders.h"
#include "kernel/memory.h"

#define HEADER_TYPE_BRIDGE 1
#define PCI_SEC_STATUS 0x1e
#define PCI_CAP_ID_EXP 0x10
#define PCI_EXP_DEVCTL 0x08
#define PCI_EXP_DEVSTA 0x0a
#define PCI_EXP_TYPE_ROOT_PORT 0x4
#define PCI_EXP_TYPE_RC_EC 0xa
#define PCI_EXT_CAP_ID_ERR 1
#define PCI_ERR_UNCOR_STATUS 0x04
#define PCI_ERR_UNCOR_SEVER 0x0c
#define PCI_ERR_COR_STATUS 0x10
#define PCI_ERR_ROOT_STATUS 0x30
#define PCI_COMMAND_SERR BIT(8)
#define PCI_ERR_UNC_UNSUP BIT(20)
#define PCI_ERR_COR_ADV_NFAT BIT(13)
/* Each is an error in Device Status, and enables its reporting in Device Control. */
#define DEVICE_NON_FATAL BIT(1)
#define DEVICE_FATAL BIT(2)
#define DEVICE_UNSUPPORTED_REQUEST BIT(3)
#define ROOT_UNCOR_RCV BIT(2)
/* From an AER status register to its mask, or to the root's Error Source Identification. */
#define NEXT_REGISTER 4

enum status {
	UNCORRECTABLE,
	CORRECTABLE,
	DEVICE,
	PRIMARY,
	SECONDARY,
	ROOT,
	STATUS_COUNT
};

static const struct error {
	enum status status;
	unsigned bit;
	enum weight weight; /* Unless is_signalled() makes it likely. */
	const char *name;
} errors[] = {
	{UNCORRECTABLE, 4, WEIGHT_POSSIBLE, "Data Link Protocol Error"},
	{UNCORRECTABLE, 5, WEIGHT_POSSIBLE, "Surprise Down"},
	{UNCORRECTABLE, 12, WEIGHT_POSSIBLE, "Poisoned TLP"},
	{UNCORRECTABLE, 13, WEIGHT_POSSIBLE, "Flow Control Protocol Error"},
	{UNCORRECTABLE, 14, WEIGHT_POSSIBLE, "Completion Timeout"},
	{UNCORRECTABLE, 15, WEIGHT_POSSIBLE, "Completer Abort"},
	{UNCORRECTABLE, 16, WEIGHT_POSSIBLE, "Unexpected Completion"},
	{UNCORRECTABLE, 17, WEIGHT_POSSIBLE, "Receiver Overflow"},
	{UNCORRECTABLE, 18, WEIGHT_POSSIBLE, "Malformed TLP"},
	{UNCORRECTABLE, 19, WEIGHT_POSSIBLE, "ECRC Error"},
	{UNCORRECTABLE, 20, WEIGHT_POSSIBLE, "Unsupported Request"},
	{UNCORRECTABLE, 21, WEIGHT_POSSIBLE, "ACS Violation"},
	{UNCORRECTABLE, 22, WEIGHT_POSSIBLE, "Uncorrectable Internal Error"},
	{CORRECTABLE, 0, WEIGHT_NONE, "Receiver Error"},
	{CORRECTABLE, 6, WEIGHT_NONE, "Bad TLP"},
	{CORRECTABLE, 7, WEIGHT_NONE, "Bad DLLP"},
	{CORRECTABLE, 8, WEIGHT_NONE, "REPLAY_NUM Rollover"},
	{CORRECTABLE, 12, WEIGHT_NONE, "Replay Timer Timeout"},
	{CORRECTABLE, 13, WEIGHT_NONE, "Advisory Non-Fatal Error"},
	{CORRECTABLE, 14, WEIGHT_NONE, "Corrected Internal Error"},
	{DEVICE, 0, WEIGHT_NONE, "Correctable Error Detected"},
	{DEVICE, 1, WEIGHT_POSSIBLE, "Non-Fatal Error Detected"},
	{DEVICE, 2, WEIGHT_POSSIBLE, "Fatal Error Detected"},
	{PRIMARY, 8, WEIGHT_POSSIBLE, "Master Data Parity Error"},
	{PRIMARY, 14, WEIGHT_LIKELY, "Signaled System Error"},
	{PRIMARY, 15, WEIGHT_POSSIBLE, "Detected Parity Error"},
	{SECONDARY, 8, WEIGHT_POSSIBLE, "Master Data Parity Error below it"},
	{SECONDARY, 14, WEIGHT_POSSIBLE, "Received System Error"},
	{SECONDARY, 15, WEIGHT_POSSIBLE, "Detected Parity Error below it"},
	{ROOT, 2, WEIGHT_POSSIBLE, "ERR_FATAL/NONFATAL Received"},
};

/* The bits of each register that are errors. In AER's, also those that have no name above. */
static const uint32_t error_bits[STATUS_COUNT] = {
	[UNCORRECTABLE] = ~1U, [CORRECTABLE] = ~0U,  [DEVICE] = 0x7,
	[PRIMARY] = 0xc100,    [SECONDARY] = 0xc100, [ROOT] = ROOT_UNCOR_RCV,
};

static struct watched {
	uint16_t offsets[STATUS_COUNT]; /* 0 where it has no such register. */
	uint16_t express, aer;
	uint32_t seen[STATUS_COUNT];
	bool is_gone;
} * watched;

static void find_registers(const struct pci_function *function, struct watched *its)
{
	uint16_t *offsets = its->offsets;
	unsigned express = pci_find_capability(function, PCI_CAP_ID_EXP);
	unsigned aer = express ? pci_find_extended_capability(function, PCI_EXT_CAP_ID_ERR) : 0;

	its->express = express;
	its->aer = aer;
	offsets[PRIMARY] = PCI_STATUS;
	if (FIELD(pci_read(function, PCI_HEADER_TYPE), 6, 0) == HEADER_TYPE_BRIDGE)
		offsets[SECONDARY] = PCI_SEC_STATUS;
	if (!aer || aer + PCI_ERR_ROOT_STATUS + NEXT_REGISTER >= PCI_CFG_SPACE_EXP_SIZE) {
		if (express && express + PCI_EXP_DEVSTA < PCI_CFG_SPACE_SIZE)
			offsets[DEVICE] = express + PCI_EXP_DEVSTA;
		return;
	}

	unsigned type = FIELD(pci_read(function, express), 23, 20);

	offsets[UNCORRECTABLE] = aer + PCI_ERR_UNCOR_STATUS;
	offsets[CORRECTABLE] = aer + PCI_ERR_COR_STATUS;
	if (type == PCI_EXP_TYPE_ROOT_PORT || type == PCI_EXP_TYPE_RC_EC)
		offsets[ROOT] = aer + PCI_ERR_ROOT_STATUS;
}

static uint32_t read_errors(const struct pci_function *function, enum status status, unsigned at)
{
	uint32_t bits = at ? pci_read(function, at) : 0;

	/* A masked error is signalled to nobody. */
	if (bits && status <= CORRECTABLE)
		bits &= ~pci_read(function, at + NEXT_REGISTER);
	/* The search for functions leaves this, as a correctable error. */
	if (status == DEVICE && bits & DEVICE_UNSUPPORTED_REQUEST)
		bits &= ~1U;
	return bits & error_bits[status];
}

/*
 * An advisory error is signalled as a correctable one, and sets no Non-Fatal Error Detected. That
 * bit may be left from an earlier error, so a lone error that comes with the advisory bit is one
 * too.
 */
static bool are_advisory(const struct pci_function *function, const struct watched *its,
			 uint32_t non_fatal, uint32_t correctable)
{
	if (correctable & PCI_ERR_COR_ADV_NFAT && !(non_fatal & (non_fatal - 1)))
		return true;
	return its->seen[CORRECTABLE] & PCI_ERR_COR_ADV_NFAT &&
	       !(pci_read(function, its->express + PCI_EXP_DEVSTA) & DEVICE_NON_FATAL);
}

/* Whether the function sends ERR_FATAL or ERR_NONFATAL for one of these errors. */
static bool is_signalled(const struct pci_function *function, const struct watched *its,
			 const uint32_t bits[STATUS_COUNT])
{
	uint32_t uncorrectable = bits[UNCORRECTABLE];

	if (!uncorrectable && !bits[DEVICE])
		return false;

	uint32_t enabled = pci_read(function, PCI_COMMAND) & PCI_COMMAND_SERR
				   ? UINT32_MAX
				   : pci_read(function, its->express + PCI_EXP_DEVCTL);

	if (!uncorrectable)
		return bits[DEVICE] & enabled & (DEVICE_NON_FATAL | DEVICE_FATAL);

	uint32_t fatal = pci_read(function, its->aer + PCI_ERR_UNCOR_SEVER);

	if (are_advisory(function, its, uncorrectable & ~fatal, bits[CORRECTABLE]))
		uncorrectable &= fatal;
	if (!(enabled & DEVICE_UNSUPPORTED_REQUEST))
		uncorrectable &= ~PCI_ERR_UNC_UNSUP;
	return (uncorrectable & fatal && enabled & DEVICE_FATAL) ||
	       (uncorrectable & ~fatal && enabled & DEVICE_NON_FATAL);
}

static enum weight describe(const struct pci_function *function, const struct watched *its,
			    const uint32_t bits[STATUS_COUNT], char text[EVIDENCE_SIZE])
{
	enum weight weight = WEIGHT_NONE;
	char name[PCI_NAME_SIZE];
	const char *separator = " ";

	text_format(text, EVIDENCE_SIZE, "PCI device %s shows", pci_name(function, name));
	for (const struct error *each = errors; each < errors + ARRAY_SIZE(errors); each++) {
		if (!(bits[each->status] & BIT(each->bit)))
			continue;
		text_append(text, EVIDENCE_SIZE, "%s%s", separator, each->name);
		separator = ", ";
		weight = MAX(weight, each->weight);
	}
	if (bits[ROOT]) {
		unsigned from = pci_read(function, its->offsets[ROOT] + NEXT_REGISTER) >> 16;

		text_append(text, EVIDENCE_SIZE, " from %02x:%02x.%x", from >> 8, from >> 3 & 0x1f,
			    from & 7);
	}
	for (enum status status = UNCORRECTABLE; status <= CORRECTABLE; status++)
		if (bits[status])
			text_append(text, EVIDENCE_SIZE, " (AER %scorrectable status 0x%x)",
				    status == UNCORRECTABLE ? "un" : "", bits[status]);
	if (is_signalled(function, its, bits))
		return WEIGHT_LIKELY;
	if (bits[UNCORRECTABLE])
		weight = MAX(weight, WEIGHT_POSSIBLE);
	/*
	 * A bridge signals the errors that it receives, and the device below is the better answer.
	 */
	return its->seen[SECONDARY] || its->seen[ROOT] ? MIN(weight, WEIGHT_POSSIBLE) : weight;
}

static void look_at(struct inquiry *inquiry, const struct pci_function *function,
		    struct watched *its)
{
	uint32_t new[STATUS_COUNT], old[STATUS_COUNT], any_new = 0, any_old = 0;
	bool was_gone = its->is_gone;
	char text[EVIDENCE_SIZE];

	its->is_gone = pci_read(function, PCI_VENDOR_ID) == UINT32_MAX;
	if (its->is_gone && !was_gone)
		evidence_found(inquiry, WEIGHT_POSSIBLE, "PCI device %s no longer answers",
			       pci_name(function, text));
	if (its->is_gone)
		return;
	for (enum status status = 0; status < STATUS_COUNT; status++) {
		uint32_t bits = read_errors(function, status, its->offsets[status]);

		any_new |= new[status] = bits & ~its->seen[status];
		any_old |= old[status] = bits & its->seen[status];
		its->seen[status] = bits;
	}
	if (any_new) {
		enum weight weight = describe(function, its, new, text);

		evidence_found(inquiry, weight, "%s", text);
	}
	if (any_old && inquiry->when == WHEN_NMI && describe(function, its, old, text))
		evidence_standing(inquiry, "%s", text);
}

void pci_errors_ask(struct inquiry *inquiry)
{
	const struct pci_list *list = pci_functions();
	unsigned with_aer = 0;

	if (inquiry->when == WHEN_START)
		pci_add_ecam(firmware_tables.acpi->mcfg);

	size_t count = list->end - list->start;

	if (!count)
		return;
	if (!watched)
		watched = memory_allocate(count * sizeof(*watched));
	for (size_t i = 0; i < count; i++) {
		if (inquiry->when == WHEN_START)
			find_registers(&list->start[i], &watched[i]);
		look_at(inquiry, &list->start[i], &watched[i]);
		with_aer += watched[i].offsets[UNCORRECTABLE] != 0;
	}
	if (list->is_cut_short)
		evidence_unreadable(inquiry, "only the first %zu PCI functions are read", count);
	evidence_clear(inquiry, "no new error in %zu PCI functions, %u of them with AER", count,
		       with_aer);
}
