/* The methods that an address in compiled code stands for, from what the compiler recorded for deoptimising. */
#include <string.h>

#include "runtimes/java/vm.h"

#define MAX_PLACE_BYTES 64
#define PLACES_PER_READ 256
#define MAX_SCOPES 256
#define SCOPE_HEADER_BYTES 15

/* A place (PcDesc) maps an address to a scope: a method, a position in it, and the scope that it is inlined in. */
struct tables {
	uint64_t code, places, places_end, scopes, methods;
	uint64_t key; /* of the compiled code */
};

/* Java 23 moved places and scopes out of the code cache, and Java 25 the methods. */
static struct tables find_tables(struct java_vm *vm, uint64_t blob)
{
	const struct vm_fields *fields = &vm->fields;
	uint64_t places = java_field(vm, blob + fields->nmethod_places, 4);
	if (fields->nmethod_immutable_data == VM_ABSENT)
		return (struct tables){
			.code = java_field(vm, blob + fields->blob_code, 8),
			.places = blob + places,
			.places_end = blob + java_field(vm, blob + fields->nmethod_dependencies, 4),
			.scopes = java_field(vm, blob + fields->nmethod_scopes, 8),
			.methods = blob + java_field(vm, blob + fields->nmethod_metadata, 4),
		};
	uint64_t data = java_field(vm, blob + fields->nmethod_immutable_data, 8);
	struct tables tables = { blob + java_field(vm, blob + fields->blob_code_offset, 4), data + places };
	tables.places_end = tables.scopes = data + java_field(vm, blob + fields->nmethod_scopes_offset, 4);
	if (fields->blob_mutable_data == VM_ABSENT)
		tables.methods = blob + java_field(vm, blob + fields->blob_data_offset, 4) +
				 java_field(vm, blob + fields->nmethod_metadata, 2);
	else
		tables.methods = java_field(vm, blob + fields->blob_mutable_data, 8) +
				 java_field(vm, blob + fields->blob_relocation_size, 4);
	return tables;
}

static int32_t place_field(const uint8_t *place, uint64_t offset)
{
	int32_t value;
	memcpy(&value, place + offset, sizeof(value));
	return value;
}

/*
 * That of the nearest place, or 0. Every call has its own. Between calls there are only safepoints, such as the one in
 * each loop, and taking the next of them would give the end of a loop to whatever is inlined after it.
 */
static uint32_t find_scope(struct java_vm *vm, const struct tables *tables, uint64_t pc)
{
	const struct vm_fields *fields = &vm->fields;
	uint64_t size = fields->place_bytes;
	if (size < 4 || size > MAX_PLACE_BYTES || MAX(fields->place_pc, fields->place_scope) > size - 4 ||
	    pc - tables->code > INT32_MAX || tables->places_end <= tables->places)
		return 0;
	int64_t offset = pc - tables->code;
	uint64_t first = 0, count = (tables->places_end - tables->places) / size;
	while (count > PLACES_PER_READ) {
		uint64_t half = count / 2;
		bool is_before =
			(int32_t)java_field(vm, tables->places + (first + half) * size + fields->place_pc, 4) < offset;
		first += is_before ? half : 0;
		count = is_before ? count - half : half + 1;
	}
	uint8_t places[PLACES_PER_READ * MAX_PLACE_BYTES];
	if (!java_copy(vm, tables->places + first * size, places, count * size))
		return 0;
	uint32_t scope = 0;
	int64_t least = INT64_MAX;
	for (const uint8_t *place = places; place < places + count * size; place += size) {
		int64_t distance = llabs(place_field(place, fields->place_pc) - offset);
		if (place_field(place, fields->place_scope) && distance <= least) {
			least = distance;
			scope = place_field(place, fields->place_scope);
		}
	}
	return scope;
}

static void add_source(struct buffer *out, const struct java_method *method, uint32_t line)
{
	buffer_varint(out, line);
	buffer_append(out, method->bytes, method->lines_at);
}

/* Scopes name methods by their number in the compiled code, which keeps them loaded for as long as it lasts. */
static const struct java_method *find_method(struct java_vm *vm, const struct tables *tables, uint64_t number)
{
	struct numbered {
		uint64_t address;
		uint32_t identity;
	};
	uint64_t key = java_key(JAVA_ITEM_NUMBERED, java_mix(tables->key, number));
	const struct numbered *known = target_find(vm->target, key);
	if (known)
		return java_method_once_at(vm, known->address, known->identity);
	uint64_t address = java_field(vm, tables->methods + (number - 1) * 8, 8);
	const struct java_method *method = java_method_at(vm, address);
	if (method)
		*(struct numbered *)target_keep(vm->target, key, sizeof(*known)) =
			(struct numbered){ address, method->identity };
	return method;
}

