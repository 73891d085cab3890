/*
 * New stacks mostly repeat a stretch of an old one under another caller, so a node is first guessed to have the frame
 * that followed its parent's twin. Failing that it is one of its caller's recent callees, or another instruction of the
 * same function as one of them. A new frame is guessed to be like the last of its name, else the last of its file.
 * Every guess is part of the stored format.
 */
#include "store/callees.h"

#include <string.h>

/* Each of the first three is followed by one for every further recent callee. */
enum choice {
	CHOICE_RECENT,
	CHOICE_KNOWN_NAMESAKE = CHOICE_RECENT + RECENT_CALLEES,
	CHOICE_NEW_NAMESAKE = CHOICE_KNOWN_NAMESAKE + RECENT_CALLEES,
	CHOICE_KNOWN_NAMED = CHOICE_NEW_NAMESAKE + RECENT_CALLEES,
	CHOICE_NEW_NAMED,
	CHOICE_LEAD,
};

/* What is known before a node is. */
struct setting {
	uint32_t parent;
	uint32_t lead; /* the node that followed the parent's twin, or 0 */
	enum callee_column choices;
};

void callee_history_release(struct callee_history *history)
{
	vec_each(uses, &history->strings)
		vec_release(&uses->namesakes);
	vec_release(&history->strings);
	vec_release(&history->frames);
}

size_t callee_history_bytes(const struct callee_history *history)
{
	/* The least that a list of namesakes takes from the allocator. */
	const size_t list_bytes = 48;
	return history->strings.count * (sizeof(struct string_uses) + list_bytes) +
	       history->frames.count * (sizeof(struct frame_uses) + sizeof(uint32_t));
}

void callee_history_follow(struct callee_history *history, const struct dictionary *dictionary)
{
	while (history->strings.count < dictionary->strings.count)
		vec_push(&history->strings, (struct string_uses){ 0 });
	if (!history->frames.count)
		vec_push(&history->frames, (struct frame_uses){ 0 });
}

static inline struct setting setting_of(const struct dictionary *dictionary, const struct callee_history *history,
					uint32_t parent, struct run_place place)
{
	uint32_t twin = history->twin;
	uint32_t lead = !place.is_first && twin && dictionary->stacks.items[twin + 1].parent == twin ? twin + 1 : 0;
	return (struct setting){ parent, lead,
				 place.is_leaf	  ? CALLEE_CHOICES_LEAF
				 : place.is_first ? CALLEE_CHOICES_FIRST
				 : lead		  ? CALLEE_CHOICES_LED
						  : CALLEE_CHOICES_UNLED };
}

static uint32_t *callees_of(const struct dictionary *dictionary, const struct callee_history *history, uint32_t node)
{
	return history->frames.items[dictionary->stacks.items[node].frame].callees;
}

static const struct frame *frame_of(const struct dictionary *dictionary, uint32_t node)
{
	return &dictionary->frames.items[dictionary->stacks.items[node].frame];
}

/* These two give RECENT_CALLEES for none. */
static size_t find_frame(const struct dictionary *dictionary, const uint32_t *callees, uint32_t frame)
{
	for (size_t i = 0; i < RECENT_CALLEES && callees[i]; i++)
		if (dictionary->stacks.items[callees[i]].frame == frame)
			return i;
	return RECENT_CALLEES;
}

static size_t find_name(const struct dictionary *dictionary, const uint32_t *callees, uint32_t name)
{
	for (size_t i = 0; i < RECENT_CALLEES && callees[i]; i++)
		if (frame_of(dictionary, callees[i])->name == name)
			return i;
	return RECENT_CALLEES;
}

/* A leaf is any instruction of its function, and seldom comes again: it must not crowd the calls out. */
static inline void learn_node(const struct dictionary *dictionary, struct callee_history *history,
			      struct setting setting, size_t choice, uint32_t node)
{
	uint32_t *callees = callees_of(dictionary, history, setting.parent);
	history->twin = choice == CHOICE_LEAD ? setting.lead : choice < RECENT_CALLEES ? callees[choice] : 0;
	if (choice == CHOICE_LEAD || (setting.choices == CALLEE_CHOICES_LEAF && choice < CHOICE_KNOWN_NAMED))
		return;
	if (choice)
		memmove(callees + 1, callees, MIN(choice, RECENT_CALLEES - 1) * sizeof(*callees));
	callees[0] = node;
}

