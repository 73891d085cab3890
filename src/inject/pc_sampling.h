/* Has each context that launches sampled for as long as the reader wants PCs, and never otherwise. */
#pragma once

#include "inject/pc_sampler.h"

#define PC_SAMPLING_MAX_CONTEXTS 64

struct pc_sampling {
	struct pc_outlet outlet;
	atomic_bool is_locked;
	/* Those that have been tried since the reader began to want PCs. */
	_Atomic(void *) contexts[PC_SAMPLING_MAX_CONTEXTS];
	struct pc_sampler *samplers[PC_SAMPLING_MAX_CONTEXTS]; /* under the lock; NULL where it failed */
	bool has_overflowed;				       /* under the lock */
	struct cubins cubins;
};

void pc_sampling_init(struct pc_sampling *sampling, const struct cupti *cupti, struct ring_writer *writer);
/* Asks for the callbacks that pc_sampling_handle() wants. They only note addresses while no PCs are wanted. */
void pc_sampling_listen(const struct cupti *cupti, struct CUpti_Subscriber_st *subscriber);
void pc_sampling_handle(struct pc_sampling *sampling, uint32_t id, const struct abi_resource *resource);

/* Before a launch, on its thread. It waits for no other thread. */
void pc_sampling_note_launch(struct pc_sampling *sampling, void *context);
/* For the library's thread: fetches, and stops if the reader no longer wants PCs or unless `may_go_on`. */
void pc_sampling_serve(struct pc_sampling *sampling, bool may_go_on);
