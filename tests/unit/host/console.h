/* The log's hooks, which keep what is printed. */
#pragma once

#include "kernel/log.h"

extern char console_text[];
/* While set, the device takes nothing without a flush. */
extern bool console_is_slow;

void console_clear(void);
/* How often the text has been printed. */
unsigned console_count(const char *text);
