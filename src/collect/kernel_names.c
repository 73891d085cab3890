#include "collect/kernel_names.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>

#include "base/clock.h"
#include "base/embed.h"
#include "base/text.h"
#include "bpf/records.h"
#include "collect/kernel_features.h"

#define MAX_ANSWERS 16384
/* A module or a BPF program that is unloaded leaves its addresses to the next. */
#define KEEP_ANSWERS_NS (300 * SECOND_NS)

EMBED(name_object, NAME_BPF_OBJECT_PATH);

static void forget_answers(struct kernel_names *names)
{
	map_each(entry, &names->answers)
		free(entry->value.pointer);
	map_release(&names->answers);
}

void kernel_names_release(struct kernel_names *names)
{
	forget_answers(names);
	bpf_object__close(TAKE(names->object));
	kernel_symbols_release(&names->list);
}

static bool ask(const struct kernel_names *names, uint64_t address, char answer[KERNEL_NAME_BYTES])
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof(address));
	return !bpf_prog_test_run_opts(names->program_fd, &run) && !run.retval &&
	       !bpf_map_lookup_elem(names->answer_fd, &(uint32_t){ 0 }, answer);
}

static bool load_program(struct kernel_names *names)
{
	names->object = bpf_object__open_mem(name_object_start, name_object_end - name_object_start, NULL);
	if (!names->object || bpf_object__load(names->object))
		return false;
	names->program_fd = bpf_program__fd(bpf_object__next_program(names->object, NULL));
	names->answer_fd = bpf_object__find_map_fd_by_name(names->object, ".bss");
	char answer[KERNEL_NAME_BYTES];
	return ask(names, 0, answer);
}

void kernel_names_open(struct kernel_names *names)
{
	if (names->was_opened)
		return;
	names->was_opened = true;
	if (!kernel_features_are_forced_off() && load_program(names))
		return;
	bpf_object__close(TAKE(names->object));
	kernel_symbols_name(&names->list, 0);
}

/* An answer is "name.cold [module]", or the address itself, which must never be shown. */
static char *name_by_asking(const struct kernel_names *names, uint64_t address)
{
	char answer[KERNEL_NAME_BYTES];
	if (!ask(names, address, answer) || !*answer || text_starts_with(answer, "0x"))
		return NULL;
	answer[strcspn(answer + 1, ". ") + 1] = 0;
	return text_copy(answer);
}

const char *kernel_names_find(struct kernel_names *names, uint64_t address)
{
	kernel_names_open(names);
	if (!names->object)
		return kernel_symbols_name(&names->list, address);
	int64_t now_ns = clock_monotonic_ns();
	if (names->answers.count >= MAX_ANSWERS || now_ns - names->forgotten_ns > KEEP_ANSWERS_NS) {
		forget_answers(names);
		names->forgotten_ns = now_ns;
	}
	union map_value *answer = map_put(&names->answers, address);
	if (!answer->pointer)
		answer->pointer = name_by_asking(names, address);
	return answer->pointer;
}
