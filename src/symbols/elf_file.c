#include "symbols/elf_file.h"

#include <gelf.h>
#include <string.h>

#include "base/file.h"
#include "unwind/cursor.h"

#define MAX_SEGMENTS 256
#define MAX_NOTE_BYTES 4096
#define MAX_DYNAMIC_ENTRIES 256
#define MAX_SECTION_NAME_BYTES (1 << 20)

static void elf_endp(Elf **handle)
{
	elf_end(*handle);
}

const struct elf_segment *elf_segment_at(const struct elf_file *elf, uint64_t address)
{
	vec_each(segment, &elf->segments)
		if (address - segment->address < segment->size)
			return segment;
	return NULL;
}

bool elf_read_at(const struct elf_file *elf, uint64_t address, void *out, size_t size)
{
	const struct elf_segment *segment = elf_segment_at(elf, address);
	return segment && size <= segment->size - (address - segment->address) &&
	       file_read_at(elf->fd, out, size, segment->offset + (address - segment->address));
}

bool elf_code_address(const struct elf_file *elf, uint64_t offset, uint64_t *address)
{
	vec_each(segment, &elf->segments) {
		uint64_t lead = segment->offset % getpagesize();
		if (segment->is_code && offset - (segment->offset - lead) < segment->size + lead) {
			*address = segment->address + (offset - segment->offset);
			return true;
		}
	}
	return false;
}

void elf_read_build_id(int fd, uint64_t notes_offset, uint64_t notes_size, char build_id[BUILD_ID_TEXT_BYTES])
{
	uint8_t bytes[MAX_NOTE_BYTES];
	size_t size = MIN(notes_size, sizeof(bytes));
	if (!file_read_at(fd, bytes, size, notes_offset))
		return;
	for (struct cursor in = cursor_over(bytes, size); cursor_left(&in);) {
		uint32_t name_size = cursor_u32(&in), id_size = cursor_u32(&in), type = cursor_u32(&in);
		const char *name = cursor_take(&in, (name_size + 3ull) & ~3ull);
		const uint8_t *id = cursor_take(&in, (id_size + 3ull) & ~3ull);
		if (in.failed || type != NT_GNU_BUILD_ID || name_size != 4 || memcmp(name, "GNU", 4))
			continue;
		for (size_t i = 0; i < MIN(id_size, BUILD_ID_MAX_BYTES); i++)
			snprintf(build_id + 2 * i, 3, "%02x", id[i]);
	}
}

static uint64_t offset_of_address(const struct elf_file *elf, uint64_t address)
{
	const struct elf_segment *segment = elf_segment_at(elf, address);
	return segment ? segment->offset + (address - segment->address) : 0;
}

/* For files with no section headers. Nothing states the table's length: it runs up to the next table. */
static void read_dynamic(struct elf_file *elf, const GElf_Phdr *dynamic)
{
	Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES];
	size_t count = MIN(dynamic->p_filesz / sizeof(*entries), COUNT_OF(entries));
	if (!file_read_at(elf->fd, entries, count * sizeof(*entries), dynamic->p_offset))
		return;
	uint64_t start = 0, end = UINT64_MAX;
	for (size_t i = 0; i < count; i++) {
		if (entries[i].d_tag == DT_SYMTAB)
			start = entries[i].d_un.d_ptr;
		else if (entries[i].d_tag == DT_STRTAB)
			elf->dynsym.names_offset = offset_of_address(elf, entries[i].d_un.d_ptr);
		else if (entries[i].d_tag == DT_STRSZ)
			elf->dynsym.names_size = entries[i].d_un.d_val;
		else if (entries[i].d_tag == DT_RELA)
			elf->relocations = entries[i].d_un.d_ptr;
		else if (entries[i].d_tag == DT_RELASZ)
			elf->relocations_size = entries[i].d_un.d_val;
	}
	for (size_t i = 0; i < count; i++) {
		int64_t tag = entries[i].d_tag;
		bool is_table =
			tag == DT_STRTAB || tag == DT_HASH || tag == DT_GNU_HASH || tag == DT_VERSYM || tag == DT_RELA;
		if (is_table && entries[i].d_un.d_ptr > start)
			end = MIN(end, entries[i].d_un.d_ptr);
	}
	elf->dynsym.offset = offset_of_address(elf, start);
	if (elf->dynsym.offset && end != UINT64_MAX)
		elf->dynsym.count = (end - start) / sizeof(Elf64_Sym);
}

