/* The 8254's first channel, as a counter and as a one-shot on ISA line 0. */
#pragma once

#include "arch/x86/bits.h"

#define PIT_HZ 1193182

/* Sets the counter running. False if there is no PIT. */
bool pit_open(void);
/* Counts up, and wraps at 16 bits. */
uint32_t pit_read(void);

void pit_arm(uint64_t ns);
bool pit_fired(void);
void pit_forget(void);
