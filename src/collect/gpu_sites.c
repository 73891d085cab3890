#include "collect/gpu_sites.h"

#include <string.h>

#include "analysis/collective.h"
#include "analysis/idle.h"
#include "analysis/kernel_name.h"
#include "base/clock.h"
#include "collect/gpu_devices.h"
#include "inject/cupti_abi.h"
#include "inject/hash.h"
#include "model/batch_format.h"
#include "model/vocabulary.h"

/* What lay in a ring for longer than this is not summed with the present, but in periods of this length. */
#define BACKLOG_NS (30 * SECOND_NS)
#define MAX_SITES 16384
/* Next to nothing, beside a weight. */
#define STAND_BY_WEIGHT 1e-6
/* Only forged times add up to 36 years. */
#define MAX_VALUE (INT64_C(1) << 60)
/* GPU stacks may take a batch this far towards its limits. After that, new ones are summed under a note. */
#define BATCH_ROOM_ITEMS (BATCH_MAX_ITEMS / 8)
#define BATCH_ROOM_BYTES (BATCH_MAX_PACKED_BYTES / 2)

static const struct {
	const char *note, *why;
} stackless[GPU_STACKLESS_COUNT] = {
	[GPU_STACK_LOST] = { NOTE_STACK_LOST, "it was never sent, or went to an earlier reader, so their time is "
					      "under " NOTE_STACK_LOST },
	[GPU_STACK_NO_LAUNCH] = { NOTE_NO_LAUNCH, "no launch was recorded, so their time is under " NOTE_NO_LAUNCH },
	[GPU_STACK_NOT_SAMPLED] = { NOTE_NOT_SAMPLED,
				    "taking every stack would pass --gpu-stack-budget, so their time is shared among "
				    "weighted stacks; each kernel's total is exact" },
	[GPU_STACK_NO_ROOM] = { NOTE_BATCH_FULL, "the batch was full, so their time is under " NOTE_BATCH_FULL },
};

/* What the definitions know of a key. */
struct place {
	const struct gpu_stack *stack;
	size_t stack_epoch, kernel_epoch;
	uint32_t kernel;
};

static enum copy_memory memory_of(uint8_t kind)
{
	return kind == ABI_MEMORY_PAGEABLE ? COPY_PAGEABLE
	       : kind == ABI_MEMORY_PINNED ? COPY_PINNED
					   : COPY_OTHER_MEMORY;
}

uint64_t gpu_copy_leaf(const struct ring_work *copy)
{
	return (uint64_t)copy_direction_of_cupti(copy->direction) << 32 |
	       MAX(memory_of(copy->source), memory_of(copy->destination));
}

uint64_t gpu_call_leaf(const struct ring_call *call)
{
	return call->domain <= ABI_DOMAIN_RUNTIME && call->id < ABI_CALL_IDS ? (uint64_t)call->domain << 32 | call->id
									     : 0;
}

void gpu_sites_forget_ids(struct gpu_sites *sites)
{
	for (size_t epoch = 0; epoch < GPU_EPOCHS_KEPT; epoch++)
		translator_release(&sites->translators[epoch]);
}

void gpu_sites_release(struct gpu_sites *sites)
{
	vec_release(&sites->all);
	map_release(&sites->indexes);
	gpu_sites_forget_ids(sites);
}

static uint64_t hash_of(struct gpu_site_key key, uint64_t period)
{
	return hash_word(hash_word(hash_word(hash_word(1, key.stack), key.leaf), (uint64_t)key.kind << 32 | key.device),
			 period);
}

static struct gpu_site *find(const struct gpu_sites *sites, struct gpu_site_key key, uint64_t period)
{
	union map_value *index = map_find(&sites->indexes, hash_of(key, period));
	return index ? &sites->all.items[index->number] : NULL;
}

static struct place look_up(const struct gpu_site_target *target, struct gpu_site_key key)
{
	struct place place = { 0 };
	for (size_t epoch = 0; epoch < GPU_EPOCHS_KEPT && target->definitions[epoch]; epoch++) {
		if (!place.kernel && key.kind == SPAN_KERNEL) {
			place.kernel = gpu_definitions_kernel(target->definitions[epoch], key.leaf);
			place.kernel_epoch = epoch;
		}
		if (!place.stack && key.stack >= GPU_STACKLESS_COUNT) {
			place.stack = gpu_definitions_stack(target->definitions[epoch], key.stack);
			place.stack_epoch = epoch;
		}
	}
	return place;
}

static uint32_t bring(struct gpu_sites *sites, const struct gpu_site_target *target, size_t epoch, uint32_t stack)
{
	struct translator *translator = &sites->translators[epoch];
	translator->to = &target->batch->dictionary;
	translator_follow(translator, gpu_definitions_dictionary(target->definitions[epoch]));
	return translate_stack(translator, stack);
}

