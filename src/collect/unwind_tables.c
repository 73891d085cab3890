#include "collect/unwind_tables.h"

#include <string.h>
#include <xxhash.h>

#include "base/text.h"
#include "runtimes/runtime.h"

/* A module's code may span this much. What lies beyond is treated as having no unwind information. */
#define MODULE_MAX_SLOTS (DIRECTORY_SLOTS / 4)
/* Real chunks take a few thousand. A crafted table could name one huge function again and again. */
#define CHUNK_MAX_VISITS (4 * CHUNK_BYTES)

struct chunk_builder {
	struct unwind_tables *tables;
	struct module *module;
	struct code_range chunk, entry_point;
	uint64_t done; /* rows cover the chunk up to this address */
	size_t visits;
	VEC(struct table_row) rows;
};

void unwind_tables_release(struct unwind_tables *tables)
{
	map_release(&tables->first_slots);
	map_release(&tables->rule_ids);
}

void unwind_tables_empty(struct unwind_tables *tables)
{
	unwind_tables_release(tables);
	for (struct directory_slot *slot = tables->memory.directory;
	     slot <= tables->memory.directory + tables->used_slots; slot++) {
		if (slot->row_count) {
			slot->row_count = 0;
			shared_arrays_store(tables->memory.shared, slot);
		}
	}
	*tables = (struct unwind_tables){ .memory = tables->memory, .age = tables->age + 1 };
}

/* The module's code, widened to whole chunks and to where its mapping may start. */
static struct code_range code_extent(const struct module *module)
{
	const uint64_t unit_bytes = MAX(CHUNK_BYTES, MACHINE_LARGEST_PAGE_BYTES);
	struct code_range extent = { UINT64_MAX, 0 };
	vec_each(segment, &module->elf.segments) {
		if (segment->is_code && (segment->address | segment->size) <= UINT32_MAX) {
			extent.start = MIN(extent.start, segment->address / unit_bytes * unit_bytes);
			extent.end = MAX(extent.end,
					 (segment->address + segment->size) / CHUNK_BYTES * CHUNK_BYTES + CHUNK_BYTES);
		}
	}
	if (!module->has_elf || !extent.end)
		return (struct code_range){ 0 };
	extent.end = MIN(extent.end, extent.start + (uint64_t)MODULE_MAX_SLOTS * CHUNK_BYTES);
	return extent;
}

/* Where an address inside the module's extent lies in table space; 0 if the directory is full. */
static uint64_t table_position(struct unwind_tables *tables, const struct module *module, struct code_range extent,
			       uint64_t address)
{
	uint64_t *first_slot = &map_put(&tables->first_slots, module->serial)->number;
	uint32_t slots = (extent.end - extent.start) / CHUNK_BYTES;
	if (!*first_slot && tables->used_slots + slots < DIRECTORY_SLOTS) {
		*first_slot = tables->used_slots + 1;
		tables->used_slots += slots;
	}
	tables->is_full |= !*first_slot;
	return *first_slot ? *first_slot * CHUNK_BYTES + (address - extent.start) : 0;
}

static uint16_t rule_id(struct unwind_tables *tables, const struct unwind_rule *rule)
{
	if (rule->kind == RULE_NONE || tables->is_full)
		return 0;
	for (uint64_t key = XXH3_64bits(rule, sizeof(*rule));; key++) {
		uint64_t *id = &map_put(&tables->rule_ids, key)->number;
		if (!*id) {
			tables->is_full = tables->used_rules + 2 == TABLE_RULES;
			*id = ++tables->used_rules;
			tables->memory.rules[*id] = *rule;
			shared_arrays_store(tables->memory.shared, &tables->memory.rules[*id]);
		}
		if (!memcmp(&tables->memory.rules[*id], rule, sizeof(*rule)))
			return *id;
	}
}

/* Gives `rule` to what is not yet covered, up to `end`. */
static void cover(struct chunk_builder *builder, uint64_t end, const struct unwind_rule *rule)
{
	end = MIN(end, builder->chunk.end);
	if (end <= builder->done)
		return;
	uint16_t id = rule_id(builder->tables, rule);
	if (!builder->rows.count || builder->rows.items[builder->rows.count - 1].rule != id)
		vec_push(&builder->rows, (struct table_row){ builder->done - builder->chunk.start, id });
	builder->done = end;
}

