/* Decides what each NMI was. Defines nmi_handle(), the hook in arch/x86/frame.h. */
#pragma once

#include "kernel/claim.h"
#include "kernel/ring.h"
#include "kernel/throttle.h"

/* The handler of the vector that `delivery=irq` uses. */
void dispatch_vector(const struct interrupt_frame *frame);

/* Chooses this CPU's claim policy, with no memory of earlier NMIs. */
void dispatch_set_policy(enum claim_policy policy);

/*
 * Hook, for an NMI that no source served: reads port 0x61, or gives NO_PORT61. Returns the error
 * that the port shows, which it turns off, or NULL.
 */
const char *chipset_claim_nmi(uint8_t *port61);

/*
 * Counts such an NMI and completes its record, given the port's error and a reason to swallow it.
 */
void dispatch_book_unserved(struct ring_record *record, const char *error, const char *excuse);

/* Hook, in NMI context: one more NMI that was neither served nor swallowed. */
void nmi_stream_note(uint64_t tsc);

/* The rest is for a source's shortcut, into which it is inlined so that no register is spilled. */
extern PER_CPU uint64_t last_served_tsc;

static inline void dispatch_count_served(uint64_t tsc)
{
	this_cpu_inc(statistics[STAT_CLAIMED]);
	this_cpu_write(last_served_tsc, tsc);
}

/* The whole way: asks every source, and then the chipset and the claim policy. */
void dispatch_nmi(const struct interrupt_frame *frame, uint64_t tsc);

static ALWAYS_INLINE void dispatch_finish(struct source *source, bool has_served,
					  const struct interrupt_frame *frame, uint64_t tsc)
{
	if (unlikely(!has_served))
		return dispatch_nmi(frame, tsc);
	throttle_count(source);
	dispatch_count_served(tsc);
}
