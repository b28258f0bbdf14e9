#include "drivers/platform/hpet.h"

#include "arch/x86/identity.h"
#include "arch/x86/paging.h"
#include "kernel/clock.h"

#define HPET_CAPABILITIES 0x000
#define HPET_PERIOD 0x004
#define HPET_CONFIGURATION 0x010
#define HPET_STATUS 0x020
#define HPET_COUNTER 0x0f0
#define HPET_TIMER(n) (0x100 + 0x20 * (n))
#define HPET_TIMER_ROUTES (HPET_TIMER(0) + 4)
#define HPET_COMPARATOR (HPET_TIMER(0) + 8)
#define HIGH_HALF 4
#define HPET_SIZE 0x500

#define CAN_REPLACE_LEGACY BIT(15)
#define CONFIGURATION_RUN BIT(0)
#define CONFIGURATION_LEGACY BIT(1)
#define STATUS_FIRST_TIMER BIT(0)
#define TIMER_LEVEL BIT(1)
#define TIMER_INTERRUPT BIT(2)
#define TIMER_ROUTE(gsi) ((gsi) << 9)

#define FEMTOSECONDS_PER_NS 1000000
#define PERIOD_MIN 100000
#define PERIOD_MAX 100000000

static uintptr_t base;
static uint32_t period, configuration;
static bool may_use_legacy_route;

uint64_t hpet_open(uint64_t address)
{
	/* A level-type timer on that route fails an assertion in Xen's create_periodic_time(). */
	may_use_legacy_route = !running_under_xen();
	base = address ? (uintptr_t)paging_map(address, HPET_SIZE, MAP_DEVICE) : 0;
	period = base ? mmio_read32(base + HPET_PERIOD) : 0;
	if (period < PERIOD_MIN || period > PERIOD_MAX) {
		base = 0;
		return 0;
	}
	for (unsigned n = 0; n <= FIELD(mmio_read32(base + HPET_CAPABILITIES), 12, 8); n++)
		mmio_write32(base + HPET_TIMER(n), 0);
	mmio_write32(base + HPET_CONFIGURATION, CONFIGURATION_RUN);
	return SECONDS(1) * FEMTOSECONDS_PER_NS / period;
}

uint32_t hpet_read(void)
{
	return mmio_read32(base + HPET_COUNTER);
}

void hpet_forget(void)
{
	mmio_write32(base + HPET_STATUS, STATUS_FIRST_TIMER);
}

/*
 * The timer is not forced to 32 bits: in that mode QEMU 10 drops a shot that falls due while it
 * starts the counter (hpet_calculate_cmp64()).
 */
static void connect(uint32_t wanted, uint32_t route, bool is_level)
{
	configuration = wanted;
	mmio_write32(base + HPET_CONFIGURATION, configuration);
	mmio_write32(base + HPET_TIMER(0), (is_level ? TIMER_LEVEL : 0) | TIMER_INTERRUPT | route);
	mmio_write32(base + HPET_COMPARATOR + HIGH_HALF, 0);
	hpet_forget();
}

static bool has_legacy_route(void)
{
	return base && may_use_legacy_route &&
	       mmio_read32(base + HPET_CAPABILITIES) & CAN_REPLACE_LEGACY;
}

bool hpet_connect_legacy(struct interrupt_line *line, bool is_level)
{
	if (!has_legacy_route())
		return false;
	*line = (struct interrupt_line){PC_TIMER_GSI};
	connect(CONFIGURATION_LEGACY, 0, is_level);
	return true;
}

static bool is_under_kvm(void)
{
	struct cpu_identity cpu = cpu_identify();

	return cpu_is_under_kvm(&cpu);
}

bool hpet_connect_routed(struct interrupt_line *line, bool is_level)
{
	uint32_t routes = base ? mmio_read32(base + HPET_TIMER_ROUTES) : 0;

	if (!routes)
		return false;
	/* QEMU offers the legacy route's input here too, and KVM reaches it by that route alone. */
	if (routes == BIT(PC_TIMER_GSI) && has_legacy_route() && is_under_kvm())
		return false;
	line->gsi = 31 - __builtin_clz(routes);
	/* Lines above the ISA ones are shared with PCI. */
	line->active_low = line->gsi >= ISA_IRQ_COUNT;
	connect(0, TIMER_ROUTE(line->gsi), is_level);
	return true;
}

/* In this order a last shot is forgotten while the timer still has the line that it raised. */
void hpet_disconnect(void)
{
	mmio_write32(base + HPET_CONFIGURATION, configuration);
	hpet_forget();
	mmio_write32(base + HPET_TIMER(0), 0);
	mmio_write32(base + HPET_CONFIGURATION, 0);
}

/* A running counter could pass the comparator before the write to it lands, and never fire. */
void hpet_arm(uint64_t ns)
{
	mmio_write32(base + HPET_CONFIGURATION, configuration);
	hpet_forget();
	mmio_write32(base + HPET_COUNTER, 0);
	mmio_write32(base + HPET_COUNTER + HIGH_HALF, 0);
	mmio_write32(base + HPET_COMPARATOR, ns * FEMTOSECONDS_PER_NS / period + 1);
	mmio_write32(base + HPET_CONFIGURATION, configuration | CONFIGURATION_RUN);
}

bool hpet_fired(void)
{
	return mmio_read32(base + HPET_STATUS) & STATUS_FIRST_TIMER;
}
