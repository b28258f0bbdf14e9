#include "drivers/apic/tick.h"

#include "arch/x86/percpu.h"
#include "drivers/apic/lapic.h"
#include "drivers/apic/setup.h"
#include "kernel/clock.h"

static uint64_t timer_hz;
static PER_CPU bool is_ticking;

uint64_t lapic_timer_hz(void)
{
	return timer_hz;
}

void lapic_timer_set_hz(uint64_t hz)
{
	timer_hz = hz;
}

static void program(uint32_t lvt, unsigned shift, uint32_t count)
{
	lapic_write(APIC_LVTT, lvt);
	lapic_write(APIC_TDCR, TIMER_DIVIDE(shift));
	lapic_write(APIC_TMICT, count);
}

void lapic_timer_run_free(void)
{
	program(LVT_MASKED | LVT_TIMER_PERIODIC | VECTOR_TICK, 0, UINT32_MAX);
}

void tick_start(unsigned hz)
{
	uint64_t count = (timer_hz + hz / 2) / hz;
	unsigned shift = 0;

	while (count >> shift > UINT32_MAX)
		shift++;
	tick_stop();
	this_cpu_write(is_ticking, true);
	program(LVT_TIMER_PERIODIC | VECTOR_TICK, shift, MAX(count >> shift, 1));
}

void tick_interrupt(const struct interrupt_frame *frame)
{
	if (this_cpu_read(is_ticking))
		tick_handle(frame);
}

/*
 * Only its delivery clears a pending interrupt, so that one, and no other, is let in and dropped.
 */
void tick_stop(void)
{
	this_cpu_write(is_ticking, false);
	program(LVT_MASKED | VECTOR_TICK, 0, 0);
	if (!lapic_is_pending(VECTOR_TICK))
		return;

	bool were_on = irq_disable();
	uint32_t priority = lapic_read(APIC_TASKPRI);

	lapic_write(APIC_TASKPRI, VECTOR_TICK - 1);
	irq_enable();
	(void)WAIT_UNTIL(!lapic_is_pending(VECTOR_TICK), MICROSECONDS(100));
	irq_disable();
	lapic_write(APIC_TASKPRI, priority);
	irq_restore(were_on);
}
