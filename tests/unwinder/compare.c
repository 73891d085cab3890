/*
 * usage: compare_unwinders POINTS COMMAND...
 * Has the kernel copy the command's registers and stack every 50 us, and unwinds each copy twice: with the tables and
 * steps that BPF and the collector use, and with libdw. Prints a line for each point where they part, then the totals.
 * It follows one process, with its threads, on x86-64.
 */
#include <asm/perf_regs.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "bpf/records.h"
#include "collect/unwind_tables.h"
#include "theirs.h"
#include "unwind/cursor.h"
#include "unwind/search.h"

#define PERIOD_NS 49999
#define STACK_BYTES 65000
#define RED_ZONE_BYTES 128
#define RING_BYTES (128u << 20)

struct stack {
	struct native_frame frames[NATIVE_MAX_FRAMES];
	size_t count;
};

struct unwind_memory {
	pid_t pid;
	struct modules *modules;
	struct address_space space;
	struct unwind_tables tables;
	struct theirs *theirs;
	struct point point;
	struct stack ours, agreed; /* the latter at the last point that had no disagreement */
	size_t known;		   /* how many outer frames those two share */
	size_t matched;
	bool has_parted;
	uint64_t their_pc;		  /* of the last frame that was compared */
	bool lacked_red_zone, lacked_top; /* of the stack, which the kernel does not copy */
	uint64_t wanted, points, whole, frames, frames_walked;
	struct map leaves;
};

static struct mapping *find_code(struct unwind_memory *memory, uint64_t address)
{
	struct mapping *mapping = address_space_find(&memory->space, address);
	struct backing *backing = mapping ? mapping->backing : NULL;
	if (backing && !backing->module)
		backing->module = strcmp(backing->path, "[vdso]")
					  ? modules_get(memory->modules, backing->path, open(backing->path, O_RDONLY))
					  : modules_get_vdso(memory->modules);
	return mapping;
}

UNWIND_INLINE bool unwind_read(struct unwind_memory *memory, uint64_t address, void *out, uint32_t size)
{
	if (point_read(&memory->point, address, out, size))
		return true;
	uint64_t offset = address - memory->point.state.registers[REGISTER_SP];
	memory->lacked_red_zone |= -offset <= RED_ZONE_BYTES;
	memory->lacked_top |= memory->point.stack_bytes == STACK_BYTES && offset < 2 * STACK_BYTES;
	return false;
}

UNWIND_INLINE bool unwind_is_code(struct unwind_memory *memory, uint64_t address)
{
	return address_space_find(&memory->space, address);
}

UNWIND_INLINE bool unwind_find_rule(struct unwind_memory *memory, const struct unwind_state *state,
				    struct unwind_rule *rule)
{
	struct mapping *mapping = find_code(memory, unwind_address(state));
	if (mapping)
		*rule = unwind_tables_rule(&memory->tables, mapping->backing->module,
					   mapping_elf_address(mapping, unwind_address(state)));
	return mapping;
}

static bool read_code(void *elf, uint64_t address, void *out, size_t size)
{
	return elf_read_at(elf, address, out, size);
}

UNWIND_INLINE enum call_kind unwind_call_before(struct unwind_memory *memory, uint64_t pc, bool *reaches_undescribed)
{
	struct mapping *mapping = find_code(memory, pc - 1);
	struct module *module = mapping ? mapping->backing->module : NULL;
	if (!module || !module->has_elf)
		return CALL_NONE;
	uint64_t target;
	enum call_kind kind = call_site_before(read_code, &module->elf, mapping_elf_address(mapping, pc), &target);
	*reaches_undescribed =
		kind == CALL_ANYWHERE ||
		(kind == CALL_DIRECT && unwind_tables_rule(&memory->tables, module, target).kind == RULE_NONE);
	return kind;
}

/* libdw is slow, so it is spared the outer frames that it confirmed at the last point, once it has reached them. */
static bool match_frame(void *context, uint64_t pc, uint64_t sp)
{
	struct unwind_memory *memory = context;
	const struct native_frame *frame = &memory->ours.frames[memory->matched];
	memory->frames_walked++;
	memory->their_pc = pc;
	memory->has_parted = memory->matched == memory->ours.count || pc - frame->address > 1 || sp != frame->sp;
	if (memory->has_parted)
		return false;
	memory->matched++;
	if (memory->matched < 2 || memory->matched + memory->known <= memory->ours.count)
		return true;
	memory->matched = memory->ours.count;
	return false;
}