static const struct frame *last_namesake(const struct dictionary *dictionary, const struct callee_history *history,
					 uint32_t name)
{
	uint32_t frame = history->strings.items[name].last_named;
	return frame ? &dictionary->frames.items[frame] : NULL;
}

static uint32_t guess_file(const struct dictionary *dictionary, const struct callee_history *history, uint32_t name,
			   uint32_t parent)
{
	return (last_namesake(dictionary, history, name) ?: frame_of(dictionary, parent))->file;
}

static struct frame guess_frame(const struct dictionary *dictionary, const struct callee_history *history,
				uint32_t name, uint32_t file, uint32_t parent)
{
	const struct frame *namesake = last_namesake(dictionary, history, name), *caller = frame_of(dictionary, parent);
	return namesake && namesake->file == file ? *namesake
	       : caller->file == file		  ? *caller
						  : dictionary->frames.items[history->strings.items[file].last_in_file];
}

static void learn_frame(struct callee_history *history, const struct frame *frame)
{
	struct string_uses *of_name = &history->strings.items[frame->name];
	uint32_t id = history->frames.count;
	vec_push(&history->frames, (struct frame_uses){ of_name->namesakes.count });
	vec_push(&of_name->namesakes, id);
	of_name->last_named = history->strings.items[frame->file].last_in_file = id;
	history->highest_name = MAX(history->highest_name, frame->name);
}

static void write_frame(const struct dictionary *dictionary, struct callee_history *history, const struct frame *frame,
			uint32_t parent, struct buffer *out)
{
	struct frame guess = guess_frame(dictionary, history, frame->name, frame->file, parent);
	bool has_other_file = frame->file != guess_file(dictionary, history, frame->name, parent);
	bool has_other_build = frame->kind != guess.kind || frame->build_id != guess.build_id;
	uint64_t step = frame->line >= guess.line ? (frame->line - guess.line) * UINT64_C(2)
						  : (guess.line - frame->line) * UINT64_C(2) - 1;
	buffer_varint(&out[CALLEE_PLACES], step << 2 | has_other_build << 1 | has_other_file);
	if (has_other_file)
		buffer_varint(&out[CALLEE_PLACES], frame->file);
	if (has_other_build) {
		buffer_varint(&out[CALLEE_PLACES], frame->kind);
		buffer_varint(&out[CALLEE_PLACES], frame->build_id);
	}
	buffer_zigzag(&out[CALLEE_OFFSETS], (int64_t)(frame->offset - guess.offset));
	learn_frame(history, frame);
}

static size_t choose(const struct dictionary *dictionary, const struct callee_history *history, struct setting setting,
		     uint32_t frame)
{
	const uint32_t *callees = callees_of(dictionary, history, setting.parent);
	bool is_new = frame == history->frames.count;
	if (setting.lead && dictionary->stacks.items[setting.lead].frame == frame)
		return CHOICE_LEAD;
	size_t place = find_frame(dictionary, callees, frame);
	if (place < RECENT_CALLEES)
		return CHOICE_RECENT + place;
	place = find_name(dictionary, callees, dictionary->frames.items[frame].name);
	if (place < RECENT_CALLEES)
		return (is_new ? CHOICE_NEW_NAMESAKE : CHOICE_KNOWN_NAMESAKE) + place;
	return is_new ? CHOICE_NEW_NAMED : CHOICE_KNOWN_NAMED;
}

static bool gives_name(size_t choice)
{
	return choice == CHOICE_KNOWN_NAMED || choice == CHOICE_NEW_NAMED;
}

static bool gives_new_frame(size_t choice)
{
	return choice == CHOICE_NEW_NAMED || (choice >= CHOICE_NEW_NAMESAKE && choice < CHOICE_KNOWN_NAMED);
}

