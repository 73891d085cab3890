#include "unwind/cfi.h"

enum {
	CFA_NOP = 0x00,
	CFA_ADVANCE_LOC1 = 0x02,
	CFA_ADVANCE_LOC2 = 0x03,
	CFA_ADVANCE_LOC4 = 0x04,
	CFA_OFFSET_EXTENDED = 0x05,
	CFA_RESTORE_EXTENDED = 0x06,
	CFA_UNDEFINED = 0x07,
	CFA_SAME_VALUE = 0x08,
	CFA_REGISTER = 0x09,
	CFA_REMEMBER_STATE = 0x0a,
	CFA_RESTORE_STATE = 0x0b,
	CFA_DEF_CFA = 0x0c,
	CFA_DEF_CFA_REGISTER = 0x0d,
	CFA_DEF_CFA_OFFSET = 0x0e,
	CFA_DEF_CFA_EXPRESSION = 0x0f,
	CFA_EXPRESSION = 0x10,
	CFA_OFFSET_EXTENDED_SF = 0x11,
	CFA_DEF_CFA_SF = 0x12,
	CFA_DEF_CFA_OFFSET_SF = 0x13,
	CFA_VAL_OFFSET = 0x14,
	CFA_VAL_OFFSET_SF = 0x15,
	CFA_VAL_EXPRESSION = 0x16,
	CFA_AARCH64_NEGATE_RA_STATE_WITH_PC = 0x2c,
	CFA_AARCH64_NEGATE_RA_STATE = 0x2d,
	CFA_GNU_ARGS_SIZE = 0x2e,
	/* These three hold an operand in their low six bits. */
	CFA_ADVANCE_LOC = 0x40,
	CFA_OFFSET = 0x80,
	CFA_RESTORE = 0xc0,
};

enum {
	OP_DEREF = 0x06,
	OP_MUL = 0x1e,
	OP_PLUS = 0x22,
	OP_PLUS_UCONST = 0x23,
	OP_LIT0 = 0x30,
	OP_BREG0 = 0x70,
};

/* A `cfa_register` that no step can use. */
#define NO_REGISTER 0xff

static int64_t scaled(const struct cfi_machine *machine, uint64_t factor)
{
	return (int64_t)(factor * (uint64_t)machine->data_alignment);
}

static void set_cfa_offset(struct unwind_rule *rule, int64_t offset)
{
	rule->cfa_offset = (int32_t)offset;
	if (rule->cfa_offset != offset)
		rule->kind = RULE_NONE;
}

static void set_cfa(struct unwind_rule *rule, uint64_t column, int64_t offset)
{
	rule->kind = RULE_OFFSET;
	rule->operand = 0;
	rule->cfa_register = column < REGISTER_COUNT ? column : NO_REGISTER;
	set_cfa_offset(rule, offset);
}

/* The tail of the expression that linkers write for a PLT: `+ (((pc & 15) >= N) << 3)`. Returns N, or -1. */
static int plt_threshold(struct cursor expression)
{
	static const uint8_t pattern[] = { 0x80, 0x00, 0x3f, 0x1a, OP_LIT0, 0x2a, 0x33, 0x24, 0x22 };
	const size_t threshold_at = 4;
	if (cursor_left(&expression) != sizeof(pattern))
		return -1;
	for (size_t i = 0; i < sizeof(pattern); i++)
		if ((expression.at[i] & (i == threshold_at ? 0xf0 : 0xff)) != pattern[i])
			return -1;
	return expression.at[threshold_at] - OP_LIT0;
}

/* Takes `+ REGISTER * 8` if that comes next, and returns the register; or 0. */
static uint8_t take_index(struct cursor *expression)
{
	static const uint8_t rest[] = { 0, OP_LIT0 + 8, OP_MUL, OP_PLUS };
	struct cursor in = *expression;
	uint8_t column = cursor_u8(&in) - OP_BREG0;
	const void *found = cursor_take(&in, sizeof(rest));
	if (MACHINE_IS_ARM64 || !found || !column || column >= REGISTER_COUNT ||
	    __builtin_memcmp(found, rest, sizeof(rest)))
		return 0;
	*expression = in;
	return column;
}

