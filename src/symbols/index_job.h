/*
 * Makes the index of an untrusted file in a process of its own: this executable again, with limits on its memory, time
 * and disk, and no way to open a file or a socket.
 */
#pragma once

#include <stdatomic.h>

#include "symbols/debug_file.h"

#define INDEX_JOB_MEMORY_BYTES (128u << 20)
#define INDEX_JOB_MAX_SECONDS 900

/* The words that the child's command line starts with. Whoever reads it hands the rest to index_job_main(). */
#define INDEX_JOB_COMMAND "upload-symbols"
#define INDEX_JOB_FLAG "--internal-index-job"

/* What the child finds open, besides standard error for its reason to fail, or for SYMBOL_TABLE_CUT. */
enum index_job_file {
	JOB_INPUT = 3,
	JOB_INDEX,
	JOB_UNPACKED,
	JOB_EXPANDED,
	JOB_FILES_END,
};

struct index_job {
	int fd; /* an ELF file, or one compressed with zstd; it stays the caller's */
	const char *build_id;
	enum symbol_quality quality; /* the best to try for */
	const char *scratch_folder;
	const atomic_bool *is_cancelled;
};

/*
 * The caller closes `index_fd`. `is_cut`: the symbol table was read only in part. ERROR_CORRUPT means that the file is
 * to blame, so that trying again is of no use.
 */
struct error *index_job_run(const struct index_job *job, int *index_fd, bool *is_cut);
/* The child's side. Returns its exit status. */
int index_job_main(char **arguments);
