/* Finds HotSpot in a process, and describes it to the step. */
#include <string.h>

#include "base/text.h"
#include "runtimes/copy_memory.h"
#include "runtimes/java/step.h"
#include "runtimes/java/vm.h"
#include "symbols/symbol_table.h"

#define MAX_SEARCHED_BYTES (64u << 20)
#define MAX_ATTEMPTS 32

struct java_image {
	int version;
	struct vm_exports exports;
	uint64_t stub_list;
};

static bool may_be_in(const char *file_name)
{
	return text_starts_with(file_name, "libjvm.so");
}

/* From `OpenJDK 64-Bit Server VM (17.0.15+6) for linux-amd64 JRE (17.0.15+6), built on`. */
static bool find_release(const struct elf_file *elf, const struct elf_segment *segment, char *out, size_t capacity)
{
	const char *mark = MACHINE_IS_ARM64 ? ") for linux-aarch64 JRE (" : ") for linux-amd64 JRE (";
	char chunk[32768];
	const size_t overlap = 128;
	for (uint64_t at = 0; at < MIN(segment->size, MAX_SEARCHED_BYTES); at += sizeof(chunk) - overlap) {
		size_t size = MIN(sizeof(chunk) - 1, segment->size - at);
		if (!elf_read_at(elf, segment->address + at, chunk, size))
			return false;
		chunk[size] = 0;
		const char *found = memmem(chunk, size, mark, strlen(mark));
		if (!found)
			continue;
		found += strlen(mark);
		size_t length = strspn(found, "0123456789.");
		if (found[length]) {
			snprintf(out, capacity, "%.*s", (int)length, found);
			return true;
		}
	}
	return false;
}

/* Add one only once the tests have passed on it. */
#if MACHINE_IS_ARM64
#define VERSIONS "11, 17, 21 and 25"
#define IS_KNOWN(version) ((version) == 11 || (version) == 17 || (version) == 21 || (version) == 25)
#else
#define VERSIONS "11 and 17 to 27"
#define IS_KNOWN(version) ((version) == 11 || ((version) >= 17 && (version) <= 27))
#endif

static bool recognise(struct module *module, struct module_runtime *found)
{
	const struct elf_file *elf = &module->elf;
	if (!module->has_elf || !may_be_in(text_base_name(module->path)))
		return false;
	/* Text is mostly in a segment of its own, after the code. */
	for (size_t i = MIN(elf->segments.count, 8); i--;)
		if (find_release(elf, &elf->segments.items[i], found->version, sizeof(found->version)))
			break;
	long version = strtol(found->version, NULL, 10);
	struct java_image image = { .version = version };
	found->is_supported = IS_KNOWN(version) && vm_exports_find(elf, &image.exports);
	if (found->is_supported) {
		image.stub_list = symbol_find_variable(elf, "_ZN12StubCodeDesc5_listE");
		found->image = memcpy(NEW(struct java_image), &image, sizeof(image));
		found->free_image = free;
	}
	return true;
}

static int compare_heaps(const void *left, const void *right)
{
	return COMPARE(((const struct java_heap *)left)->start, ((const struct java_heap *)right)->start);
}

static bool describe_heaps(struct java_vm *vm, struct java_layout *layout)
{
	const struct vm_fields *fields = &vm->fields;
	uint64_t array = java_field(vm, fields->heaps, 8), count = java_field(vm, array + fields->array_length, 4);
	uint64_t items = java_field(vm, array + fields->array_items, 8);
	if (!count || count > JAVA_MAX_HEAPS)
		return false;
	for (size_t i = 0; i < JAVA_MAX_HEAPS; i++) {
		uint64_t heap = java_field(vm, items + MIN(i, count - 1) * 8, 8);
		layout->heaps[i] =
			(struct java_heap){ java_field(vm, heap + fields->heap_memory + fields->space_low, 8),
					    java_field(vm, heap + fields->heap_segment_map + fields->space_low, 8) };
		layout->segment_bits = java_field(vm, heap + fields->heap_segment_bits, 4);
	}
	qsort(layout->heaps, JAVA_MAX_HEAPS, sizeof(*layout->heaps), compare_heaps);
	layout->code_start = java_field(vm, fields->code_low, 8);
	layout->code_size = java_field(vm, fields->code_high, 8) - layout->code_start;
	return true;
}

