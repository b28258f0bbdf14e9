#include "kernel/text.h"

#define STB_SPRINTF_IMPLEMENTATION
#define STB_SPRINTF_NOFLOAT
#define STB_SPRINTF_NOUNALIGNED
#include <stb/stb_sprintf.h>

size_t text_vformat(char *buffer, size_t size, const char *format, va_list arguments)
{
	size_t length = stbsp_vsnprintf(buffer, (int)size, format, arguments);

	return MIN(length, size - 1);
}

size_t text_format(char *buffer, size_t size, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	size_t length = text_vformat(buffer, size, format, arguments);
	va_end(arguments);
	return length;
}

void text_append(char *buffer, size_t size, const char *format, ...)
{
	size_t used = strlen(buffer);
	va_list arguments;

	va_start(arguments, format);
	text_vformat(buffer + used, size - used, format, arguments);
	va_end(arguments);
}

struct span span_of(const char *text)
{
	return (struct span){text, strlen(text)};
}

bool span_equals(struct span span, const char *text)
{
	return strlen(text) == span.length &&
	       (!span.length || !memcmp(span.start, text, span.length));
}

struct span span_split(struct span *rest, char separator)
{
	struct span piece = {rest->start, 0};

	while (piece.length < rest->length && piece.start[piece.length] != separator)
		piece.length++;
	if (piece.length == rest->length)
		*rest = (struct span){NULL, 0};
	else
		*rest = (struct span){piece.start + piece.length + 1,
				      rest->length - piece.length - 1};
	return piece;
}

static unsigned digit_value(char digit)
{
	unsigned lower = digit | 0x20;

	if (digit >= '0' && digit <= '9')
		return digit - '0';
	return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : 16;
}

bool span_to_number(struct span span, uint64_t *number)
{
	bool hexadecimal = span.length > 2 && span.start[0] == '0' && (span.start[1] | 0x20) == 'x';
	unsigned base = hexadecimal ? 16 : 10;
	uint64_t value = 0;

	for (size_t i = hexadecimal ? 2 : 0; i < span.length; i++) {
		unsigned digit = digit_value(span.start[i]);

		if (digit >= base || __builtin_mul_overflow(value, base, &value) ||
		    __builtin_add_overflow(value, digit, &value))
			return false;
	}
	*number = value;
	return span.length > 0;
}

/* Only the last star is ever retried, which keeps the time quadratic at worst. */
bool glob_matches(struct span pattern, const char *text)
{
	const char *retry_text = NULL;
	size_t at = 0, retry_at = 0;

	while (*text) {
		int wanted = at < pattern.length ? (uint8_t)pattern.start[at] : 0;

		if (wanted == '*') {
			retry_at = ++at;
			retry_text = text;
		} else if (wanted == '?' || wanted == (uint8_t)*text) {
			at++;
			text++;
		} else if (retry_text) {
			at = retry_at;
			text = ++retry_text;
		} else {
			return false;
		}
	}
	while (at < pattern.length && pattern.start[at] == '*')
		at++;
	return at == pattern.length;
}
