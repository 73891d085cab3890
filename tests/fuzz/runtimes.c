/*
 * The readers of a JVM's and of V8's memory, which is the input. It starts with what a stack would give. Hashes that
 * tell an object from its successor are worked out here, as the step does, since no mutation would find them.
 */
#include <string.h>

#include "fuzz.h"
#include "runtimes/copy_memory.h"
#include "runtimes/java/vm.h"
#include "runtimes/node/code.h"
#include "runtimes/node/step_words.h"

/* Where the input lies. V8 takes no lower number for a pointer. */
#define BASE 0x10000
#define PAGE_BYTES 4096

struct process {
	struct cursor in;
	struct module module;
	struct runtime_instance instance;
	struct target_cache cache;
	struct dictionary dictionary;
};

static void process_open(struct process *process, const struct runtime *runtime, struct bytes input)
{
	*process = (struct process){ cursor_over(input.start, input.size) };
	process->instance = (struct runtime_instance){ runtime, &process->module };
	process->instance.target = (struct target){ .memory_fd = fuzz_file(input, BASE), .cache = &process->cache };
	REQUIRE(!ftruncate(process->instance.target.memory_fd,
			   (BASE + input.size) / PAGE_BYTES * PAGE_BYTES + PAGE_BYTES));
	dictionary_init(&process->dictionary);
}

static void process_release(struct process *process)
{
	process->instance.runtime->release(&process->instance);
	close(process->instance.target.memory_fd);
	target_cache_release(&process->cache);
	dictionary_release(&process->dictionary);
}

static uint64_t next_address(struct process *process)
{
	return BASE + cursor_u16(&process->in);
}

/* Twice, so that the second comes from the cache. */
static void name(struct process *process, uint64_t address, const void *words)
{
	struct runtime_frame frame = { address, .is_leaf = true };
	memcpy(&frame.words, words, sizeof(frame.words));
	for (int i = 0; i < 2; i++)
		process->instance.runtime->name_frame(&process->instance, &frame,
						      &(struct runtime_names){ &process->dictionary });
}

static bool read_stack(const void *target, uint64_t address, void *out, uint32_t size)
{
	return target_read((struct target *)target, address, out, size);
}

static bool is_code(const void *target, uint64_t address)
{
	return address >= BASE;
}

static void walk(struct process *process)
{
	struct runtime_instance *instance = &process->instance;
	struct unwind_memory memory = { read_stack, is_code, &instance->target, &instance->target };
	struct unwind_state state = { .is_interrupted = cursor_u8(&process->in) % 2 };
	struct runtime_walk carried = { 0 };
	state.pc = next_address(process);
	state.registers[REGISTER_SP] = next_address(process);
	state.registers[REGISTER_FP] = next_address(process);
	state.registers[13] = next_address(process);
	for (int i = 0, result = STEP_MOVED; i < 4 && result == STEP_MOVED; i++) {
		struct runtime_words words = { 0 };
		uint64_t address = unwind_address(&state);
		result = instance->runtime->step(&memory,
						 &(struct runtime_step){ &instance->layout, &(struct unwind_rule){ 0 },
									 &state, &carried, &words });
		name(process, address, &words);
	}
}

static void read_java(struct bytes input)
{
	CLEANUP(process_release) struct process process;
	process_open(&process, &runtime_java, input);
	struct java_vm *vm = process.instance.state = NEW(struct java_vm);
	*vm = (struct java_vm){ &process.instance.target, cursor_u8(&process.in), .is_understood = true };
	uint64_t method = next_address(&process), blob = next_address(&process), position = cursor_u16(&process.in);
	vm->first_stub = next_address(&process);
	vm->layout = (struct java_layout){ .code_start = BASE, .code_size = UINT16_MAX, .segment_bits = 6 };
	vm->layout.interpreter_start = next_address(&process);
	vm->layout.interpreter_size = 64;
	uint64_t segment_map = next_address(&process);
	for (size_t i = 0; i < JAVA_MAX_HEAPS; i++)
		vm->layout.heaps[i] = (struct java_heap){ BASE, segment_map };
	/* A byte for each field's offset. */
	for (size_t at = 0; at < sizeof(vm->fields); at += sizeof(uint64_t)) {
		uint64_t offset = cursor_u8(&process.in);
		memcpy((char *)&vm->fields + at, &(uint64_t){ offset == UINT8_MAX ? VM_ABSENT : offset },
		       sizeof(offset));
	}
	vm->layout.nmethod_bytes = vm->fields.nmethod_bytes;
	vm->layout.blob_frame_size = vm->fields.blob_frame_size;
	memcpy(&process.instance.layout, &vm->layout, sizeof(vm->layout));
	uint32_t identity = java_identity_of(vm, java_field(vm, method + vm->fields.method_const_method, 8));
	name(&process, BASE, &(struct java_frame){ JAVA_INTERPRETED, identity, method, position });
	identity = java_field(vm, blob + vm->fields.nmethod_compile_id, 4);
	name(&process, BASE, &(struct java_frame){ JAVA_COMPILED, identity, blob, BASE + position });
	name(&process, BASE, &(struct java_frame){ JAVA_STUB, 0, blob, BASE + position });
	walk(&process);
}

/* It starts with the variables that describe the tables. */
static void read_java_tables(struct bytes input)
{
	CLEANUP(process_release) struct process process;
	process_open(&process, &runtime_java, input);
	struct vm_exports exports;
	struct vm_fields fields;
	for (size_t i = 0; i < VM_EXPORT_COUNT; i++)
		exports.addresses[i] = i * sizeof(uint64_t);
	vm_fields_read(&process.instance.target, &exports, BASE, &fields);
}

static void read_v8(struct bytes input)
{
	CLEANUP(process_release) struct process process;
	process_open(&process, &runtime_node, input);
	struct v8_version version = { 12, 4, 16, 32, 24, 8, 16, 48, 52, cursor_u8(&process.in) % 2 };
	struct node_image image = { .version = &version, .bytecode_count = 8 };
	for (size_t i = 0; i < V8_CONSTANT_COUNT; i++)
		image.constants[i] = cursor_u8(&process.in) ?: 1;
	for (size_t i = 0; i < V8_OPERAND_SCALES * image.bytecode_count; i++)
		image.bytecode_sizes[i] = i % 4;
	process.module.runtime.image = &image;
	runtime_node.describe(&process.instance);

	struct v8_heap heap = { &image, &process.instance.target, V8_CREDIT_PER_STACK };
	struct v8_function function;
	struct v8_object bytecode = { 0 };
	uint64_t shared = next_address(&process), address = next_address(&process);
	if (v8_function_load(&heap, shared, 0, &function))
		v8_function_bytecode(&heap, &function, &bytecode);
	struct node_frame frame = { shared, 0, function.identity, cursor_u8(&process.in) };
	frame.flags = cursor_u8(&process.in);
	frame.bytecode_check = node_check(bytecode.pointer);
	frame.code_check = node_check(target_read_word(heap.target, address - 7));
	name(&process, address, &frame);
	walk(&process);
}

void fuzz_runtimes(struct bytes input)
{
	static fuzz_target *const targets[] = { read_java, read_java_tables, read_v8 };
	fuzz_choose(input, targets, COUNT_OF(targets));
}