/* Knows the few shapes that compilers, linkers and OpenSSL write. Each starts with a register and an offset. */
static void set_cfa_expression(struct unwind_rule *rule, struct cursor expression)
{
	uint64_t column = (uint64_t)cursor_u8(&expression) - OP_BREG0;
	set_cfa(rule, column, cursor_sleb(&expression));
	if (rule->kind == RULE_NONE || (!cursor_left(&expression) && !expression.failed))
		return;
	int64_t operand = plt_threshold(expression);
	rule->kind = operand >= 0 ? RULE_PLT : RULE_NONE;
	rule->cfa_register |= take_index(&expression) * REGISTER_COUNT;
	if (operand < 0 && cursor_u8(&expression) == OP_DEREF) {
		bool is_known = !cursor_left(&expression) || cursor_u8(&expression) == OP_PLUS_UCONST;
		operand = cursor_left(&expression) ? (int64_t)cursor_varint(&expression) : 0;
		if (is_known && !cursor_left(&expression) && operand == (rule_number)operand)
			rule->kind = RULE_INDIRECT;
	}
	rule->operand = (rule_number)operand;
}

/*
 * Only the frame pointer and REGISTER_BX are followed through callers. One saved in a way that a rule cannot say keeps
 * its present value, which matters only if a caller's frame address is based on it.
 */
static void set_saved(struct cfi_machine *machine, uint64_t column, enum saved_base base, int64_t offset)
{
	struct unwind_rule *rule = &machine->row.rule;
	if (offset != (rule_number)offset)
		base = SAVED_NOWHERE;
	rule_number kept_offset = base == SAVED_NOWHERE ? 0 : (rule_number)offset;
	if (column == machine->return_column) {
		machine->row.return_kind = base == SAVED_AT_CFA ? RETURN_ON_STACK : RETURN_UNKNOWN;
		rule->return_offset = kept_offset;
	} else if (column == REGISTER_FP) {
		rule->fp_base = base;
		rule->fp_offset = kept_offset;
	} else if (column == REGISTER_BX) {
		rule->bx_base = base;
		rule->bx_offset = kept_offset;
	}
}

static void restore(struct cfi_machine *machine, uint64_t column)
{
	const struct unwind_rule *initial = &machine->initial.rule;
	if (column == machine->return_column) {
		machine->row.return_kind = machine->initial.return_kind;
		machine->row.return_register = machine->initial.return_register;
		machine->row.rule.return_offset = initial->return_offset;
	} else if (column == REGISTER_FP) {
		set_saved(machine, column, initial->fp_base, initial->fp_offset);
	} else {
		set_saved(machine, column, initial->bx_base, initial->bx_offset);
	}
}

static void set_saved_expression(struct cfi_machine *machine, uint64_t column, struct cursor expression)
{
	bool is_from_fp = cursor_u8(&expression) == OP_BREG0 + REGISTER_FP;
	int64_t offset = cursor_sleb(&expression);
	is_from_fp &= !cursor_left(&expression) && !expression.failed;
	set_saved(machine, column, is_from_fp ? SAVED_AT_FP : SAVED_NOWHERE, offset);
}

static void set_in_register(struct cfi_machine *machine, uint64_t column, uint64_t holder)
{
	set_saved(machine, column, SAVED_NOWHERE, 0);
	if (column == machine->return_column && holder < REGISTER_COUNT) {
		machine->row.return_kind = RETURN_IN_REGISTER;
		machine->row.return_register = holder;
	}
}

/* The instructions whose first operand is a register. */
static void execute_on_column(struct cfi_machine *machine, uint8_t opcode, uint64_t column, struct cursor *in)
{
	struct unwind_rule *rule = &machine->row.rule;
	switch (opcode) {
	case CFA_OFFSET_EXTENDED:
	case CFA_OFFSET_EXTENDED_SF:
		set_saved(machine, column, SAVED_AT_CFA,
			  scaled(machine, cursor_leb(in, opcode == CFA_OFFSET_EXTENDED_SF)));
		break;
	case CFA_RESTORE_EXTENDED:
		restore(machine, column);
		break;
	case CFA_UNDEFINED:
	case CFA_SAME_VALUE:
		set_saved(machine, column, SAVED_NOWHERE, 0);
		if (opcode == CFA_UNDEFINED && column == machine->return_column)
			machine->row.return_kind = RETURN_UNDEFINED;
		else
			set_in_register(machine, column, column);
		break;
	case CFA_REGISTER:
		set_in_register(machine, column, cursor_varint(in));
		break;
	case CFA_DEF_CFA:
		set_cfa(rule, column, (int64_t)cursor_varint(in));
		break;
	case CFA_DEF_CFA_SF:
		set_cfa(rule, column, scaled(machine, cursor_sleb(in)));
		break;
	case CFA_DEF_CFA_REGISTER:
		set_cfa(rule, column, rule->cfa_offset);
		break;
	case CFA_EXPRESSION:
		set_saved_expression(machine, column, cursor_slice(in, cursor_varint(in)));
		break;
	case CFA_VAL_EXPRESSION:
		cursor_take(in, cursor_varint(in));
		set_saved(machine, column, SAVED_NOWHERE, 0);
		break;
	case CFA_VAL_OFFSET:
	case CFA_VAL_OFFSET_SF:
		cursor_varint(in);
		set_saved(machine, column, SAVED_NOWHERE, 0);
		break;
	default:
		cursor_fail(in);
	}
}

