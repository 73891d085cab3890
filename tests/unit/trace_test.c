/* The trace readers and the spans of a batch, on damaged input. Most of its worth is under the sanitizers. */
#include <sqlite3.h>
#include <sys/mman.h>
#include <zstd.h>

#include "base/file.h"
#include "base/text.h"
#include "formats/any_file.h"
#include "formats/format.h"
#include "formats/kineto_event.h"
#include "model/batch_format.h"
#include "query/file_source.h"
#include "unit.h"

/* With ' for ". */
static const char kineto[] =
	"{'distributedInfo':{'rank':3},'deviceProperties':[{'id':0,'name':'H100'}],'traceEvents':["
	"{'ph':'X','cat':'python_function','name':'a.py(3): f','pid':9,'tid':9,'ts':1,'dur':12},"
	"{'ph':'X','cat':'cpu_op','name':'mm','pid':9,'tid':9,'ts':10,'dur':9,'args':{'Sequence number':4}},"
	"{'ph':'X','cat':'cpu_op','name':'MmBackward','pid':9,'tid':8,'ts':30,'dur':20,"
	"'args':{'Sequence number':4,'Fwd thread id':1}},"
	"{'ph':'s','cat':'fwdbwd','id':1,'pid':9,'tid':9,'ts':10},{'ph':'f','cat':'fwdbwd','id':1,'pid':9,'tid':8,'ts':"
	"30},"
	"{'ph':'X','cat':'cuda_runtime','name':'cudaLaunchKernel','pid':9,'tid':9,'ts':11,'dur':2,'args':{'correlation'"
	":1}},"
	"{'ph':'X','cat':'cuda_runtime','name':'cudaMemcpy','pid':9,'tid':8,'ts':31,'dur':9,'args':{'correlation':2}},"
	"{'ph':'X','cat':'kernel','name':'void n::reduce_kernel<1, s<f> >(i)','pid':0,'tid':7,'ts':14.5,'dur':3e0,"
	"'args':{'correlation':1,'device':0}},"
	"{'ph':'X','cat':'gpu_memcpy','name':'Memcpy DtoH (Pinned)','pid':0,'tid':7,'ts':35,'dur':1,"
	"'args':{'correlation':2,'bytes':64}},"
	"{'ph':'M','name':'thread_name','pid':9,'tid':9,'args':{'name':'thread 9 "
	"(main)'}}],'baseTimeNanoseconds':1000000}";

static const char nsight[] =
	"PRAGMA page_size = 512; CREATE TABLE StringIds(id INTEGER PRIMARY KEY, value);"
	"INSERT INTO StringIds VALUES (1, 'gemm'), (2, 'cudaLaunchKernel_v7000');"
	"CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL(start, end, deviceId, streamId, correlationId, globalPid, "
	"demangledName);"
	"INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (50, 60, 0, 7, 1, 1 << 24, 1), (90, 99, 0, 7, 2, 1 << 24, 1);"
	"CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME(start, end, globalTid, correlationId, nameId);"
	"INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (10, 20, 1 << 24 | 1, 1, 2), (70, 80, 1 << 24 | 1, 2, 2);"
	"CREATE TABLE NVTX_EVENTS(start, end, globalTid, text);"
	"INSERT INTO NVTX_EVENTS VALUES (5, 25, 1 << 24 | 1, 'mm, seq = 1'), (65, 85, 1 << 24 | 1, 'MmBackward0, seq = "
	"1');";

static struct error *keep_batch(void *kept, struct batch *batch, bool is_trace)
{
	*(struct batch **)kept = batch;
	return NULL;
}

/* NULL if it is refused. */
static struct batch *read_bytes(const void *bytes, size_t size)
{
	CLEANUP(closep) int fd = memfd_create("trace", 0);
	CLEANUP(freep) char *path = text_format("/proc/self/fd/%d", fd), *warning = NULL;
	assert_ok(file_write_all(fd, bytes, size, path));
	struct batch *batch = NULL;
	CLEANUP(error_freep) struct error *error = any_file_read(path, true, keep_batch, &batch, &warning);
	assert_true(error ? strstr(error->message, path) && !batch : batch != NULL);
	return batch;
}

