/* Counts NMIs. Whether a program has caused one is known only once it has been judged. */
#pragma once

#include "modes/random/program.h"

/* What the handlers have counted since the present run began. */
extern struct interrupts interrupts_so_far;

struct nmi_arrival {
	uint64_t tsc, rip, gap;
};

/* In between, each NMI on the calling CPU is claimed. */
void nmis_open(void);
void nmis_close(void);

/* Before a run. Those that have come since the last one ended are from outside. */
void nmis_restart(void);
/* After it: so many of those counted came while it ran, or are its late ones. */
void nmis_conclude(unsigned count);
/* Those of the last run, in their order. */
const struct nmi_arrival *nmis_arrivals(void);

/*
 * Logs and counts it as dispatch does with an NMI that no source claims, or may have sent long ago.
 */
void nmi_disown(const struct nmi_arrival *arrival, bool may_be_late);
