#include "inject/pc_sampling.h"

#include "inject/futex.h"

#define LOCK_NS (2 * FUTEX_SECOND_NS)
#define LOCK_CHECK_NS 200000

void pc_sampling_init(struct pc_sampling *sampling, const struct cupti *cupti, struct ring_writer *writer)
{
	sampling->outlet = (struct pc_outlet){ cupti, writer, &sampling->cubins };
}

void pc_sampling_listen(const struct cupti *cupti, struct CUpti_Subscriber_st *subscriber)
{
	static const uint32_t ids[] = { ABI_CONTEXT_ENDING, ABI_MODULE_LOADED, ABI_MODULE_UNLOADING };
	for (size_t i = 0; i < sizeof(ids) / sizeof(*ids); i++)
		cupti->enable_callback(true, subscriber, ABI_DOMAIN_RESOURCE, ids[i]);
}

static bool is_wanted(const struct pc_sampling *sampling)
{
	const struct ring_control *control = sampling->outlet.writer->control;
	return atomic_load_explicit(&control->wants_pcs, memory_order_relaxed) &&
	       control->wanted_mode == RING_MODE_TRACING;
}

/* With a limit, because its holder is inside CUPTI, and may be waiting for a lock that our caller holds. */
static bool lock(struct pc_sampling *sampling)
{
	int64_t deadline_ns = futex_now_ns() + LOCK_NS;
	for (; atomic_exchange(&sampling->is_locked, true); futex_pause(LOCK_CHECK_NS))
		if (futex_now_ns() >= deadline_ns)
			return false;
	return true;
}

/* PC_SAMPLING_MAX_CONTEXTS if it is not there. */
static size_t find(const struct pc_sampling *sampling, const void *context)
{
	size_t i = 0;
	while (i < PC_SAMPLING_MAX_CONTEXTS && sampling->contexts[i] != context)
		i++;
	return i;
}

static void stop(struct pc_sampling *sampling, size_t i)
{
	if (sampling->samplers[i] && sampling->contexts[i])
		pc_sampler_stop(sampling->samplers[i], &sampling->outlet);
	sampling->samplers[i] = NULL;
	sampling->contexts[i] = NULL;
}

static void end_context(struct pc_sampling *sampling, const void *context)
{
	size_t i = find(sampling, context);
	if (!context || i == PC_SAMPLING_MAX_CONTEXTS)
		return;
	if (!lock(sampling)) {
		sampling->contexts[i] = NULL;
		return;
	}
	if (sampling->contexts[i] == context)
		stop(sampling, i);
	sampling->is_locked = false;
}

void pc_sampling_handle(struct pc_sampling *sampling, uint32_t id, const struct abi_resource *resource)
{
	if (id == ABI_CONTEXT_ENDING)
		end_context(sampling, resource->context);
	else if (id == ABI_MODULE_LOADED && resource->module)
		cubins_note_load(&sampling->cubins, resource->module, is_wanted(sampling));
	else if (id == ABI_MODULE_UNLOADING && resource->module)
		cubins_note_unload(&sampling->cubins, resource->module);
}

void pc_sampling_note_launch(struct pc_sampling *sampling, void *context)
{
	if (!is_wanted(sampling) || !context || find(sampling, context) < PC_SAMPLING_MAX_CONTEXTS ||
	    atomic_exchange(&sampling->is_locked, true))
		return;
	size_t i = find(sampling, NULL);
	if (i < PC_SAMPLING_MAX_CONTEXTS && find(sampling, context) == PC_SAMPLING_MAX_CONTEXTS) {
		sampling->outlet.writer->control->has_pcs = true;
		sampling->contexts[i] = context;
		sampling->samplers[i] = pc_sampler_start(&sampling->outlet, context);
	} else if (find(sampling, context) == PC_SAMPLING_MAX_CONTEXTS && !sampling->has_overflowed) {
		struct ring_pc_failure failure = { RING_PC_TOO_MANY_CONTEXTS };
		sampling->has_overflowed =
			ring_write(sampling->outlet.writer, RING_PC_FAILURE, &failure, sizeof(failure));
	}
	sampling->is_locked = false;
}

void pc_sampling_serve(struct pc_sampling *sampling, bool may_go_on)
{
	if (!lock(sampling))
		return;
	bool goes_on = may_go_on && is_wanted(sampling);
	for (size_t i = 0; i < PC_SAMPLING_MAX_CONTEXTS; i++) {
		if (!goes_on)
			stop(sampling, i);
		else if (sampling->samplers[i] && sampling->contexts[i])
			pc_sampler_fetch(sampling->samplers[i], &sampling->outlet);
	}
	if (!goes_on) {
		sampling->has_overflowed = false;
		cubins_drop_copies(&sampling->cubins);
		sampling->outlet.writer->control->has_pcs = false;
	}
	sampling->is_locked = false;
}
