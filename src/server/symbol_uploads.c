#include "server/symbol_uploads.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "base/thread.h"
#include "formats/prometheus.h"
#include "symbols/scratch_file.h"

#define MAX_CLAIMS 128
#define MAX_REFUSALS 1024
#define BAD_FILE_REFUSAL_NS (86400 * SECOND_NS)
#define OWN_FAILURE_REFUSAL_NS (300 * SECOND_NS)
/* Of the free disk, for all uploads together. */
#define DISK_SHARE 4

enum claim_stage {
	CLAIM_OPEN,    /* the only stage at which it can lapse */
	CLAIM_WRITING, /* a part, without the mutex */
	CLAIM_WHOLE,
};

struct claim {
	char *project;
	struct offer offer;
	enum claim_stage stage;
	int fd;
	uint64_t total_bytes, received_bytes;
	int64_t heard_ns;
};

/* So that a fleet does not send a bad file again and again. */
struct refusal {
	uint64_t file_hash;
	int64_t until_ns;
	char upload[UPLOAD_ID_TEXT_BYTES];
	char problem[VERDICT_PROBLEM_BYTES];
};

struct symbol_uploads {
	struct symbol_library *library;
	const char *scratch_folder;
	int64_t claim_ns;
	uint64_t seed;
	pthread_t thread;
	bool has_thread;
	struct upload_counts counts;
	pthread_mutex_t mutex; /* guards all that follows */
	pthread_cond_t changed;
	bool is_stopping;
	VEC(struct claim *) claims;
	VEC(struct refusal) refusals; /* once full, a ring that `refused` goes round */
};

static void claim_free(struct claim *claim)
{
	closep(&claim->fd);
	free(claim->project);
	free(claim);
}

static void remove_claim(struct symbol_uploads *uploads, struct claim *claim)
{
	for (size_t i = 0; i < uploads->claims.count; i++)
		if (uploads->claims.items[i] == claim)
			uploads->claims.items[i] = uploads->claims.items[--uploads->claims.count];
	claim_free(claim);
}

static void remove_lapsed(struct symbol_uploads *uploads)
{
	int64_t now_ns = clock_monotonic_ns();
	for (size_t i = uploads->claims.count; i--;) {
		struct claim *claim = uploads->claims.items[i];
		if (claim->stage == CLAIM_OPEN && now_ns - claim->heard_ns > uploads->claim_ns) {
			uploads->counts.lapsed++;
			remove_claim(uploads, claim);
		}
	}
}

static struct claim *find_claim(const struct symbol_uploads *uploads, const char *project, const char *upload)
{
	vec_each(claim, &uploads->claims)
		if (!strcmp((*claim)->offer.upload, upload) && !strcmp((*claim)->project, project))
			return *claim;
	return NULL;
}

static uint64_t file_hash(const struct symbol_uploads *uploads, const char *project, const struct offer *offer)
{
	return symbol_key_hash((struct symbol_key){ project, offer->build_id },
			       uploads->seed + offer->size_bytes * QUALITY_COUNT + offer->quality);
}

int64_t symbol_upload_refusal_ns(const struct error *error)
{
	return error->kind == ERROR_CORRUPT ? BAD_FILE_REFUSAL_NS : OWN_FAILURE_REFUSAL_NS;
}

static void refuse(struct symbol_uploads *uploads, const struct claim *claim, const struct error *error)
{
	struct refusal refusal = { file_hash(uploads, claim->project, &claim->offer), clock_monotonic_ns() };
	refusal.until_ns += symbol_upload_refusal_ns(error);
	memcpy(refusal.upload, claim->offer.upload, sizeof(refusal.upload));
	snprintf(refusal.problem, sizeof(refusal.problem), "%s", error->message);
	size_t place = uploads->counts.refused++ % MAX_REFUSALS;
	if (place == uploads->refusals.count)
		vec_push(&uploads->refusals, refusal);
	uploads->refusals.items[place] = refusal;
}

static const struct refusal *find_refusal(const struct symbol_uploads *uploads, const char *project,
					  const struct offer *offer)
{
	uint64_t hash = file_hash(uploads, project, offer);
	int64_t now_ns = clock_monotonic_ns();
	vec_each(refusal, &uploads->refusals)
		if (refusal->file_hash == hash && now_ns < refusal->until_ns &&
		    (!offer->insists || !strcmp(refusal->upload, offer->upload)))
			return refusal;
	return NULL;
}

