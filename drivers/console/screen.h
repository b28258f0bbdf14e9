/* One page to photograph: progress, what went wrong, and the verdict. It is made from the log. */
#pragma once

#include "drivers/console/display.h"
#include "kernel/text.h"

void screen_open(const struct display *display);

/* These only take note; nothing is drawn before screen_draw(). */
void screen_take_line(struct span line);
void screen_set_notice(const char *text);
/* Up to ten characters, in large letters. */
void screen_set_banner(const char *word, enum colour colour);

void screen_draw(void);
