/* The checks' own PMI handler. It notes what it finds, and no fault can make it run for ever. */
#pragma once

#include "checks/counter/window.h"
#include "drivers/apic/lapic.h"
#include "kernel/source.h"

/* Above every model's floor, and soon reached even by reference cycles. */
#define SHORT_PERIOD 128
/* Nothing on a healthy machine loses or doubles a PMI, and an attempt at a series is long. */
#define SERIES_STRIKES 3

struct pmi_trap {
	struct source source;
	uint32_t lvt; /* What the handler unmasks LVTPC with. */
	/* Counters that it serves when they have wrapped. With none, it only counts interrupts. */
	uint64_t watched;
	uint64_t period, reloads_left;
	/* Reloads before it unmasks, as samplers do, and so may lose the next overflow. */
	bool races;
	struct distribution *skid;

	uint64_t interrupts, nmis;
	uint64_t overflows;
	uint64_t done; /* Nothing is left to watch. */
	/* Interrupts that found no status bit, LVTPC masked, or ring 3. */
	uint64_t without_status, masked, from_ring3;
	/* The handler sets the first. The second counts how often nobody had cleared it. */
	uint64_t has_run, back_to_back;

	uint64_t permitted; /* In this attempt. A few more, and the handler stops everything. */
	uint64_t owed;      /* NMIs that it will claim. */
	uint64_t unclaimed;
	bool has_stopped_everything;
};

extern PER_CPU struct pmi_trap per_cpu_trap;
#define trap (*this_cpu_ptr(per_cpu_trap))

typedef void trap_trial(const struct counter *counter);

/* Runs the trial until it holds. It starts with an idle trap and LVTPC unmasked for NMIs. */
void trap_try(trap_trial *trial, const struct counter *counter, unsigned strikes);
void trap_try_each_counter(trap_trial *trial);

/* For vector_allocate(). */
void trap_vector_handler(const struct interrupt_frame *frame);
void trap_set_lvt(uint32_t lvt);
/* The trial is about to cause so many interrupts. */
void trap_permit(uint64_t interrupts);
/* Masks LVTPC for overflows that the handler is not to see. */
void trap_mask(void);
/* Loads a stopped counter, for the handler to serve so many overflows of it. */
void trap_arm(const struct counter *counter, uint64_t period, uint64_t overflows);
/* Lets every interrupt that is on its way arrive. */
void trap_settle(void);

static inline uint64_t interrupting(const struct counter *counter)
{
	return select_for(steady_event(counter)) | SELECT_INTERRUPT;
}

/* Our counters' bits of the global status, or 0 if there is none. */
uint64_t overflow_status(void);
/* In the global status, if there is one. */
void clear_overflow(const struct counter *counter);
/* A failure resets the PMU, to see whether the status can be cleared at all. */
bool expect_status(const struct counter *counter, uint64_t expected, const char *subject);

/* These take the subject of a failure from the caller's check_about(). */

/* Waits for all that is armed to be served. If it is not, says which step is missing. */
bool expect_served(void);
/* Then also that each overflow had exactly one interrupt. */
bool expect_one_interrupt_each(void);
/* Arms and starts the counter, expects to serve that many overflows, and stops it. */
bool expect_overflows(const struct counter *counter, uint64_t select, uint64_t period,
		      uint64_t overflows);
/* Waits for a running counter that the handler does not watch. */
bool expect_wrap(const struct counter *counter, bool crowded);
/* Runs a stopped counter over its overflow, and stops it again. */
bool expect_run_over(const struct counter *counter, uint64_t select);
bool expect_no_interrupt(void);
