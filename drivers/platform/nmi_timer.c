#include "drivers/platform/nmi_timer.h"

#include "arch/x86/percpu.h"
#include "drivers/apic/ioapic.h"
#include "drivers/apic/setup.h"
#include "drivers/apic/vectors.h"
#include "drivers/platform/hpet.h"
#include "drivers/platform/pit.h"
#include "kernel/clock.h"
#include "kernel/log.h"

#define TRIAL_SHOTS 2
#define TRIAL_NS MICROSECONDS(20)
/* A hypervisor's timers wait for one of its threads, which may be waiting for a core. */
#define TRIAL_TIMEOUT SECONDS(2)

struct timer {
	const char *name;
	bool (*connect)(struct interrupt_line *line);
	void (*disconnect)(void);
	void (*arm)(uint64_t ns);
	bool (*fired)(void);
};

static const struct timer *timer;
static struct interrupt_line line, pit_line;
static bool has_pit;
static unsigned trial_hits;

static bool pit_connect(struct interrupt_line *its_line)
{
	*its_line = pit_line;
	return has_pit;
}

static const struct timer timers[] = {
	{"hpet", hpet_connect_legacy, hpet_disconnect, hpet_arm, hpet_fired},
	{"hpet", hpet_connect_routed, hpet_disconnect, hpet_arm, hpet_fired},
	{"pit", pit_connect, NULL, pit_arm, pit_fired},
};

static void count_hit(const struct interrupt_frame *frame)
{
	(void)frame;
	if (timer->fired())
		shared_fetch_add(trial_hits, 1);
}

/* More than one shot, because a line that never falls again gives only the first edge. */
static bool shots_arrive(void)
{
	for (unsigned shot = 0; shot < TRIAL_SHOTS; shot++) {
		irq_disable();
		timer->arm(TRIAL_NS);
		shared_write(trial_hits, 0);
		irq_enable();
		if (!WAIT_UNTIL(shared_read(trial_hits), TRIAL_TIMEOUT))
			return false;
	}
	return true;
}

static bool passes_trial(uint8_t vector)
{
	if (!timer->connect(&line))
		return false;

	bool is_routed = ioapic_route(line, vector), works = is_routed && shots_arrive();

	if (is_routed && !works)
		log_warning("timer-silent", "no interrupt from the %s on line %u", timer->name,
			    line.gsi);
	ioapic_mask(line);
	if (!works && timer->disconnect)
		timer->disconnect();
	return works;
}

void nmi_timer_find(const struct acpi *acpi)
{
	int vector = vector_allocate(count_hit);

	hpet_open(acpi->hpet);
	has_pit = pit_open();
	pit_line = acpi->madt.isa_lines[0];
	for (size_t i = 0; i < ARRAY_SIZE(timers) && !timer; i++) {
		timer = &timers[i];
		if (!passes_trial(vector))
			timer = NULL;
	}
	vector_free(vector);
	log_record("timer", "device=%s line=%u", nmi_timer_name(), timer ? line.gsi : 0);
}

bool nmi_timer_available(void)
{
	return timer && lapic_own_id() <= XAPIC_ID_MAX;
}

const char *nmi_timer_name(void)
{
	return timer ? timer->name : "none";
}

static void open_for(uint32_t delivery)
{
	timer->connect(&line);
	ioapic_route(line, delivery);
}

void nmi_timer_open(void)
{
	open_for(IOAPIC_NMI);
}

void nmi_timer_open_vector(uint8_t vector)
{
	open_for(vector);
}

void nmi_timer_arm(uint64_t ns)
{
	timer->arm(ns);
}

bool nmi_timer_fired(void)
{
	return timer->fired();
}

void nmi_timer_close(void)
{
	ioapic_mask(line);
}
