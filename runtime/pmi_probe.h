/* Finds out how this CPU delivers PMIs, by taking some. No source may be sampling meanwhile. */
#pragma once

#include "drivers/pmu/core_source.h"
#include "kernel/distribution.h"
#include "kernel/stats.h"

/* The first call on a CPU takes two PMIs, for all that the handlers must know. */
void pmi_probe(void);
/* Takes enough further PMIs, once, to see late ones, and tells the claim policy. */
void pmi_probe_latency(void);
/* Once, after that. The claim policy must be one that swallows the echo that this may cause. */
void pmi_probe_echoes(void);
/*
 * Takes so many PMIs, and adds the cycles from each overflow to its handler, unless NULL. Returns
 * how many should have come, which is fewer where they would take over a second.
 */
unsigned pmi_probe_latencies(unsigned wanted, struct distribution *latencies);
/* Whether a PMI stops the counters while freeze on PMI is on. The PMU must take that bit. */
bool pmi_probe_freezes(void);

/* What the probes have found so far. */
const struct pmi_behaviour *pmi_behaviour(void);

static inline bool pmi_mask_is_proof(void)
{
	return mask_is_proof_of_pmi(pmi_behaviour());
}

static inline unsigned pmi_probe_count(void)
{
	return stat_here(STAT_PROBES);
}
