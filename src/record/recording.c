#include "record/recording.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/quantity.h"
#include "model/batch_format.h"
#include "model/vocabulary.h"
#include "query/export.h"

#define OWN_EXTENSION ".klight"

static const struct {
	const char *name, *words;
} summed_types[RECORDING_TOTALS] = {
	{ TYPE_CPU, "on the CPU" },
	{ TYPE_OFF_CPU, "off the CPU" },
	{ TYPE_GPU, "of GPU work" },
	{ TYPE_GPU_IDLE, "of idle GPU" },
};

static struct error *unwritable(const char *path)
{
	return error_remedy(error_errno(errno, "cannot write %s", path), "choose another place with -o");
}

static struct error *open_spill(struct recording *recording)
{
	CLEANUP(freep) char *path = text_format("%s.XXXXXX" OWN_EXTENSION, recording->path);
	if ((recording->spill_fd = mkostemps(path, strlen(OWN_EXTENSION), O_CLOEXEC)) < 0)
		return unwritable(path);
	recording->spill_path = TAKE(path);
	return NULL;
}

struct error *recording_open(struct recording *recording, const char *path, const char *type)
{
	*recording = (struct recording){ .path = path, .type = type, .fd = -1, .spill_fd = -1, .losses = batch_new() };
	recording->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	recording->is_new = recording->fd >= 0;
	if (!recording->is_new && errno == EEXIST)
		recording->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	if (recording->fd < 0)
		return unwritable(path);
	return export_knows_extension(path) ? open_spill(recording) : NULL;
}

void recording_release(struct recording *recording)
{
	if (!recording->has_begun && recording->is_new)
		unlink(recording->path);
	if (!recording->has_begun && recording->spill_path)
		unlink(recording->spill_path);
	closep(&recording->fd);
	closep(&recording->spill_fd);
	free(recording->spill_path);
	batch_free(recording->losses);
	*recording = (struct recording)RECORDING_EMPTY;
}

void recording_copy_losses(struct batch *to, const struct batch *from)
{
	vec_each(loss, &from->losses)
		batch_add_loss(to, dictionary_text(&from->dictionary, loss->what),
			       dictionary_text(&from->dictionary, loss->why), loss->count);
}

static void tally(struct recording *recording, const struct batch *batch)
{
	const struct dictionary *dictionary = &batch->dictionary;
	vec_each(sample, &batch->samples) {
		const char *type = dictionary_text(dictionary, batch->types.items[sample->type].name);
		recording->cpu_samples += !strcmp(type, TYPE_CPU);
		for (size_t i = 0; i < COUNT_OF(summed_types); i++)
			if (!strcmp(type, summed_types[i].name))
				recording->totals_ns[i] += sample->value;
	}
	recording_copy_losses(recording->losses, batch);
}

struct error *recording_write(void *context, struct batch *batch)
{
	struct recording *recording = context;
	int fd = recording->spill_path ? recording->spill_fd : recording->fd;
	const char *path = recording->spill_path ?: recording->path;
	/* A pipe or a device cannot be truncated, and need not be. */
	bool is_first = !recording->has_begun;
	if (is_first && ftruncate(fd, 0) && errno != EINVAL)
		return unwritable(path);
	recording->has_begun = true;
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	TRY(batch_encode(batch, &bytes));
	struct error *error = file_write_all(fd, bytes.bytes, bytes.size, path);
	if (error && is_first)
		return error_remedy(error, "make room, or choose another place with -o");
	if (error)
		return error_remedy(error,
				    "what was written before still opens; make room, or choose another place with -o");
	tally(recording, batch);
	return NULL;
}

static void log_summary(const struct recording *recording)
{
	CLEANUP(buffer_release) struct buffer line = { 0 };
	buffer_printf(&line, "wrote %s: %" PRIu64 " CPU samples", recording->path, recording->cpu_samples);
	for (size_t i = 0; i < COUNT_OF(summed_types); i++)
		if (recording->totals_ns[i])
			buffer_printf(&line, ", %s %s", quantity_of(recording->totals_ns[i], UNIT_NANOSECONDS).text,
				      summed_types[i].words);
	if (!recording->spill_path)
		buffer_printf(&line, "; see it with 'kernlight view %s'", recording->path);
	log_info("%s", buffer_text(&line));
}

void recording_log_losses(const struct batch *batch)
{
	const struct dictionary *dictionary = &batch->dictionary;
	vec_each(loss, &batch->losses)
		log_warning("%" PRIu64 " %s: %s", loss->count, dictionary_text(dictionary, loss->what),
			    dictionary_text(dictionary, loss->why));
}

static struct error *convert(struct recording *recording)
{
	struct error *error = export_file(recording->spill_path, recording->type, recording->path);
	if (!error) {
		unlink(recording->spill_path);
		return NULL;
	}
	if (recording->is_new)
		unlink(recording->path);
	/* The flags were sound, and the run did not give what they asked for. */
	if (error->kind == ERROR_USAGE)
		error->kind = ERROR_NOT_FOUND;
	return error_remedy(error_wrap(error, "cannot make %s", recording->path), "the recording is kept in %s",
			    recording->spill_path);
}

struct error *recording_finish(struct recording *recording)
{
	struct error *error = NULL;
	if (recording->spill_path)
		error = convert(recording);
	else if (close(take_fd(&recording->fd)))
		error = unwritable(recording->path);
	if (!error)
		log_summary(recording);
	/* After an error too: a loss is the likely reason why there was nothing to convert. */
	recording_log_losses(recording->losses);
	return error;
}
