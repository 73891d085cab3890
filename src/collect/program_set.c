#include "collect/program_set.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>

#include "bpf/records.h"

#define LOG_VARIABLE "KERNLIGHT_BPF_LOG"
#define LOG_BYTES (16u << 20)

/* libbpf relocates only what it loads. So the relocated program is kept, and libbpf loads an empty one. */
static int hold_back(struct bpf_program *program, struct bpf_prog_load_opts *options, long cookie)
{
	struct program_set *set = (struct program_set *)cookie;
	size_t count = bpf_program__insn_cnt(program);
	vec_push(&set->programs,
		 (struct held_program){ bpf_program__name(program), bpf_program__type(program),
					memory_copy(bpf_program__insns(program), count * sizeof(struct bpf_insn)),
					count, -1 });
	struct bpf_insn empty[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K }, { .code = BPF_JMP | BPF_EXIT } };
	options->func_info_cnt = options->line_info_cnt = 0;
	return bpf_program__set_insns(program, empty, COUNT_OF(empty));
}

static void remove_handlers(struct program_set *set)
{
	for (size_t i = 0; i < COUNT_OF(set->handlers); i++) {
		if (set->handlers[i] > 0)
			libbpf_unregister_prog_handler(set->handlers[i]);
		set->handlers[i] = 0;
	}
}

int program_set_open(struct program_set *set, const void *bytes, size_t size, const char *btf_path)
{
	if (!getenv(LOG_VARIABLE))
		libbpf_set_print(NULL);
	LIBBPF_OPTS(libbpf_prog_handler_opts, handler, .cookie = (long)set, .prog_prepare_load_fn = hold_back);
	set->handlers[0] = libbpf_register_prog_handler("perf_event", BPF_PROG_TYPE_PERF_EVENT, 0, &handler);
	set->handlers[1] = libbpf_register_prog_handler("raw_tracepoint+", BPF_PROG_TYPE_RAW_TRACEPOINT, 0, &handler);
	if (set->handlers[0] < 0 || set->handlers[1] < 0)
		return errno;
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "kernlight", .btf_custom_path = btf_path);
	set->object = bpf_object__open_mem(bytes, size, &options);
	return set->object ? 0 : errno;
}

int program_set_make_maps(struct program_set *set)
{
	int result = bpf_object__load(set->object);
	remove_handlers(set);
	struct bpf_program *empty;
	bpf_object__for_each_program(empty, set->object) bpf_program__unload(empty);
	return -result;
}

void program_set_release(struct program_set *set)
{
	remove_handlers(set);
	vec_each(program, &set->programs) {
		closep(&program->fd);
		free(program->instructions);
	}
	vec_release(&set->programs);
	bpf_object__close(TAKE(set->object));
}

static int load(const struct held_program *program, struct bpf_prog_load_opts *options)
{
	return bpf_prog_load(program->type, program->name, PROGRAM_LICENCE, program->instructions, program->count,
			     options);
}

static void print_reason(const struct held_program *program)
{
	CLEANUP(freep) char *log = memory_new(LOG_BYTES, 1);
	LIBBPF_OPTS(bpf_prog_load_opts, options, .log_level = 1, .log_buf = log, .log_size = LOG_BYTES - 1);
	int fd = load(program, &options);
	fprintf(stderr, "The kernel refused the BPF program '%s':\n%s\n", program->name, log);
	closep(&fd);
}

static int fd_of(struct held_program *program)
{
	if (program->fd >= 0 || program->refusal)
		return program->refusal ? -program->refusal : program->fd;
	int result = load(program, NULL);
	program->fd = MAX(result, -1);
	/* A want of memory or of descriptors may pass. */
	if (result < 0 && result != -ENOMEM && result != -EMFILE && result != -ENFILE && result != -EAGAIN)
		program->refusal = -result;
	if (program->refusal && getenv(LOG_VARIABLE))
		print_reason(program);
	return result;
}

int program_set_fd(struct program_set *set, const char *name)
{
	vec_each(program, &set->programs)
		if (!strcmp(program->name, name))
			return fd_of(program);
	return -ENOENT;
}
