/* What is read from the machine code of a Go program, and how its frames are laid out. Both differ by processor. */
#pragma once

#include "runtimes/go/image.h"
#include "runtimes/go/step_layout.h"

/* Offered the functions in assembly, in order. True once `image` has all that the step needs. */
bool go_machine_read_landmark(struct go_image *image, const struct elf_file *elf, const struct go_function *function,
			      const char *name, enum go_role role);
/* How far above its usual place the function keeps its return address. */
int32_t go_machine_return_at(const struct elf_file *elf, const struct go_function *function, const char *name);
struct unwind_rule go_machine_rule(int32_t frame_bytes, int32_t return_at);