static void read_segments(struct elf_file *elf, Elf *handle, size_t count)
{
	GElf_Phdr header, dynamic = { 0 };
	for (size_t i = 0; i < count && gelf_getphdr(handle, i, &header); i++) {
		if (header.p_type == PT_LOAD)
			vec_push(&elf->segments, (struct elf_segment){ header.p_vaddr, header.p_offset, header.p_filesz,
								       header.p_flags & PF_X });
		else if (header.p_type == PT_GNU_EH_FRAME)
			elf->eh_frame_header = header.p_vaddr;
		else if (header.p_type == PT_NOTE && !*elf->build_id)
			elf_read_build_id(elf->fd, header.p_offset, header.p_filesz, elf->build_id);
		else if (header.p_type == PT_DYNAMIC)
			dynamic = header;
		elf->is_program |= header.p_type == PT_INTERP;
	}
	read_dynamic(elf, &dynamic);
}

static void read_symbol_section(Elf *handle, const GElf_Shdr *header, struct elf_symbols *symbols)
{
	GElf_Shdr names;
	if (gelf_getshdr(elf_getscn(handle, header->sh_link), &names))
		*symbols = (struct elf_symbols){ header->sh_offset, header->sh_size / sizeof(Elf64_Sym),
						 names.sh_offset, names.sh_size };
}

static void read_sections(struct elf_file *elf, Elf *handle, size_t names_index)
{
	GElf_Shdr header;
	/* libelf reads the whole table of names, and would expand a compressed one. */
	bool has_names = gelf_getshdr(elf_getscn(handle, names_index), &header) &&
			 header.sh_size <= MAX_SECTION_NAME_BYTES && !(header.sh_flags & SHF_COMPRESSED);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(handle, section)) && gelf_getshdr(section, &header);) {
		const char *name = has_names ? elf_strptr(handle, names_index, header.sh_name) : NULL;
		if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)
			read_symbol_section(handle, &header,
					    header.sh_type == SHT_SYMTAB ? &elf->symtab : &elf->dynsym);
		else if (name && !strcmp(name, ".eh_frame"))
			elf->eh_frame = header.sh_addr;
		else if (name && !strcmp(name, ".go.buildinfo"))
			elf->go_build_info = header.sh_addr;
		if (name && !strcmp(name, ".PyRuntime")) {
			elf->python_runtime = header.sh_addr;
			elf->python_runtime_size = header.sh_size;
		}
	}
}

struct error *elf_file_read(struct elf_file *elf, int fd)
{
	*elf = (struct elf_file){ .fd = fd };
	/* Checked before libelf sees the file: it allocates for every section, and a count kept outside the header
	 * (e_shnum 0) may be any 32-bit number. */
	Elf64_Ehdr header;
	if (!file_read_at(fd, &header, sizeof(header), 0) || memcmp(header.e_ident, ELFMAG, SELFMAG))
		return error_new(ERROR_CORRUPT, "it is not an ELF file");
	if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
	    (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64))
		return error_new(ERROR_UNSUPPORTED, "it is not x86-64 or arm64 code");
	if ((!header.e_shnum && header.e_shoff) || header.e_phnum > MAX_SEGMENTS)
		return error_new(ERROR_LIMIT, "it has too many sections or segments");

	elf_version(EV_CURRENT);
	CLEANUP(elf_endp) Elf *handle = elf_begin(fd, ELF_C_READ, NULL);
	if (!handle)
		return error_new(ERROR_CORRUPT, "it is damaged: %s", elf_errmsg(-1));
	elf->entry_point = header.e_entry;
	elf->is_program = header.e_type == ET_EXEC;
	read_segments(elf, handle, header.e_phnum);
	read_sections(elf, handle, header.e_shstrndx);
	return elf->segments.count ? NULL : error_new(ERROR_CORRUPT, "it has no segments to load");
}

void elf_file_release(struct elf_file *elf)
{
	vec_release(&elf->segments);
}
