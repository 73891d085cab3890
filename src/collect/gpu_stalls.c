#include "collect/gpu_stalls.h"

#include <string.h>

#include "analysis/launch_shares.h"
#include "base/log.h"
#include "base/text.h"
#include "collect/gpu_events.h"
#include "collect/gpu_stall_frames.h"
#include "inject/cupti_pc_abi.h"
#include "inject/hash.h"
#include "model/batch_format.h"
#include "model/vocabulary.h"

#define PERIOD_NS (10 * SECOND_NS)
#define MAX_SUMS 262144
#define NOT_SAMPLED "GPU contexts without PC samples"
#define GOES_ON "; the rest is profiled as usual"

static const struct {
	uint32_t error;
	const char *why;
} failures[] = {
	{ ABI_ERROR_PRIVILEGES,
	  "the process lacks the privilege; give it CAP_SYS_ADMIN, or load the nvidia module with "
	  "NVreg_RestrictProfilingToAdminUsers=0" },
	{ ABI_ERROR_VIRTUAL_PRIVILEGES, "the hypervisor denies the privilege; allow profiling for this virtual GPU" },
	{ ABI_ERROR_HARDWARE_BUSY, "another client holds the GPU's counters, as DCGM's profiling metrics do; run "
				   "'dcgmi profile --pause' first, or stop dcgm-exporter" },
	{ ABI_ERROR_NOT_SUPPORTED, "this GPU or this CUPTI does not support it" },
	{ ABI_ERROR_VIRTUAL_DEVICE, "a virtual GPU does not support it" },
	{ ABI_ERROR_CONFIDENTIAL, "confidential computing forbids it" },
	{ ABI_ERROR_MIG, "CUPTI does not support it on this MIG instance" },
	{ ABI_ERROR_OUT_OF_MEMORY, "memory ran out or the GPU's buffer overflowed, so some or all are missing" },
	{ RING_PC_NO_REASONS, "CUPTI offered no stall reasons; check the privilege, CAP_SYS_ADMIN or "
			      "NVreg_RestrictProfilingToAdminUsers=0" },
	{ RING_PC_TOO_MANY_CONTEXTS,
	  "a process has more than the limit of 64 contexts, and those past it count as one" },
};

struct sum {
	struct gpu_instruction instruction;
	uint32_t device;
	uint64_t count;
};

struct gpu_stalls {
	struct gpu_code code;
	struct launch_shares shares;
	VEC(struct sum) sums;
	struct map indexes;
	size_t written; /* of the sums, when a batch had no room for all */
	bool may_come;	/* as it was before this round's reading */
	bool has_kernels, has_answer;
	/* Monotonic. */
	int64_t first_ns;  /* of the sums */
	int64_t wanted_ns; /* when PCs last were */
};

void gpu_stalls_free(struct gpu_stalls *stalls)
{
	if (!stalls)
		return;
	gpu_code_release(&stalls->code);
	launch_shares_release(&stalls->shares);
	vec_release(&stalls->sums);
	map_release(&stalls->indexes);
	free(stalls);
}

void gpu_stalls_steer(struct gpu_process *process, const struct gpu_reading *reading, bool wants_pcs)
{
	if (wants_pcs && !process->stalls) {
		log_info("PC sampling is on in process %d, and slows its kernels", process->origin.pid);
		process->stalls = NEW(struct gpu_stalls);
		process->stalls->code.all_bytes = reading->code_bytes;
		gpu_ring_new_epoch(process->ring);
	}
	gpu_ring_steer_pcs(process->ring, wants_pcs);
	struct gpu_stalls *stalls = process->stalls;
	if (!stalls)
		return;
	if (wants_pcs && (!reading->is_last || !stalls->wanted_ns))
		stalls->wanted_ns = reading->now_ns;
	bool is_stopping =
		process->ring->control->has_pcs && reading->now_ns < stalls->wanted_ns + GPU_STALLS_PATIENCE_NS;
	stalls->may_come = !reading->is_last && (wants_pcs || is_stopping);
}

