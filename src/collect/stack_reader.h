/* Turns one of BPF's stack records into a stack of some batch. */
#pragma once

#include "collect/publisher.h"
#include "collect/python_codes.h"
#include "collect/stack_copy.h"
#include "collect/stack_weave.h"

/* Borrows `publisher`. Set the first two fields, and zero the rest. */
struct stack_reader {
	struct publisher *publisher;
	/*
	 * Where no lines are expected, keep the leaf's function rather than its instruction, which leaves a third as
	 * many stacks to store.
	 */
	bool merges_leaves;

	int64_t runtime_named_ns; /* the time of the last stack in which a runtime named a frame */
	struct python_codes codes;
	struct kernel_names kernel;
	struct native_stack stack;
	struct located_frame native[NATIVE_MAX_FRAMES];
	uint32_t named[WEAVE_MAX_FRAMES];
	struct located_python python[PYTHON_MAX_ITEMS];
};

/* Where a stack goes, and where what it lacks is counted. */
struct stack_destination {
	struct frame_namer *namer;
	struct batch *batch, *losses;
};

void stack_reader_release(struct stack_reader *reader);
/* How many bytes a record with these counts has, before any copied pages; 0 if the counts are impossible. */
size_t sample_record_size(const struct sample_record *record);
/* `size` takes in the record, its frames and its pages. */
uint32_t stack_reader_read(struct stack_reader *reader, const struct sample_record *record, size_t size,
			   const struct stack_destination *to);
