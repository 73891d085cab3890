#include "runtimes/java/vm_structs.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "symbols/symbol_table.h"

#define MAX_ENTRIES 4096
#define MAX_ENTRY_BYTES 128
#define MAX_NAME_BYTES 48

enum vm_export {
	FIELDS,
	FIELD_STRIDE,
	FIELD_TYPE,
	FIELD_NAME,
	FIELD_IS_STATIC,
	FIELD_OFFSET,
	FIELD_ADDRESS,
	TYPES,
	TYPE_STRIDE,
	TYPE_NAME,
	TYPE_SIZE,
};

static const char *const export_names[VM_EXPORT_COUNT] = {
	[FIELDS] = "gHotSpotVMStructs",
	[FIELD_STRIDE] = "gHotSpotVMStructEntryArrayStride",
	[FIELD_TYPE] = "gHotSpotVMStructEntryTypeNameOffset",
	[FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
	[FIELD_IS_STATIC] = "gHotSpotVMStructEntryIsStaticOffset",
	[FIELD_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
	[FIELD_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
	[TYPES] = "gHotSpotVMTypes",
	[TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
	[TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
	[TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
};

#define REQUIRED(name, ...) { offsetof(struct vm_fields, name), true, { __VA_ARGS__ } },
#define OPTIONAL(name, ...) { offsetof(struct vm_fields, name), false, { __VA_ARGS__ } },
static const struct wanted {
	size_t offset;
	bool is_required;
	const char *names[2];
} wanted[] = { VM_FIELDS(REQUIRED) VM_OPTIONAL_FIELDS(OPTIONAL) };

bool vm_exports_find(const struct elf_file *elf, struct vm_exports *exports)
{
	for (size_t i = 0; i < VM_EXPORT_COUNT; i++)
		if (!(exports->addresses[i] = symbol_find_variable(elf, export_names[i])))
			return false;
	return true;
}

static uint64_t *place_of(struct vm_fields *fields, const struct wanted *field)
{
	return (uint64_t *)((char *)fields + field->offset);
}

static void offer(struct vm_fields *fields, const char *name, uint64_t value)
{
	for (size_t i = 0; i < COUNT_OF(wanted); i++)
		for (size_t n = 0; n < COUNT_OF(wanted[i].names) && wanted[i].names[n]; n++)
			if (*wanted[i].names[n] == *name && !strcmp(wanted[i].names[n], name))
				*place_of(fields, &wanted[i]) = value;
}

struct entry {
	uint8_t bytes[MAX_ENTRY_BYTES];
};

static uint64_t entry_word(const struct entry *entry, uint64_t offset)
{
	uint64_t word = 0;
	if (offset <= MAX_ENTRY_BYTES - sizeof(word))
		memcpy(&word, entry->bytes + offset, sizeof(word));
	return word;
}

/* Only the last name of a mapping can be too near its end for the first way. */
static void read_name(struct target *target, uint64_t address, char name[MAX_NAME_BYTES])
{
	if (!target_peek(target, address, name, MAX_NAME_BYTES - 1))
		target_read_text(target, address, name, MAX_NAME_BYTES);
	name[MAX_NAME_BYTES - 1] = 0;
}

/* False at the end of the table, where the name is NULL. */
static bool read_entry(struct target *target, uint64_t address, uint64_t stride, uint64_t name_offset,
		       struct entry *entry, char name[MAX_NAME_BYTES])
{
	*entry = (struct entry){ 0 };
	if (stride > MAX_ENTRY_BYTES || !target_peek(target, address, entry, stride))
		return false;
	read_name(target, entry_word(entry, name_offset), name);
	return *name;
}

enum vm_reading vm_fields_read(struct target *target, const struct vm_exports *exports, uint64_t bias,
			       struct vm_fields *fields)
{
	uint64_t of[VM_EXPORT_COUNT];
	target_forget_blocks(target->cache);
	for (size_t i = 0; i < VM_EXPORT_COUNT; i++)
		of[i] = target_read_word(target, bias + exports->addresses[i]);
	memset(fields, 0xff, sizeof(*fields));

	struct entry entry;
	char type[MAX_NAME_BYTES], field[MAX_NAME_BYTES], name[2 * MAX_NAME_BYTES + 2];
	size_t count = 0;
	for (; count < MAX_ENTRIES && read_entry(target, of[FIELDS] + count * of[FIELD_STRIDE], of[FIELD_STRIDE],
						 of[FIELD_TYPE], &entry, type);
	     count++) {
		read_name(target, entry_word(&entry, of[FIELD_NAME]), field);
		snprintf(name, sizeof(name), "%s::%s", type, field);
		bool is_static = (uint32_t)entry_word(&entry, of[FIELD_IS_STATIC]);
		offer(fields, name, entry_word(&entry, of[is_static ? FIELD_ADDRESS : FIELD_OFFSET]));
	}
	if (!count)
		return VM_NOT_LOADED;
	for (size_t i = 0; i < MAX_ENTRIES && read_entry(target, of[TYPES] + i * of[TYPE_STRIDE], of[TYPE_STRIDE],
							 of[TYPE_NAME], &entry, type);
	     i++)
		offer(fields, type, entry_word(&entry, of[TYPE_SIZE]));

	for (size_t i = 0; i < COUNT_OF(wanted); i++)
		if (wanted[i].is_required && *place_of(fields, &wanted[i]) == VM_ABSENT)
			return VM_INCOMPLETE;
	return VM_COMPLETE;
}
