#include "runtimes/go/image.h"

#include <string.h>

#include "base/random.h"
#include "base/text.h"
#include "runtimes/go/machine.h"
#include "unwind/cursor.h"

#define BUILD_INFO_MAGIC "\xff Go buildinf:"
#define BUILD_INFO_HAS_TEXT 2 /* from 1.18 */
/* The runtime is among the first packages in every program. */
#define RUNTIME_MAX_FUNCTIONS 16384
/* Far more than a real chunk of code has. */
#define RULES_MAX_VISITS (1u << 17)

static int go_role_of(const char *name, uint32_t flags)
{
	/* What runs under mcall and gogo belongs to no goroutine. Go's tracebacks end at sigtramp, and ours go on. */
	static const struct {
		const char *name;
		enum go_role role;
	} roles[] = {
		{ "runtime.mcall", GO_ROOT },
		{ "gogo", GO_ROOT },
		{ "runtime.sigtramp", GO_PLAIN },
		{ "runtime.asyncPreempt", GO_INJECTED },
		{ "runtime.sigpanic", GO_INJECTED },
		{ "runtime.systemstack", GO_SYSTEM_STACK },
		{ "runtime.morestack", GO_MORE_STACK },
		{ "runtime.asmcgocall", GO_CALL_C },
		{ "runtime.cgocallback", GO_CALL_BACK },
	};
	for (size_t i = 0; i < COUNT_OF(roles); i++)
		if (!strcmp(name, roles[i].name))
			return roles[i].role;
	return flags & GO_FLAG_TOP_FRAME ? GO_ROOT : flags & GO_FLAG_WRITES_SP ? GO_FRAME_POINTER : GO_PLAIN;
}

static bool read_build_info(const struct elf_file *elf, uint64_t address, struct module_runtime *found)
{
	uint8_t bytes[64];
	if (!elf_read_at(elf, address, bytes, sizeof(bytes)) ||
	    memcmp(bytes, BUILD_INFO_MAGIC, strlen(BUILD_INFO_MAGIC)))
		return false;
	struct cursor in = cursor_over(bytes + 32, bytes[15] & BUILD_INFO_HAS_TEXT ? 32 : 0);
	uint64_t size = cursor_varint(&in);
	char text[32] = "";
	cursor_copy(&in, text, MIN(size, cursor_left(&in)));
	if (text_starts_with(text, "go"))
		snprintf(found->version, sizeof(found->version), "%.*s",
			 (int)MIN(strspn(text + 2, "0123456789.rc"), 16), text + 2);
	return true;
}

/* Go's own linker puts it first among the data, which is how a file with no section headers is known. */
static uint64_t find_build_info(const struct elf_file *elf, struct module_runtime *found)
{
	if (elf->go_build_info)
		return read_build_info(elf, elf->go_build_info, found) ? elf->go_build_info : 0;
	const struct elf_segment *last = elf->segments.items + elf->segments.count - 1;
	return read_build_info(elf, last->address, found) ? last->address : 0;
}

/* The runtime's functions in assembly show what no table does. */
static bool read_landmarks(struct go_image *image, const struct elf_file *elf)
{
	CLEANUP(go_reader_release) struct go_reader reader = { &image->table, { elf } };
	struct go_function function;
	for (uint64_t i = 0; i < RUNTIME_MAX_FUNCTIONS && go_function_at(&reader, i, &function); i++) {
		if (!(function.flags & GO_FLAG_ASSEMBLY))
			continue;
		char name[GO_TEXT_MAX_BYTES];
		go_function_name(&reader, &function, name);
		if (go_machine_read_landmark(image, elf, &function, name, go_role_of(name, function.flags)))
			return true;
	}
	return false;
}

bool go_recognise(struct module *module, struct module_runtime *found)
{
	uint64_t build_info = module->has_elf ? find_build_info(&module->elf, found) : 0;
	struct go_image image = { 0 };
	if (!build_info || !go_table_find(&module->elf, build_info, &image.table))
		return build_info;
	found->is_supported = read_landmarks(&image, &module->elf);
	random_fill(&image.seed, sizeof(image.seed));
	found->image = memory_copy(&image, sizeof(image));
	found->free_image = free;
	return true;
}

static struct unwind_rule rule_for(int role, int32_t frame_bytes, int32_t return_at)
{
	if (role == GO_ROOT || frame_bytes < 0 || frame_bytes > INT32_MAX - 8)
		return (struct unwind_rule){ .kind = role == GO_ROOT ? RULE_ROOT : RULE_NONE };
	struct unwind_rule rule = go_machine_rule(frame_bytes, return_at);
	rule.operand |= (role == GO_FRAME_POINTER && !frame_bytes ? GO_PLAIN : role) << GO_ROLE_SHIFT;
	return rule;
}

void go_visit_rules(struct module *module, struct code_range range, eh_frame_visitor *visit, void *context)
{
	const struct go_image *image = module->runtime.image;
	if (range.end <= image->table.text.start || range.start >= image->table.text.end)
		return;
	CLEANUP(go_reader_release) struct go_reader reader = { &image->table, { &module->elf } };
	struct go_function function;
	size_t visits = 0;
	for (uint64_t i = go_search(&reader, range.start);
	     visits++ < RULES_MAX_VISITS && go_function_at(&reader, i, &function) && function.code.start < range.end;
	     i++) {
		char name[GO_TEXT_MAX_BYTES];
		go_function_name(&reader, &function, name);
		int role = go_role_of(name, function.flags);
		int32_t return_at = go_machine_return_at(&module->elf, &function, name);
		struct go_values sizes = go_values_start(&reader, &function, function.frame_sizes);
		while (visits++ < RULES_MAX_VISITS && go_values_next(&reader, &sizes) &&
		       sizes.range.start < range.end) {
			struct unwind_rule rule = rule_for(role, sizes.value, return_at);
			struct code_range part = { sizes.range.start, MIN(sizes.range.end, range.end) };
			if (part.end > range.start && !visit(context, part, &rule))
				return;
		}
	}
}
