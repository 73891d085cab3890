#include "collect/stack_reader.h"

#include <string.h>

#include "collect/process_health.h"

#define TRACING_MAX_FRAMES 8

struct record_parts {
	const uint64_t *kernel;
	const uint8_t *native;
	const struct python_item *python;
	const struct stack_page_record *pages;
};

void stack_reader_release(struct stack_reader *reader)
{
	python_codes_release(&reader->codes);
	kernel_names_release(&reader->kernel);
}

static size_t frame_bytes(const struct sample_record *record)
{
	return sizeof(struct native_frame) + (record->stepper ? sizeof(struct runtime_words) : 0);
}

size_t sample_record_size(const struct sample_record *record)
{
	if (record->kernel_count > KERNEL_MAX_FRAMES || record->native_count > NATIVE_MAX_FRAMES ||
	    record->python_count > PYTHON_MAX_ITEMS ||
	    (record->native_end == WALK_BROKEN && record->resume_frame >= record->native_count))
		return 0;
	return sizeof(*record) + record->kernel_count * sizeof(uint64_t) + record->native_count * frame_bytes(record) +
	       record->python_count * sizeof(struct python_item);
}

static struct record_parts parts_of(const struct sample_record *record)
{
	struct record_parts parts = { .kernel = (const void *)(record + 1) };
	parts.native = (const void *)(parts.kernel + record->kernel_count);
	parts.python = (const void *)(parts.native + record->native_count * frame_bytes(record));
	parts.pages = (const void *)(parts.python + record->python_count);
	return parts;
}

/* Words mean something only to the runtime that wrote them. */
static void read_frames(struct native_stack *stack, const struct process *process, const struct sample_record *record)
{
	const struct runtime_instance *stepper = process->runtimes.stepper;
	bool has_words = stepper && record->stepper == runtime_step_number(stepper->runtime);
	const uint8_t *frame = parts_of(record).native;
	for (size_t i = 0; i < record->native_count; i++, frame += frame_bytes(record)) {
		memcpy(&stack->frames[i], frame, sizeof(*stack->frames));
		stack->words[i] = (struct runtime_words){ 0 };
		if (has_words)
			memcpy(&stack->words[i], frame + sizeof(*stack->frames), sizeof(*stack->words));
	}
}

static void read_native(struct stack_reader *reader, struct process *process, const struct sample_record *record,
			size_t page_count)
{
	struct publisher *publisher = reader->publisher;
	struct record_parts parts = parts_of(record);
	reader->stack.count = record->native_count;
	reader->stack.end = record->native_end;
	reader->stack.was_searched = false;
	if (!record->native_count)
		return;
	process->notes.exec_id = record->exec_id;
	process_read_maps(publisher->processes, process, false);
	bool has_changed = process_runtimes_refresh(publisher->processes, process, record->time_ns);
	read_frames(&reader->stack, process, record);
	struct stack_copy copy = { publisher->processes, process, &publisher->tables, parts.pages, page_count };
	if (record->native_end == WALK_BROKEN)
		stack_copy_finish(&copy, record, &reader->stack);
	else if (!has_changed)
		return;
	/* Before naming, which may have a symbol table to load while more samples are being taken. */
	publisher_publish(publisher, process);
}

static void locate_native(struct stack_reader *reader, struct process *process)
{
	for (size_t i = 0; i < reader->stack.count; i++) {
		const struct native_frame *frame = &reader->stack.frames[i];
		const struct mapping *mapping = address_space_find(&process->space, frame->address);
		struct located_frame *located = &reader->native[i];
		*located = (struct located_frame){ .sp = frame->sp };
		if (!mapping)
			continue;
		located->module = process_module(reader->publisher->processes, process, mapping);
		/* Addresses in generated code mean nothing later, and would make every such stack a new one. */
		located->address = mapping->backing->inode || located->module->has_elf
					   ? mapping_elf_address(mapping, frame->address)
					   : 0;
	}
}

