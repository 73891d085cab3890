#include "collect/stack_weave.h"

#include <string.h>

#include "collect/python_pairing.h"

struct weave {
	struct frame_namer *namer;
	struct stack_parts parts;
	size_t native_at, python_at;
	size_t count;
	uint32_t frames[3 * WEAVE_MAX_FRAMES + 1]; /* leaf first */
};
_Static_assert(3 * WEAVE_MAX_FRAMES + 2 <= STACK_MAX_FRAMES, "a woven stack and a leaf on top must be storable");

static bool is_evaluation(struct weave *weave, const struct located_frame *frame)
{
	return is_in_interpreter(frame) && frame_namer_is_evaluation(weave->namer, frame->module, frame->address);
}

static void add_native_until(struct weave *weave, size_t end)
{
	for (; weave->native_at < end; weave->native_at++) {
		const struct located_frame *frame = &weave->parts.native[weave->native_at];
		for (size_t i = 0; i < frame->named_count; i++)
			weave->frames[weave->count++] = frame->named[i];
		if (frame->named)
			continue;
		if (!weave->parts.python_count || !is_evaluation(weave, frame))
			weave->frames[weave->count++] = frame_namer_native(weave->namer, frame->module, frame->address);
	}
}

/* From 3.13 a specialised call of a class runs `__init__` under a frame that tracebacks never show. */
static bool is_shim(const struct python_code *code)
{
	return code && !strcmp(code->file, "__init__") && !strcmp(code->name, "__init__");
}

static void add_python_until(struct weave *weave, size_t end)
{
	for (; weave->python_at < end; weave->python_at++) {
		const struct located_python *item = &weave->parts.python[weave->python_at];
		if (!item->is_boundary && !is_shim(item->code))
			weave->frames[weave->count++] = frame_namer_python(weave->namer, item->code, item->position);
	}
}

/*
 * The evaluation loop's frame is found by the address that it holds, so it needs no symbol. Only the interpreter's
 * frames are asked, since a signal frame seems to span everything between two stacks.
 */
static size_t frame_holding(const struct weave *weave, uint64_t address)
{
	const struct located_frame *native = weave->parts.native;
	for (size_t i = weave->native_at; i + 1 < weave->parts.native_count; i++)
		if (native[i].sp <= address && address < native[i + 1].sp && is_in_interpreter(&native[i]))
			return i;
	return SIZE_MAX;
}

static void add_placed_python(struct weave *weave)
{
	for (size_t i = 0; i < weave->parts.python_count; i++) {
		const struct located_python *item = &weave->parts.python[i];
		size_t holder = item->is_boundary ? frame_holding(weave, item->position) : SIZE_MAX;
		if (holder == SIZE_MAX)
			continue;
		add_native_until(weave, holder);
		weave->native_at++;
		add_python_until(weave, i + 1);
	}
}

static void add_paired_python(struct weave *weave)
{
	uint16_t evaluations[WEAVE_MAX_FRAMES];
	size_t count = python_pair_frames(weave->namer, &weave->parts, evaluations);
	for (size_t i = 0; i < count; i++) {
		if (i && python_is_plain_call(weave->namer, &weave->parts.native[weave->native_at],
					      evaluations[i] - weave->native_at))
			weave->native_at = evaluations[i];
		add_native_until(weave, evaluations[i]);
		weave->native_at++;
		add_python_until(weave, i + 1);
	}
}

/* What follows the last boundary that could be placed. */
static enum walk_end add_root_end(struct weave *weave)
{
	const struct stack_parts *parts = &weave->parts;
	size_t evaluation = weave->native_at;
	while (evaluation < parts->native_count && !is_evaluation(weave, &parts->native[evaluation]))
		evaluation++;
	add_native_until(weave, evaluation);
	/* Python's own chain is still worth having when the native one breaks, but not past a cut for depth. */
	if (parts->native_end != WALK_TOO_DEEP || parts->python_end != WALK_WHOLE)
		add_python_until(weave, parts->python_count);
	if (parts->python_end != WALK_WHOLE)
		return parts->python_end;
	add_native_until(weave, parts->native_count);
	return parts->native_end;
}

static void limit(size_t *count, enum walk_end *end)
{
	if (*count > WEAVE_MAX_FRAMES) {
		*count = WEAVE_MAX_FRAMES;
		*end = WALK_TOO_DEEP;
	}
}

struct woven_stack stack_weave(struct frame_namer *namer, struct batch *batch, const struct stack_parts *parts)
{
	struct weave weave;
	weave.namer = namer;
	weave.parts = *parts;
	weave.native_at = weave.python_at = weave.count = 0;
	limit(&weave.parts.native_count, &weave.parts.native_end);
	limit(&weave.parts.python_count, &weave.parts.python_end);
	frame_namer_use(namer, batch);

	for (size_t i = 0; i < MIN(parts->kernel_count, WEAVE_MAX_FRAMES); i++)
		weave.frames[weave.count++] = frame_namer_kernel(namer, parts->kernel[i] - (i > 0));
	add_paired_python(&weave);
	add_placed_python(&weave);
	struct woven_stack woven = { .end = add_root_end(&weave) };
	if (woven.end != WALK_WHOLE)
		weave.frames[weave.count++] = dictionary_named_frame(
			&batch->dictionary, FRAME_NOTE, woven.end == WALK_TOO_DEEP ? NOTE_TOO_DEEP : NOTE_BROKEN);
	while (weave.count)
		woven.stack = dictionary_stack(&batch->dictionary, woven.stack, weave.frames[--weave.count]);
	return woven;
}

void stack_count_cut(struct batch *batch, const char *what, enum walk_end end, uint64_t count)
{
	if (end == WALK_TOO_DEEP)
		batch_add_loss(batch, what, "they were deeper than the limit, so only the leaf end is kept", count);
	else if (end != WALK_WHOLE)
		batch_add_loss(batch, what, "a caller could not be found, as in code with no unwind information",
			       count);
}

void stack_count_searched(struct batch *batch, uint64_t count)
{
	batch_add_loss(
		batch, "stacks may skip some frames",
		"they reach their root by a search across code with no unwind information, such as MKL's or a JIT's",
		count);
}
