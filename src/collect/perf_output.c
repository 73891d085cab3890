#include "collect/perf_output.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/syscall.h>

/* A record as perf frames it, placed so that what BPF sent is aligned. */
struct framed_record {
	uint32_t unused;
	struct perf_event_header header;
	uint32_t size; /* with 4 bytes of padding, since what BPF sends is a multiple of 8 */
	uint64_t words[(UINT16_MAX + 1) / sizeof(uint64_t)];
};

/* With no `data_bytes`, the smallest ring, which wakes us for every record. */
static struct error *open_ring(perf_rings *rings, int map_fd, int cpu, size_t data_bytes)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_BPF_OUTPUT,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_RAW,
		.watermark = true,
		.wakeup_watermark = MAX(data_bytes / 4, 1),
	};
	CLEANUP(closep) int fd = syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	if (fd < 0 && errno == ENODEV) /* offline */
		return NULL;
	if (fd < 0 || bpf_map_update_elem(map_fd, &cpu, &fd, BPF_ANY))
		return error_errno(errno, "cannot open the perf buffer of CPU %d", cpu);
	return perf_rings_add(rings, &fd, cpu, data_bytes);
}

struct error *perf_output_open_cpu(struct perf_output *output, int cpu)
{
	TRY(open_ring(&output->buffers, output->buffers_fd, cpu, output->buffer_bytes));
	return open_ring(&output->bells, output->bells_fd, cpu, 0);
}

struct error *perf_output_open(struct perf_output *output, int buffers_fd, int bells_fd, size_t buffer_bytes)
{
	output->buffers_fd = buffers_fd;
	output->bells_fd = bells_fd;
	output->buffer_bytes = buffer_bytes;
	for (int cpu = 0, cpus = sysconf(_SC_NPROCESSORS_CONF); cpu < cpus; cpu++)
		TRY(perf_output_open_cpu(output, cpu));
	return NULL;
}

void perf_output_release(struct perf_output *output)
{
	perf_rings_release(&output->buffers);
	perf_rings_release(&output->bells);
}

/* perf's notes of loss are passed over: BPF has counted those records already, each as what it was. */
static void unframe(void *context, void *header, size_t size __attribute__((unused)))
{
	const struct perf_output *output = context;
	struct framed_record *record = (void *)((char *)header - offsetof(struct framed_record, header));
	if (record->header.type == PERF_RECORD_SAMPLE)
		output->on_record(output->context, record->words, record->size / sizeof(uint64_t) * sizeof(uint64_t));
}

void perf_output_drain(struct perf_output *output)
{
	struct framed_record room;
	perf_rings_drain(&output->bells, NULL, 0, unframe, output);
	perf_rings_drain(&output->buffers, (char *)&room + offsetof(struct framed_record, header), UINT16_MAX, unframe,
			 output);
}
