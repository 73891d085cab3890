/* Values as ClickHouse spells them: in SQL, and in RowBinary. */
#include <string.h>

#include "base/text.h"
#include "store/clickhouse.h"

char *clickhouse_quote(const char *text)
{
	struct buffer out = { 0 };
	buffer_u8(&out, '\'');
	for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
		if (*at < ' ' || *at > '~' || *at == '\'' || *at == '\\')
			buffer_printf(&out, "\\x%02X", *at);
		else
			buffer_u8(&out, *at);
	}
	buffer_u8(&out, '\'');
	return buffer_text(&out);
}

void row_put_u32(struct buffer *rows, uint32_t value)
{
	buffer_append(rows, &value, sizeof(value));
}

void row_put_u64(struct buffer *rows, uint64_t value)
{
	buffer_append(rows, &value, sizeof(value));
}

void row_put_double(struct buffer *rows, double value)
{
	buffer_append(rows, &value, sizeof(value));
}

void row_put_text(struct buffer *rows, const char *text)
{
	buffer_varint(rows, strlen(text));
	buffer_string(rows, text);
}

struct cursor row_bytes(struct cursor *in)
{
	return cursor_slice(in, cursor_varint(in));
}

char *row_text(struct cursor *in)
{
	struct cursor bytes = row_bytes(in);
	return text_format("%.*s", (int)cursor_left(&bytes), bytes.at ? (const char *)bytes.at : "");
}

struct error *rows_check(const struct cursor *in)
{
	if (!in->failed)
		return NULL;
	return error_new(ERROR_UNAVAILABLE,
			 "ClickHouse's reply cannot be read: check that --store names its HTTP port, "
			 "and a database whose tables only Kernlight has changed");
}