/* Runs one instruction, and returns by how many units it moves on through the code. */
static uint64_t execute(struct cfi_machine *machine, struct cursor *in)
{
	uint8_t opcode = cursor_u8(in), operand = opcode & 0x3f;
	switch (opcode & 0xc0 ? opcode & 0xc0 : opcode) {
	case CFA_ADVANCE_LOC:
		return operand;
	case CFA_ADVANCE_LOC1:
		return cursor_u8(in);
	case CFA_ADVANCE_LOC2:
		return cursor_u16(in);
	case CFA_ADVANCE_LOC4:
		return cursor_u32(in);
	/* Every return address is stripped, so it does not matter which are signed. */
	case CFA_AARCH64_NEGATE_RA_STATE_WITH_PC:
	case CFA_AARCH64_NEGATE_RA_STATE:
	case CFA_NOP:
		break;
	case CFA_OFFSET:
		execute_on_column(machine, CFA_OFFSET_EXTENDED, operand, in);
		break;
	case CFA_RESTORE:
		restore(machine, operand);
		break;
	case CFA_REMEMBER_STATE:
		if (machine->remembered_count < CFI_MAX_REMEMBERED)
			machine->remembered[machine->remembered_count++] = machine->row;
		else
			cursor_fail(in);
		break;
	case CFA_RESTORE_STATE:
		if (machine->remembered_count)
			machine->row = machine->remembered[--machine->remembered_count];
		else
			cursor_fail(in);
		break;
	case CFA_DEF_CFA_OFFSET:
		set_cfa_offset(&machine->row.rule, (int64_t)cursor_varint(in));
		break;
	case CFA_DEF_CFA_OFFSET_SF:
		set_cfa_offset(&machine->row.rule, scaled(machine, cursor_sleb(in)));
		break;
	case CFA_DEF_CFA_EXPRESSION:
		set_cfa_expression(&machine->row.rule, cursor_slice(in, cursor_varint(in)));
		break;
	case CFA_GNU_ARGS_SIZE:
		cursor_varint(in);
		break;
	default:
		execute_on_column(machine, opcode, cursor_varint(in), in);
	}
	return 0;
}

static struct unwind_rule present_rule(const struct cfi_machine *machine)
{
	struct unwind_rule rule = machine->row.rule;
	if (machine->is_signal_frame)
		return (struct unwind_rule){ .kind = RULE_SIGNAL };
	if (machine->row.return_kind == RETURN_UNDEFINED)
		return (struct unwind_rule){ .kind = RULE_ROOT };
	if (rule.kind == RULE_OFFSET && machine->row.return_kind == RETURN_IN_REGISTER) {
		rule.kind = RULE_RETURN_REGISTER;
		rule.operand = machine->row.return_register;
	} else if (machine->row.return_kind != RETURN_ON_STACK) {
		rule.kind = RULE_NONE;
	}
	return rule.kind == RULE_NONE || rule.cfa_register == NO_REGISTER ? (struct unwind_rule){ 0 } : rule;
}

bool cfi_start(struct cfi_machine *machine, struct cursor instructions)
{
	/* Where the return address has a real register's column, as on Arm, it starts out there. */
	set_in_register(machine, machine->return_column, machine->return_column);
	while (cursor_left(&instructions))
		execute(machine, &instructions);
	machine->initial = machine->row;
	return !instructions.failed;
}

void cfi_run(struct cfi_machine *machine, struct cursor instructions, struct code_range function,
	     eh_frame_visitor *visit, void *context)
{
	for (uint64_t at = function.start; at < function.end;) {
		uint64_t size = 0;
		while (!size && cursor_left(&instructions))
			size = execute(machine, &instructions) * machine->code_alignment;
		if (instructions.failed)
			return;
		if (!size || size > function.end - at)
			size = function.end - at;
		struct unwind_rule rule = present_rule(machine);
		if (!visit(context, (struct code_range){ at, at + size }, &rule))
			return;
		at += size;
	}
}
