#include "inject/python_stack.h"

#include <dlfcn.h>
#include <limits.h>

#include "inject/guarded_read.h"
#include "inject/hash.h"
#include "unwind/python_walk.h"

#define GLANCE_ITEMS 16

struct copy {
	struct code_range of;
	const void *bytes;
};

struct unwind_memory {
	struct python_guard *guard;
	struct copy code, name_hash; /* what was gathered for the frame at hand */
};

static struct copy copy_of(uint64_t address, const void *bytes, size_t size)
{
	return (struct copy){ { address, address + size }, bytes };
}

static bool holds(struct code_range range, uint64_t address, uint32_t size)
{
	return range_holds(range, address) && size <= range.end - address;
}

static bool read_copy(const struct copy *copy, uint64_t address, void *out, uint32_t size)
{
	return holds(copy->of, address, size) &&
	       memcpy(out, (const uint8_t *)copy->bytes + (address - copy->of.start), size);
}

/* Where a sandbox refuses the kernel's copy, trying the page first is the best that is left. */
static __attribute__((noinline)) bool read_guarded(struct unwind_memory *memory, uint64_t address, void *out,
						   uint32_t size)
{
	struct guessed_reader *reader = memory->guard->reader;
	if (read_copy(&memory->code, address, out, size) || read_copy(&memory->name_hash, address, out, size))
		return true;
	if (!holds(reader->stack, address, size) && !reader->is_refused) {
		if (guessed_read(reader, address, out, size))
			return true;
		if (!reader->is_refused)
			return false;
	}
	return page_probe_range(memory->guard->probe, address, size) && memcpy(out, (const void *)address, size);
}

/*
 * The frames are this thread's own and keep their code alive, so every pointer in them is good, or NULL: unless a
 * signal has stopped the interpreter in the middle of making one. Then any may be stale, and lead to memory that
 * another thread is unmapping.
 */
UNWIND_INLINE bool unwind_read(struct unwind_memory *memory, uint64_t address, void *out, uint32_t size)
{
	if (memory->guard)
		return read_guarded(memory, address, out, size);
	if (address < GUARDED_PAGE_BYTES)
		return false;
	memcpy(out, (const void *)address, size);
	return true;
}

/* A program that embeds Python may have loaded it with RTLD_LOCAL. */
static void *find_interpreter(struct loader *loader)
{
	char path[PATH_MAX];
	if (!loader_find_path(loader, "libpython3.", path, sizeof(path)) || dlsym(RTLD_DEFAULT, "_PyRuntime"))
		return RTLD_DEFAULT;
	return dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
}

static bool exports(void *interpreter, const char *name)
{
	return dlsym(interpreter, name);
}

bool python_runtime_find(struct python_runtime *runtime, struct loader *loader)
{
	void *interpreter = find_interpreter(loader);
	void *thread_state = dlsym(interpreter, "PyGILState_GetThisThreadState");
	if (!thread_state)
		return true;
	const unsigned long *stated = dlsym(interpreter, "Py_Version");
	uint64_t version = stated ? *stated : python_version_by_variables(exports, interpreter);
	const void *head = dlsym(interpreter, "_PyRuntime");
	void *is_finalizing = dlsym(interpreter, "Py_IsFinalizing") ?: dlsym(interpreter, "_Py_IsFinalizing");
	if (!head || !is_finalizing || !python_layout_find(version, head, PYTHON_RUNTIME_HEAD_BYTES, &runtime->layout))
		return false;
	runtime->thread_state = thread_state;
	runtime->is_finalizing = is_finalizing;
	return true;
}

/* An interpreter that is shutting down frees the states of threads that are still running. */
static bool start_walk(struct unwind_memory *memory, const struct python_runtime *runtime, struct python_walk *walk)
{
	void *thread = runtime->thread_state ? runtime->thread_state() : NULL;
	return thread && !runtime->is_finalizing() &&
	       python_walk_start(memory, &runtime->layout, (uintptr_t)thread, walk);
}

/* Code objects lie far apart and are seldom in a cache, so all are asked for before any is read. */
static void list_frames(struct unwind_memory *memory, struct python_stack *stack, const struct python_runtime *runtime)
{
	const struct python_layout *layout = &runtime->layout;
	struct python_walk walk;
	enum python_step step = start_walk(memory, runtime, &walk) ? PYTHON_MORE : PYTHON_DONE;
	uint32_t count = 0;
	while (step == PYTHON_MORE && count < RING_MAX_PYTHON_ITEMS &&
	       (step = python_walk_step(memory, layout, &walk, &stack->items[count])) == PYTHON_MORE) {
		uint64_t code = stack->code_addresses[count] = stack->items[count].code;
		__builtin_prefetch((const void *)(code + layout->code_objects));
		__builtin_prefetch((const void *)(code + layout->code_first_line));
		count++;
	}
	stack->count = count;
	stack->end = step == PYTHON_DONE ? WALK_WHOLE : step == PYTHON_MORE ? WALK_TOO_DEEP : WALK_BROKEN;
}

/* Puts the code's key in place of its address, or else ends the stack there. */
UNWIND_INLINE void find_key(struct unwind_memory *memory, struct python_stack *stack,
			    const struct python_layout *layout, uint32_t index)
{
	struct python_item *item = &stack->items[index];
	struct python_code_fields fields;
	if (item->code && !(item->code = python_code_key(memory, layout, item->code, 0, &fields))) {
		stack->count = index;
		stack->end = WALK_BROKEN;
	}
}

