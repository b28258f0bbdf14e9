/* Turns the CPUs' events and totals into log records. Boot CPU only. */
#pragma once

#include "kernel/base.h"

/*
 * Never waits for the console: prints one event if the console has caught up. Returns whether
 * there is more to do.
 */
bool event_log_feed(void);
/* Prints all that was waiting, and what was lost. For use outside measurements. */
void event_log_drain(void);
/* Prints what was lost so far, then the totals, sealed with the checksum. */
void event_log_heartbeat(void);
/* One `nmi-totals` record for each CPU. */
void event_log_totals(void);
