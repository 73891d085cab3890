#include "collect/python_pairing.h"

#include <string.h>

#include "base/text.h"

#define EVALUATION "_PyEval_EvalFrameDefault"
/* A stripped interpreter has no names for its static functions. A call through a builtin takes more of them. */
#define MAX_NAMELESS_IN_CALL 2

/* "" for a frame outside the interpreter. Valid until the next frame is named. */
static const char *interpreter_function(struct frame_namer *namer, const struct located_frame *frame)
{
	if (!is_in_interpreter(frame))
		return "";
	const struct dictionary *dictionary = &namer->batch->dictionary;
	uint32_t id = frame_namer_native(namer, frame->module, frame->address);
	return dictionary_text(dictionary, dictionary->frames.items[id].name);
}

static bool is_nameless(const char *function)
{
	return strstr(function, "+0x");
}

static uint64_t frame_bytes(const struct stack_parts *parts, size_t index)
{
	return index + 1 < parts->native_count ? parts->native[index + 1].sp - parts->native[index].sp : 0;
}

/* Unless `loop_bytes` is 0, a nameless frame of that size counts too. */
static size_t find_evaluations(struct frame_namer *namer, const struct stack_parts *parts, uint64_t loop_bytes,
			       uint16_t *evaluations)
{
	size_t count = 0;
	for (size_t i = 0; i < parts->native_count; i++) {
		const struct located_frame *frame = &parts->native[i];
		if (!is_in_interpreter(frame) || !frame->module->python_layout.has_frame_objects)
			continue;
		const char *function = interpreter_function(namer, frame);
		if (text_starts_with(function, EVALUATION) ||
		    (loop_bytes && frame_bytes(parts, i) == loop_bytes && is_nameless(function)))
			evaluations[count++] = i;
	}
	return count;
}

size_t python_pair_frames(struct frame_namer *namer, const struct stack_parts *parts,
			  uint16_t evaluations[WEAVE_MAX_FRAMES])
{
	size_t count = parts->python_count ? find_evaluations(namer, parts, 0, evaluations) : 0;
	if (!count || parts->native_end != WALK_WHOLE || parts->python_end != WALK_WHOLE)
		return MIN(count, parts->python_count);
	/* The compiler moves the loop's rare paths out of its symbol, but they run in the same frame. */
	if (count < parts->python_count)
		count = find_evaluations(namer, parts, frame_bytes(parts, evaluations[count - 1]), evaluations);
	if (count <= parts->python_count)
		return count;
	/* The innermost call has not linked its frame in yet, or has unlinked it. */
	memmove(evaluations, evaluations + count - parts->python_count, parts->python_count * sizeof(*evaluations));
	return parts->python_count;
}

static bool passes_calls(const char *function)
{
	static const char *const beginnings[] = {
		"_PyEval_",
		"PyEval_EvalFrame",
		"_PyFunction_Vectorcall",
		"_PyObject_Vectorcall",
		"PyObject_Vectorcall",
		"call_function",
		"function_code_fastcall",
		"method_vectorcall",
		"do_call_core",
		"PyVectorcall_Call",
		"PyObject_Call",
		"_PyObject_Call",
	};
	for (size_t i = 0; i < COUNT_OF(beginnings); i++)
		if (text_starts_with(function, beginnings[i]))
			return true;
	return false;
}

bool python_is_plain_call(struct frame_namer *namer, const struct located_frame *frames, size_t count)
{
	size_t nameless = 0;
	for (size_t i = 0; i < count; i++) {
		const char *function = interpreter_function(namer, &frames[i]);
		if (!passes_calls(function) && (!is_nameless(function) || ++nameless > MAX_NAMELESS_IN_CALL))
			return false;
	}
	return true;
}
