#include "checks/nmi/listener.h"

#include "checks/runner/check.h"
#include "checks/runner/waiting.h"

#define POLL_TURNS 16

struct listener {
	struct source source;
	nmi_reaction *react;
	struct interrupt_frame interrupted;
	unsigned waiter;
};

static PER_CPU struct listener per_cpu_listener;

static struct service serve(struct source *source, const struct interrupt_frame *frame,
			    uint64_t tsc)
{
	struct listener *listener = CONTAINER_OF(source, struct listener, source);

	(void)tsc;
	listener->interrupted = *frame;
	(void)shared_fetch_add(source->interrupts, 1);
	if (listener->react)
		listener->react(frame);
	wait_notify(shared_read(listener->waiter));
	return SERVED_ONE;
}

void listener_start(nmi_reaction *react)
{
	struct listener *listener = this_cpu_ptr(per_cpu_listener);

	*listener = (struct listener){.source = {.serve = serve, .kind = SOURCE_PROBE},
				      .react = react,
				      .waiter = this_cpu_index()};
	source_attach(&listener->source);
}

uint64_t listener_stop(void)
{
	cpu_spin(SIGNAL_GRACE_TURNS);
	source_detach(this_cpu_ptr(per_cpu_listener.source));
	return heard();
}

uint64_t heard_on(unsigned cpu)
{
	return shared_read(per_cpu_ptr(per_cpu_listener, cpu)->source.interrupts);
}

uint64_t heard(void)
{
	return this_cpu_read(per_cpu_listener.source.interrupts);
}

const struct interrupt_frame *last_interrupted(void)
{
	return this_cpu_ptr(per_cpu_listener.interrupted);
}

unsigned await_own_nmis(uint64_t count)
{
	unsigned turns = 0;

	for (; turns < SIGNAL_GRACE_TURNS && heard() < count; turns += POLL_TURNS)
		cpu_spin(POLL_TURNS);
	return turns;
}

uint64_t await_nmis(unsigned cpu, uint64_t count)
{
	shared_write(per_cpu_ptr(per_cpu_listener, cpu)->waiter, this_cpu_index());
	(void)AWAIT(heard_on(cpu) >= count);
	return heard_on(cpu);
}

bool expect_nmis(uint64_t nmis, uint64_t expected)
{
	if (!EXPECT_EQ(nmis, expected) && nmis > expected)
		check_hint(HINT_NMI_BURST);
	return nmis == expected;
}

bool expect_nmi_after(uint64_t before)
{
	return expect_nmis(await_nmis(this_cpu_index(), before + 1), before + 1);
}

bool listener_finish(void)
{
	uint64_t expected = heard(), nmis = listener_stop();

	return !check_has_failed() && expect_nmis(nmis, expected);
}
