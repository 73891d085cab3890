/*
 * A BPF object whose programs go to the kernel one by one, when first asked for. Verifying them is most of the cost of
 * starting, and a node needs few of them. It owns the object, its maps and the programs' descriptors.
 */
#pragma once

#include <linux/bpf.h>

#include "base/error.h"
#include "base/vec.h"

struct bpf_object;

struct held_program {
	const char *name;
	enum bpf_prog_type type;
	struct bpf_insn *instructions; /* relocated for this kernel and these maps */
	size_t count;
	int fd;	     /* -1 until it is loaded */
	int refusal; /* the errno with which the kernel refused it, or 0 */
};

/* A zeroed one is empty. It must not move once it is open. */
struct program_set {
	struct bpf_object *object;
	VEC(struct held_program) programs;
	int handlers[2]; /* libbpf's, until the maps are made */
};

/* One set at a time may be between these two calls, where its maps can still be changed. Both return an errno. */
int program_set_open(struct program_set *set, const void *bytes, size_t size, const char *btf_path);
int program_set_make_maps(struct program_set *set);
void program_set_release(struct program_set *set);

/* Loads the program if need be. Returns its descriptor, or a negative errno. One that is refused is not tried again. */
int program_set_fd(struct program_set *set, const char *name);