struct error *symbol_upload_index(struct symbol_library *library, const char *project, const struct offer *offer,
				  int fd)
{
	struct symbol_key key = { project, offer->build_id };
	struct error *error = symbol_library_add(library, key, fd);
	enum symbol_quality kept = symbol_library_quality(library, key);
	if (!error && !kept)
		error = error_new(ERROR_LIMIT,
				  "other projects' symbols leave it no room: raise --symbols-retention-size");
	if (!error && kept < offer->quality)
		error = error_new(ERROR_CORRUPT,
				  "its DWARF gives no function a line: build it with -g, and do not strip it");
	if (error)
		log_warning("cannot use the upload for build id %s in project %s: %s", key.build_id, key.project,
			    error->message);
	return error;
}

/* The one that has waited longest. NULL once stopping. */
static struct claim *wait_for_whole(struct symbol_uploads *uploads)
{
	for (; !uploads->is_stopping; pthread_cond_wait(&uploads->changed, &uploads->mutex)) {
		struct claim *oldest = NULL;
		vec_each(claim, &uploads->claims)
			if ((*claim)->stage == CLAIM_WHOLE && (!oldest || (*claim)->heard_ns < oldest->heard_ns))
				oldest = *claim;
		if (oldest)
			return oldest;
	}
	return NULL;
}

static void *index_claims(void *context)
{
	struct symbol_uploads *uploads = context;
	pthread_mutex_lock(&uploads->mutex);
	for (struct claim *claim; (claim = wait_for_whole(uploads));) {
		pthread_mutex_unlock(&uploads->mutex);
		CLEANUP(error_freep)
		struct error *error = symbol_upload_index(uploads->library, claim->project, &claim->offer, claim->fd);
		closep(&claim->fd);
		pthread_mutex_lock(&uploads->mutex);
		if (error)
			refuse(uploads, claim, error);
		uploads->counts.indexed += !error;
		remove_claim(uploads, claim);
	}
	pthread_mutex_unlock(&uploads->mutex);
	return NULL;
}

struct error *symbol_uploads_new(struct symbol_library *library, const char *scratch_folder,
				 const struct symbol_server_options *options, struct symbol_uploads **result)
{
	CLEANUP(symbol_uploads_freep) struct symbol_uploads *uploads = NEW(struct symbol_uploads);
	*uploads = (struct symbol_uploads){ library, scratch_folder, options->claim_ns ?: UPLOADS_DEFAULT_CLAIM_NS,
					    .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };
	random_fill(&uploads->seed, sizeof(uploads->seed));
	TRY(thread_start("kernlight-syms", index_claims, uploads, &uploads->thread));
	uploads->has_thread = true;
	*result = TAKE(uploads);
	return NULL;
}

void symbol_uploads_free(struct symbol_uploads *uploads)
{
	if (!uploads)
		return;
	pthread_mutex_lock(&uploads->mutex);
	uploads->is_stopping = true;
	pthread_cond_signal(&uploads->changed);
	pthread_mutex_unlock(&uploads->mutex);
	if (uploads->has_thread)
		pthread_join(uploads->thread, NULL);
	vec_each(claim, &uploads->claims)
		claim_free(*claim);
	vec_release(&uploads->claims);
	vec_release(&uploads->refusals);
	free(uploads);
}

static bool must_wait(const struct symbol_uploads *uploads, const char *project, const struct offer *offer)
{
	size_t project_claims = 0;
	vec_each(claim, &uploads->claims) {
		const struct offer *other = &(*claim)->offer;
		if (strcmp((*claim)->project, project))
			continue;
		project_claims++;
		if (!offer->insists && other->quality >= offer->quality && !strcmp(other->build_id, offer->build_id))
			return true;
	}
	return project_claims >= UPLOADS_MAX_PROJECT_CLAIMS || uploads->claims.count >= MAX_CLAIMS;
}

/* Asking does not renew a claim: one who can ask but cannot send must not keep the others out. */
static enum verdict_state judge(struct symbol_uploads *uploads, const char *project, const struct offer *offer,
				struct verdict *verdict)
{
	struct claim *own = find_claim(uploads, project, offer->upload);
	if (own && own->stage == CLAIM_WHOLE)
		return VERDICT_INDEXING;
	if (offer->quality <= verdict->quality)
		return VERDICT_UNWANTED;
	if (own) {
		verdict->received_bytes = own->received_bytes;
		return VERDICT_WANTED;
	}
	const struct refusal *refusal = find_refusal(uploads, project, offer);
	if (refusal) {
		memcpy(verdict->problem, refusal->problem, sizeof(verdict->problem));
		return VERDICT_REFUSED;
	}
	if (must_wait(uploads, project, offer))
		return VERDICT_BUSY;
	struct claim claim = { text_copy(project), *offer, .fd = -1, .heard_ns = clock_monotonic_ns() };
	vec_push(&uploads->claims, memory_copy(&claim, sizeof(claim)));
	return VERDICT_WANTED;
}