static size_t shared_outer_frames(const struct stack *one, const struct stack *other)
{
	size_t count = 0;
	while (count < MIN(one->count, other->count) &&
	       !memcmp(&one->frames[one->count - 1 - count], &other->frames[other->count - 1 - count],
		       sizeof(*one->frames)))
		count++;
	return count;
}

struct their_end {
	size_t count;
	uint64_t sp;
};

static bool note_end(void *context, uint64_t pc __attribute__((unused)), uint64_t sp)
{
	struct their_end *end = context;
	end->sp = sp;
	return ++end->count < NATIVE_MAX_FRAMES;
}

static const char *cause_at(struct unwind_memory *memory, const struct native_walk *walk, uint64_t address)
{
	if (memory->matched == walk->capacity)
		return "too deep";
	if (!theirs_describes(memory->theirs, address))
		return "undescribed";
	if (memory->lacked_red_zone || memory->lacked_top)
		return memory->lacked_red_zone ? "red zone" : "short copy";
	if (memory->has_parted && !unwind_is_code(memory, memory->their_pc))
		return "misdescribed";
	/* libdw forgets rbx past a frame that has not saved it. */
	struct unwind_rule rule;
	bool has_rule = unwind_find_rule(memory, &(struct unwind_state){ .pc = address + 1 }, &rule);
	return !memory->has_parted && has_rule && rule.cfa_register == REGISTER_BX ? "rbx" : "unexplained";
}

static void print_name(struct unwind_memory *memory, uint64_t address)
{
	struct mapping *mapping = find_code(memory, address);
	printf("\t%s",
	       mapping ? module_function(mapping->backing->module, mapping_elf_address(mapping, address))->name : "");
}

/* Why they part, who reached the root, the last function that they agree on, and its caller for us and for libdw. */
static void report(struct unwind_memory *memory, const struct native_walk *walk)
{
	uint64_t address = walk->frames[MAX(memory->matched, 1) - 1].address;
	struct their_end end = { 0 };
	theirs_walk(memory->theirs, &memory->point, note_end, &end);
	/* libdw also ends without complaint where it cannot read a return address. */
	bool is_theirs_whole = walk->end == WALK_WHOLE ? end.sp == walk->frames[walk->count - 1].sp
						       : end.count > walk->count + CONVINCING_STEPS;
	const char *our_end = walk->end != WALK_WHOLE ? "cut" : walk->was_searched ? "searched" : "whole";
	printf("%s\tours %s\tlibdw %s", cause_at(memory, walk, address), our_end, is_theirs_whole ? "whole" : "cut");
	print_name(memory, address);
	print_name(memory, memory->matched < walk->count ? walk->frames[memory->matched].address : 0);
	print_name(memory, memory->has_parted ? memory->their_pc - 1 : 0);
	putchar('\n');
}

static void compare(struct unwind_memory *memory)
{
	struct native_walk walk = { memory->ours.frames, NATIVE_MAX_FRAMES };
	if (!unwind_is_code(memory, memory->point.state.pc)) /* halfway through its exec */
		return;
	memory->lacked_red_zone = memory->lacked_top = false;
	search_walk(memory, memory->point.state, &walk);
	memory->ours.count = walk.count;
	memory->known = shared_outer_frames(&memory->ours, &memory->agreed);
	memory->matched = memory->has_parted = 0;
	theirs_walk(memory->theirs, &memory->point, match_frame, memory);
	memory->points++;
	memory->whole += walk.end == WALK_WHOLE;
	memory->frames += walk.count;
	map_put(&memory->leaves, memory->point.state.pc);
	if (memory->has_parted || memory->matched < walk.count) {
		report(memory, &walk);
		return;
	}
	memcpy(memory->agreed.frames, walk.frames, walk.count * sizeof(*walk.frames));
	memory->agreed.count = walk.count;
}

/* The kernel's order, then the 8 numbered ones. */
#define SAMPLED_REGISTERS (((1ull << (PERF_REG_X86_IP + 1)) - 1) | 0xffull << PERF_REG_X86_R8)

