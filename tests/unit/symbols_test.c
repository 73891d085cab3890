#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "model/dictionary.h"
#include "symbols/demangle.h"
#include "symbols/mapped_file.h"
#include "symbols/modules.h"
#include "unit.h"

static void names_are_demangled_and_bare(void **state)
{
	const char *cases[][2] = {
		{ "_ZN2at6native6linearERKNS_6TensorES3_", "at::native::linear" },
		{ "_ZN2at6native6linearERKNS_6TensorES3_.cold", "at::native::linear" },
		{ "_RNvNtCs1234_7mycrate6solver4step", "mycrate::solver::step" },
		{ "_ZN4core3ptr13drop_in_place17h0123456789abcdefE.llvm.42", "core::ptr::drop_in_place" },
		{ "inflate.constprop.0.isra.0", "inflate" },
		{ "memcpy@@GLIBC_2.14", "memcpy" },
		{ "main.coldStart", "main.coldStart" },
		{ "_Znot a symbol", "_Znot a symbol" },
		{ "", "" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		CLEANUP(freep) char *name = demangle(cases[i][0]);
		assert_string_equal(name, cases[i][1]);
	}
}

static void long_deep_and_exploding_names_are_survived(void **state)
{
	CLEANUP(buffer_release) struct buffer deep = { 0 };
	CLEANUP(buffer_release) struct buffer exploding = { 0 };
	buffer_string(&deep, "_Z1fI");
	for (int i = 0; i < 8000; i++)
		buffer_u8(&deep, 'P');
	buffer_string(&deep, "iEvv");
	CLEANUP(freep) char *deep_name = demangle(buffer_text(&deep));
	assert_true(*deep_name);

	/* Each argument is a template over the one before it, twice. */
	buffer_string(&exploding, "_Z1fI1AIiiE");
	for (const char *id = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *id; id++)
		buffer_printf(&exploding, "S0_IS%c_S%c_E", *id, *id);
	buffer_string(&exploding, "Evv");
	CLEANUP(freep) char *name = demangle(buffer_text(&exploding));
	assert_true(text_starts_with(name, "f<A<int, int>, A<A<int, int>"));
	assert_int_equal(strlen(name), STRING_MAX_BYTES);
}

static void names_that_are_too_long_or_would_hang_or_overflow_the_stack_stay_mangled(void **state)
{
	CLEANUP(buffer_release) struct buffer pack = { 0 };
	CLEANUP(buffer_release) struct buffer pairs = { 0 };
	/* A pack is searched for in a tree that doubles at each level. */
	buffer_string(&pack, "_Z1fIDp1aI1b");
	for (const char *id = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *id; id++)
		buffer_printf(&pack, "S0_IS%c_S%c_E", *id, *id);
	buffer_string(&pack, "EEvv");

	buffer_string(&pairs, "_Z1fI");
	for (int group = 0; group < 20; group++) {
		buffer_u8(&pairs, 'J');
		for (int i = 0; i < 48; i++)
			buffer_string(&pairs, "S_IiERT_");
		buffer_u8(&pairs, 'E');
	}
	buffer_string(&pairs, "Evv");

	CLEANUP(freep) char *too_long = text_format("_Z8200n%08199dv", 0);

	/* The last binds 62^10 lifetimes, in a part that is not printed. */
	const char *cases[] = { buffer_text(&pack), buffer_text(&pairs), too_long, "_RNvMINvC1a1bFGzzzzzzzzzz_EuEu1c" };
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		CLEANUP(freep) char *name = demangle(cases[i]);
		assert_string_equal(name, cases[i]);
	}
}

static void a_library_is_named_as_the_loader_names_it_and_read_once(void **state)
{
	Dl_info library;
	const char *function = dlsym(RTLD_DEFAULT, "elf_begin");
	assert_true(dladdr(function, &library));
	CLEANUP(modules_freep) struct modules *modules = modules_new();
	struct module *module = modules_get(modules, library.dli_fname, open(library.dli_fname, O_RDONLY));
	assert_string_equal(module_function(module, function + 1 - (char *)library.dli_fbase)->name, "elf_begin");
	assert_non_null(strstr(module_function(module, 0x10)->name, "+0x10"));
	assert_ptr_equal(modules_get(modules, library.dli_fname, open(library.dli_fname, O_RDONLY)), module);

	uint32_t serial = module->serial;
	module_unref(module);
	modules_sweep(modules, SECOND_NS);
	assert_true(module->elf.fd >= 0);
	module_unref(module);
	modules_sweep(modules, 2 * SECOND_NS);
	assert_int_equal(module->elf.fd, -1);
	modules_sweep(modules, 3600 * SECOND_NS);
	assert_false(modules_has(modules, serial));
}

static void only_the_regular_file_that_was_mapped_is_opened(void **state)
{
	struct stat status;
	assert_int_equal(stat("/usr/bin/true", &status), 0);
	CLEANUP(closep)
	int fd = mapped_file_open(getpid(), &(struct mapped_file){ .inode = status.st_ino, .path = "/usr/bin/true" });
	assert_true(fd >= 0);
	assert_int_equal(mapped_file_open(getpid(),
					  &(struct mapped_file){ .inode = status.st_ino + 1, .path = "/usr/bin/true" }),
			 -1);
	assert_int_equal(mapped_file_open(getpid(), &(struct mapped_file){ .path = "/dev/null" }), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_demangled_and_bare),
		cmocka_unit_test(long_deep_and_exploding_names_are_survived),
		cmocka_unit_test(names_that_are_too_long_or_would_hang_or_overflow_the_stack_stay_mangled),
		cmocka_unit_test(a_library_is_named_as_the_loader_names_it_and_read_once),
		cmocka_unit_test(only_the_regular_file_that_was_mapped_is_opened),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
