/* The records of bpf/records.h on a kernel with no BPF ring: a perf buffer and a bell on each CPU (bpf/output.h). */
#pragma once

#include "collect/perf_ring.h"

/* Set the callback, and zero the rest. */
struct perf_output {
	int (*on_record)(void *context, void *record, size_t size);
	void *context;
	perf_rings buffers, bells;
	int buffers_fd, bells_fd;
	size_t buffer_bytes;
};

/* Fills the two maps, which stay the caller's. Release even after an error. */
struct error *perf_output_open(struct perf_output *output, int buffers_fd, int bells_fd, size_t buffer_bytes);
/* For one that has come online. */
struct error *perf_output_open_cpu(struct perf_output *output, int cpu);
void perf_output_release(struct perf_output *output);
/* In the order sent within each CPU only. */
void perf_output_drain(struct perf_output *output);