static struct batch *read_kineto(struct buffer *text)
{
	buffer_string(text, kineto);
	for (size_t i = 0; i < text->size; i++)
		text->bytes[i] = kineto[i] == '\'' ? '"' : kineto[i];
	return read_bytes(text->bytes, text->size);
}

static void assert_survives_storage(const struct batch *batch)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	CLEANUP(batch_freep) struct batch *copy = NULL;
	assert_ok(batch_encode(batch, &bytes));
	assert_ok(batch_decode(bytes.bytes, bytes.size, &copy));
	assert_int_equal(copy->spans.count, batch->spans.count);
	for (size_t i = 0; i < copy->spans.count; i++)
		assert_memory_equal(&copy->spans.items[i], &batch->spans.items[i], sizeof(struct span));
	assert_true(perfetto_write(copy, &bytes));
}

/* Besides single bytes, it writes numbers at the ends of their range. */
static void mutate(const struct buffer *whole, struct buffer *changed, unsigned *seed, bool may_grow)
{
	static const char *const inserts[] = {
		"9", "-", "e9", "e15", "4611686018427387", "9223372036854775807", ".0004"
	};
	changed->size = 0;
	for (size_t i = 0; i < whole->size; i++) {
		bool is_hit = rand_r(seed) % whole->size < 2,
		     is_digit = whole->bytes[i] >= '0' && whole->bytes[i] <= '9';
		buffer_u8(changed, is_hit ? rand_r(seed) : whole->bytes[i]);
		if (may_grow && is_digit && !(rand_r(seed) % 30))
			buffer_string(changed, inserts[rand_r(seed) % COUNT_OF(inserts)]);
	}
}

static void assert_mutants_are_read_or_refused(const struct buffer *whole, bool may_grow)
{
	CLEANUP(buffer_release) struct buffer changed = { 0 };
	unsigned seed = 1, read = 0, rounds = 1500;
	for (unsigned round = 0; round < rounds; round++) {
		mutate(whole, &changed, &seed, may_grow);
		CLEANUP(batch_freep) struct batch *batch = read_bytes(changed.bytes, changed.size);
		if (batch)
			assert_survives_storage(batch);
		read += batch != NULL;
	}
	assert_in_range(read, rounds / 20, rounds - rounds / 20);
}

static void a_mutated_pytorch_trace_is_read_or_refused(void **state)
{
	CLEANUP(buffer_release) struct buffer text = { 0 };
	CLEANUP(batch_freep) struct batch *batch = read_kineto(&text);
	assert_int_equal(batch->spans.count, 10); /* 3 of them gaps */
	assert_mutants_are_read_or_refused(&text, true);
	for (size_t size = 0; size < text.size; size++)
		assert_null(read_bytes(text.bytes, size));
}

static void a_mutated_nsight_export_is_read_or_refused(void **state)
{
	sqlite3 *database;
	sqlite3_int64 size;
	assert_false(sqlite3_open(":memory:", &database) || sqlite3_exec(database, nsight, NULL, NULL, NULL));
	uint8_t *bytes = sqlite3_serialize(database, "main", &size, 0);
	CLEANUP(batch_freep) struct batch *batch = read_bytes(bytes, size);
	assert_int_equal(batch->spans.count, 10); /* 4 of them gaps */
	assert_mutants_are_read_or_refused(&(struct buffer){ bytes, size }, false);
	sqlite3_free(bytes);
	sqlite3_close(database);
}

static bool accepts_all(void *context, const struct dictionary *dictionary, uint32_t labels, bool is_origin)
{
	return true;
}

