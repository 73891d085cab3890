/* The names of HotSpot's own generated code, such as `[call_stub]` and `[jbyte_disjoint_arraycopy]`. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "runtimes/java/vm.h"

#define MAX_STUBS 4096
#define MAX_NAME_BYTES 64

/* StubCodeDesc, which the tables do not describe. */
struct description {
	uint64_t next, group, name, start, end;
};

struct stubs {
	size_t count;
	struct description items[];
};

/* New stubs are put first, so the list's first address stands for all of it. */
static const struct stubs *find_stubs(struct java_vm *vm)
{
	uint64_t key = java_key(JAVA_ITEM_STUBS, vm->first_stub);
	struct stubs *stubs = target_find(vm->target, key);
	if (stubs)
		return stubs;
	CLEANUP(buffer_release) struct buffer items = { 0 };
	struct description each = { .next = vm->first_stub };
	while (items.size < MAX_STUBS * sizeof(each) && java_may_read(vm, 0) &&
	       java_copy(vm, each.next, &each, sizeof(each)))
		buffer_append(&items, &each, sizeof(each));
	_Static_assert(MAX_STUBS * sizeof(each) < TARGET_CACHE_ITEM_MAX_BYTES / 2, "always kept");
	stubs = target_keep(vm->target, key, sizeof(*stubs) + items.size);
	stubs->count = items.size / sizeof(each);
	memcpy(stubs->items, buffer_text(&items), items.size);
	return stubs;
}

/* What was `call_stub` is `Stub Generator call_stub_stub` in Java 26, and `call_stub_stub (stub gen)` in 27. */
static const char *shorten(char *name)
{
	static const char prefix[] = "Stub Generator ";
	char *end = strstr(name, "_stub (stub gen)");
	if (text_starts_with(name, prefix) && text_ends_with(name, "_stub")) {
		name += strlen(prefix);
		end = strrchr(name, '_');
	}
	if (end)
		*end = 0;
	return name;
}

/* `name` is where the text is, or 0 for the blob's own. */
static const char *find_name(struct java_vm *vm, const struct java_frame *frame, uint64_t name)
{
	uint64_t key = java_key(JAVA_ITEM_STUB_NAME, java_mix(frame->owner, name));
	char *kept = target_find(vm->target, key), text[MAX_NAME_BYTES - 2];
	if (kept || !java_may_read(vm, 0))
		return kept;
	target_read_text(vm->target, name ?: java_field(vm, frame->owner + vm->fields.blob_name, 8), text,
			 sizeof(text));
	if (*text && (kept = target_keep(vm->target, key, MAX_NAME_BYTES)))
		snprintf(kept, MAX_NAME_BYTES, "[%s]", shorten(text));
	return kept;
}

void java_name_stub(struct java_vm *vm, const struct java_frame *frame, struct runtime_names *names)
{
	const struct stubs *stubs = find_stubs(vm);
	const char *name = NULL, *blob_name = find_name(vm, frame, 0);
	for (size_t i = 0; !name && i < stubs->count; i++)
		if (frame->position >= stubs->items[i].start && frame->position < stubs->items[i].end)
			name = find_name(vm, frame, stubs->items[i].name);
	if (name || blob_name)
		runtime_names_add(names, FRAME_JAVA, name ?: blob_name, "", 0);
}
