#include "modes/random/nmis.h"

#include "drivers/apic/lapic.h"
#include "kernel/dispatch.h"
#include "kernel/ring.h"
#include "kernel/source.h"
#include "kernel/stats.h"

FOR_ASSEMBLY struct interrupts interrupts_so_far;

static struct nmi_arrival arrivals[INTERRUPTS_MAX];
static uint64_t last_tsc;
static unsigned concluded;

/* An endless stream is left unclaimed, so that the harness notices it. */
static struct service count_nmi(struct source *source, const struct interrupt_frame *frame,
				uint64_t tsc)
{
	(void)source;
	if (interrupts_so_far.nmis >= INTERRUPTS_MAX) {
		lapic_write(APIC_LVTPC, LVT_NMI | LVT_MASKED);
		return SERVED_NOTHING;
	}
	arrivals[interrupts_so_far.nmis++] =
		(struct nmi_arrival){tsc, frame->rip, last_tsc ? tsc - last_tsc : 0};
	last_tsc = tsc;
	return SERVED_ONE;
}

static struct source nmi_source = {.serve = count_nmi, .kind = SOURCE_PROBE};

void nmis_open(void)
{
	last_tsc = 0;
	source_attach(&nmi_source);
}

void nmis_close(void)
{
	source_detach(&nmi_source);
	nmis_restart();
}

void nmis_restart(void)
{
	while (!shared_cmpxchg(interrupts_so_far.nmis, concluded, 0))
		nmi_disown(&arrivals[concluded++], false);
	concluded = 0;
}

void nmis_conclude(unsigned count)
{
	concluded = count;
}

const struct nmi_arrival *nmis_arrivals(void)
{
	return arrivals;
}

void nmi_disown(const struct nmi_arrival *arrival, bool may_be_late)
{
	struct ring_record record = {.tsc = arrival->tsc, .nmi = {arrival->rip, arrival->gap}};

	this_cpu_add(statistics[STAT_CLAIMED], -1UL);
	dispatch_book_unserved(&record, chipset_claim_nmi(&record.port61),
			       may_be_late ? "may-be-late" : NULL);
	ring_post(record);
}