/* Cuts the stack if inlined functions make it too deep. Returns how many names could not be read. */
static size_t name_by_runtimes(struct stack_reader *reader, const struct process *process, struct batch *batch,
			       int64_t time_ns)
{
	struct native_stack *stack = &reader->stack;
	struct runtime_names names = { .dictionary = &batch->dictionary };
	for (size_t i = 0, total = 0; process->runtimes.instances.count && i < stack->count; i++) {
		struct located_frame *located = &reader->native[i];
		struct runtime_frame frame = { stack->frames[i].address, located->module, located->address,
					       stack->words[i], !i };
		bool is_named = process_runtimes_name(&process->runtimes, &frame, &names);
		size_t count = is_named ? names.count : 1;
		if (total + count > WEAVE_MAX_FRAMES) {
			stack->count = i;
			stack->end = WALK_TOO_DEEP;
		} else if (is_named) {
			located->named = memcpy(reader->named + total, names.frames, count * sizeof(*names.frames));
			located->named_count = count;
			reader->runtime_named_ns = time_ns;
		}
		total += count;
	}
	return names.unknown;
}

static void merge_leaf(struct located_frame *leaf)
{
	if (leaf->module && !leaf->named && !module_expects_lines(leaf->module))
		leaf->address = module_function(leaf->module, leaf->address)->start;
}

/* Returns how many functions were never defined. */
static size_t locate_python(struct stack_reader *reader, const struct python_item *items, size_t count)
{
	size_t unknown = 0;
	for (size_t i = 0; i < count; i++) {
		const struct python_code *code =
			items[i].code ? python_codes_find(&reader->codes, items[i].code) : NULL;
		reader->python[i] = (struct located_python){ !items[i].code, code, items[i].position };
		if (items[i].code && !code) {
			sampler_forget_code(reader->publisher->sampler, items[i].code);
			unknown++;
		}
	}
	return unknown;
}

/* A wait's kernel stack starts inside the tracepoint that took it. */
static size_t count_tracing_frames(struct stack_reader *reader, const uint64_t *kernel, size_t count)
{
	for (size_t i = 0; i < MIN(count, TRACING_MAX_FRAMES); i++)
		if (!strcmp(kernel_names_find(&reader->kernel, kernel[i] - 1) ?: "", "__schedule"))
			return i;
	return 0;
}

uint32_t stack_reader_read(struct stack_reader *reader, const struct sample_record *record, size_t size,
			   const struct stack_destination *to)
{
	struct record_parts parts = parts_of(record);
	struct process *process = processes_get(reader->publisher->processes, record->who.pid);
	if (record->native_count && record->who.tid) {
		process->live_thread = record->who.tid;
		process->last_sample_ns = record->time_ns;
	}
	read_native(reader, process, record, (size - sample_record_size(record)) / sizeof(*parts.pages));
	locate_native(reader, process);
	batch_add_loss(to->losses, "frames of a runtime have no name",
		       "their code was freed or moved, or their process ended, before it was read; or the limit on "
		       "reading names, or that of a perf map, was passed",
		       name_by_runtimes(reader, process, to->batch, record->time_ns));
	target_cache_trim(&reader->publisher->processes->runtimes.cache, record->time_ns);
	if (reader->merges_leaves && reader->stack.count)
		merge_leaf(reader->native);
	batch_add_loss(to->losses, "Python frames have no name",
		       "their code could not be read, or the kernel's ring was full",
		       locate_python(reader, parts.python, record->python_count));

	size_t tracing = record->site.key ? count_tracing_frames(reader, parts.kernel, record->kernel_count) : 0;
	struct stack_parts stack = {
		.kernel = parts.kernel + tracing,
		.kernel_count = record->kernel_count - tracing,
		.native = reader->native,
		.native_count = reader->stack.count,
		.native_end = reader->stack.end,
		.python = reader->python,
		.python_count = record->python_count,
		.python_end = record->python_end,
	};
	to->namer->kernel = &reader->kernel;
	struct woven_stack woven = stack_weave(to->namer, to->batch, &stack);
	stack_count_cut(to->losses, record->site.key ? "off-CPU stacks cut" : "CPU stacks cut", woven.end, 1);
	if (record->native_count && !record->site.key)
		process_health_count(process, record->who.process, woven.end == WALK_WHOLE);
	stack_count_searched(to->losses, reader->stack.was_searched);
	return woven.stack;
}