static struct java_layout lay_out_fields(const struct vm_fields *fields)
{
	return (struct java_layout){
		.block_header_bytes = fields->block_bytes,
		.nmethod_bytes = fields->nmethod_bytes,
		.const_method_bytes = fields->const_method_bytes,
		.blob_size = fields->blob_size,
		.blob_header_size = fields->blob_header_size,
		.blob_frame_size = fields->blob_frame_size,
		.nmethod_compile_id = fields->nmethod_compile_id,
		.nmethod_stubs = fields->nmethod_stubs,
		.nmethod_original_pc = fields->nmethod_original_pc,
		.method_const_method = fields->method_const_method,
		.const_method_pool = fields->const_method_pool,
		.const_method_code_size = fields->const_method_code_size,
		.pool_class = fields->pool_class,
		.class_name = fields->class_name,
		/* The count of references, which changes, is the lower half. */
		.symbol_hash =
			fields->symbol_hash != VM_ABSENT ? fields->symbol_hash : fields->symbol_hash_and_count + 2,
	};
}

/* Nothing in it changes once the interpreter has been generated, and has handed back the room that it did not need. */
static bool lay_out(struct java_vm *vm)
{
	const struct vm_fields *fields = &vm->fields;
	struct java_layout layout = lay_out_fields(fields);
	uint64_t queue = java_field(vm, fields->interpreter, 8);
	layout.seed = vm->target->seed;
	layout.caller_sp_register = vm->version >= 20 ? 19 : 13;
	layout.interpreter_start = java_field(vm, queue + fields->queue_start, 8);
	layout.interpreter_size = java_field(vm, queue + fields->queue_end, 4);
	if (!layout.interpreter_size || layout.interpreter_size != java_field(vm, queue + fields->queue_limit, 4))
		return false;
	vm->is_understood = describe_heaps(vm, &layout);
	if (vm->is_understood)
		vm->layout = layout;
	return true;
}

/* The tables are believed if the VM was already running before they were read. True once there is no more to learn. */
static bool read_fields(struct java_vm *vm, const struct runtime_instance *instance, const struct java_image *image)
{
	for (int pass = 0; pass < 2 && !vm->has_started; pass++) {
		bool has_address = vm->fields.interpreter && vm->fields.interpreter != VM_ABSENT;
		vm->has_started =
			(has_address && java_field(vm, vm->fields.interpreter, 8)) || vm->attempts >= MAX_ATTEMPTS;
		if (!vm->has_started && (has_address || pass))
			break;
		enum vm_reading reading = vm_fields_read(vm->target, &image->exports, instance->bias, &vm->fields);
		vm->attempts += reading != VM_NOT_LOADED;
		vm->is_understood = reading == VM_COMPLETE;
	}
	return vm->has_started;
}

/* A VM whose tables are not as its version promised is ready too, so that its nameless frames are counted. */
static bool describe(struct runtime_instance *instance)
{
	const struct java_image *image = instance->module->runtime.image;
	struct java_vm *vm = instance->state;
	if (!vm) {
		instance->state = vm = NEW(struct java_vm);
		vm->target = &instance->target;
		vm->version = image->version;
	}
	target_forget_blocks(vm->target->cache);
	if (!instance->is_ready && (!read_fields(vm, instance, image) || (vm->is_understood && !lay_out(vm))))
		return false;
	memcpy(&instance->layout, &vm->layout, sizeof(vm->layout));
	if (image->stub_list)
		vm->first_stub = java_field(vm, instance->bias + image->stub_list, 8) ?: vm->first_stub;
	return true;
}

static void name_interpreted(struct java_vm *vm, const struct java_frame *frame, struct runtime_names *names)
{
	const struct java_method *method = java_method_once_at(vm, frame->owner, frame->identity);
	if (method)
		runtime_names_add(names, FRAME_JAVA, method->bytes, method->bytes + method->file_at,
				  java_method_line(vm, method, frame->position - vm->fields.const_method_bytes));
}

static bool name_frame(struct runtime_instance *instance, const struct runtime_frame *located,
		       struct runtime_names *names)
{
	struct java_vm *vm = instance->state;
	const struct java_frame *frame = (const struct java_frame *)&located->words;
	if (located->is_leaf)
		target_forget_blocks(vm->target->cache);
	switch (frame->kind) {
	case JAVA_INTERPRETED:
		name_interpreted(vm, frame, names);
		break;
	case JAVA_BETWEEN_METHODS:
		runtime_names_add(names, FRAME_JAVA, "[interpreter]", "", 0);
		break;
	case JAVA_COMPILED:
		java_name_compiled(vm, frame, names);
		break;
	case JAVA_STUB:
		java_name_stub(vm, frame, names);
		break;
	default:
		names->unknown += !vm->is_understood && located->module && !located->module->has_elf;
		return false;
	}
	if (!names->count) {
		runtime_names_add(names, FRAME_JAVA, "[unknown Java method]", "", 0);
		names->unknown++;
	}
	return true;
}

static void release(struct runtime_instance *instance)
{
	free(instance->state);
}

const struct runtime runtime_java = {
	.name = "Java",
	.supports = "only HotSpot " VERSIONS " is supported",
	.may_be_in = may_be_in,
	.recognise = recognise,
	.describe = describe,
	.step = java_step,
	.name_frame = name_frame,
	.release = release,
};