/* Without the version that ends CUPTI's names for the runtime's calls. */
static uint32_t call_name(struct dictionary *dictionary, uint64_t leaf)
{
#define NAME(name, id, role) [id] = #name,
	static const char *const names[][ABI_CALL_IDS] = {
		[ABI_DOMAIN_DRIVER] = { ABI_DRIVER_CALLS(NAME) },
		[ABI_DOMAIN_RUNTIME] = { ABI_RUNTIME_CALLS(NAME) },
	};
	const char *name = names[leaf >> 32][(uint32_t)leaf] ?: "CUDA call";
	const char *version = leaf >> 32 == ABI_DOMAIN_RUNTIME ? strrchr(name, '_') : NULL;
	return dictionary_string_sized(dictionary, name, version ? (size_t)(version - name) : strlen(name));
}

static uint32_t work_frame(struct gpu_sites *sites, const struct gpu_site_target *target, struct gpu_site_key key,
			   struct place place)
{
	struct dictionary *dictionary = &target->batch->dictionary;
	if (key.kind == SPAN_COPY)
		return copy_frame(dictionary, key.leaf >> 32, (uint32_t)key.leaf);
	if (key.kind == SPAN_MEMSET)
		return memset_frame(dictionary);
	if (!place.kernel)
		return dictionary_named_frame(dictionary, FRAME_GPU, NAME_LOST);
	uint32_t alone = bring(sites, target, place.kernel_epoch, place.kernel);
	return dictionary->stacks.items[alone].frame;
}

static void name_site(struct gpu_sites *sites, const struct gpu_site_target *target, struct gpu_site *site,
		      struct place place)
{
	struct dictionary *dictionary = &target->batch->dictionary;
	const char *thread_name = "";
	if (place.stack) {
		site->stack = bring(sites, target, place.stack_epoch, place.stack->stack);
		site->end = place.stack->end;
		thread_name = dictionary_text(gpu_definitions_dictionary(target->definitions[place.stack_epoch]),
					      place.stack->thread_name);
	} else {
		site->stack = dictionary_stack(
			dictionary, 0, dictionary_named_frame(dictionary, FRAME_NOTE, stackless[site->key.stack].note));
	}
	const struct gpu_source_hooks *hooks = target->hooks;
	site->labels = gpu_device_labels(
		target->ring, site->key.device, dictionary,
		hooks->labels(hooks->context, target->batch, target->pid, target->process_name, thread_name));
	if (!span_is_on_device(site->key.kind)) {
		site->name = call_name(dictionary, site->key.leaf);
		return;
	}
	uint32_t frame = work_frame(sites, target, site->key, place);
	site->stack = dictionary_stack(dictionary, site->stack, frame);
	site->name = dictionary->frames.items[frame].name;
	site->is_collective = collective_is_kernel(dictionary_text(dictionary, dictionary->frames.items[frame].file));
	site->lacks_name = site->key.kind == SPAN_KERNEL && !place.kernel && site->key.stack != GPU_STACK_NO_ROOM;
}

static bool is_batch_full(const struct batch *batch)
{
	const struct dictionary *dictionary = &batch->dictionary;
	return batch->samples.count > BATCH_ROOM_ITEMS || dictionary->stacks.count > 2 * BATCH_ROOM_ITEMS ||
	       dictionary->frames.count > BATCH_ROOM_ITEMS || dictionary->characters.size > BATCH_ROOM_BYTES;
}

/* A site is filed under what is known of it, so a definition that comes late is used from then on. */
static struct gpu_site *get_new(struct gpu_sites *sites, const struct gpu_site_target *target, struct gpu_site site)
{
	struct place place = look_up(target, site.key);
	if (!place.stack && site.key.stack >= GPU_STACKLESS_COUNT)
		site.key.stack = GPU_STACK_LOST;
	if (!place.kernel && site.key.kind == SPAN_KERNEL)
		site.key.leaf = 0;
	struct gpu_site *found = find(sites, site.key, site.period);
	if (!found && is_batch_full(target->batch)) {
		site.key = (struct gpu_site_key){ GPU_STACK_NO_ROOM, 0, site.key.kind, site.key.device };
		place = (struct place){ 0 };
		found = find(sites, site.key, site.period = 0);
	}
	if (found)
		return found;
	if (sites->all.count >= MAX_SITES)
		gpu_sites_write(sites, target->batch);
	name_site(sites, target, &site, place);
	map_put(&sites->indexes, hash_of(site.key, site.period))->number = sites->all.count;
	vec_push(&sites->all, site);
	return &sites->all.items[sites->all.count - 1];
}

