/* The stand-in libcupti's PC sampling. It holds the last samples back until sampling is disabled, as the GPU can. */
#include <cupti_pcsampling.h>

#include "cupti_parts.h"
#include "driver.h"

#define MAX_PENDING 65536
#define STALLED "smsp__pcsamp_warps_issue_stalled_"
/* A reason's index is not its place in the list. */
#define INDEX_OF(place) (3 * (place) + 5)
#define REASONS (sizeof(reasons) / sizeof(*reasons))

static const char *const reasons[] = {
	"smsp__pcsamp_sample_count",
	STALLED "barrier",
	STALLED "barrier_not_issued",
	STALLED "long_scoreboard",
	STALLED "long_scoreboard_not_issued",
	STALLED "selected",
	STALLED "wait",
	STALLED "wait_not_issued",
};

struct pending {
	uint64_t crc, offset;
	char *function;
	uint32_t reason, count;
};

static struct sampling {
	bool is_on, wants[REASONS];
	CUpti_PCSamplingData *lent;
	size_t first, end;
	struct pending *pending; /* MAX_PENDING of them, once there is one */
} all[STANDIN_MAX_DEVICES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t crc_of(const void *bytes, size_t size)
{
	uint64_t crc = size;
	for (size_t i = 0; i < size; i++)
		crc = crc * 1099511628211 + ((const uint8_t *)bytes)[i];
	return crc;
}

static struct sampling *sampling_of(CUcontext context)
{
	cupti_check_use(true);
	standin_require(context, "PC sampling needs a context");
	return &all[context->default_stream.device];
}

static void add(struct sampling *sampling, const struct standin_pc *pc)
{
	size_t size = 0;
	const void *cubin = pc->module ? standin_cubin(pc->module, &size) : NULL;
	sampling->pending = sampling->pending ?: calloc(MAX_PENDING, sizeof(struct pending));
	for (size_t i = 0; i < REASONS; i++) {
		if (!sampling->wants[i] || (i && strncmp(reasons[i] + strlen(STALLED), pc->reason, strlen(pc->reason))))
			continue;
		standin_require(sampling->end - sampling->first < MAX_PENDING, "nobody fetches the PC samples");
		sampling->pending[sampling->end++ % MAX_PENDING] =
			(struct pending){ crc_of(cubin, size), pc->offset, strdup(pc->function), INDEX_OF(i),
					  pc->count };
	}
}

void cupti_sample(const struct standin_work *work)
{
	struct sampling *sampling = &all[work->device];
	if (work->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || !__atomic_load_n(&sampling->lent, __ATOMIC_RELAXED))
		return;
	pthread_mutex_lock(&lock);
	if (!work->pcs && sampling->lent)
		add(sampling, &(struct standin_pc){ NULL, work->name, "wait", 16, work->duration_ns / 1000 });
	for (const struct standin_pc *pc = work->pcs; sampling->lent && pc && pc->function; pc++)
		add(sampling, pc);
	pthread_mutex_unlock(&lock);
}

static void move_out(struct sampling *sampling, CUpti_PCSamplingData *out, size_t kept)
{
	standin_require(out->size >= sizeof(*out), "a buffer of PCs must state its size");
	for (out->totalNumPcs = 0; out->totalNumPcs < out->collectNumPcs && sampling->first + kept < sampling->end;) {
		struct pending next = sampling->pending[sampling->first++ % MAX_PENDING];
		CUpti_PCSamplingPCData *pc = &out->pPcData[out->totalNumPcs++];
		standin_require(pc->size == sizeof(*pc), "the PCs of a buffer must have this version's size");
		pc->cubinCrc = next.crc;
		pc->pcOffset = next.offset;
		pc->functionName = next.function;
		pc->stallReasonCount = 1;
		pc->stallReason[0] = (CUpti_PCSamplingStallReason){ next.reason, next.count };
	}
	out->remainingNumPcs = sampling->end - sampling->first - (sampling->end > sampling->first ? kept : 0);
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
	*version = CUPTI_API_VERSION;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *device)
{
	*device = sampling_of(context) - all;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams *call)
{
	call->cubinCrc = crc_of(call->cubin, call->cubinSize);
	return call->size == CUpti_GetCubinCrcParamsSize ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams *call)
{
	struct sampling *sampling = sampling_of(call->ctx);
	const char *refusal = getenv(STANDIN_PC_ERROR_VARIABLE);
	standin_require(!refusal || *refusal, "nobody asked for PC sampling");
	standin_require(call->size == CUpti_PCSamplingEnableParamsSize && !sampling->is_on, "enable a context once");
	sampling->is_on = !refusal;
	return refusal ? (CUptiResult)atoi(refusal) : CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams *call)
{
	struct sampling *sampling = sampling_of(call->ctx);
	standin_require(sampling->is_on, "only an enabled context can be disabled");
	pthread_mutex_lock(&lock);
	if (sampling->lent)
		move_out(sampling, sampling->lent, 0);
	sampling->first = sampling->end;
	sampling->is_on = false;
	sampling->lent = NULL;
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}

bool standin_is_sampling_pcs(CUcontext context)
{
	return sampling_of(context)->is_on;
}

bool standin_has_pending_pcs(CUcontext context)
{
	const volatile struct sampling *sampling = sampling_of(context);
	return sampling->end - sampling->first > 1; /* a fetch leaves one behind */
}

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams *call)
{
	*call->numStallReasons = REASONS;
	return sampling_of(call->ctx)->is_on ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_OPERATION;
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams *call)
{
	for (size_t i = 0; i < call->numStallReasons && i < REASONS; i++) {
		call->stallReasonIndex[i] = INDEX_OF(i);
		strncpy(call->stallReasons[i], reasons[i], CUPTI_STALL_REASON_STRING_SIZE);
	}
	return CUPTI_SUCCESS;
}

static void choose_reasons(struct sampling *sampling, size_t count, const uint32_t *indexes)
{
	memset(sampling->wants, 0, sizeof(sampling->wants));
	for (size_t i = 0; i < count * REASONS; i++)
		sampling->wants[i % REASONS] |= indexes[i / REASONS] == INDEX_OF(i % REASONS);
}

CUptiResult cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams *call)
{
	struct sampling *sampling = sampling_of(call->ctx);
	pthread_mutex_lock(&lock);
	memset(sampling->wants, true, sizeof(sampling->wants));
	for (size_t i = 0; i < call->numAttributes; i++) {
		CUpti_PCSamplingConfigurationInfo *each = &call->pPCSamplingConfigurationInfo[i];
		__typeof__(each->attributeData) *data = &each->attributeData;
		if (each->attributeType == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON)
			choose_reasons(sampling, data->stallReasonData.stallReasonCount,
				       data->stallReasonData.pStallReasonIndex);
		if (each->attributeType == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER)
			sampling->lent = data->samplingDataBufferData.samplingDataBuffer;
		if (each->attributeType == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE)
			standin_require(data->collectionModeData.collectionMode ==
						CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS,
					"kernels that wait for each other hang when they are serialised");
		each->attributeStatus = CUPTI_SUCCESS;
	}
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams *call)
{
	struct sampling *sampling = sampling_of(call->ctx);
	standin_require(sampling->is_on, "PCs can be fetched only from an enabled context");
	pthread_mutex_lock(&lock);
	move_out(sampling, call->pcSamplingData, 1);
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}