void callee_write(const struct dictionary *dictionary, struct callee_history *history, uint32_t node,
		  struct run_place place, struct buffer *out)
{
	struct stack stack = dictionary->stacks.items[node];
	const struct frame *frame = &dictionary->frames.items[stack.frame];
	struct setting setting = setting_of(dictionary, history, stack.parent, place);
	size_t choice = choose(dictionary, history, setting, stack.frame);
	uint64_t name = frame->name, highest = history->highest_name;
	buffer_u8(&out[setting.choices], choice);
	if (gives_name(choice))
		buffer_varint(&out[CALLEE_NAMES], name > highest ? (name - highest) * 2 + 1 : name * 2);
	if (gives_new_frame(choice))
		write_frame(dictionary, history, frame, stack.parent, out);
	else if (choice >= CHOICE_KNOWN_NAMESAKE && choice != CHOICE_LEAD)
		buffer_varint(&out[CALLEE_NAMESAKES], history->frames.items[stack.frame].place);
	learn_node(dictionary, history, setting, choice, node);
}

/* These two give the frame's id, or 0 if it is damaged. */
static uint32_t read_frame(struct dictionary *dictionary, struct callee_history *history, uint32_t name,
			   uint32_t parent, struct cursor *in)
{
	uint64_t code = cursor_varint(&in[CALLEE_PLACES]), step = code >> 2;
	uint64_t file = code & 1 ? cursor_varint(&in[CALLEE_PLACES]) : guess_file(dictionary, history, name, parent);
	if (file >= dictionary->strings.count)
		return 0;
	struct frame frame = guess_frame(dictionary, history, name, file, parent);
	frame.name = name;
	frame.file = file;
	frame.line += (uint32_t)(step >> 1 ^ -(step & 1));
	if (code & 2) {
		frame.kind = cursor_varint(&in[CALLEE_PLACES]);
		frame.build_id = cursor_varint(&in[CALLEE_PLACES]);
	}
	frame.offset += (uint64_t)cursor_zigzag(&in[CALLEE_OFFSETS]);
	if (frame.kind >= FRAME_KIND_COUNT || frame.build_id >= dictionary->strings.count)
		return 0;
	vec_push(&dictionary->frames, frame);
	learn_frame(history, &frame);
	return dictionary->frames.count - 1;
}

static uint32_t read_chosen(struct dictionary *dictionary, struct callee_history *history, struct setting setting,
			    size_t choice, struct cursor *in)
{
	if (choice >= CHOICE_LEAD)
		return choice == CHOICE_LEAD ? dictionary->stacks.items[setting.lead].frame : 0;
	uint32_t recent = callees_of(dictionary, history, setting.parent)[choice % RECENT_CALLEES];
	if (choice < CHOICE_KNOWN_NAMESAKE)
		return dictionary->stacks.items[recent].frame;
	uint64_t code = gives_name(choice) ? cursor_varint(&in[CALLEE_NAMES])
					   : frame_of(dictionary, recent)->name * UINT64_C(2);
	uint64_t name = code / 2 + (code & 1) * history->highest_name;
	if (name >= dictionary->strings.count)
		return 0;
	if (gives_new_frame(choice))
		return read_frame(dictionary, history, name, setting.parent, in);
	const struct string_uses *uses = &history->strings.items[name];
	uint64_t place = cursor_varint(&in[CALLEE_NAMESAKES]);
	return place < uses->namesakes.count ? uses->namesakes.items[place] : 0;
}

bool callee_read(struct dictionary *dictionary, struct callee_history *history, uint32_t parent, struct run_place place,
		 struct cursor *in)
{
	struct setting setting = setting_of(dictionary, history, parent, place);
	size_t choice = cursor_u8(&in[setting.choices]);
	uint32_t frame = in[setting.choices].failed ? 0 : read_chosen(dictionary, history, setting, choice, in);
	if (!frame)
		return false;
	dictionary->stacks.items[dictionary->stacks.count++] = (struct stack){ parent, frame };
	learn_node(dictionary, history, setting, choice, dictionary->stacks.count - 1);
	return true;
}
