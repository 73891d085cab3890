/* The small parsers of text that a workload controls, which the agent reads as root. */
#include <math.h>
#include <string.h>

#include "analysis/kernel_name.h"
#include "base/text.h"
#include "collect/identity.h"
#include "collect/inference_command.h"
#include "collect/inference_meter.h"
#include "collect/placement.h"
#include "collect/procfs.h"
#include "fuzz.h"
#include "runtimes/perf_map/map_file.h"
#include "symbols/demangle.h"

#define MOST_ENTRIES 16

static struct buffer copy_of(struct bytes bytes)
{
	return (struct buffer){ memory_copy(bytes.start, bytes.size), bytes.size, bytes.size };
}

/* Successive replies of an inference server, with a form feed between them. */
static void read_prometheus(struct bytes input)
{
	CLEANUP(inference_meter_release) struct inference_meter meter = { 0 };
	for (const uint8_t *at = input.start, *end = at + input.size, *stop; at < end; at = stop + 1) {
		stop = memchr(at, '\f', end - at) ?: end;
		CLEANUP(buffer_release) struct buffer reply = copy_of((struct bytes){ at, stop - at });
		CLEANUP(vec_release) inference_readings readings = { 0 };
		if (fuzz_accepts(inference_meter_read(&meter, &reply, &readings)))
			vec_each(reading, &readings)
				REQUIRE(isfinite(reading->value) && reading->value >= 0);
	}
}

/* As /proc/PID/cmdline and environ. */
static void read_words(struct bytes input)
{
	CLEANUP(buffer_release) struct buffer words = copy_of(input);
	struct inference_command command = inference_command_read(&words);
	REQUIRE(!command.engine || command.refusal || (command.port > 0 && command.port <= UINT16_MAX));
	struct identity identity;
	identity_read(&identity, input.start, input.size);
	REQUIRE(strlen(identity.job) < sizeof(identity.job) && strlen(identity.rank) < sizeof(identity.rank));
}

/* As /proc/PID/cgroup and mountinfo. */
static void read_placement(struct bytes input)
{
	CLEANUP(freep) char *text = fuzz_text(input);
	struct placement placement = { 0 };
	placement_read_cgroups(&placement, text);
	placement_read_mounts(&placement, text);
	REQUIRE(strlen(placement.unit) < sizeof(placement.unit));
	REQUIRE(strlen(placement.container_name) < sizeof(placement.container_name));
}

/* The file is read when half of it has been written, and again at its end. */
static void read_perf_map(struct bytes input)
{
	size_t half = input.size / 2;
	CLEANUP(map_file_release) struct map_file file = { fuzz_file((struct bytes){ input.start, half }, 0) };
	char name[MAP_FILE_NAME_MAX_BYTES + 1];
	map_file_catch_up(&file, MOST_ENTRIES, 1);
	REQUIRE(pwrite(file.fd, input.start + half, input.size - half, half) >= 0);
	map_file_catch_up(&file, MOST_ENTRIES, 2);
	REQUIRE(file.index.entries.count <= MOST_ENTRIES);
	for (uint64_t address = 1; address; address <<= 4)
		if (map_file_name(&file, address, name))
			REQUIRE(strlen(name) < sizeof(name));
}

static void read_symbol(struct bytes input)
{
	CLEANUP(freep) char *symbol = fuzz_text(input), *name = demangle(symbol);
	free(kernel_name_shorten(name));
}

/* As /proc/PID/maps, but its lines may overlap, as the kernel's events do. */
static void read_maps(struct bytes input)
{
	CLEANUP(freep) char *text = fuzz_text(input);
	CLEANUP(address_space_release) struct address_space space = { 0 };
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		CLEANUP(freep) char *alone = text_copy(line);
		procfs_add_maps_line(alone, &space);
	}
	uint64_t end = 0;
	vec_each(mapping, &space.mappings) {
		REQUIRE(end <= mapping->start && mapping->start < mapping->end);
		REQUIRE(address_space_find(&space, mapping->end - 1) == mapping);
		end = mapping->end;
	}
}

void fuzz_workload_text(struct bytes input)
{
	static fuzz_target *const targets[] = { read_prometheus, read_words,  read_placement,
						read_perf_map,	 read_symbol, read_maps };
	fuzz_choose(input, targets, COUNT_OF(targets));
}
