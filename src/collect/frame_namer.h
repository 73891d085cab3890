/* Turns addresses and code objects into a batch's frames, and remembers the answers for as long as the batch lasts. */
#pragma once

#include "collect/kernel_names.h"
#include "collect/python_code.h"
#include "model/batch.h"
#include "symbols/module.h"

/* A zeroed one is ready. */
struct frame_namer {
	struct batch *batch;
	uint8_t batch_id[BATCH_ID_BYTES];
	struct map native_frames, python_frames, kernel_frames;
	struct map module_strings;   /* by serial number: the ids of its path and build id */
	struct kernel_names *kernel; /* borrowed; needed only for kernel frames */
};

void frame_namer_release(struct frame_namer *namer);
/* Sets the batch that the calls below add to. */
void frame_namer_use(struct frame_namer *namer, struct batch *batch);

/* `module` is NULL for an address that is in no mapping. */
uint32_t frame_namer_native(struct frame_namer *namer, struct module *module, uint64_t address);
/* Whether its function has the name of CPython's evaluation loop. */
bool frame_namer_is_evaluation(struct frame_namer *namer, struct module *module, uint64_t address);
/* `code` is NULL if its definition never came. */
uint32_t frame_namer_python(struct frame_namer *namer, const struct python_code *code, uint64_t position);
uint32_t frame_namer_kernel(struct frame_namer *namer, uint64_t address);