struct gpu_site *gpu_sites_get(struct gpu_sites *sites, const struct gpu_site_target *target, struct gpu_site_key key,
			       int64_t time_ns)
{
	time_ns = MIN(time_ns, target->now_ns);
	uint64_t period = time_ns < target->now_ns - BACKLOG_NS ? time_ns / BACKLOG_NS + 1 : 0;
	if (!period && target->cuts)
		period = time_cell_at(target->cuts, time_ns + target->wall_offset_ns).from_ns;
	return find(sites, key, period)
		       ?: get_new(sites, target,
				  (struct gpu_site){ .key = key,
						     .period = period,
						     .time_ns = MAX(time_ns + target->wall_offset_ns, 0) });
}

void gpu_site_add(struct gpu_site *site, int64_t duration_ns, uint64_t bytes, uint16_t weight)
{
	const int64_t added[GPU_AMOUNTS] = { MIN(duration_ns, MAX_VALUE), 1, MIN(bytes, (uint64_t)MAX_VALUE) };
	for (int i = 0; i < GPU_AMOUNTS; i++) {
		site->amounts[i] = MIN(site->amounts[i] + added[i], MAX_VALUE);
		if (weight > 1)
			site->stands_for[i] += (double)added[i] * (weight - 1);
	}
}

void gpu_site_stand_by(struct gpu_site *site, int64_t duration_ns, uint64_t bytes)
{
	const double added[GPU_AMOUNTS] = { (double)duration_ns, 1, (double)bytes };
	for (int i = 0; i < GPU_AMOUNTS && site->key.stack >= GPU_STACKLESS_COUNT; i++)
		site->stands_for[i] += added[i] * STAND_BY_WEIGHT;
}

static void count_losses(struct batch *batch, const struct gpu_site *site)
{
	int64_t count = site->amounts[GPU_COUNT];
	if (site->key.stack < GPU_STACKLESS_COUNT)
		batch_add_loss(batch,
			       site->key.kind == SPAN_SYNC ? "GPU waits without a stack"
							   : "GPU kernels without a stack",
			       stackless[site->key.stack].why, count);
	else
		stack_count_cut(batch, "GPU stacks cut", site->end, count);
	if (site->lacks_name)
		batch_add_loss(batch, "GPU kernels without a name",
			       "it was unloaded with its module, was never sent, or went to an earlier reader", count);
}

/* The site that holds what this one's stack may stand for, if there is one. */
static struct gpu_site *pool_of(const struct gpu_sites *sites, const struct gpu_site *site)
{
	struct gpu_site_key key = site->key;
	key.stack = GPU_STACK_NOT_SAMPLED;
	return site->key.stack != key.stack && site->stands_for[GPU_COUNT] > 0 ? find(sites, key, site->period) : NULL;
}

/* The last takes all that is left, so rounding loses nothing. */
static void take_share(struct gpu_site *site, struct gpu_site *pool)
{
	pool->claimants--;
	for (int i = 0; i < GPU_AMOUNTS; i++) {
		int64_t part = pool->amounts[i];
		if (pool->claimants && site->stands_for[i] < pool->stands_for[i])
			part = MIN(part, (int64_t)(part * (site->stands_for[i] / pool->stands_for[i])));
		site->amounts[i] += part;
		pool->amounts[i] -= part;
		pool->stands_for[i] -= site->stands_for[i];
	}
}

static void share_out_unsampled(struct gpu_sites *sites)
{
	struct gpu_site *pool;
	vec_each(site, &sites->all) {
		if (!(pool = pool_of(sites, site)))
			continue;
		pool->claimants++;
		for (int i = 0; i < GPU_AMOUNTS; i++)
			pool->stands_for[i] += site->stands_for[i];
	}
	vec_each(site, &sites->all)
		if ((pool = pool_of(sites, site)))
			take_share(site, pool);
}

static void write_samples(struct batch *batch, const struct gpu_site *site)
{
	static const char *const units[GPU_AMOUNTS] = { UNIT_NANOSECONDS, UNIT_COUNT, UNIT_BYTES };
	static const char *const types[][GPU_AMOUNTS] = {
		{ TYPE_GPU, TYPE_GPU_CALLS, TYPE_GPU_BYTES },
		{ TYPE_GPU_SYNC, TYPE_GPU_SYNC_CALLS },
	};
	for (int i = 0; i < GPU_AMOUNTS; i++) {
		const char *type = types[site->key.kind == SPAN_SYNC][i];
		if (type && site->amounts[i])
			vec_push(&batch->samples,
				 (struct sample){ site->time_ns, site->amounts[i], batch_type(batch, type, units[i]),
						  site->labels, site->stack });
	}
}

void gpu_sites_write(struct gpu_sites *sites, struct batch *batch)
{
	vec_each(site, &sites->all)
		count_losses(batch, site);
	share_out_unsampled(sites);
	vec_each(site, &sites->all)
		write_samples(batch, site);
	gpu_sites_release(sites);
}
