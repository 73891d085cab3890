/* The stored form of one node of a stack: its frame, told by how it differs from what its caller called before. */
#pragma once

#include "model/dictionary.h"
#include "unwind/cursor.h"

#define RECENT_CALLEES 8

enum callee_column {
	CALLEE_CHOICES_FIRST, /* a byte for each node, in one of these four by its place in its run */
	CALLEE_CHOICES_LED,
	CALLEE_CHOICES_UNLED,
	CALLEE_CHOICES_LEAF,
	CALLEE_NAMES,	  /* twice an earlier name; or twice the step past the highest one, plus 1 */
	CALLEE_NAMESAKES, /* a known frame's place among those of its name */
	CALLEE_PLACES,	  /* of a new frame: its file; then kind, build id and line, against the guess */
	CALLEE_OFFSETS,	  /* of a new frame, less the guess */
	CALLEE_COLUMNS,
};

struct string_uses {
	VEC(uint32_t) namesakes;	   /* the frames of this name */
	uint32_t last_named, last_in_file; /* frames, or 0 */
};

struct frame_uses {
	uint32_t place;			  /* among its namesakes */
	uint32_t callees[RECENT_CALLEES]; /* nodes directly above it, the latest first */
};

/* What the nodes so far have taught. Reading them leaves it as writing them did. Zeroed for a new dictionary. */
struct callee_history {
	uint32_t highest_name;
	uint32_t twin; /* an earlier node with the frame of the last one, or 0 */
	VEC(struct string_uses) strings;
	VEC(struct frame_uses) frames;
};

void callee_history_release(struct callee_history *history);
/* Before the nodes of each chunk, once its strings are in the dictionary. */
void callee_history_follow(struct callee_history *history, const struct dictionary *dictionary);
size_t callee_history_bytes(const struct callee_history *history);

/* A node's place in a run, which is new nodes that extend one another up to the leaf of a sample. */
struct run_place {
	bool is_first, is_leaf;
};

/* Nodes go in the order of their ids, and frames must have been added in the order in which nodes first have them. */
void callee_write(const struct dictionary *dictionary, struct callee_history *history, uint32_t node,
		  struct run_place place, struct buffer *columns);
/* Adds the next node, for which there is room, and its frame if that is new. False if it is damaged. */
bool callee_read(struct dictionary *dictionary, struct callee_history *history, uint32_t parent, struct run_place place,
		 struct cursor *columns);
