#include "symbols/index_job.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sysexits.h>
#include <zstd.h>

#include "base/file.h"
#include "base/text.h"
#include "symbols/confinement.h"
#include "symbols/index_build.h"
#include "symbols/strip.h"
#include "symbols/symbol_table.h"

/* Processor time: this, and a second for each so many bytes. Real files take a tenth of it. */
#define BASE_SECONDS 10
#define BYTES_PER_SECOND (1u << 20)
#define NICENESS 10

struct file_sink {
	int fd;
	uint64_t size;
};

static struct error *write_file(void *context, const void *bytes, size_t size)
{
	struct file_sink *sink = context;
	if ((sink->size += size) > DEBUG_FILE_MAX_BYTES)
		return error_new(ERROR_LIMIT, "expanded, it is over the limit of %" PRIu64 " GiB: build it with -g1",
				 DEBUG_FILE_MAX_BYTES >> 30);
	struct error *error = file_write_all(sink->fd, bytes, size, "a temporary file");
	return error ? error_new(ERROR_SYSTEM, "%s; it may take a quarter of the free disk: make room", error->message)
		     : NULL;
}

static struct error *read_input(struct debug_file *file)
{
	uint32_t magic;
	struct stat status;
	if (!file_read_at(JOB_INPUT, &magic, sizeof(magic), 0) || magic != ZSTD_MAGICNUMBER ||
	    fstat(JOB_INPUT, &status))
		return debug_file_read(file, JOB_INPUT);
	TRY(section_expand(JOB_INPUT, &(struct section_place){ 0, status.st_size, UINT64_MAX, PACKING_ZSTD },
			   (struct byte_sink){ write_file, &(struct file_sink){ JOB_UNPACKED } }));
	return debug_file_read(file, JOB_UNPACKED);
}

/* libdw gets a copy of our own making: it would expand sections in memory, and follow links to other files. */
static struct error *make_index(const char *build_id, enum symbol_quality quality)
{
	struct debug_file file = { 0 };
	TRY(read_input(&file));
	if (strcmp(file.build_id, build_id))
		return error_new(ERROR_CORRUPT, "its build id is '%s', and not %s", file.build_id, build_id);
	if (quality < QUALITY_LINES)
		debug_file_keep_names(&file);
	TRY(strip_write(&file, true, (struct byte_sink){ write_file, &(struct file_sink){ JOB_EXPANDED } }));
	if (ftruncate(JOB_UNPACKED, 0))
		return error_errno(errno, "cannot empty a temporary file");
	TRY(debug_file_read(&file, JOB_EXPANDED));
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = BASE_SECONDS + file.size / BYTES_PER_SECOND },
		  NULL);
	TRY(index_build(&file, JOB_INDEX));
	if (debug_file_symbol_count(&file) > SYMBOL_TABLE_MAX)
		TRY(file_write_all(STDERR_FILENO, SYMBOL_TABLE_CUT, strlen(SYMBOL_TABLE_CUT), "standard error"));
	return NULL;
}

int index_job_main(char **arguments)
{
	enum symbol_quality quality;
	int64_t room_bytes;
	if (!arguments[0] || !symbol_quality_parse(arguments[1], &quality) || !arguments[2] ||
	    !text_to_integer(arguments[2], &room_bytes))
		return EX_USAGE;
	setpriority(PRIO_PROCESS, 0, NICENESS);
	confine_resources("kernlight-index", JOB_FILES_END, INDEX_JOB_MEMORY_BYTES, room_bytes);
	confine_to_open_files();
	CLEANUP(error_freep) struct error *error = make_index(arguments[0], quality);
	if (!error)
		return 0;
	error_free(file_write_all(STDERR_FILENO, error->message, strlen(error->message), "standard error"));
	return error->kind == ERROR_SYSTEM ? EX_IOERR : EX_DATAERR;
}