static void visit_runtime_rules(struct module *module, struct code_range range, eh_frame_visitor *visit, void *context)
{
	const struct runtime *runtime = runtime_of_module(module);
	if (runtime && runtime->visit_rules && module->runtime.is_supported && range.start < range.end)
		runtime->visit_rules(module, range, visit, context);
}

static bool cover_by_runtime(void *builder, struct code_range range, const struct unwind_rule *rule)
{
	cover(builder, range.start, &(struct unwind_rule){ .kind = RULE_NONE });
	cover(builder, range.end, rule);
	return ++((struct chunk_builder *)builder)->visits < CHUNK_MAX_VISITS;
}

static void cover_gap(struct chunk_builder *builder, uint64_t end)
{
	visit_runtime_rules(builder->module, (struct code_range){ builder->done, MIN(end, builder->chunk.end) },
			    cover_by_runtime, builder);
	cover(builder, MIN(end, builder->entry_point.start), &(struct unwind_rule){ .kind = RULE_NONE });
	cover(builder, MIN(end, builder->entry_point.end), &(struct unwind_rule){ .kind = RULE_ROOT });
	cover(builder, end, &(struct unwind_rule){ .kind = RULE_NONE });
}

static bool cover_described(void *context, struct code_range range, const struct unwind_rule *rule)
{
	struct chunk_builder *builder = context;
	cover_gap(builder, range.start);
	/* A thread that is inside sigreturn has passed the last instruction of its trampoline. */
	cover(builder, range.end + (rule->kind == RULE_SIGNAL), rule);
	return builder->done < builder->chunk.end && ++builder->visits < CHUNK_MAX_VISITS;
}

static void build_rows(struct chunk_builder *builder, struct elf_frames *frames)
{
	const struct eh_frame *frame = &frames->frame;
	uint64_t read_bytes = 0;
	for (uint32_t position = elf_frames_search(frames, builder->chunk.start); position < frame->count; position++) {
		uint64_t start, entry;
		if (++builder->visits >= CHUNK_MAX_VISITS || read_bytes > 4 * EH_FRAME_MAX_ENTRY_BYTES)
			break;
		if (!eh_frame_listed(frame, position, &start, &entry) || start >= builder->chunk.end)
			break;
		read_bytes += eh_frame_visit(frame, entry, cover_described, builder);
	}
	cover_gap(builder, builder->chunk.end);
}

static void store_rows(const struct chunk_builder *builder, struct directory_slot *slot)
{
	struct unwind_tables *tables = builder->tables;
	uint32_t first = tables->used_rows, count = builder->rows.count;
	if (first % BLOCK_ROWS + count > BLOCK_ROWS)
		first += BLOCK_ROWS - first % BLOCK_ROWS;
	tables->is_full |= first + count > ROW_BLOCKS * BLOCK_ROWS;
	if (tables->is_full || !count)
		return;
	memcpy(tables->memory.rows + first, builder->rows.items, count * sizeof(struct table_row));
	/* The kernel needs 256 KiB in one piece for this. Without it, the next stack through this chunk tries again. */
	if (!shared_arrays_store(tables->memory.shared, tables->memory.rows + first))
		return;
	tables->used_rows = first + count;
	slot->first_row = first;
	__atomic_store_n(&slot->row_count, count, __ATOMIC_RELEASE);
	shared_arrays_store(tables->memory.shared, slot);
}

static void load_chunk(struct unwind_tables *tables, struct module *module, uint64_t start, struct directory_slot *slot)
{
	CLEANUP(elf_frames_release) struct elf_frames frames;
	elf_frames_open(&frames, &module->elf, &module->frame_index);
	struct chunk_builder builder = {
		.tables = tables, .module = module, .chunk = { start, start + CHUNK_BYTES }, .done = start
	};
	/* The loader's `_start` goes undescribed, as does an old glibc's on Arm. A library's entry point means nothing.
	 */
	if (module->elf.is_program || text_starts_with(text_base_name(module->path), "ld-"))
		builder.entry_point = eh_frame_entry_point(&frames.frame, module->elf.entry_point);
	build_rows(&builder, &frames);
	store_rows(&builder, slot);
	vec_release(&builder.rows);
}

