/*
 * Presses the NMI button, and watches from inside the handler what becomes of each press. It may
 * use means that no claim policy could afford.
 */
#pragma once

#include "kernel/base.h"

enum fate {
	FATE_UNSEEN,
	FATE_ALONE,  /* It had an NMI to itself. */
	FATE_MERGED, /* It shared one with a PMI. */
};

/* Around sampling_start(), so that it is asked both before and after the real sources. */
void witness_prepare(void);
void witness_begin(bool mask_is_proof);
/* After sampling_stop(). */
void witness_end(void);

void witness_press(void);
/* The next handler presses as it ends. Returns whether the last such order was still open. */
bool witness_order_press(bool ordered);
/* Of the press since the last call. */
enum fate witness_take_fate(void);

/* The swallowed NMIs that a masked LVTPC had shown to be PMIs, since boot. */
uint64_t witness_proven_echoes(void);
