#include "kernel/ring.h"

#include "kernel/stats.h"

/* Apart, so that neither throttle records nor echoes crowd out an NMI that nobody can explain. */
enum ring_name {
	RING_SAMPLING,
	RING_RARE,
	RING_ECHOES,
	RING_COUNT
};

/* A slot is ready once its kind is set: an NMI may post between a writer's claim and its copy. */
struct ring {
	uint64_t head, tail;
	struct ring_record slots[RING_SIZE];
};

static PER_CPU struct ring rings[RING_COUNT];
static PER_CPU uint64_t lost[RECORD_KIND_COUNT];

static enum ring_name ring_for(enum record_kind kind)
{
	if (kind == RECORD_SWALLOWED)
		return RING_ECHOES;
	return kind >= RECORD_HOLD_FAILED ? RING_RARE : RING_SAMPLING;
}

void ring_post(struct ring_record record)
{
	enum record_kind kind = record.kind;
	struct ring *ring = this_cpu_ptr(rings[ring_for(kind)]);
	uint64_t head;

	/*
	 * Only an interrupt on this CPU can move the head, so NMI context never goes round twice.
	 */
	do {
		uint64_t tail = shared_read(ring->tail);

		head = shared_read(ring->head);
		if (head - tail >= RING_SIZE) {
			(void)shared_fetch_add(*this_cpu_ptr(lost[kind]), 1);
			this_cpu_inc(statistics[STAT_LOST]);
			return;
		}
	} while (!shared_cmpxchg(ring->head, head, head + 1));

	struct ring_record *slot = &ring->slots[head % RING_SIZE];

	record.kind = RECORD_NONE;
	*slot = record;
	shared_write(slot->kind, kind);
}

bool ring_take(unsigned cpu, struct ring_record *record)
{
	struct ring *oldest_ring = NULL;
	struct ring_record *oldest = NULL;

	for (unsigned name = 0; name < RING_COUNT; name++) {
		struct ring *ring = per_cpu_ptr(rings[name], cpu);
		struct ring_record *slot = &ring->slots[ring->tail % RING_SIZE];

		if (shared_read(slot->kind) && (!oldest || slot->tsc < oldest->tsc)) {
			oldest = slot;
			oldest_ring = ring;
		}
	}
	if (!oldest)
		return false;
	*record = *oldest;
	shared_write(oldest->kind, RECORD_NONE);
	shared_write(oldest_ring->tail, oldest_ring->tail + 1);
	return true;
}

uint64_t ring_take_lost(unsigned cpu, enum record_kind kind)
{
	return shared_exchange(*per_cpu_ptr(lost[kind], cpu), 0);
}

bool ring_is_half_full(unsigned cpu)
{
	for (unsigned name = 0; name < RING_COUNT; name++) {
		struct ring *ring = per_cpu_ptr(rings[name], cpu);

		if (shared_read(ring->head) - ring->tail >= RING_SIZE / 2)
			return true;
	}
	return false;
}
