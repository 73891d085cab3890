/* Executables as the agent reads them, and what the server and the collector read back from their confined children. */
#include <elf.h>
#include <string.h>

#include "base/text.h"
#include "fuzz.h"
#include "runtimes/runtime.h"
#include "symbols/cubin_listing.h"
#include "symbols/index.h"
#include "symbols/strip.h"

#define MOST_BYTES (4u << 20)
#define PLACES 8
#define PLACE_STEP 7

static bool take_rule(void *left, struct code_range range, const struct unwind_rule *rule)
{
	REQUIRE(range.start < range.end);
	return --*(int *)left;
}

static void use_runtime(struct module *module, uint64_t start)
{
	const struct runtime *runtime = runtime_of_module(module);
	if (!runtime || !module->runtime.is_supported || !runtime->visit_rules)
		return;
	runtime->visit_rules(module, (struct code_range){ start, start + 32768 }, take_rule, &(int){ 256 });
	CLEANUP(target_cache_release) struct target_cache cache = { 0 };
	CLEANUP(dictionary_release) struct dictionary dictionary;
	CLEANUP(closep) int memory = fuzz_file((struct bytes){ (const uint8_t *)"", 0 }, 0);
	struct runtime_instance instance = { runtime, module, .target = { .memory_fd = memory, .cache = &cache } };
	dictionary_init(&dictionary);
	runtime->describe(&instance);
	for (uint64_t at = start; at != start + PLACES * PLACE_STEP; at += PLACE_STEP)
		runtime->name_frame(&instance, &(struct runtime_frame){ at, module, at },
				    &(struct runtime_names){ &dictionary });
}

/* Python and Java are looked for only under such names. */
static void use_module(struct bytes input, const char *path)
{
	struct module *module = module_new(1, path, fuzz_file(input, 0));
	uint64_t start = module->elf.entry_point;
	module_mapping_address(module, start);
	for (uint64_t at = start; at != start + PLACES * PLACE_STEP; at += PLACE_STEP)
		REQUIRE(module_function(module, at)->start <= at);
	if (module->has_elf) {
		CLEANUP(elf_frames_release) struct elf_frames frames;
		elf_frames_open(&frames, &module->elf, &module->frame_index);
		eh_frame_rule_at(&frames.frame, start);
	}
	use_runtime(module, start);
	module_free(module);
}

static void use_python(struct bytes input)
{
	use_module(input, "/python");
}

static void use_java(struct bytes input)
{
	use_module(input, "/libjvm.so");
}

static struct error *keep(void *context, const void *bytes, size_t size)
{
	struct buffer *kept = context;
	if (size > MOST_BYTES - kept->size)
		return error_new(ERROR_LIMIT, "enough");
	buffer_append(kept, bytes, size);
	return NULL;
}

/* The agent strips a file for uploading, and the server reads and expands that. */
static void strip(struct bytes input)
{
	CLEANUP(closep) int fd = fuzz_file(input, 0);
	CLEANUP(buffer_release) struct buffer stripped = { 0 };
	struct debug_file file, again;
	if (!fuzz_accepts(debug_file_read(&file, fd)) ||
	    !fuzz_accepts(strip_write(&file, false, (struct byte_sink){ keep, &stripped })))
		return;
	CLEANUP(closep) int stripped_fd = fuzz_file((struct bytes){ stripped.bytes, stripped.size }, 0);
	if (!fuzz_accepts(debug_file_read(&again, stripped_fd)))
		return;
	REQUIRE(!strcmp(again.build_id, file.build_id));
	fuzz_accepts(strip_write(&again, true, (struct byte_sink){ keep, &stripped }));
}

static void search_index(struct bytes input)
{
	struct cursor in = cursor_over(input.start, input.size);
	uint64_t address = cursor_u32(&in);
	CLEANUP(index_freep) struct index *index = NULL;
	if (!fuzz_accepts(index_open(fuzz_file((struct bytes){ in.at, cursor_left(&in) }, 0), &index)))
		return;
	struct index_answer answer;
	const char *text;
	symbol_quality_name(index_quality(index));
	index_address_at(index, address, &address);
	if (!fuzz_accepts(index_find(index, address, &answer)))
		return;
	for (size_t i = 0; i < answer.count; i++)
		if (fuzz_accepts(index_string(index, answer.frames[i].name, &text)))
			free(text_copy(text));
}

static void search_listing(struct bytes input)
{
	CLEANUP(cubin_listing_release) struct cubin_listing listing = { 0 };
	struct cursor in = cursor_over(input.start, input.size);
	CLEANUP(freep) char *sass = fuzz_text(fuzz_piece(&in));
	if (!fuzz_accepts(cubin_listing_read_lines(&listing, &(struct buffer){ (uint8_t *)in.at, cursor_left(&in) })))
		return;
	cubin_listing_read_sass(&listing, sass);
	struct source_line lines[LISTING_MAX_DEPTH];
	for (uint64_t offset = 0; offset < 64; offset += 16) {
		for (size_t count = cubin_listing_lines(&listing, offset, lines); count--;)
			free(text_copy(lines[count].path));
		free(text_copy(cubin_listing_instruction(&listing, offset) ?: ""));
	}
}

void fuzz_elf(struct bytes input)
{
	static fuzz_target *const targets[] = { use_python, use_java, strip, search_index, search_listing };
	fuzz_choose(input, targets, COUNT_OF(targets));
}

void fuzz_go(struct bytes input)
{
	use_module(input, "/program");
}
