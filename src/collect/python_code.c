#include "collect/python_code.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "unwind/cursor.h"

/* What the allocator adds to four blocks, and a place in a map that is half empty. */
#define OVERHEAD_BYTES 96

static char *to_utf8(struct python_text text)
{
	CLEANUP(buffer_release) struct buffer out = { 0 };
	struct cursor in =
		cursor_over(text.bytes, text.width == 1 || text.width == 2 || text.width == 4 ? text.size : 0);
	while (cursor_left(&in)) {
		uint32_t code_point = 0;
		if (cursor_copy(&in, &code_point, text.width))
			text_append_code_point(&out, code_point);
	}
	return text_copy(buffer_text(&out));
}

struct python_code *python_code_new(uint64_t key, struct python_text name, struct python_text file,
				    struct python_lines lines)
{
	struct python_code *code = NEW(struct python_code);
	*code = (struct python_code){
		.key = key,
		.name = to_utf8(name),
		.file = to_utf8(file),
		.lines = lines,
	};
	code->lines.table = memory_copy(lines.table, lines.size);
	code->size_bytes = sizeof(*code) + strlen(code->name) + strlen(code->file) + lines.size + OVERHEAD_BYTES;
	return code;
}

void python_code_free(struct python_code *code)
{
	if (!code)
		return;
	free(code->name);
	free(code->file);
	free((void *)code->lines.table);
	free(code);
}
