#include "kernel/event_log.h"

#include "kernel/clock.h"
#include "kernel/events.h"
#include "kernel/log.h"
#include "kernel/stats.h"

static const char *const kind_names[RECORD_KIND_COUNT] = {
	[RECORD_THROTTLE] = "throttle",         [RECORD_UNTHROTTLE] = "unthrottle",
	[RECORD_STALLED] = "stalled",           [RECORD_TICK_LATE] = "tick-late",
	[RECORD_TICK_BUNCHED] = "tick-bunched", [RECORD_UNCLAIMED] = "nmi-unclaimed",
	[RECORD_EXTERNAL] = "nmi-external",     [RECORD_SWALLOWED] = "nmi-swallowed",
};

static void describe_nmi(const struct event *event, char *text, size_t size)
{
	text_format(text, size, "rip=0x%lx gap=%lu", event->nmi.rip, cycles_to_ns(event->nmi.gap));
	if (event->port61 == NO_PORT61)
		text_append(text, size, " port61=none");
	else
		text_append(text, size, " port61=0x%02x", event->port61);
	if (event->name)
		text_append(text, size, " reason=%s", event->name);
}

static void print_event(unsigned cpu, const struct event *event)
{
	char text[128];

	switch (event->kind) {
	case RECORD_THROTTLE:
		text_format(text, sizeof(text), "source=%s count=%lu limit=%lu", event->name,
			    event->window.count, event->window.limit);
		break;
	case RECORD_UNTHROTTLE:
		text_format(text, sizeof(text), "held=%lu", cycles_to_ns(event->held));
		break;
	case RECORD_STALLED:
		text_format(text, sizeof(text), "source=%s", event->name);
		break;
	case RECORD_TICK_LATE:
	case RECORD_TICK_BUNCHED:
		text_format(text, sizeof(text), "gap=%lu missed=%lu", cycles_to_ns(event->tick.gap),
			    event->tick.missed);
		break;
	default:
		describe_nmi(event, text, sizeof(text));
	}
	log_record(kind_names[event->kind], "cpu=%u t=%lu %s", cpu, ns_since_boot(event->tsc),
		   text);
}

static bool print_next(unsigned cpu)
{
	struct event event;

	if (!event_take(cpu, &event))
		return false;
	print_event(cpu, &event);
	return true;
}

static void print_losses(void)
{
	for_each_cpu(cpu) {
		for (unsigned kind = RECORD_NONE + 1; kind < RECORD_KIND_COUNT; kind++) {
			uint64_t count = event_take_lost(cpu, kind);

			if (count)
				log_record("lost", "cpu=%u kind=%s count=%lu", cpu,
					   kind_names[kind], count);
		}
	}
}

bool event_log_feed(void)
{
	static unsigned turn;

	if (!console_pump())
		return true;
	for (unsigned tried = 0; tried < cpu_count; tried++)
		if (print_next(turn++ % cpu_count))
			return true;
	return false;
}

void event_log_drain(void)
{
	/* Bounded, because a broken machine can raise NMIs faster than they are printed. */
	for_each_cpu(cpu)
		for (unsigned left = 4 * EVENT_RING_SIZE; left && print_next(cpu); left--)
			;
	print_losses();
	console_flush();
}

void event_log_heartbeat(void)
{
	print_losses();
	log_sealed_record("heartbeat",
			  "t=%lu pmis=%lu throttles=%lu nmis=%lu unclaimed=%lu lost=%lu ticks=%lu",
			  ns_since_boot(rdtsc()), stat_total(STAT_PMIS), stat_total(STAT_THROTTLES),
			  stat_total(STAT_NMIS), stat_total(STAT_UNCLAIMED), stat_total(STAT_LOST),
			  stat_total(STAT_TICKS));
}

void event_log_totals(void)
{
	for_each_cpu(cpu)
		log_record(
			"nmi-totals",
			"cpu=%u entries=%lu claimed=%lu external=%lu swallowed=%lu unclaimed=%lu "
			"nested=%lu",
			cpu, stat_of(STAT_NMIS, cpu), stat_of(STAT_CLAIMED, cpu),
			stat_of(STAT_EXTERNAL, cpu), stat_of(STAT_SWALLOWED, cpu),
			stat_of(STAT_UNCLAIMED, cpu), stat_of(STAT_NESTED, cpu));
}
