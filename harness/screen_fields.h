/*
 * Reads a record's " key=value" text, the one form in which every CPU's records reach the screen.
 */
#pragma once

#include "kernel/text.h"

/* Without its quotes. `start` is NULL if there is no such key. */
struct span field_of(const char *fields, const char *key);
/* 0 if it is absent or no number. */
uint64_t field_number(const char *fields, const char *key);
/*
 * Appends the pattern, with a value in place of each {key}. What stands before the key in the
 * braces, as in {, counter}, is left out with a value that is absent or `none`.
 */
void fields_fill_in(char *text, size_t size, const char *pattern, const char *fields);