struct verdict symbol_uploads_offer(struct symbol_uploads *uploads, const char *project, const struct offer *offer)
{
	pthread_mutex_lock(&uploads->mutex);
	remove_lapsed(uploads);
	/* Under the mutex, or a claim could end between this and the look at the claims. */
	struct verdict verdict = { .quality = symbol_library_quality(uploads->library,
								     (struct symbol_key){ project, offer->build_id }) };
	verdict.state = judge(uploads, project, offer, &verdict);
	pthread_mutex_unlock(&uploads->mutex);
	return verdict;
}

struct error *symbol_part_unclaimed(const struct symbol_part *part)
{
	return error_new(ERROR_NOT_FOUND, "upload %s has no claim, or it has lapsed: offer the file again",
			 part->upload);
}

struct error *symbol_part_check_place(const struct symbol_part *part, uint64_t total_bytes, uint64_t received_bytes)
{
	if (total_bytes && total_bytes != part->total_bytes)
		return error_new(ERROR_USAGE, "'total' was %" PRIu64 " before: give the same for every part",
				 total_bytes);
	if (part->offset != received_bytes && part->offset + part->size > received_bytes)
		return error_new(ERROR_USAGE, "this part is out of order: go on from offset %" PRIu64, received_bytes);
	return NULL;
}

static struct error *check_part(const struct symbol_uploads *uploads, const struct claim *claim,
				const struct symbol_part *part, uint64_t free_bytes)
{
	if (!claim)
		return symbol_part_unclaimed(part);
	if (claim->stage == CLAIM_WRITING)
		return error_new(ERROR_UNAVAILABLE, "a part of this upload is being written: send one at a time");
	TRY(symbol_part_check_place(part, claim->total_bytes, claim->received_bytes));
	uint64_t promised_bytes = part->total_bytes;
	vec_each(other, &uploads->claims)
		promised_bytes += (*other)->total_bytes;
	if (!claim->total_bytes && promised_bytes > free_bytes / DISK_SHARE)
		return error_new(
			ERROR_UNAVAILABLE,
			"uploads would take over a quarter of the server's free disk: wait, or make room there");
	return NULL;
}

static struct error *write_part(const char *folder, struct claim *claim, const struct symbol_part *part)
{
	if (claim->fd < 0)
		TRY(scratch_file_open(folder, &claim->fd));
	if (lseek(claim->fd, part->offset, SEEK_SET) < 0)
		return error_errno(errno, "cannot write an upload");
	return file_write_all(claim->fd, part->bytes, part->size, "an upload");
}

struct error *symbol_uploads_receive(struct symbol_uploads *uploads, const char *project,
				     const struct symbol_part *part, uint64_t *received_bytes)
{
	uint64_t free_bytes = scratch_free_bytes(uploads->scratch_folder);
	pthread_mutex_lock(&uploads->mutex);
	remove_lapsed(uploads);
	struct claim *claim = find_claim(uploads, project, part->upload);
	struct error *error = check_part(uploads, claim, part, free_bytes);
	if (!error && part->offset == claim->received_bytes) {
		claim->stage = CLAIM_WRITING;
		claim->total_bytes = part->total_bytes;
		pthread_mutex_unlock(&uploads->mutex);
		error = write_part(uploads->scratch_folder, claim, part);
		pthread_mutex_lock(&uploads->mutex);
		claim->received_bytes += error ? 0 : part->size;
		uploads->counts.received_bytes += error ? 0 : part->size;
		claim->heard_ns = clock_monotonic_ns();
		claim->stage = claim->received_bytes == claim->total_bytes ? CLAIM_WHOLE : CLAIM_OPEN;
		pthread_cond_signal(&uploads->changed);
	}
	*received_bytes = claim ? claim->received_bytes : 0;
	pthread_mutex_unlock(&uploads->mutex);
	return error;
}

void symbol_uploads_tend(struct symbol_uploads *uploads)
{
	pthread_mutex_lock(&uploads->mutex);
	remove_lapsed(uploads);
	pthread_mutex_unlock(&uploads->mutex);
}

void symbol_uploads_write_metrics(struct symbol_uploads *uploads, struct buffer *out)
{
	upload_counts_write_metrics(&uploads->counts, out);
}

void upload_counts_write_metrics(const struct upload_counts *counts, struct buffer *out)
{
	const char *name = "kernlight_server_symbol_uploads_total";
	prometheus_open(out, name, "Claims to upload symbols, by how they ended.");
	prometheus_value(out, name, (const char *[]){ "result", "indexed", NULL }, counts->indexed);
	prometheus_value(out, name, (const char *[]){ "result", "refused", NULL }, counts->refused);
	prometheus_value(out, name, (const char *[]){ "result", "lapsed", NULL }, counts->lapsed);
	prometheus_plain(out, "kernlight_server_symbol_received_bytes_total", "Bytes of symbols uploaded.",
			 counts->received_bytes);
}