static void read_sample(struct unwind_memory *memory, struct cursor *in)
{
	static const int dwarf_numbers[] = { 0, 3, 2, 1, 4, 5, 6, 7 };
	struct unwind_state *state = &memory->point.state;
	if (cursor_u64(in) != PERF_SAMPLE_REGS_ABI_64)
		return;
	for (size_t i = 0; i < COUNT_OF(dwarf_numbers); i++)
		state->registers[dwarf_numbers[i]] = cursor_u64(in);
	state->pc = cursor_u64(in);
	cursor_copy(in, &state->registers[8], 8 * sizeof(uint64_t));
	state->is_interrupted = true;
	memory->point.stack = cursor_take(in, cursor_u64(in));
	memory->point.stack_bytes = cursor_u64(in);
	if (memory->point.stack_bytes)
		compare(memory);
}

static void read_record(void *context, void *record, size_t size)
{
	struct unwind_memory *memory = context;
	struct cursor in = cursor_over(record, size);
	uint32_t type = cursor_u64(&in);
	if ((pid_t)cursor_u64(&in) != memory->pid || memory->points == memory->wanted)
		return;
	if (type == PERF_RECORD_SAMPLE)
		read_sample(memory, &in);
	if (type != PERF_RECORD_MMAP)
		return;
	uint64_t start = cursor_u64(&in), length = cursor_u64(&in), offset = cursor_u64(&in);
	const char *path = cursor_string(&in);
	address_space_map(&memory->space, start, start + length, offset, path[0] == '/' && path[1] != '/', path);
	theirs_map(memory->theirs, path, start, offset);
}

/* It waits, stopped, on one CPU: only then can its threads share a ring. */
static pid_t start(char **command, int cpu)
{
	pid_t pid = fork();
	if (pid) {
		waitpid(pid, NULL, WUNTRACED);
		return pid;
	}
	cpu_set_t one = { 0 };
	CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
	dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
	raise(SIGSTOP);
	execvp(*command, command);
	perror(*command);
	_exit(127);
}

static int open_clock(pid_t pid, int cpu)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_TASK_CLOCK,
		.sample_period = PERIOD_NS,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
		.sample_regs_user = SAMPLED_REGISTERS,
		.sample_stack_user = STACK_BYTES,
		.disabled = true,
		.enable_on_exec = true,
		.inherit = true,
		.mmap = true,
		.watermark = true,
		.wakeup_watermark = RING_BYTES / 4,
	};
	return syscall(SYS_perf_event_open, &attributes, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

int main(int count, char **arguments)
{
	static struct directory_slot directory[DIRECTORY_SLOTS];
	static struct table_row rows[ROW_BLOCKS * BLOCK_ROWS];
	static struct unwind_rule rules[TABLE_RULES];
	static struct unwind_memory memory = { .tables.memory = { directory, rows, rules } };
	static uint64_t room[(UINT16_MAX + 1) / 8];
	if (count < 3)
		return 2;
	int cpu = sched_getcpu();
	memory.wanted = strtoull(arguments[1], NULL, 10);
	memory.pid = start(arguments + 2, cpu);
	memory.modules = modules_new();
	memory.theirs = theirs_new();
	perf_rings rings = { 0 };
	int fd = open_clock(memory.pid, cpu);
	bool has_ended = false, is_open = fd >= 0 && !perf_rings_add(&rings, &fd, cpu, RING_BYTES);
	if (!is_open)
		perror("cannot sample");
	/* The command is held while its points are read, so that none is wasted. */
	while (is_open && !has_ended && memory.points < memory.wanted) {
		kill(memory.pid, SIGCONT);
		poll(&(struct pollfd){ rings.items->fd, POLLIN }, 1, 1000);
		kill(memory.pid, SIGSTOP);
		has_ended = waitpid(memory.pid, NULL, WNOHANG) > 0;
		perf_rings_drain(&rings, room, sizeof(room), read_record, &memory);
	}
	if (!has_ended)
		kill(memory.pid, SIGKILL);
	printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %zu\n", memory.points, memory.whole, memory.frames,
	       memory.frames_walked, memory.leaves.count);
	return !is_open;
}