/* Returns the outermost method, or NULL if the chain cannot be followed to its end. */
static const struct java_method *read_scopes(struct java_vm *vm, const struct tables *tables, uint32_t scope,
					     struct buffer *out)
{
	for (int depth = 1; depth <= MAX_SCOPES; depth++) {
		uint8_t header[SCOPE_HEADER_BYTES];
		if (!java_may_read(vm, 0) || !java_copy(vm, tables->scopes + scope, header, sizeof(header)))
			break;
		struct cursor in = cursor_over(header, sizeof(header));
		scope = java_number(vm, &in);
		uint64_t number = java_number(vm, &in);
		/* One more than the index, so that 0 can stand for the method's entry. */
		uint32_t position = java_number(vm, &in);
		const struct java_method *method = find_method(vm, tables, number);
		if (!method)
			break;
		if (depth < RUNTIME_MAX_INLINED || !scope)
			add_source(out, method, java_method_line(vm, method, position - !!position));
		if (!scope)
			return method;
	}
	return NULL;
}

/* For each method from the innermost: its line, name and file. */
struct sources {
	uint32_t outermost; /* its identity */
	uint32_t size;
	uint8_t bytes[];
};

static const struct sources *keep(struct java_vm *vm, uint64_t key, uint32_t outermost, const struct buffer *bytes)
{
	struct sources *sources =
		java_may_read(vm, bytes->size) ? target_keep(vm->target, key, sizeof(*sources) + bytes->size) : NULL;
	if (sources) {
		*sources = (struct sources){ outermost, bytes->size };
		memcpy(sources->bytes, bytes->bytes, bytes->size);
	}
	return sources;
}

/* The method that was compiled, which is all that can be said once its code is gone. */
static const struct sources *find_outermost(struct java_vm *vm, const struct java_frame *frame)
{
	uint64_t key = java_key(JAVA_ITEM_SOURCES, java_frame_key(frame));
	const struct sources *sources = target_find(vm->target, key);
	if (sources || !java_may_read(vm, 0))
		return sources;
	const struct java_method *method =
		java_method_at(vm, java_field(vm, frame->owner + vm->fields.nmethod_method, 8));
	if (!method || !java_is_still_compiled(vm, frame))
		return NULL;
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	add_source(&bytes, method, 0);
	return keep(vm, key, method->identity, &bytes);
}

static const struct sources *read_sources(struct java_vm *vm, const struct java_frame *frame, uint64_t key,
					  const struct sources *outermost)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct tables tables = find_tables(vm, frame->owner);
	tables.key = java_frame_key(frame);
	uint32_t scope = find_scope(vm, &tables, frame->position);
	if (scope) {
		const struct java_method *last = read_scopes(vm, &tables, scope, &bytes);
		if (!last || last->identity != outermost->outermost)
			return NULL;
	} else {
		/* A native method's wrapper, or code that neither calls nor can be stopped. */
		buffer_append(&bytes, outermost->bytes, outermost->size);
	}
	return java_is_still_compiled(vm, frame) ? keep(vm, key, outermost->outermost, &bytes) : NULL;
}

void java_name_compiled(struct java_vm *vm, const struct java_frame *frame, struct runtime_names *names)
{
	uint64_t key = java_key(JAVA_ITEM_SOURCES, java_mix(java_frame_key(frame), frame->position));
	const struct sources *sources = target_find(vm->target, key);
	if (!sources) {
		const struct sources *outermost = find_outermost(vm, frame);
		if (!outermost)
			return;
		sources = (java_may_read(vm, 0) ? read_sources(vm, frame, key, outermost) : NULL) ?: outermost;
		names->unknown += sources == outermost;
	}
	for (struct cursor in = cursor_over(sources->bytes, sources->size); cursor_left(&in);) {
		uint32_t line = cursor_varint(&in);
		const char *name = cursor_string(&in), *file = cursor_string(&in);
		runtime_names_add(names, FRAME_JAVA, name, file, line);
	}
}
