/* A spin lock that also keeps interrupts out. Not for NMI context. */
#pragma once

#include "arch/x86/io.h"
#include "arch/x86/percpu.h"

struct lock {
	bool taken, interrupts_were_on;
};

static inline void lock_take(struct lock *lock)
{
	bool were_on = irq_disable();

	while (shared_exchange(lock->taken, true))
		cpu_relax();
	lock->interrupts_were_on = were_on;
}

static inline void lock_release(struct lock *lock)
{
	bool were_on = lock->interrupts_were_on;

	shared_write(lock->taken, false);
	irq_restore(were_on);
}
