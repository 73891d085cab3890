/* Replays each input that once made a fuzz target fail: tests/fuzz/found/TARGET/NAME. */
#include <glob.h>

#include "../fuzz/fuzz.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "unit.h"

static void replay(void **state)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	CLEANUP(freep) char *folder = text_copy(*state);
	*strrchr(folder, '/') = 0;
	assert_ok(file_read_all(*state, 1 << 20, &bytes));
	/* A copy with no room to spare, so that a sanitizer sees a read past its end. */
	CLEANUP(freep) uint8_t *input = memory_copy(bytes.bytes, bytes.size);
	fuzz_find(text_base_name(folder))((struct bytes){ input, bytes.size });
}

int main(void)
{
	CLEANUP(globfree) glob_t found = { 0 };
	if (glob(FOUND_FOLDER "/*/*", 0, NULL, &found))
		return 1;
	CLEANUP(freep) struct CMUnitTest *tests = memory_new(found.gl_pathc, sizeof(*tests));
	for (size_t i = 0; i < found.gl_pathc; i++)
		tests[i] = (struct CMUnitTest){ found.gl_pathv[i] + sizeof(FOUND_FOLDER), replay,
						.initial_state = found.gl_pathv[i] };
	fuzz_is_thorough = true;
	log_set_level("error");
	return _cmocka_run_group_tests("found", tests, found.gl_pathc, NULL, NULL);
}