static void take_samples(struct gpu_stalls *stalls, const struct gpu_reading *reading, struct cursor *in)
{
	struct ring_pc_samples record;
	if (!cursor_copy(in, &record, sizeof(record)))
		return;
	stalls->has_answer = true;
	struct sum sum = { { gpu_code_function(&stalls->code, record.cubin, record.function), record.offset,
			     gpu_code_text(&stalls->code, record.reason) },
			   MIN(record.device, RING_MAX_DEVICES - 1) };
	uint64_t key = hash_word(hash_bytes(1, &sum.instruction, sizeof(sum.instruction)), sum.device);
	const union map_value *known = map_find(&stalls->indexes, key);
	if (!sum.instruction.function || !sum.instruction.reason || (!known && stalls->sums.count >= MAX_SUMS)) {
		batch_add_loss(reading->batch, GPU_PCS_LOST, "they were in too much code, or their names were lost",
			       record.count);
		return;
	}
	if (!stalls->sums.count)
		stalls->first_ns = MIN(record.time_ns, (uint64_t)reading->now_ns);
	size_t index = known ? known->number : stalls->sums.count;
	if (!known) {
		map_put(&stalls->indexes, key)->number = index;
		vec_push(&stalls->sums, sum);
	}
	stalls->sums.items[index].count += record.count;
	sum.instruction.function->samples += record.count;
}

static void take_failure(struct gpu_stalls *stalls, struct batch *batch, struct cursor *in)
{
	struct ring_pc_failure failure;
	if (!cursor_copy(in, &failure, sizeof(failure)))
		return;
	stalls->has_answer = true;
	const char *known = NULL;
	for (size_t i = 0; i < COUNT_OF(failures); i++)
		known = failures[i].error == failure.error ? failures[i].why : known;
	/* A batch may hold only so many losses, and forged numbers would each make a new one. */
	uint32_t error = batch->losses.count > BATCH_MAX_LOSSES / 4 ? 0 : failure.error;
	CLEANUP(freep)
	char *why =
		known ? text_format("%s" GOES_ON, known)
		      : text_format("CUPTI failed with error %u; check that the process has CAP_SYS_ADMIN, and that "
				    "DCGM's profiling metrics are paused" GOES_ON,
				    error);
	batch_add_loss(batch, NOT_SAMPLED, why, 1);
}

bool gpu_stalls_take(struct gpu_process *process, const struct gpu_reading *reading, struct gpu_record *record)
{
	struct gpu_stalls *stalls = process->stalls;
	if (!stalls)
		return false;
	if (record->type == RING_PC_SAMPLES)
		take_samples(stalls, reading, &record->body);
	else if (record->type == RING_PC_FAILURE)
		take_failure(stalls, reading->batch, &record->body);
	else if (record->type == RING_PC_TEXT)
		gpu_code_add_text(&stalls->code, &record->body);
	else if (record->type == RING_CUBIN)
		gpu_code_add_cubin(&stalls->code, &record->body);
	else
		return false;
	return true;
}

void gpu_stalls_note_kernel(struct gpu_stalls *stalls, struct gpu_site_key key, int64_t duration_ns)
{
	if (!stalls || key.kind != SPAN_KERNEL)
		return;
	stalls->has_kernels = true;
	launch_shares_add(&stalls->shares, hash_word(key.leaf, key.device), key.stack, duration_ns);
}

