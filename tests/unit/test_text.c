#include <fnmatch.h>

#include "kernel/clock.h"
#include "kernel/text.h"
#include "tests/unit/unit.h"

TEST(formatting_stops_at_the_end_of_the_buffer)
{
	char text[8];

	assert_int_equal(text_format(text, sizeof(text), "%lu", UINT64_MAX), 7);
	assert_string_equal(text, "1844674");
	assert_int_equal(text_format(text, sizeof(text), "0x%02x", 7), 4);
	text_append(text, sizeof(text), "%s", "abcdef");
	text_append(text, sizeof(text), "%s", "more");
	assert_string_equal(text, "0x07abc");
}

TEST(splitting_keeps_empty_pieces)
{
	struct span rest = span_of("ab,,c,");

	assert_true(span_equals(span_split(&rest, ','), "ab"));
	assert_true(span_equals(span_split(&rest, ','), ""));
	assert_false(span_equals(span_split(&rest, ','), "d"));
	assert_non_null(rest.start);
	assert_true(span_equals(span_split(&rest, ','), ""));
	assert_null(rest.start);
}

TEST(numbers_are_decimal_or_hexadecimal)
{
	static const struct {
		const char *text;
		uint64_t value;
	} good[] = {{"0", 0},
		    {"010", 10},
		    {"0xfF", 255},
		    {"0X10", 16},
		    {"18446744073709551615", UINT64_MAX},
		    {"0xffffffffffffffff", UINT64_MAX}};
	static const char *const bad[] = {"",
					  "0x",
					  "-1",
					  "+1",
					  "1a",
					  "0xg",
					  "1 ",
					  "0x@",
					  "\xb1",
					  "1x10",
					  "18446744073709551616",
					  "0x10000000000000000"};
	uint64_t value;

	for (unsigned i = 0; i < ARRAY_SIZE(good); i++) {
		assert_true(span_to_number(span_of(good[i].text), &value));
		assert_int_equal(value, good[i].value);
	}
	for (unsigned i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(span_to_number(span_of(bad[i]), &value));
}

/* The nth string over an alphabet, shortest first. */
static const char *nth(char *text, unsigned number, const char *alphabet)
{
	size_t length = 0;

	for (; number; number = (number - 1) / strlen(alphabet))
		text[length++] = alphabet[(number - 1) % strlen(alphabet)];
	text[length] = 0;
	return text;
}

TEST(all_short_globs_agree_with_fnmatch)
{
	char glob[8], text[8];

	for (unsigned i = 0; i < 1365; i++)
		for (unsigned j = 0; j < 63; j++)
			assert_int_equal(
				glob_matches(span_of(nth(glob, i, "ab*?")), nth(text, j, "ab")),
				!fnmatch(nth(glob, i, "ab*?"), nth(text, j, "ab"), 0));
}

TEST(a_year_converts_without_overflow)
{
	uint64_t year = 365UL * 24 * 3600;

	clock_init(3300000000, 1000);
	assert_int_equal(ns_to_cycles(SECONDS(year) + 10), year * clock_hz() + 33);
	assert_int_equal(cycles_to_ns(year * clock_hz() + 33), SECONDS(year) + 10);
	assert_int_equal(ns_since_boot(1033), 10);
	assert_int_equal(ns_since_boot(999), 0);
}
