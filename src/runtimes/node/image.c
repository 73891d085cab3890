#include "runtimes/node/image.h"

#include <string.h>

#include "base/memory.h"
#include "unwind/machine.h"

/* V8's builtins and runtime alone are larger, so most files are passed over without a read. */
#define LEAST_CODE_BYTES (8u << 20)
#define BYTECODE_SIZES "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"

static const char *const variables[V8_CONSTANT_COUNT] = {
	[V8_TAGGED_SIZE] = "v8dbg_TaggedSize",
	[V8_MAJOR] = "_ZN2v88internal7Version6major_E",
	[V8_MINOR] = "_ZN2v88internal7Version6minor_E",
	[V8_TYPE_BYTECODE] = "v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE",
	[V8_TYPE_CODE] = "v8dbg_type_Code__CODE_TYPE",
	[V8_TYPE_DEBUG_INFO] = "v8dbg_type_DebugInfo__DEBUG_INFO_TYPE",
	[V8_TYPE_INTERPRETER_DATA] = "v8dbg_type_InterpreterData__INTERPRETER_DATA_TYPE",
	[V8_TYPE_SCOPE] = "v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE",
	[V8_TYPE_SCRIPT] = "v8dbg_type_Script__SCRIPT_TYPE",
	[V8_TYPE_SHARED] = "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE",
	[V8_FUNCTION_SHARED] = "v8dbg_class_JSFunction__shared__SharedFunctionInfo",
	[V8_SHARED_FLAGS] = "v8dbg_class_SharedFunctionInfo__flags__int",
	[V8_BYTECODE_START] = "v8dbg_class_BytecodeArray__data__uintptr_t",
	[V8_STREAM_START] = "v8dbg_class_InstructionStream__instruction_start__uintptr_t",
	[V8_SCOPE_FIRST_VARIABLE] = "v8dbg_scopeinfo_idx_first_vars",
	[V8_KIND_BASELINE] = "v8dbg_CodeKindBaseline",
	[V8_DEOPT_LITERALS] = "v8dbg_DeoptimizationDataLiteralArrayIndex",
	[V8_DEOPT_INLININGS] = "v8dbg_DeoptimizationDataInliningPositionsIndex",
	[V8_FRAME_WASM] = "v8dbg_frametype_WasmFrame",
	[V8_FRAME_REGEXP] = "v8dbg_frametype_IrregexpFrame",
};

/* A major version of Node.js keeps its V8's major and minor. Add a row only once the tests have passed on it. */
static const struct v8_version versions[] = {
	{ 11, 3, 16, 32, 32, 16, 24, 48, 56, false },	   /* Node.js 20 */
	{ 13, 6, 24, 40, 24, 8, 16, 52, 56, false, true }, /* 24 */
#if !MACHINE_IS_ARM64
	{ 12, 4, 16, 32, 24, 8, 16, 48, 52, false }, /* 22 */
	{ 14, 1, 24, 40, 24, 8, 16, 52, 56, true },  /* 25 */
	{ 14, 6, 24, 40, 24, 8, 16, 52, 56, true },  /* 26 */
#endif
};

struct search {
	const struct elf_file *elf;
	struct node_image *image;
};

static void read_bytecode_sizes(const struct elf_file *elf, struct node_image *image)
{
	uint64_t size = 0, address = symbol_find_sized_variable(elf, BYTECODE_SIZES, &size);
	if (address && size <= sizeof(image->bytecode_sizes) && elf_read_at(elf, address, image->bytecode_sizes, size))
		image->bytecode_count = size / V8_OPERAND_SCALES;
}

static bool take_variable(void *context, const char *name, uint64_t address, uint64_t size)
{
	struct search *search = context;
	for (size_t i = 0; i < V8_CONSTANT_COUNT; i++)
		if (!strcmp(name, variables[i]))
			elf_read_at(search->elf, address, &search->image->constants[i], size);
	return true;
}

static bool is_large(const struct elf_file *elf)
{
	vec_each(segment, &elf->segments)
		if (segment->is_code && segment->size >= LEAST_CODE_BYTES)
			return true;
	return false;
}

static bool is_supported(const struct node_image *image)
{
	bool is_known = image->version && image->constants[V8_TAGGED_SIZE] == sizeof(uint64_t);
	/* V8 may be built without WebAssembly. */
	for (size_t i = 0; i < V8_CONSTANT_COUNT; i++)
		is_known &= image->constants[i] || i == V8_FRAME_WASM;
	return is_known;
}

bool node_recognise(struct module *module, struct module_runtime *found)
{
	const struct elf_file *elf = &module->elf;
	struct node_image image = { 0 };
	struct search search = { elf, &image };
	if (module->has_elf && is_large(elf))
		symbol_visit_variables(elf->fd, &elf->dynsym, sizeof(*image.constants), take_variable, &search);
	uint32_t major = image.constants[V8_MAJOR], minor = image.constants[V8_MINOR];
	if (!major)
		return false;
	snprintf(found->version, sizeof(found->version), "(V8 %hu.%hu)", (uint16_t)major, (uint16_t)minor);
	for (size_t i = 0; i < COUNT_OF(versions); i++)
		if (versions[i].major == major && versions[i].minor == minor)
			image.version = &versions[i];
	found->is_supported = is_supported(&image);
	if (!found->is_supported)
		return true;
	read_bytecode_sizes(elf, &image);
	found->image = memcpy(NEW(struct node_image), &image, sizeof(image));
	found->free_image = free;
	return true;
}
