/* One running HotSpot, and the readers that name its frames. What they return lives in the target's cache. */
#pragma once

#include "runtimes/java/step_layout.h"
#include "runtimes/java/vm_structs.h"
#include "runtimes/runtime.h"
#include "unwind/cursor.h"

struct java_vm {
	struct target *target;
	int version;
	struct vm_fields fields;
	struct java_layout layout;
	uint64_t first_stub;		 /* in the list that names them; 0 if the library is stripped of it */
	int64_t allowance, allowance_ns; /* what java_may_read() has left, and since when */
	/* For java.c alone. */
	int attempts;
	bool has_started, is_understood;
};

struct java_method {
	uint64_t key;
	uint32_t identity;
	uint32_t file_at, lines_at, size; /* in `bytes`, which starts with the name */
	char bytes[];
};

enum java_item {
	JAVA_ITEM_METHOD,
	JAVA_ITEM_LINE,
	JAVA_ITEM_SOURCES,
	JAVA_ITEM_NUMBERED,
	JAVA_ITEM_STUBS,
	JAVA_ITEM_STUB_NAME,
};

/* For the cache. A process can make two hashes equal, but not have one kind of item taken for another. */
static inline uint64_t java_key(enum java_item item, uint64_t hash)
{
	return hash << 3 | item;
}

/* As target_peek(). */
bool java_copy(struct java_vm *vm, uint64_t address, void *out, size_t size);
/* A field of up to 8 bytes, by java_copy(). 0 if it cannot be read. */
uint64_t java_field(struct java_vm *vm, uint64_t address, uint32_t size);

/*
 * Asked before each piece of work that the cache did not spare, with the bytes that it goes through. It bounds what a
 * process can make the collector do and hold, whatever its memory says.
 */
bool java_may_read(struct java_vm *vm, size_t size);

/* As the step would find it. */
uint32_t java_identity_of(struct java_vm *vm, uint64_t const_method);
/* Ask after reading, since the code may be freed and its room reused at any moment. */
bool java_is_still_compiled(struct java_vm *vm, const struct java_frame *frame);

/* HotSpot's compressed number. */
uint32_t java_number(const struct java_vm *vm, struct cursor *in);

/* The method that is at this address now, or NULL. */
const struct java_method *java_method_at(struct java_vm *vm, uint64_t address);
/* The one that was there with this identity, or NULL if it was gone before it could be read. */
const struct java_method *java_method_once_at(struct java_vm *vm, uint64_t address, uint32_t identity);
/* 0 if it has no lines. */
uint32_t java_method_line(struct java_vm *vm, const struct java_method *method, uint64_t bytecode_index);

/* Each adds nothing if it cannot tell. */
void java_name_compiled(struct java_vm *vm, const struct java_frame *frame, struct runtime_names *names);
void java_name_stub(struct java_vm *vm, const struct java_frame *frame, struct runtime_names *names);
