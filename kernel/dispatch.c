#include "kernel/dispatch.h"

#include "arch/x86/io.h"
#include "kernel/pacing.h"

PER_CPU uint64_t last_served_tsc;
static PER_CPU uint64_t last_unserved_tsc;

void dispatch_set_policy(enum claim_policy policy)
{
	claim_select(policy);
	this_cpu_write(last_unserved_tsc,
		       MAX(this_cpu_read(last_served_tsc), this_cpu_read(last_unserved_tsc)));
	this_cpu_write(last_served_tsc, 0);
}

void dispatch_book_unserved(struct ring_record *record, const char *error, const char *excuse)
{
	record->name = error ? error : excuse;
	record->kind = error ? RECORD_EXTERNAL : excuse ? RECORD_SWALLOWED : RECORD_UNCLAIMED;
	this_cpu_inc(statistics[error ? STAT_EXTERNAL : excuse ? STAT_SWALLOWED : STAT_UNCLAIMED]);
}

static void account_unserved(struct service service, const struct interrupt_frame *frame,
			     uint64_t tsc)
{
	uint64_t served_at = this_cpu_read(last_served_tsc);
	uint64_t unserved_at = this_cpu_read(last_unserved_tsc);
	uint64_t previous = MAX(served_at, unserved_at);
	struct ring_record record = {
		.tsc = tsc,
		.nmi = {frame->rip, previous && previous < tsc ? tsc - previous : 0},
	};

	this_cpu_write(last_unserved_tsc, tsc);

	const char *error = chipset_claim_nmi(&record.port61);

	dispatch_book_unserved(&record, error,
			       error ? NULL : claim_judge(service, frame, tsc, served_at));
	if (record.kind == RECORD_UNCLAIMED)
		throttle_note_unclaimed();
	/* Several sources can echo each other for as long as they run. */
	if (record.kind != RECORD_SWALLOWED)
		nmi_stream_note(tsc);
	ring_post(record);
}

/* As one word, which takes one comparison. */
static inline bool is_served_one(struct service service)
{
	return !__builtin_memcmp(&service, &SERVED_ONE, sizeof(service));
}

static void time_handler(struct service service, uint64_t tsc)
{
	if (service.signals && this_cpu_read(handlers_are_timed))
		this_cpu_add(handler_cycles, rdtsc() - tsc);
}

static __attribute__((noinline)) void account(struct service service,
					      const struct interrupt_frame *frame, uint64_t tsc)
{
	this_cpu_write(lone_source, NULL);
	if (service.overflows) {
		dispatch_count_served(tsc);
		if (!is_served_one(service) || this_cpu_read(claim_is_unsettled))
			claim_note(service, frame, tsc);
	} else {
		account_unserved(service, frame, tsc);
	}
	time_handler(service, tsc);
}

static __attribute__((noinline)) void ask_all(const struct interrupt_frame *frame, uint64_t tsc)
{
	account(sources_serve(DELIVERY_NMI, frame, tsc), frame, tsc);
}

/* One source with one overflow needs no policy, and the next NMI is likely to be the same. */
__attribute__((noinline)) void dispatch_nmi(const struct interrupt_frame *frame, uint64_t tsc)
{
	struct source *source = this_cpu_read(sources_by_delivery[DELIVERY_NMI]);

	if (unlikely(!source || source->next ||
		     this_cpu_read(claim_is_unsettled) | this_cpu_read(handlers_are_timed)))
		return ask_all(frame, tsc);
	if (source->shortcut)
		this_cpu_write(lone_source, source);

	struct service service = source->serve(source, frame, tsc);

	if (likely(is_served_one(service)))
		dispatch_count_served(tsc);
	else
		account(service, frame, tsc);
}

void nmi_handle(const struct interrupt_frame *frame)
{
	uint64_t tsc = rdtsc();
	struct source *source = this_cpu_read(lone_source);

	this_cpu_inc(statistics[STAT_NMIS]);
	if (likely(source && throttle_has_room(source)))
		source->shortcut(source, frame, tsc);
	else
		dispatch_nmi(frame, tsc);
}

void dispatch_vector(const struct interrupt_frame *frame)
{
	uint64_t tsc = rdtsc();

	time_handler(sources_serve(DELIVERY_IRQ, frame, tsc), tsc);
}