static bool take_rule(void *out, struct code_range range __attribute__((unused)), const struct unwind_rule *rule)
{
	*(struct unwind_rule *)out = *rule;
	return false;
}

static struct unwind_rule rule_from_file(struct module *module, uint64_t address)
{
	CLEANUP(elf_frames_release) struct elf_frames frames;
	elf_frames_open(&frames, &module->elf, &module->frame_index);
	struct unwind_rule rule = eh_frame_rule_at(&frames.frame, address);
	if (rule.kind == RULE_NONE)
		visit_runtime_rules(module, (struct code_range){ address, address + 1 }, take_rule, &rule);
	return rule;
}

static struct unwind_rule search(struct unwind_tables *tables, struct module *module, uint64_t address)
{
	struct code_range extent = code_extent(module);
	if (address < extent.start || address >= extent.end)
		return (struct unwind_rule){ .kind = RULE_NONE };
	uint64_t position = table_position(tables, module, extent, address);
	struct directory_slot *slot = &tables->memory.directory[position / CHUNK_BYTES];
	if (!slot->row_count && !tables->is_full)
		load_chunk(tables, module, address / CHUNK_BYTES * CHUNK_BYTES, slot);
	if (!slot->row_count)
		return rule_from_file(module, address);
	const struct table_row *block = tables->memory.rows + slot->first_row / BLOCK_ROWS * BLOCK_ROWS;
	return tables->memory.rules[table_find_rule(block, slot->first_row, slot->row_count, address % CHUNK_BYTES)];
}

static struct recent_address *recent_at(struct unwind_tables *tables, struct module *module, uint64_t address)
{
	struct recent_address *recent =
		&tables->recent[(address * 0x9e3779b97f4a7c15 >> 32) % COUNT_OF(tables->recent)];
	if (recent->address != address || recent->serial != module->serial)
		*recent = (struct recent_address){ address, module->serial };
	return recent;
}

struct unwind_rule unwind_tables_rule(struct unwind_tables *tables, struct module *module, uint64_t address)
{
	struct recent_address *recent = recent_at(tables, module, address);
	if (!recent->has_rule)
		recent->rule = search(tables, module, address);
	recent->has_rule = true;
	return recent->rule;
}

static bool read_code(void *elf, uint64_t address, void *out, size_t size)
{
	return elf_read_at(elf, address, out, size);
}

enum call_kind unwind_tables_call_before(struct unwind_tables *tables, struct module *module, uint64_t address,
					 bool *reaches_undescribed)
{
	/* Where the caller's rule is kept too. */
	struct recent_address *recent = recent_at(tables, module, address - 1);
	if (!recent->has_call) {
		uint64_t target;
		enum call_kind kind = call_site_before(read_code, &module->elf, address, &target);
		recent->call = kind;
		recent->reaches_undescribed = kind == CALL_ANYWHERE ||
					      (kind == CALL_DIRECT && search(tables, module, target).kind == RULE_NONE);
		recent->has_call = true;
	}
	*reaches_undescribed = recent->reaches_undescribed;
	return recent->call;
}

bool unwind_tables_place(struct unwind_tables *tables, const struct mapping *mapping, struct process_mapping *placed)
{
	const struct module *module = mapping->backing->module;
	struct code_range extent = code_extent(module);
	uint64_t address = mapping_elf_address(mapping, mapping->start);
	*placed = (struct process_mapping){ .start = mapping->start,
					    .size = MIN(mapping->end - mapping->start, UINT32_MAX) };
	if (address < extent.start || address >= extent.end)
		return true;
	placed->size = MIN(placed->size, extent.end - address);
	placed->table_page = table_position(tables, module, extent, address) >> TABLE_PAGE_BITS;
	return placed->table_page;
}
