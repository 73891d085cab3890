#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/memory.h"

#define REPLACEMENT_CHARACTER 0xfffd

char *text_copy(const char *text)
{
	return memory_copy(text, strlen(text) + 1);
}

char *text_vformat(const char *format, va_list arguments)
{
	struct buffer out = { 0 };
	buffer_vprintf(&out, format, arguments);
	return buffer_text(&out);
}

char *text_format(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *text = text_vformat(format, arguments);
	va_end(arguments);
	return text;
}

bool text_starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

bool text_ends_with(const char *text, const char *suffix)
{
	size_t size = strlen(text), suffix_size = strlen(suffix);
	return size >= suffix_size && !strcmp(text + size - suffix_size, suffix);
}

const char *text_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

bool text_to_integer(const char *text, int64_t *value)
{
	if (!isdigit((unsigned char)text[*text == '-']))
		return false;
	char *end;
	errno = 0;
	*value = strtoll(text, &end, 10);
	return !errno && !*end;
}

static bool is_scalar_value(uint32_t code_point)
{
	return code_point && code_point <= 0x10ffff && (code_point < 0xd800 || code_point > 0xdfff);
}

/* The size of the character at `at`, or 0 if it is malformed, overlong or NUL. */
static size_t character_size(const uint8_t *at, size_t left)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	if (at[0] < 0x80)
		return at[0] != 0;
	size_t size = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
	if (at[0] < 0xc0 || at[0] > 0xf7 || size > left)
		return 0;
	uint32_t code_point = at[0] & (0x7f >> size);
	for (size_t i = 1; i < size; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		code_point = code_point << 6 | (at[i] & 0x3f);
	}
	return code_point >= smallest[size] && is_scalar_value(code_point) ? size : 0;
}

static size_t valid_prefix(const char *text, size_t size)
{
	const uint64_t ones = 0x0101010101010101;
	size_t at = 0, step;
	/* Eight characters at a time, while none is NUL or beyond ASCII. */
	for (uint64_t word; size - at >= sizeof(word); at += sizeof(word)) {
		memcpy(&word, text + at, sizeof(word));
		if ((word | (word - ones)) & ones << 7)
			break;
	}
	while (at < size && (step = character_size((const uint8_t *)text + at, size - at)))
		at += step;
	return at;
}

bool text_is_valid(const char *text, size_t size)
{
	return valid_prefix(text, size) == size;
}

void text_append_valid(struct buffer *out, const char *text, size_t size)
{
	for (size_t at = 0; at < size; at++) {
		size_t run = valid_prefix(text + at, size - at);
		buffer_append(out, text + at, run);
		at += run;
		if (at < size)
			text_append_code_point(out, REPLACEMENT_CHARACTER);
	}
}

void text_append_code_point(struct buffer *out, uint32_t code_point)
{
	if (!is_scalar_value(code_point))
		code_point = REPLACEMENT_CHARACTER;
	int following = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
	uint8_t lead = following ? (uint8_t)(0xff80 >> following) : 0;
	buffer_u8(out, lead | code_point >> (6 * following));
	while (following--)
		buffer_u8(out, 0x80 | (code_point >> (6 * following) & 0x3f));
}

void text_append_printable(struct buffer *out, const char *text)
{
	for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
		bool is_c1_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;
		at += is_c1_control;
		if (is_c1_control || *at < 0x20 || *at == 0x7f)
			buffer_printf(out, "\\x%02x", *at);
		else
			buffer_u8(out, *at);
	}
}
