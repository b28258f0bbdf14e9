#include <stdlib.h>

#include "tests/unit/host/console.h"
#include "tests/unit/unit.h"

static void begin(void)
{
	console_clear();
	log_begin("pvh", "none", "mode=storm");
}

/* Bit by bit, where the log uses a table. */
static uint32_t crc32(const char *text, const char *end)
{
	uint32_t state = UINT32_MAX;

	for (; text < end; text++)
		for (unsigned bit = 0; bit < 8 && *text != '\r' && *text != '\n'; bit++)
			state = state >> 1 ^ ((state ^ *text >> bit) & 1 ? 0xedb88320 : 0);
	return ~state;
}

static void assert_seals(unsigned count)
{
	static const char check[] = "123456789";

	assert_int_equal(crc32(check, check + 9), 0xcbf43926);
	assert_int_equal(console_count(" crc=0x"), count);
	for (const char *at = console_text; (at = strstr(at + 1, "crc="));) {
		assert_int_equal(strtoul(at + 4, NULL, 16), crc32(console_text, at));
		assert_int_equal(at[strlen("crc=0x12345678")], '\r');
	}
}

TEST(the_log_opens_as_documented)
{
	begin();
	log_record("ready", "%s", "");
	assert_string_equal(
		console_text,
		"\r\nKTAP version 1\r\n# boot: seq=0 version=" PMICHECK_VERSION
		" format=1 loader=pvh firmware=none options=\"mode=storm\"\r\n# ready: seq=1\r\n");
}

TEST(a_seal_covers_all_before_it)
{
	begin();
	log_sealed_record("heartbeat", "t=%u", 5);
	log_line("ok 1 storm  ");
	log_sealed_record("end", "verdict=%s", verdict_name(VERDICT_UNTESTED));
	assert_contains(console_text, "ok 1 storm\r\n# end: seq=2 verdict=untested crc=");
	assert_seals(2);
}

TEST(an_overlong_line_is_cut_and_keeps_its_seal)
{
	char text[2 * LOG_LINE_MAX] = {0};

	memset(text, 'x', sizeof(text) - 1);
	begin();
	log_line("%s", text);
	log_record("long", "%s", text);
	log_sealed_record("end", "%s", text);
	assert_seals(1);
	for (char *line = strtok(console_text, "\r\n"); line; line = strtok(NULL, "\r\n"))
		assert_in_range(strlen(line), 1, LOG_LINE_MAX);
}

TEST(quoted_text_cannot_leave_its_field)
{
	assert_string_equal(QUOTED("a \"b\" \\ %s\r\nok 1\x7f\xff"),
			    "\"a \\\"b\\\" \\\\ %s\\x0d\\x0aok 1\\x7f\\xff\"");
}

TEST(overlong_quoted_text_ends_in_dots_after_a_whole_escape)
{
	char text[LOG_QUOTED_MAX] = {0};

	for (unsigned plain = 0; plain < 4; plain++) {
		memset(text, 0xff, sizeof(text) - 1);
		memset(text, 'x', plain);
		assert_contains(QUOTED(text), "\\xff...\"");
	}
}

TEST(warnings_and_notes_quote_their_message)
{
	begin();
	log_warning("acpi", "table \"%s\"", "APIC");
	log_note("slow", "%u Hz", 5);
	assert_contains(console_text,
			"# warning: seq=1 name=acpi message=\"table \\\"APIC\\\"\"\r\n"
			"# note: seq=2 name=slow message=\"5 Hz\"\r\n");
}