static void write_sum(struct gpu_process *process, const struct gpu_reading *reading, const struct sum *sum)
{
	struct gpu_stalls *stalls = process->stalls;
	struct batch *batch = reading->batch;
	struct gpu_site_key key = { GPU_STACK_NO_LAUNCH, gpu_function_kernel_key(sum->instruction.function),
				    SPAN_KERNEL, sum->device };
	struct launch_share shares[LAUNCH_SHARES_MAX];
	size_t count = launch_shares_split(&stalls->shares, hash_word(key.leaf, key.device), sum->count, shares);
	bool has_launch = count;
	if (!has_launch) {
		key = (struct gpu_site_key){ GPU_STACK_NO_LAUNCH, 0, SPAN_LAUNCH, key.device };
		shares[count++] = (struct launch_share){ key.stack, sum->count };
	}
	struct gpu_stall_frames frames = gpu_stall_frames_of(&sum->instruction, has_launch, batch, sum->count);
	for (size_t i = 0; i < count; i++) {
		key.stack = shares[i].stack == LAUNCH_SHARES_REST ? GPU_STACK_NO_ROOM : shares[i].stack;
		const struct gpu_site *site = gpu_events_site(process, reading, key, reading->now_ns);
		uint32_t stack = site->stack;
		for (size_t depth = 0; depth < frames.count; depth++)
			stack = dictionary_stack(&batch->dictionary, stack, frames.ids[depth]);
		vec_push(&batch->samples,
			 (struct sample){ MAX(stalls->first_ns + reading->wall_offset_ns, 0),
					  MIN(shares[i].count, INT64_MAX),
					  batch_type(batch, TYPE_GPU_STALL, UNIT_COUNT), site->labels, stack });
	}
}

/* Returns whether the batch had room for all. `part` is how far towards its limits it may be taken: one in this many.
 */
static bool write_sums(struct gpu_process *process, const struct gpu_reading *reading, unsigned part)
{
	struct gpu_stalls *stalls = process->stalls;
	const struct dictionary *dictionary = &reading->batch->dictionary;
	map_release(&stalls->indexes);
	for (; stalls->written < stalls->sums.count; stalls->written++) {
		if (MAX(reading->batch->samples.count, MAX(dictionary->stacks.count, dictionary->frames.count)) >
			    BATCH_MAX_ITEMS / part ||
		    dictionary->characters.size > BATCH_MAX_PACKED_BYTES / 2)
			return false;
		write_sum(process, reading, &stalls->sums.items[stalls->written]);
	}
	stalls->sums.count = stalls->written = 0;
	launch_shares_begin_period(&stalls->shares);
	return true;
}

void gpu_stalls_tend(struct gpu_process *process, const struct gpu_reading *reading)
{
	struct gpu_stalls *stalls = process->stalls;
	if (!stalls)
		return;
	bool is_read = gpu_code_tend(&stalls->code);
	int64_t due_ns = stalls->may_come ? stalls->first_ns + PERIOD_NS : stalls->wanted_ns;
	if (stalls->sums.count && reading->now_ns >= due_ns + (is_read ? 0 : GPU_STALLS_PATIENCE_NS))
		write_sums(process, reading, stalls->may_come ? 8 : 2);
	if (!stalls->may_come && !stalls->sums.count)
		gpu_stalls_end(process, reading);
}

void gpu_stalls_end(struct gpu_process *process, const struct gpu_reading *reading)
{
	struct gpu_stalls *stalls = process->stalls;
	if (!stalls)
		return;
	write_sums(process, reading, 2);
	for (size_t i = stalls->written; i < stalls->sums.count; i++)
		batch_add_loss(reading->batch, GPU_PCS_LOST, "the last batch was full", stalls->sums.items[i].count);
	batch_add_loss(reading->batch, "processes without PC samples",
		       "kernels ran, but CUPTI gave none; they may be too short, or DCGM may hold the GPU's counters",
		       stalls->has_kernels && !stalls->has_answer);
	gpu_stalls_free(TAKE(process->stalls));
}

int64_t gpu_stalls_settled_ns(const struct gpu_stalls *stalls)
{
	return stalls ? stalls->wanted_ns - 2 * RING_FLUSH_PERIOD_NS : INT64_MAX;
}
