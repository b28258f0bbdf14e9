/* cmocka, and a way to declare a test in one place. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name)                                                                            \
	static void name(void **);                                                            \
	static const struct CMUnitTest name##_entry                                           \
		__attribute__((used, section("tests"), aligned(8))) = cmocka_unit_test(name); \
	static void name(void **state __attribute__((unused)))

#define assert_contains(text, part)                                  \
	do {                                                         \
		assert_non_null(text);                               \
		if (!strstr(text, part))                             \
			fail_msg("`%s` is not in `%s`", part, text); \
	} while (0)
