#include "collect/python_codes.h"

#include "base/memory.h"

static void free_all(struct map *codes)
{
	map_each(entry, codes)
		python_code_free(entry->value.pointer);
	map_release(codes);
}

void python_codes_release(struct python_codes *codes)
{
	free_all(&codes->recent);
	free_all(&codes->older);
	free_all(&codes->dropped);
}

static struct python_code *add_recent(struct python_codes *codes, struct python_code *code)
{
	codes->recent_bytes += code->size_bytes;
	return map_put(&codes->recent, code->key)->pointer = code;
}

const struct python_code *python_codes_find(struct python_codes *codes, uint64_t key)
{
	struct python_code *code = map_pointer(&codes->recent, key);
	if (code || !(code = map_pointer(&codes->older, key) ?: map_pointer(&codes->dropped, key)))
		return code;
	map_remove(&codes->older, key);
	map_remove(&codes->dropped, key);
	return add_recent(codes, code);
}

void python_codes_define(struct python_codes *codes, const struct python_code_record *record, size_t size)
{
	const size_t head_size = offsetof(struct python_code_record, lines);
	if (size < head_size || python_codes_find(codes, record->key))
		return;
	struct python_text name = { record->name, MIN(record->name_size, sizeof(record->name)), record->name_width };
	struct python_text file = { record->file, MIN(record->file_size, sizeof(record->file)), record->file_width };
	struct python_lines lines = { record->lines, MIN(record->lines_size, size - head_size), record->first_line,
				      record->lines_format };
	add_recent(codes, python_code_new(record->key, name, file, lines));
}

void python_codes_trim(struct python_codes *codes, int64_t now_ns, void (*dropped)(void *context, uint64_t key),
		       void *context)
{
	free_all(&codes->dropped);
	if (codes->recent_bytes < PYTHON_CODES_MAX_BYTES / 2 && now_ns - codes->aged_ns < PYTHON_CODES_AGE_NS)
		return;
	map_each(entry, &codes->older)
		dropped(context, entry->key);
	*codes = (struct python_codes){ .older = codes->recent, .dropped = codes->older, .aged_ns = now_ns };
}