/* In two system calls. Returns how many of the group's frames have all that they need. */
static size_t gather(struct python_guard *guard, const struct python_layout *layout, size_t count)
{
	struct python_group *group = &guard->group;
	struct python_code_fields fields;
	for (size_t i = 0; i < count; i++)
		group->code_addresses[i] += layout->code_objects + sizeof(fields.objects) - PYTHON_CODE_COPY_BYTES;
	count = guessed_gather(guard->reader, group->code_addresses, count, group->codes, PYTHON_CODE_COPY_BYTES);
	for (size_t i = 0; i < count; i++) {
		memcpy(&fields.objects, group->codes[i] + PYTHON_CODE_COPY_BYTES - sizeof(fields.objects),
		       sizeof(fields.objects));
		group->hash_addresses[i] = fields.objects.name + layout->object_extra + PYTHON_STRING_HASH;
		__builtin_prefetch((const void *)group->hash_addresses[i]);
	}
	return guessed_gather(guard->reader, group->hash_addresses, count, group->name_hashes, sizeof(uint64_t));
}

/* For one group of frames from `next` on, whose end it returns. What was not gathered is read singly. */
static uint32_t find_keys_guarded(struct python_stack *stack, const struct python_layout *layout, uint32_t next)
{
	struct python_group *group = &stack->guard->group;
	size_t count = 0;
	for (; next < stack->count && count < GUESSED_MAX_PIECES; next++) {
		group->indexes[count] = next;
		group->code_addresses[count] = stack->items[next].code;
		count += stack->items[next].code != 0;
	}
	size_t gathered = gather(stack->guard, layout, count);
	for (size_t i = 0; i < count && group->indexes[i] < stack->count; i++) {
		struct unwind_memory memory = { stack->guard };
		if (i < gathered) {
			memory.code = copy_of(group->code_addresses[i], group->codes[i], PYTHON_CODE_COPY_BYTES);
			memory.name_hash = copy_of(group->hash_addresses[i], group->name_hashes + i, sizeof(uint64_t));
		}
		find_key(&memory, stack, layout, group->indexes[i]);
	}
	return next;
}

uint64_t python_stack_take(struct python_stack *stack, const struct python_runtime *runtime, uint64_t hash)
{
	struct unwind_memory memory = { stack->guard };
	list_frames(&memory, stack, runtime);
	for (uint32_t i = 0; i < stack->count;) {
		if (stack->guard)
			i = find_keys_guarded(stack, &runtime->layout, i);
		else
			find_key(&memory, stack, &runtime->layout, i++);
	}
	/* A boundary's position differs between threads that run the same stack. */
	for (const struct python_item *item = stack->items; item < stack->items + stack->count; item++)
		hash = hash_word(hash, item->code ? item->code + item->position : 0);
	return hash;
}

uint64_t python_stack_glance(const struct python_runtime *runtime, uint64_t hash)
{
	struct unwind_memory memory = { NULL };
	struct python_walk walk;
	struct python_item item;
	if (!start_walk(&memory, runtime, &walk))
		return hash;
	for (int i = 0; i < GLANCE_ITEMS && python_walk_step(&memory, &runtime->layout, &walk, &item) == PYTHON_MORE;
	     i++)
		hash = hash_word(hash, item.code + item.position);
	return hash;
}

/* `room` takes a copy, and is NULL where none is needed. */
static struct ring_part part_of(struct unwind_memory *memory, struct python_span span, void *room, size_t limit_bytes)
{
	size_t size = span.size_bytes < limit_bytes ? span.size_bytes : limit_bytes;
	if (room)
		return (struct ring_part){ room, read_guarded(memory, span.address, room, size) ? size : 0 };
	return (struct ring_part){ (const void *)span.address, span.address >= GUARDED_PAGE_BYTES ? size : 0 };
}

static bool define_code(struct unwind_memory *memory, const struct python_layout *layout, uint64_t address,
			struct ring_writer *writer, uint32_t epoch)
{
	struct python_guard *guard = memory->guard;
	struct python_code_fields fields = { 0 };
	struct ring_python_code code = { .key = python_code_key(memory, layout, address, 0, &fields) };
	struct python_span name = python_string_span(memory, layout, fields.objects.qualified_name);
	struct python_span file = python_string_span(memory, layout, fields.objects.file);
	struct ring_part parts[] = {
		{ &code, sizeof(code) },
		part_of(memory, name, guard ? guard->name : NULL, RING_MAX_TEXT_BYTES),
		part_of(memory, file, guard ? guard->file : NULL, RING_MAX_TEXT_BYTES),
		part_of(memory, python_bytes_span(memory, layout, fields.objects.lines), guard ? guard->lines : NULL,
			RING_MAX_LINE_TABLE_BYTES),
	};
	code.name = (struct ring_python_text){ parts[1].size, name.width_bytes };
	code.file = (struct ring_python_text){ parts[2].size, file.width_bytes };
	code.lines_bytes = parts[3].size;
	code.first_line = fields.first_line;
	code.lines_format = layout->lines_format;
	return ring_define(writer, epoch, code.key, RING_PYTHON_CODE, parts, sizeof(parts) / sizeof(*parts));
}

bool python_stack_define(const struct python_stack *stack, const struct python_runtime *runtime,
			 struct ring_writer *writer, uint32_t epoch)
{
	for (uint32_t i = 0; i < stack->count; i++) {
		uint64_t key = stack->items[i].code;
		if (key && !ring_is_defined(writer, epoch, key) &&
		    !define_code(&(struct unwind_memory){ stack->guard }, &runtime->layout, stack->code_addresses[i],
				 writer, epoch))
			return false;
	}
	return true;
}
