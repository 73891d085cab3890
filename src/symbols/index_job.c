#include "symbols/index_job.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <sysexits.h>

#include "base/clock.h"
#include "base/text.h"
#include "symbols/confinement.h"
#include "symbols/scratch_file.h"
#include "symbols/symbol_table.h"

/* A job writes three files, and must leave room for samples. */
#define DISK_SHARE 4

/* By the number that each has in the child. -1 for none, and for the input, which is the job's. */
struct job_files {
	int fds[JOB_FILES_END];
};

static void job_files_release(struct job_files *files)
{
	for (size_t i = JOB_INDEX; i < JOB_FILES_END; i++)
		closep(&files->fds[i]);
}

static struct error *run_child(const struct index_job *job, struct job_files *files, struct confined_end *end)
{
	for (int number = JOB_INDEX; number < JOB_FILES_END; number++)
		TRY(scratch_file_open(job->scratch_folder, &files->fds[number]));
	CLEANUP(freep) char *room = text_format("%" PRIu64, scratch_free_bytes(job->scratch_folder) / DISK_SHARE);
	const char *arguments[] = {
		"kernlight", INDEX_JOB_COMMAND, INDEX_JOB_FLAG, job->build_id, symbol_quality_name(job->quality), room,
		NULL
	};
	struct job_files given = *files;
	given.fds[JOB_INPUT] = job->fd;
	struct confined_run run = { arguments, given.fds, JOB_FILES_END, INDEX_JOB_MAX_SECONDS * SECOND_NS,
				    job->is_cancelled };
	return confinement_run(&run, end);
}

static struct error *explain(int status, char *message)
{
	message[strcspn(message, "\n")] = 0;
	if (WIFEXITED(status) && WEXITSTATUS(status) == EX_DATAERR)
		return error_new(ERROR_CORRUPT, "%s", message);
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_FAILURE)
		return error_new(ERROR_CORRUPT, "reading it takes more than the limit of %u MiB of memory",
				 INDEX_JOB_MEMORY_BYTES >> 20);
	if (WIFEXITED(status))
		return WEXITSTATUS(status) ? error_new(ERROR_SYSTEM, "the indexer failed: %s", message) : NULL;
	if (WTERMSIG(status) == SIGPROF)
		return error_new(ERROR_CORRUPT, "reading it takes more than the limit of time for its size");
	if (WTERMSIG(status) == SIGKILL)
		return error_new(ERROR_SYSTEM, "the indexer was killed: check that the server has memory to spare");
	return error_new(ERROR_CORRUPT, "it is damaged: reading it ended with signal %d", WTERMSIG(status));
}

struct error *index_job_run(const struct index_job *job, int *index_fd, bool *is_cut)
{
	CLEANUP(job_files_release) struct job_files files;
	memset(&files, -1, sizeof(files));
	struct confined_end end;
	TRY(run_child(job, &files, &end));
	if (*job->is_cancelled)
		return error_new(ERROR_UNAVAILABLE, "the server is stopping: try again once it is back");
	if (!end.is_in_time)
		return error_new(ERROR_CORRUPT, "reading it takes more than the limit of %d s", INDEX_JOB_MAX_SECONDS);
	TRY(explain(end.status, end.message));
	*is_cut = !strcmp(end.message, SYMBOL_TABLE_CUT);
	*index_fd = take_fd(&files.fds[JOB_INDEX]);
	return NULL;
}
