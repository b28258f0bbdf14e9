/* How this CPU really delivers PMIs, which on a faulty hypervisor is not what the manual says. */
#pragma once

#include "kernel/distribution.h"

struct pmi_behaviour {
	bool masks_lvt;
	/* The most cycles seen from a short handler's reload to its unmask. */
	uint64_t tail;
	/* The most cycles seen from an overflow to its handler. */
	uint64_t latency;
	/* The fewest TSC cycles seen for 256 of the core's. */
	uint64_t slowness;
	/* The fewest TSC cycles that a PMI was seen to take from the code that it interrupted. */
	uint64_t cost;
	unsigned pmis; /* That probing has taken. */
};

/* The first call on a CPU takes one PMI to find out. No source may be sampling. */
const struct pmi_behaviour *pmi_behaviour(void);

/* Whether LVTPC is masked if and only if a PMI was delivered. It may probe too. */
bool pmi_mask_is_proof(void);

/* Takes enough further PMIs, once, to see late ones and echoes, and tells the claim policy. */
void pmi_probe_latency(void);

/* Takes so many PMIs, and adds the cycles from each overflow to its handler, unless NULL. */
void pmi_probe_latencies(unsigned wanted, struct distribution *latencies);

/* Without probing. */
unsigned pmi_probe_count(void);