static void a_source_at_its_limit_keeps_the_longest_spans_and_says_so(void **state)
{
	CLEANUP(batch_freep) struct batch *batch = batch_new();
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	for (int64_t i = 0; i < 100; i++)
		vec_push(&batch->spans, (struct span){ i, i + i * 37 % 100 });
	assert_ok(batch_encode(batch, &bytes));
	CLEANUP(input_freep) struct input *input = input_over("spans", bytes.bytes, bytes.size);
	CLEANUP(source_freep) struct source *source = file_source_new((struct file_limits){ .spans = 20 });
	assert_ok(file_source_add_input(source, input, "spans"));
	CLEANUP(batch_freep) struct batch *kept = batch_new();
	source->calls->read_spans(source, &(struct scan){ .to_ns = INT64_MAX, .accepts = accepts_all }, kept);
	assert_in_range(kept->spans.count, 15, 20);
	vec_each(span, &kept->spans)
		assert_true(span->end_ns - span->start_ns >= 100 - (int64_t)kept->spans.count);
	CLEANUP(summary_release) struct summary summary = { 0 };
	assert_ok(source->calls->summarize(source, &summary));
	assert_int_equal(strtoul(strstr(summary.warnings.items[0], "lacks ") + 6, NULL, 10), 100 - kept->spans.count);
}

/* The checksum is made right, as a hostile sender would. */
static void forged_spans_are_refused_or_in_range(void **state)
{
	CLEANUP(buffer_release) struct buffer text = { 0 }, bytes = { 0 };
	CLEANUP(batch_freep) struct batch *batch = read_kineto(&text);
	assert_ok(batch_encode(batch, &bytes));
	uint8_t body[4096];
	struct {
		struct batch_header header;
		uint8_t packed[4096];
	} forged;
	memcpy(&forged.header, bytes.bytes, sizeof(forged.header));
	size_t size =
		ZSTD_decompress(body, sizeof(body), bytes.bytes + sizeof(forged.header), forged.header.packed_bytes);
	unsigned seed = 1, refused = 0, rounds = 3000;
	for (unsigned round = 0; round < rounds; round++) {
		uint8_t *byte = &body[size - 1 - rand_r(&seed) % 80], before = *byte;
		*byte = rand_r(&seed);
		forged.header.packed_bytes = ZSTD_compress(forged.packed, sizeof(forged.packed), body, size, 1);
		forged.header.checksum = batch_checksum(&forged.header, forged.packed);
		*byte = before;
		CLEANUP(batch_freep)
		struct batch *copy = read_bytes(&forged, sizeof(forged.header) + forged.header.packed_bytes);
		if (copy)
			assert_survives_storage(copy);
		refused += !copy;
	}
	assert_in_range(refused, rounds / 20, rounds - rounds / 20);
}

static void microseconds_become_exact_nanoseconds(void **state)
{
	static const struct {
		const char *text;
		int64_t nanoseconds;
	} cases[] = {
		{ "1695835542514261.007", 1695835542514261007 },
		{ "1.6958355425142612e+15", 1695835542514261200 },
		{ "12", 12000 },
		{ "0.5", 500 },
		{ "2.0004999", 2000 },
		{ "2.0005", 2001 },
		{ "-3.25", -3250 },
		{ "25E-3", 25 },
		{ "6e-4", 1 },
		{ "6e-5", 0 },
		{ "0e999999", 0 },
	};
	int64_t value;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_true(kineto_number(cases[i].text, 3, &value));
		assert_int_equal(value, cases[i].nanoseconds);
	}
	static const char *const wrong[] = { "", "-", "1e", "1e16", "12 us", "1,5", "stream 7" };
	for (size_t i = 0; i < COUNT_OF(wrong); i++)
		assert_false(kineto_number(wrong[i], 3, &value));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_mutated_pytorch_trace_is_read_or_refused),
		cmocka_unit_test(a_mutated_nsight_export_is_read_or_refused),
		cmocka_unit_test(a_source_at_its_limit_keeps_the_longest_spans_and_says_so),
		cmocka_unit_test(forged_spans_are_refused_or_in_range),
		cmocka_unit_test(microseconds_become_exact_nanoseconds),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
