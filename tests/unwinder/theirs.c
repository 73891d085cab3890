#include "theirs.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

#define THREAD 1

struct theirs {
	Dwfl *dwfl;
	bool is_attached;
	const struct point *point;
	their_frame_visitor *visit;
	void *context;
};

bool point_read(const struct point *point, uint64_t address, void *out, size_t size)
{
	uint64_t offset = address - point->state.registers[REGISTER_SP];
	if (offset > point->stack_bytes || size > point->stack_bytes - offset)
		return false;
	memcpy(out, point->stack + offset, size);
	return true;
}

#define IGNORED __attribute__((unused))

static int find_no_file(Dwfl_Module *module IGNORED, void **data IGNORED, const char *name IGNORED,
			Dwarf_Addr base IGNORED, const char *file IGNORED, const char *link IGNORED,
			GElf_Word checksum IGNORED, char **found IGNORED)
{
	return -1;
}

static pid_t next_thread(Dwfl *dwfl IGNORED, void *theirs IGNORED, void **thread IGNORED)
{
	return 0;
}

static bool get_thread(Dwfl *dwfl IGNORED, pid_t tid IGNORED, void *theirs, void **thread)
{
	return (*thread = theirs);
}

static bool read_word(Dwfl *dwfl IGNORED, Dwarf_Addr address, Dwarf_Word *word, void *theirs)
{
	return point_read(((struct theirs *)theirs)->point, address, word, sizeof(*word));
}

static bool set_registers(Dwfl_Thread *thread, void *theirs)
{
	const struct unwind_state *state = &((struct theirs *)theirs)->point->state;
	return dwfl_thread_state_registers(thread, 0, REGISTER_COUNT, state->registers) &&
	       dwfl_thread_state_registers(thread, REGISTER_COUNT, 1, &state->pc);
}

struct theirs *theirs_new(void)
{
	static const Dwfl_Callbacks callbacks = { .find_debuginfo = find_no_file };
	struct theirs *theirs = NEW(struct theirs);
	theirs->dwfl = dwfl_begin(&callbacks);
	return theirs;
}

static int open_vdso(void)
{
	const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	int fd = memfd_create("vdso", MFD_CLOEXEC);
	return write(fd, header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)) > 0 ? fd : -1;
}

void theirs_map(struct theirs *theirs, const char *path, uint64_t start, uint64_t offset)
{
	int fd = strcmp(path, "[vdso]") ? open(path, O_RDONLY | O_CLOEXEC) : open_vdso();
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	for (size_t i = 0; file_read_at(fd, &header, sizeof(header), 0) && i < header.e_phnum &&
			   file_read_at(fd, &segment, sizeof(segment), header.e_phoff + i * sizeof(segment));
	     i++) {
		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) || segment.p_offset - offset >= 4096)
			continue;
		uint64_t bias = start + (segment.p_offset - offset) - segment.p_vaddr;
		dwfl_report_begin_add(theirs->dwfl);
		bool took_file = dwfl_report_elf(theirs->dwfl, path, path, fd, bias, true);
		dwfl_report_end(theirs->dwfl, NULL, NULL);
		if (took_file)
			return;
	}
	close(fd);
}

bool theirs_describes(struct theirs *theirs, uint64_t address)
{
	Dwarf_Addr bias;
	Dwarf_Frame *frame = NULL;
	Dwfl_Module *module = dwfl_addrmodule(theirs->dwfl, address);
	Dwarf_CFI *information = module ? dwfl_module_eh_cfi(module, &bias) : NULL;
	bool is_found = information && !dwarf_cfi_addrframe(information, address - bias, &frame);
	free(frame);
	return is_found;
}

static int visit_frame(Dwfl_Frame *frame, void *context)
{
	struct theirs *theirs = context;
	Dwarf_Word pc = 0, sp = 0;
	dwfl_frame_pc(frame, &pc, NULL);
	dwfl_frame_reg(frame, REGISTER_SP, &sp);
	return theirs->visit(theirs->context, pc, sp) ? DWARF_CB_OK : DWARF_CB_ABORT;
}

bool theirs_walk(struct theirs *theirs, const struct point *point, their_frame_visitor *visit, void *context)
{
	static const Dwfl_Thread_Callbacks callbacks = { next_thread, get_thread, read_word, set_registers };
	theirs->point = point;
	theirs->visit = visit;
	theirs->context = context;
	if (!theirs->is_attached)
		theirs->is_attached = dwfl_attach_state(theirs->dwfl, NULL, THREAD, &callbacks, theirs);
	return !dwfl_getthread_frames(theirs->dwfl, THREAD, visit_frame, theirs);
}
