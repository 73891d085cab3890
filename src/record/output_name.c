#include "record/output_name.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "query/export.h"

#define MAX_NUMBER 100000

struct expansion {
	char timestamp[32], uid[32], host[HOST_NAME_MAX + 1], pid[16], number[16], process[NAME_MAX];
	bool is_numbered;
};

static void prepare(struct expansion *values, const struct output_name *name)
{
	uint64_t uid;
	struct tm now;
	random_fill(&uid, sizeof(uid));
	snprintf(values->uid, sizeof(values->uid), "%016" PRIx64, uid);
	strftime(values->timestamp, sizeof(values->timestamp), "%Y%m%d-%H%M%S",
		 gmtime_r(&(time_t){ time(NULL) }, &now));
	gethostname(values->host, sizeof(values->host) - 1);
	snprintf(values->pid, sizeof(values->pid), "%d", name->pid);
	snprintf(values->process, sizeof(values->process), "%s", name->process_name);
}

/* `*at` is at the opening brace, and moves past the closing one. */
static struct error *expand_variable(const char **at, struct buffer *out)
{
	const char *start = *at + 1, *end = strchr(start, '}');
	if (!end)
		return error_new(ERROR_USAGE, "-o has no } after {%s: write %%q{NAME}", start);
	CLEANUP(freep) char *name = text_format("%.*s", (int)(end - start), start);
	const char *value = getenv(name);
	if (!value)
		return error_new(ERROR_USAGE,
				 "-o names the variable %s, which is not set where profiling starts: set it, or use "
				 "%%p or {UID}",
				 name);
	buffer_string(out, value);
	*at = end + 1;
	return NULL;
}

static struct error *expand_next(struct expansion *values, const char **at, struct buffer *out)
{
	const struct {
		const char *name, *value;
	} fields[] = { { "{PROCESS_NAME}", values->process },
		       { "{TIMESTAMP}", values->timestamp },
		       { "{UID}", values->uid },
		       { "%h", values->host },
		       { "%p", values->pid },
		       { "%n", values->number },
		       { "%%", "%" } };
	for (size_t i = 0; i < COUNT_OF(fields); i++) {
		if (!text_starts_with(*at, fields[i].name))
			continue;
		values->is_numbered |= fields[i].value == values->number;
		buffer_string(out, fields[i].value);
		*at += strlen(fields[i].name);
		return NULL;
	}
	if (text_starts_with(*at, "%{") || text_starts_with(*at, "%q{")) {
		*at = strchr(*at, '{');
		return expand_variable(at, out);
	}
	if (**at == '%' || **at == '{')
		return error_new(ERROR_USAGE,
				 "-o cannot expand '%s': use {PROCESS_NAME}, {TIMESTAMP}, {UID}, %%{NAME}, %%q{NAME}, "
				 "%%h, %%p, %%n or %%%%",
				 *at);
	buffer_u8(out, *(*at)++);
	return NULL;
}

/* Of Nsight's extension, if the name has one. */
static size_t foreign_extension_bytes(const char *name)
{
	return text_ends_with(name, ".nsys-rep") || text_ends_with(name, ".qdrep") ? strlen(strrchr(name, '.')) : 0;
}

static struct error *expand(struct expansion *values, const char *pattern, char **path)
{
	CLEANUP(buffer_release) struct buffer out = { 0 };
	while (*pattern)
		TRY(expand_next(values, &pattern, &out));
	out.size -= foreign_extension_bytes(buffer_text(&out));
	const char *name = buffer_text(&out);
	if (!*text_base_name(name))
		return error_new(ERROR_USAGE, "-o '%s' names no file: add one, such as report%%n", name);
	free(*path);
	*path = text_format("%s%s", name,
			    text_ends_with(name, ".klight") || export_knows_extension(name) ? "" : ".klight");
	return NULL;
}

static struct error *make_folders(const char *path)
{
	CLEANUP(freep) char *prefix = text_copy(path);
	for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (mkdir(prefix, 0777) && errno != EEXIST)
			return error_remedy(error_errno(errno, "cannot create %s", prefix),
					    "choose another place with -o");
		*slash = '/';
	}
	return NULL;
}

/* Leaves the recording closed if the file is there and has to stay. */
static struct error *try_open(const char *path, bool overwrites, struct recording *recording)
{
	if (!overwrites && !access(path, F_OK))
		return NULL;
	TRY(make_folders(path));
	TRY(recording_open(recording, path, NULL));
	if (!overwrites && !recording->is_new) {
		recording_release(recording);
	} else if (flock(recording->fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
		recording->is_new = false;
		return error_new(ERROR_UNAVAILABLE, "another profile is being written to %s: put %%p or {UID} in -o",
				 path);
	}
	return NULL;
}

struct error *output_name_open(const struct output_name *name, char **path, struct recording *recording)
{
	struct expansion values = { 0 };
	prepare(&values, name);
	for (int number = 1; recording->fd < 0 && number <= (values.is_numbered ? MAX_NUMBER : 1); number++) {
		snprintf(values.number, sizeof(values.number), "%d", number);
		TRY(expand(&values, name->pattern, path));
		TRY(try_open(*path, name->overwrites && !values.is_numbered, recording));
	}
	if (recording->fd < 0 && values.is_numbered)
		return error_new(ERROR_USAGE, "every %%n is taken, up to %s: remove some, or put {UID} in -o", *path);
	if (recording->fd < 0)
		return error_new(ERROR_USAGE, "%s exists: add --force-overwrite true, or put {UID} in -o", *path);
	if (foreign_extension_bytes(name->pattern))
		log_info("Kernlight cannot write Nsight's format, so the file is %s", *path);
	return NULL;
}
