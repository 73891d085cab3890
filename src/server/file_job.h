/*
 * Reads a file that a caller has sent. Another tool's is turned into batches by a process of its own: this executable
 * again, with limits on its memory and time, and no way to open a file or a socket. The server reads only batches.
 */
#pragma once

#include "formats/any_file.h"

#define FILE_JOB_MAX_SECONDS 60

/* The words that the child's command line starts with. Whoever reads it hands the rest to file_job_main(). */
#define FILE_JOB_COMMAND "view"
#define FILE_JOB_FLAG "--internal-file-job"

/* As any_file_read_input() with the limits of an upload and with spans, but a foreign file may come in pieces. */
struct error *file_job_read(struct input *input, batch_taker *take, void *context, char **warning);
/* The child's side. Returns its exit status. */
int file_job_main(char **arguments);
