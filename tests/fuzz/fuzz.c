#include "fuzz.h"

#include <string.h>
#include <sys/mman.h>

bool fuzz_is_thorough;

fuzz_target *fuzz_find(const char *name)
{
#define FUZZ_MATCH(target)          \
	if (!strcmp(name, #target)) \
		return fuzz_##target;
	FUZZ_TARGETS(FUZZ_MATCH)
	fuzz_fail("there is no fuzz target '%s'", name);
}

bool fuzz_wants(struct bytes input, size_t use, size_t uses)
{
	return fuzz_is_thorough || input.size % uses == use;
}

void fuzz_fail(const char *format, ...)
{
	CLEANUP(buffer_release) struct buffer message = { 0 };
	va_list arguments;
	va_start(arguments, format);
	buffer_vprintf(&message, format, arguments);
	va_end(arguments);
	fprintf(stderr, "FAILED: %s\n", buffer_text(&message));
	abort();
}

void fuzz_require_ok(struct error *error, const char *call)
{
	if (error)
		fuzz_fail("%s: %s", call, error->message);
}

bool fuzz_accepts(struct error *error)
{
	if (!error)
		return true;
	REQUIRE(*error->message);
	error_free(error);
	return false;
}

void fuzz_choose(struct bytes input, fuzz_target *const *targets, size_t count)
{
	if (input.size && *input.start < count)
		targets[*input.start]((struct bytes){ input.start + 1, input.size - 1 });
}

struct bytes fuzz_piece(struct cursor *in)
{
	size_t size = cursor_u16(in);
	size = MIN(size, cursor_left(in));
	return (struct bytes){ cursor_take(in, size), size };
}

char *fuzz_text(struct bytes input)
{
	return strndup((const char *)input.start, input.size);
}

int fuzz_file(struct bytes input, uint64_t offset)
{
	int fd = memfd_create("input", MFD_CLOEXEC);
	REQUIRE(fd >= 0 && pwrite(fd, input.start, input.size, offset) == (ssize_t)input.size);
	return fd;
}

void fuzz_require_json(json_t *reply)
{
	/* jansson gives NULL for a whole value if one text in it is not UTF-8, or one number is not finite. */
	REQUIRE(reply && json_dumpb(reply, NULL, 0, JSON_COMPACT));
	json_decref(reply);
}
