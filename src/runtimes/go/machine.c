#include "runtimes/go/machine.h"

#include <string.h>

#include "base/text.h"
#include "unwind/cursor.h"

#define CODE_BYTES 512

/* The function's start; nothing if it cannot be read. */
static struct cursor read_code(const struct elf_file *elf, const struct go_function *function,
			       uint8_t bytes[CODE_BYTES])
{
	size_t size = MIN(CODE_BYTES, function->code.end - function->code.start);
	return cursor_over(bytes, elf_read_at(elf, function->code.start, bytes, size) ? size : 0);
}

#if MACHINE_IS_ARM64

/* With an offset of 0. */
#define LDR_X6_X4 0xf9400086u
#define STR_X3_X28 0xf9000383u
#define STR_X30_SP 0xf90003feu
#define OFFSET_SHIFT 10
#define OFFSET_MASK 0xfffu

/* The offset in the function's first such load or store; 0 if it has none. */
static uint32_t offset_in(const struct elf_file *elf, const struct go_function *function, uint32_t instruction)
{
	uint8_t bytes[CODE_BYTES];
	for (struct cursor code = read_code(elf, function, bytes); cursor_left(&code);) {
		uint32_t word = cursor_u32(&code);
		if ((word & ~(OFFSET_MASK << OFFSET_SHIFT)) == instruction)
			return (word >> OFFSET_SHIFT & OFFSET_MASK) * 8;
	}
	return 0;
}

bool go_machine_read_landmark(struct go_image *image, const struct elf_file *elf, const struct go_function *function,
			      const char *name __attribute__((unused)), enum go_role role)
{
	if (role == GO_SYSTEM_STACK)
		image->machine_current = offset_in(elf, function, LDR_X6_X4);
	else if (role == GO_MORE_STACK)
		image->g_saved_link = offset_in(elf, function, STR_X3_X28);
	return image->machine_current && image->g_saved_link;
}

/* C calls Go through a function that lays out its own frame. From 1.19 it saves the pair of registers at the top. */
int32_t go_machine_return_at(const struct elf_file *elf, const struct go_function *function, const char *name)
{
	const int32_t at_top = 23 * 8;
	return strcmp(name, "crosscall2") ? 0 : (int32_t)offset_in(elf, function, STR_X30_SP) ?: at_top;
}

struct unwind_rule go_machine_rule(int32_t frame_bytes, int32_t return_at)
{
	if (!frame_bytes)
		return (struct unwind_rule){ .kind = RULE_RETURN_REGISTER,
					     .cfa_register = REGISTER_SP,
					     .operand = REGISTER_LINK };
	return (struct unwind_rule){
		.kind = RULE_OFFSET,
		.cfa_register = REGISTER_SP,
		.cfa_offset = frame_bytes,
		.return_offset = return_at - frame_bytes,
		.fp_base = SAVED_AT_CFA,
		.fp_offset = return_at - frame_bytes - 8,
	};
}

#else

/* What follows the first place where the code has these bytes. */
static struct cursor after(struct cursor code, const char *bytes)
{
	const uint8_t *found = memmem(code.at, cursor_left(&code), bytes, strlen(bytes));
	if (found)
		cursor_take(&code, found - code.at + strlen(bytes));
	else
		cursor_fail(&code);
	return code;
}

/*
 * Offsets that differ between versions and ways of linking are read from the instructions that use them. The goroutine
 * comes from `mov %fs:N, %rax`, or from `mov %fs:(%rcx), %rax` after a load of rcx, or that load is from the GOT.
 */
static void read_system_stack(struct go_image *image, struct cursor code, uint64_t address)
{
	struct cursor direct = after(code, "\x64\x48\x8b\x04\x25"), constant = after(code, "\x48\xc7\xc1");
	struct cursor loaded = after(code, "\x48\x8b\x0d"), compared = after(code, "\x48\x39\x83");
	if (!direct.failed || !constant.failed) {
		image->g_in_thread = (int32_t)cursor_u32(direct.failed ? &constant : &direct);
	} else if (!loaded.failed) {
		int32_t distance = (int32_t)cursor_u32(&loaded);
		image->g_in_thread_at = address + (loaded.at - code.at) + distance;
	}
	if (compared.failed)
		compared = after(code, "\x48\x3b\x83");
	image->machine_current = cursor_u32(&compared);
}

bool go_machine_read_landmark(struct go_image *image, const struct elf_file *elf, const struct go_function *function,
			      const char *name, enum go_role role)
{
	uint8_t bytes[CODE_BYTES];
	if (role == GO_SYSTEM_STACK)
		read_system_stack(image, read_code(elf, function, bytes), function->code.start);
	else if (role == GO_CALL_C &&
		 !after(read_code(elf, function, bytes), "\x48\x83\xec\x40\x48\x83\xe4\xf0").failed)
		image->call_c_depth = 40; /* older versions leave room for Windows' arguments first */
	else if (text_starts_with(name, "runtime.sigreturn"))
		image->signal_return = function->code.start;
	return image->signal_return && image->machine_current && (image->g_in_thread || image->g_in_thread_at);
}

int32_t go_machine_return_at(const struct elf_file *elf __attribute__((unused)),
			     const struct go_function *function __attribute__((unused)),
			     const char *name __attribute__((unused)))
{
	return 0;
}

struct unwind_rule go_machine_rule(int32_t frame_bytes, int32_t return_at __attribute__((unused)))
{
	return (struct unwind_rule){
		.kind = RULE_OFFSET,
		.cfa_register = REGISTER_SP,
		.cfa_offset = frame_bytes + 8,
		.return_offset = -8,
		.fp_base = frame_bytes ? SAVED_AT_CFA : SAVED_NOWHERE,
		.fp_offset = frame_bytes ? -16 : 0,
	};
}

#endif
