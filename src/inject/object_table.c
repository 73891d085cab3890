#include "inject/object_table.h"

#include <string.h>

/* Linkers make about a dozen. */
#define MAX_SEGMENTS 64

/* Of a link_map, the fields that debuggers may read. */
static bool is_link_readable(struct object_table *table, const struct link_map *link)
{
	return page_probe_range(table->probe, (uintptr_t)link, sizeof(*link));
}

static bool is_still_loaded(struct object_table *table, const struct table_object *object)
{
	return is_link_readable(table, object->link) && object->link->l_addr == object->bias &&
	       object->link->l_ld == object->dynamic;
}

static bool are_segments_readable(struct object_table *table, const struct table_object *object)
{
	return page_probe_range(table->probe, (uintptr_t)object->segments, object->segment_count * sizeof(Elf64_Phdr));
}

static struct dl_phdr_info info_of(const struct table_object *object)
{
	return (struct dl_phdr_info){ object->bias, object->link->l_name, object->segments, object->segment_count };
}

/* A dlopen() that fails unmaps what it has put in the list, at any moment. glibc knows an object once it is past that.
 */
static bool may_still_fail(const struct object_table *table, const struct link_map *link)
{
	uint64_t answer[32];
	return table->program->find_object && link != table->program->link &&
	       table->program->find_object(link->l_ld, answer);
}

/* Where glibc cannot tell, the kernel makes the copy, unless a sandbox refuses that. */
static bool copy_out(struct object_table *table, uint64_t address, void *out, size_t size)
{
	struct iovec to = { out, size }, from = { (void *)address, size };
	long copied = table->program->find_object
			      ? -ENOSYS
			      : RAW_CALL(SYS_process_vm_readv, RAW_CALL(SYS_getpid), &to, 1, &from, 1);
	if (copied >= 0 || copied == -EFAULT)
		return copied == (long)size;
	return page_probe_range(table->probe, address, size) && memcpy(out, from.iov_base, size);
}

static bool find_segments(struct object_table *table, struct table_object *object, Elf64_Phdr copies[MAX_SEGMENTS])
{
	Elf64_Ehdr header = { 0 };
	if (object->link == table->program->link) {
		object->segments = table->program->info.dlpi_phdr;
		object->segment_count = table->program->info.dlpi_phnum;
	} else if (copy_out(table, object->bias, &header, sizeof(header)) && !memcmp(header.e_ident, ELFMAG, SELFMAG)) {
		object->segments = (const void *)(object->bias + header.e_phoff);
		object->segment_count = header.e_phnum;
	}
	object->segment_count = object->segment_count < MAX_SEGMENTS ? object->segment_count : MAX_SEGMENTS;
	return object->segments &&
	       copy_out(table, (uintptr_t)object->segments, copies, object->segment_count * sizeof(*copies));
}

/* How many objects start at or before the address. */
static uint32_t count_before(const struct object_table *table, uint64_t address)
{
	uint32_t low = 0;
	for (uint32_t high = table->count; low < high;) {
		uint32_t middle = low + (high - low) / 2;
		if (table->objects[middle].code.start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void add(struct object_table *table, struct table_object object)
{
	Elf64_Phdr segments[MAX_SEGMENTS] = { 0 };
	if (table->count == OBJECT_TABLE_MAX || !find_segments(table, &object, segments))
		return;
	for (const Elf64_Phdr *segment = segments; segment < segments + object.segment_count; segment++) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		object.code.start = object.code.start ?: object.bias + segment->p_vaddr;
		object.code.end = object.bias + segment->p_vaddr + segment->p_memsz;
	}
	struct table_object *place = table->objects + count_before(table, object.code.start);
	memmove(place + 1, place, (table->objects + table->count++ - place) * sizeof(*place));
	*place = object;
}

void object_table_refresh(struct object_table *table, uint64_t unloads)
{
	bool is_sound = table->count && unloads == table->unloads && is_still_loaded(table, &table->last);
	const struct link_map *link = is_sound ? table->last.link->l_next : table->program->link;
	table->count = is_sound ? table->count : 0;
	table->unloads = unloads;
	for (int seen = 0; seen < 2 * OBJECT_TABLE_MAX && is_link_readable(table, link) && !may_still_fail(table, link);
	     seen++, link = link->l_next) {
		table->last = (struct table_object){ .link = link, .dynamic = link->l_ld, .bias = link->l_addr };
		add(table, table->last);
	}
}

/* Most frames are in the same object as the one before. */
static const struct table_object *find(struct object_table *table, uint64_t address)
{
	if (table->found < table->count && range_holds(table->objects[table->found].code, address))
		return &table->objects[table->found];
	uint32_t before = count_before(table, address);
	if (!before || !range_holds(table->objects[before - 1].code, address))
		return NULL;
	return &table->objects[table->found = before - 1];
}

bool object_table_has_code(struct object_table *table, uint64_t address)
{
	return find(table, address);
}

enum loader_answer object_table_visit(struct object_table *table, uint64_t address, loader_visitor *visit,
				      void *context)
{
	const struct table_object *object = find(table, address);
	if (!object)
		return LOADER_NOT_FOUND;
	if (!is_still_loaded(table, object) || !are_segments_readable(table, object)) {
		table->last.link = NULL;
		return LOADER_BUSY;
	}
	struct dl_phdr_info info = info_of(object);
	visit(context, &info);
	return LOADER_FOUND;
}
