#include "agent/symbol_sender.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>
#include <zstd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "symbols/scratch_file.h"
#include "symbols/strip.h"

/* The most that nginx passes on unless it is told otherwise. */
#define PART_BYTES (1u << 20)
#define OFFER_TIMEOUT_NS (10 * SECOND_NS)
#define PART_TIMEOUT_NS (30 * SECOND_NS)
#define REPLY_MAX_BYTES (64u << 10)
#define PACKED_PIECE_BYTES (128u << 10)
/* A file is sent once in a fleet, by a node that has other work. Level 1 takes half as long again to save a sixth. */
#define COMPRESSION_LEVEL (-1)

struct symbol_sender symbol_sender_for(const struct debug_file *file)
{
	struct symbol_sender sender = { .fd = -1 };
	sender.offer.quality = file->quality;
	sender.offer.size_bytes = debug_file_kept_bytes(file);
	memcpy(sender.offer.build_id, file->build_id, sizeof(file->build_id));
	uint64_t id[2];
	random_fill(id, sizeof(id));
	snprintf(sender.offer.upload, sizeof(sender.offer.upload), "%016" PRIx64 "%016" PRIx64, id[0], id[1]);
	return sender;
}

void symbol_sender_release(struct symbol_sender *sender)
{
	closep(&sender->fd);
}

static bool read_verdict(const json_t *reply, struct verdict *verdict)
{
	const char *state = json_string_value(json_object_get(reply, "state")) ?: "";
	*verdict = (struct verdict){ .received_bytes = json_integer_value(json_object_get(reply, "received_bytes")) };
	snprintf(verdict->problem, sizeof(verdict->problem), "%s",
		 json_string_value(json_object_get(reply, "problem")) ?: "");
	while (verdict->state < VERDICT_STATE_COUNT && strcmp(state, verdict_state_name(verdict->state)))
		verdict->state++;
	return verdict->state < VERDICT_STATE_COUNT &&
	       symbol_quality_parse(json_string_value(json_object_get(reply, "quality")), &verdict->quality);
}

static struct error *post(struct http_client *client, struct transfer_request request, json_t **reply)
{
	CLEANUP(buffer_release) struct buffer text = { 0 };
	request.method = "POST";
	request.reply_max_bytes = REPLY_MAX_BYTES;
	TRY(http_client_request(client, &request, &text));
	*reply = json_loads(buffer_text(&text), 0, NULL);
	return NULL;
}

struct error *symbol_sender_offer(struct symbol_sender *sender, struct http_client *client, struct verdict *verdict)
{
	const struct offer *offer = &sender->offer;
	CLEANUP(freep)
	char *path = text_format(OFFERS_PATH "?build_id=%s&upload=%s&quality=%s&size=%" PRIu64 "%s", offer->build_id,
				 offer->upload, symbol_quality_name(offer->quality), offer->size_bytes,
				 offer->insists ? "&insist=true" : "");
	json_auto_t *reply = NULL;
	TRY(post(client, (struct transfer_request){ .path = path, .body = "", .timeout_ns = OFFER_TIMEOUT_NS },
		 &reply));
	if (!read_verdict(reply, verdict) ||
	    (verdict->received_bytes && verdict->received_bytes >= sender->total_bytes))
		return error_new(ERROR_UNAVAILABLE, "the answer to an offer of symbols makes no sense: check --server");
	sender->sent_bytes = verdict->received_bytes;
	return NULL;
}

struct packer {
	struct symbol_sender *sender;
	const struct pack_options *options;
	ZSTD_CCtx *zstd;
	uint8_t piece[PACKED_PIECE_BYTES];
};

static struct error *compress(struct packer *packer, ZSTD_inBuffer in, ZSTD_EndDirective mode)
{
	const struct pack_options *options = packer->options;
	if (options->is_cancelled && *options->is_cancelled)
		return error_new(ERROR_UNAVAILABLE, "the agent is stopping");
	for (size_t left = 1; mode == ZSTD_e_end ? left : in.pos < in.size;) {
		ZSTD_outBuffer out = { packer->piece, sizeof(packer->piece) };
		left = ZSTD_compressStream2(packer->zstd, &out, &in, mode);
		if (ZSTD_isError(left))
			return error_new(ERROR_SYSTEM, "cannot compress it: %s", ZSTD_getErrorName(left));
		if ((packer->sender->total_bytes += out.pos) > options->max_bytes)
			return error_new(ERROR_LIMIT,
					 "its copy is over the %" PRIu64 " MiB that it may take in %s: give a "
					 "--debuginfo-temp-dir with more room",
					 options->max_bytes >> 20, options->temp_dir);
		TRY(file_write_all(packer->sender->fd, out.dst, out.pos, options->temp_dir));
	}
	return NULL;
}

static struct error *pack_bytes(void *packer, const void *bytes, size_t size)
{
	return compress(packer, (ZSTD_inBuffer){ bytes, size }, ZSTD_e_continue);
}

struct error *symbol_sender_pack(struct symbol_sender *sender, const struct debug_file *file,
				 const struct pack_options *options)
{
	if (options->sends_whole && file->size > DEBUG_FILE_MAX_BYTES)
		return error_new(ERROR_LIMIT, "it is over the limit of %" PRIu64 " GiB: use --debuginfo-strip",
				 DEBUG_FILE_MAX_BYTES >> 30);
	struct error *error = scratch_file_open(options->temp_dir, &sender->fd);
	if (error)
		return error_remedy(error, "give a --debuginfo-temp-dir that can be written to");
	CLEANUP(freep) struct packer *packer = NEW(struct packer);
	packer->sender = sender;
	packer->options = options;
	packer->zstd = ZSTD_createCCtx();
	if (!packer->zstd)
		return error_new(ERROR_SYSTEM, "there is no memory to compress it in");
	ZSTD_CCtx_setParameter(packer->zstd, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	ZSTD_CCtx_setParameter(packer->zstd, ZSTD_c_checksumFlag, 1);
	struct byte_sink sink = { pack_bytes, packer };
	error = options->sends_whole ? section_copy(file->fd, 0, file->size, sink) : strip_write(file, false, sink);
	error = error ?: compress(packer, (ZSTD_inBuffer){ 0 }, ZSTD_e_end);
	ZSTD_freeCCtx(packer->zstd);
	return error;
}

struct error *symbol_sender_send_part(struct symbol_sender *sender, struct http_client *client)
{
	size_t size = MIN(sender->total_bytes - sender->sent_bytes, PART_BYTES);
	CLEANUP(freep) uint8_t *part = memory_resize(NULL, size, 1);
	if (!file_read_at(sender->fd, part, size, sender->sent_bytes))
		return error_new(ERROR_SYSTEM, "its copy cannot be read back: check the disk of --debuginfo-temp-dir");
	char digest[PART_DIGEST_TEXT_BYTES];
	part_digest(part, size, digest);
	CLEANUP(freep)
	char *path = text_format(PARTS_PATH "?upload=%s&offset=%" PRIu64 "&total=%" PRIu64 "&sha256=%s",
				 sender->offer.upload, sender->sent_bytes, sender->total_bytes, digest);
	json_auto_t *reply = NULL;
	TRY(post(client,
		 (struct transfer_request){ .path = path, .body = part, .size = size, .timeout_ns = PART_TIMEOUT_NS },
		 &reply));
	sender->sent_bytes += size;
	return NULL;
}
