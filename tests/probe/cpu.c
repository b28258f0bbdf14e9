/* The entry stubs, ring 3 and the run-time support. */
#include "arch/x86/setup.h"
#include "kernel/symbols.h"
#include "tests/probe/probe.h"

#define NESTING_ROUNDS 5
#define MSR_PAT 0x277

static unsigned rounds_left, depth, deepest, frames_changed, from_ring3;

static unsigned current_ring(void)
{
	unsigned cs;

	asm volatile("mov %%cs, %0" : "=r"(cs));
	return cs & 3;
}

/* Latches a second NMI and then lets it in, by a fault or by a bare IRET in turn. */
static void reopen_nmis(const struct interrupt_frame *frame)
{
	struct interrupt_frame before = *frame;
	unsigned nested = shared_read(probe_nested);
	uint64_t value;

	if (!rounds_left)
		return;
	from_ring3 += (frame->cs & 3) == 3;
	depth++;
	deepest = MAX(deepest, depth);
	lapic_send_nmi(0);
	if (rounds_left-- % 2)
		try_rdpmc(ABSENT_COUNTER, &value);
	else
		cpu_iret();
	(void)WAIT_UNTIL(shared_read(probe_nested) != nested, PROBE_TIMEOUT);
	frames_changed += memcmp(&before, frame, sizeof(before)) != 0;
	depth--;
}

/*
 * Sends the NMI with a known value in each register that the stub has to save, and counts losses.
 */
static void take_nmis(void *lost)
{
	register uint64_t r8 asm("r8") = 8, r9 asm("r9") = 9, r10 asm("r10") = 10,
			     r11 asm("r11") = 11;
	uint64_t rax = 1, rcx = 2, rdx = 3, rsi = 4, rdi = 5;

	asm volatile("movl $0x4400, (%[command])\n"
		     "1: cmpl %[total], %[seen]\n"
		     "jb 1b"
		     : "+a"(rax), "+c"(rcx), "+d"(rdx), "+S"(rsi), "+D"(rdi), "+r"(r8), "+r"(r9),
		       "+r"(r10), "+r"(r11)
		     : [command] "b"(lapic_base + APIC_ICR), [total] "i"(NESTING_ROUNDS + 1),
		       [seen] "m"(probe_nmis)
		     : "memory");
	*(unsigned *)lost = (rax != 1) + (rcx != 2) + (rdx != 3) + (rsi != 4) + (rdi != 5) +
			    (r8 != 8) + (r9 != 9) + (r10 != 10) + (r11 != 11);
}

struct stay {
	unsigned before, first, second, ring;
	bool interrupts;
};

static void send_two_nmis(void *argument)
{
	struct stay *stay = argument;

	stay->before = shared_read(probe_nmis);
	lapic_send_nmi(0);
	delay(MILLISECONDS(1));
	stay->first = shared_read(probe_nmis) - stay->before;
	lapic_send_nmi(0);
	delay(MILLISECONDS(1));
	stay->second = shared_read(probe_nmis) - stay->before;
	stay->ring = current_ring();
	stay->interrupts = irq_enabled();
}

PROBE(cpu_blocked_nmis)
{
	probe_on_nmi = NULL;
	for (unsigned round = 0; round < 4 && lapic_base; round++) {
		bool in_ring3 = round / 2, with_interrupts = round % 2;
		struct stay stay;

		cpu_keep_nmis_blocked();
		irq_disable();
		irq_restore(with_interrupts);
		if (in_ring3)
			call_in_ring3(send_two_nmis, &stay);
		else
			send_two_nmis(&stay);
		this_cpu_write(keeps_nmis_blocked, false);
		cpu_iret();
		irq_enable();
		delay(MILLISECONDS(1));
		probe_record("blocked",
			     "round=%u first=%u second=%u in_the_end=%u ring=%u interrupts=%d",
			     round, stay.first, stay.second, shared_read(probe_nmis) - stay.before,
			     stay.ring, stay.interrupts);
	}
}

PROBE(cpu_nested_nmis)
{
	probe_on_nmi = reopen_nmis;
	for (unsigned ring = 0; ring <= 3 && lapic_base; ring += 3) {
		unsigned lost;

		probe_nmis = probe_nested = 0;
		rounds_left = NESTING_ROUNDS;
		if (ring)
			call_in_ring3(take_nmis, &lost);
		else
			take_nmis(&lost);
		probe_record("nesting",
			     "ring=%u handled=%u nested=%u deepest=%u frames_changed=%u "
			     "registers_lost=%u from_ring3=%u",
			     ring, probe_nmis, probe_nested, deepest, frames_changed, lost,
			     from_ring3);
	}
}

struct visit {
	unsigned ring;
	bool read_msr, read_counter, interrupts;
};

static PER_CPU uint64_t visits;

static void visit_ring3(void *argument)
{
	uint64_t value;

	this_cpu_inc(visits);
	*(struct visit *)argument =
		(struct visit){current_ring(), try_rdmsr(MSR_PAT, &value),
			       try_rdpmc(ABSENT_COUNTER, &value), irq_enabled()};
}

PROBE(cpu_ring3)
{
	for (unsigned interrupts = 0; interrupts < 2; interrupts++) {
		struct visit visit;
		uint64_t value;

		irq_disable();
		irq_restore(interrupts);
		call_in_ring3(visit_ring3, &visit);
		probe_record("ring3",
			     "interrupts=%u inside=%u after=%u ring=%u back=%u msr=%u counter=%u "
			     "msr_back=%u visits=%lu",
			     interrupts, visit.interrupts, irq_enabled(), visit.ring,
			     current_ring(), visit.read_msr, visit.read_counter,
			     try_rdmsr(MSR_PAT, &value), this_cpu_read(visits));
	}
}

PROBE(cpu_symbols)
{
	uintptr_t offset, outside_offset;
	const char *name = symbol_at((uintptr_t)visit_ring3 + 3, &offset);
	const char *outside = symbol_at((uintptr_t)&depth, &outside_offset);

	probe_record("symbols", "name=%s offset=%lu outside=%s outside_offset=%lu same=%u", name,
		     offset, outside, outside_offset,
		     name == symbol_at((uintptr_t)visit_ring3, &(uintptr_t){0}));
}

/* Through pointers, or the compiler would work out the results itself. */
PROBE(cpu_strings)
{
	typeof(memmove) *volatile move = memmove;
	typeof(memset) *volatile fill = memset;
	typeof(memcmp) *volatile compare = memcmp;
	char up[] = "0123456789abcdef", down[] = "0123456789abcdef", set[] = "0123456789abcdef";

	move(up + 2, up, 11);
	move(down, down + 2, 11);
	fill(set + 1, 'x', 11);
	probe_record("strings", "up=_%s down=_%s set=_%s less=%u more=%u same=%u", up, down, set,
		     compare("a\x01", "a\xff", 2) < 0, compare("b", "a", 1) > 0,
		     !compare("ab", "ac", 1) && !compare("a", "b", 0));
}
