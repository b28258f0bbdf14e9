/*
 * Windows ticks by the periodic timer, and holds interrupts off through CR8 where Linux uses CLI.
 * The vector and its level are from ReactOS.
 */
#include "drivers/apic/vectors.h"
#include "harness/fixtures/timer.h"

#define CLOCK_VECTOR 0xd1
#define CLOCK_LEVEL 13
#define TICKS 2

static PER_CPU uint64_t ticks;

static void count_tick(const struct interrupt_frame *frame)
{
	(void)frame;
	this_cpu_inc(ticks);
}

/* Xen leaves an interrupt to CR8's hardware, and QEMU's emulation of that aborts. */
static void set_level(uint64_t level)
{
	if (cpu_is_under_xen(&pmu_caps()->cpu))
		lapic_write(APIC_TASKPRI, level << 4);
	else
		asm volatile("mov %0, %%cr8" : : "r"(level) : "memory");
}

static bool expect_ticks(uint64_t count, struct timeout timeout)
{
	(void)WAIT_FOR(this_cpu_read(ticks) >= count, timeout);
	return EXPECT_AT_LEAST("timer interrupts", this_cpu_read(ticks), count);
}

/* The timer is stopped before the level falls, so only the tick that has waited can come. */
static void expect_tick_to_wait(void)
{
	uint64_t level = lapic_priority_to_hold(CLOCK_VECTOR) >> 4;

	check_about(NULL, "at the clock's own level");
	set_level(level);
	this_cpu_write(ticks, 0);
	lapic_write(APIC_LVTT, LVT_TIMER_PERIODIC | CLOCK_VECTOR);
	timer_load(0, SHORTEST_PERIOD_NS);

	bool waits = EXPECT("the tick waits in the IRR",
			    WAIT_FOR(lapic_is_pending(CLOCK_VECTOR) || this_cpu_read(ticks),
				     TIMEOUT_HOST_TIMER)) &&
		     EXPECT_EQ("timer interrupts", this_cpu_read(ticks), 0) &&
		     EXPECT_BITS("the task priority", lapic_read(APIC_TASKPRI), level << 4);

	lapic_write(APIC_TMICT, 0);
	check_about(NULL, "one level below the clock's");
	set_level(CLOCK_LEVEL - 1);
	if (waits)
		expect_ticks(1, TIMEOUT_HOST_TIMER);
}

static void mask_and_unmask(void)
{
	if (check_has_failed())
		return;
	check_about(NULL, "unmasked after a period that ended masked");
	lapic_write(APIC_TDCR, TIMER_DIVIDE(0));
	lapic_write(APIC_LVTT, LVT_TIMER_PERIODIC | LVT_MASKED | CLOCK_VECTOR);

	struct countdown period = timer_load(0, SHORTEST_PERIOD_NS);

	spin_until(period.start + period.length * 9 / 8);
	this_cpu_write(ticks, 0);
	lapic_write(APIC_LVTT, LVT_TIMER_PERIODIC | CLOCK_VECTOR);
	expect_ticks(TICKS, TIMEOUT_REMOTE);
}

static void tick_at_levels(void *unused)
{
	(void)unused;
	timer_reset();
	lapic_write(APIC_TDCR, TIMER_DIVIDE(0));
	expect_tick_to_wait();
	set_level(0);
	timer_reset();
}

/*
 * A periodic tick waits while CR8 is at its level, and comes when CR8 falls by one. A tick that was
 * masked for a while goes on when it is unmasked.
 */
CHECK(os, windows_timer, .where = ON_BOOT_CPU, .after = "os.linux_timer,timer.entry_change",
      .source = "SDM vol. 3, Task Priority in IA-32e Mode; ReactOS, APIC_CLOCK_VECTOR",
      .protects = "timer")
{
	vector_set_handler(CLOCK_VECTOR, count_tick);
	/*
	 * Without the platform timer: Xen holds the tick back behind an alarm that the level masks.
	 */
	on_each_cpu(tick_at_levels, NULL);
	timer_on_each_cpu(mask_and_unmask);
}
