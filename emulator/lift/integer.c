/* Moves, arithmetic and the stack. */
#include "emulator/lift/builder.h"

static bool lift_nothing(struct builder *b, const struct form *form)
{
    b->lifted.is_fence = form->operation;
    return true;
}

static bool lift_move(struct builder *b, const struct form *form)
{
    const struct operand *source = &b->operands[1];
    slot value = source->size < b->operands[0].size ? get_zero_extended(b, source) : get(b, source);
    if (form->operation == OP_SIGN_EXTEND)
        value = apply_number(b, OP_SIGN_EXTEND, b->width, value, MIN(8 * source->size, b->width));
    else if (form->operation == OP_BYTE_SWAP)
        value = apply(b, OP_BYTE_SWAP, b->width, value, NO_SLOT);
    put(b, &b->operands[0], value);
    return true;
}

static bool lift_address(struct builder *b, const struct form *form)
{
    struct operand source = b->operands[1];
    source.segment = NO_REGISTER;
    struct place place = place_of(b, &source);
    put(b, &b->operands[0], apply_number(b, form->operation, b->width, place.base, place.displacement));
    return true;
}

static void set_arithmetic_flags(struct builder *b, enum operation operation, slot x, slot y, slot result)
{
    enum flags_kind kind = operation == OP_ADD ? FLAGS_ADD : operation == OP_SUB ? FLAGS_SUB : FLAGS_LOGIC;
    bool is_logic = kind == FLAGS_LOGIC;
    set_flags(b, kind, b->width, is_logic ? NO_SLOT : x, is_logic ? NO_SLOT : y, result, 0);
}

static bool lift_binary(struct builder *b, const struct form *form)
{
    bool zeroes = (form->operation == OP_XOR || form->operation == OP_SUB) &&
                  same_register(&b->operands[0], &b->operands[1]);
    slot x = zeroes ? constant(b, 0) : get(b, &b->operands[0]), y = zeroes ? x : get(b, &b->operands[1]);
    slot result = apply(b, form->operation, b->width, x, y);
    put(b, &b->operands[0], result);
    set_arithmetic_flags(b, form->operation, x, y, result);
    return true;
}

static bool lift_comparison(struct builder *b, const struct form *form)
{
    slot x = get(b, &b->operands[0]), y = get(b, &b->operands[1]);
    slot result = form->operation == OP_SUB ? NO_SLOT : x == y ? x : apply(b, OP_AND, b->width, x, y);
    set_arithmetic_flags(b, form->operation, x, y, result);
    return true;
}

static bool lift_with_carry(struct builder *b, const struct form *form)
{
    bool adds = form->operation == OP_ADD;
    bool cancels = !adds && same_register(&b->operands[0], &b->operands[1]);
    slot x = cancels ? constant(b, 0) : get(b, &b->operands[0]), y = cancels ? x : get(b, &b->operands[1]);
    slot carry = holds(b, IF_CARRY), partial = apply(b, form->operation, b->width, x, y);
    slot result = apply(b, form->operation, b->width, partial, carry);
    slot first = adds ? apply(b, OP_BELOW, b->width, partial, x) : apply(b, OP_BELOW, b->width, x, y);
    slot second = apply(b, OP_BELOW, b->width, adds ? result : partial, carry);
    put(b, &b->operands[0], result);
    set_arithmetic_flags(b, form->operation, x, y, result);
    set_carry(b, apply(b, OP_OR, 1, first, second));
    return true;
}

static bool lift_by_one(struct builder *b, const struct form *form)
{
    slot x = get(b, &b->operands[0]), one = constant(b, 1),
         result = apply(b, form->operation, b->width, x, one);
    put(b, &b->operands[0], result);
    set_arithmetic_flags(b, form->operation, x, one, result);
    set_carry(b, holds(b, IF_CARRY));
    return true;
}

static bool lift_negation(struct builder *b, const struct form *form)
{
    slot x = get(b, &b->operands[0]), from = constant(b, form->operation == OP_SUB ? 0 : UINT64_MAX);
    slot result = apply(b, form->operation, b->width, from, x);
    put(b, &b->operands[0], result);
    if (form->operation == OP_SUB)
        set_arithmetic_flags(b, OP_SUB, from, x, result);
    return true;
}

/* Into rdx:rax, or ah:al. */
static void set_pair(struct builder *b, slot high, slot low)
{
    if (b->width == 8) {
        set_part(b, R_RAX, 2, inserted(b, low, high, 8, 8));
    } else {
        set_part(b, R_RAX, b->width / 8, low);
        set_part(b, R_RDX, b->width / 8, high);
    }
}

static bool lift_multiply(struct builder *b, const struct form *form)
{
    size_t count = b->instruction->operand_count;
    slot x = count == 1 ? R_RAX : get(b, &b->operands[count - 2]), y = get(b, &b->operands[count - 1]);
    slot low = apply(b, OP_MUL, b->width, x, y);
    if (count == 1)
        set_pair(b, apply(b, form->operation, b->width, x, y), low);
    else
        put(b, &b->operands[0], low);
    set_flags(b, form->operation == OP_MUL_HIGH ? FLAGS_MULTIPLY : FLAGS_MULTIPLY_SIGNED, b->width, x, y, low,
              FLAG_ZERO | FLAG_SIGN | FLAG_PARITY);
    return true;
}

static bool lift_mulx(struct builder *b, const struct form *form)
{
    slot y = get(b, &b->operands[2]);
    put(b, &b->operands[1], apply(b, OP_MUL, b->width, R_RDX, y));
    put(b, &b->operands[0], apply(b, form->operation, b->width, R_RDX, y));
    return true;
}

static bool lift_divide(struct builder *b, const struct form *form)
{
    slot divisor = get(b, &b->operands[0]);
    slot high = b->width == 8 ? apply_number(b, OP_SHR, 16, R_RAX, 8) : R_RDX;
    slot quotient = apply3(b, form->operation, b->width, R_RAX, divisor, high);
    set_pair(b, apply(b, OP_SUB, b->width, R_RAX, apply(b, OP_MUL, b->width, quotient, divisor)), quotient);
    undefine_flags(b, STATUS_FLAGS);
    return true;
}

static bool lift_widen(struct builder *b, const struct form *form)
{
    if (form->operation == OP_SAR)
        set_part(b, R_RDX, b->width / 8, apply_number(b, OP_SAR, b->width, R_RAX, b->width - 1));
    else
        set_part(b, R_RAX, b->width / 8, apply_number(b, OP_SIGN_EXTEND, b->width, R_RAX, b->width / 2));
    return true;
}

static bool lift_exchange(struct builder *b, const struct form *form)
{
    slot x = get(b, &b->operands[0]), y = get(b, &b->operands[1]), result = y;
    if (form->operation == OP_ADD) {
        result = apply(b, OP_ADD, b->width, x, y);
        set_arithmetic_flags(b, OP_ADD, x, y, result);
    } else {
        b->lifted.is_fence = b->operands[0].kind == OPERAND_MEMORY || b->operands[1].kind == OPERAND_MEMORY;
    }
    put(b, &b->operands[1], x);
    put(b, &b->operands[0], result);
    return true;
}

static bool lift_compare_exchange(struct builder *b, const struct form *form)
{
    if (b->operands[0].kind != OPERAND_MEMORY)
        return false;
    slot old = get(b, &b->operands[0]), equal = apply(b, form->operation, b->width, R_RAX, old);
    put(b, &b->operands[0], choose(b, b->width, equal, get(b, &b->operands[1]), old));
    if (b->width == 32)
        set(b, R_RAX, choose(b, 64, equal, R_RAX, old));
    else
        set_part(b, R_RAX, b->width / 8, old);
    set_arithmetic_flags(b, OP_SUB, R_RAX, old, NO_SLOT);
    return true;
}

static bool lift_conditional(struct builder *b, const struct form *form)
{
    slot value = holds(b, b->instruction->condition);
    if (form->operation == OP_SELECT)
        value = choose(b, b->width, value, get(b, &b->operands[1]), get(b, &b->operands[0]));
    put(b, &b->operands[0], value);
    return true;
}

enum stacked {
    STACKED_OPERAND,
    STACKED_FLAGS,
    STACKED_FRAME,
};

static bool lift_push(struct builder *b, const struct form *form)
{
    int size = b->width / 8;
    slot value;
    if (form->operation == STACKED_FLAGS) {
        slot direction = apply_number(b, OP_SHL, 16, SLOT_DIRECTION, __builtin_ctz(FLAG_DIRECTION));
        value = apply3(b, OP_BLEND, 64, apply(b, OP_OR, 16, packed_flags(b), direction), unknown(b, 32),
                       constant(b, STATUS_FLAGS | FLAG_DIRECTION));
    } else {
        value = get(b, &b->operands[0]);
    }
    store(b, (struct place){R_RSP, -size}, 0, size, value);
    set(b, R_RSP, apply_number(b, OP_ADD, 64, R_RSP, -size));
    b->lifted.addresses_frame = true;
    return true;
}

static bool lift_pop(struct builder *b, const struct form *form)
{
    unsigned size = b->width / 8;
    slot top = form->operation == STACKED_FRAME ? R_RBP : R_RSP;
    slot value = load(b, (struct place){top, 0}, 0, size);
    set(b, R_RSP, apply_number(b, OP_ADD, 64, top, size));
    b->lifted.addresses_frame = true;
    if (form->operation == STACKED_FLAGS) {
        set_packed_flags(b, value, STATUS_FLAGS | FLAG_DIRECTION);
    } else if (form->operation == STACKED_FRAME) {
        set_part(b, R_RBP, size, value);
    } else {
        struct operand target = b->operands[0];
        if (target.kind == OPERAND_MEMORY && target.base == R_RSP)
            target.value += size;
        put(b, &target, value);
    }
    return true;
}

static bool lift_set_flag(struct builder *b, const struct form *form)
{
    if (form->operation)
        set(b, SLOT_DIRECTION, constant(b, form->size));
    else
        set_carry(b, form->size > 1 ? holds(b, IF_CARRY + 1) : constant(b, form->size));
    return true;
}

static bool lift_flags_in_ah(struct builder *b, const struct form *form)
{
    const struct operand ah = {OPERAND_GENERAL, .size = 1, .number = R_RAX, .is_high_byte = true};
    if (form->operation)
        set_packed_flags(b, get(b, &ah), STATUS_FLAGS & 0xff);
    else
        put(b, &ah, apply_number(b, OP_OR, 8, packed_flags(b), 2));
    return true;
}

static bool lift_segment_base(struct builder *b, const struct form *form)
{
    if (form->size)
        set(b, form->operation, get_zero_extended(b, &b->operands[0]));
    else
        put(b, &b->operands[0], form->operation);
    return true;
}

const struct form integer_forms[] = {
    {"nop", lift_nothing},
    {"endbr64", lift_nothing},
    {"pause", lift_nothing},
    {"prefetch", lift_nothing},
    {"prefetchw", lift_nothing},
    {"prefetchnta", lift_nothing},
    {"prefetcht0", lift_nothing},
    {"prefetcht1", lift_nothing},
    {"prefetcht2", lift_nothing},
    {"mfence", lift_nothing, true},
    {"mov", lift_move},
    {"movabs", lift_move},
    {"movnti", lift_move},
    {"movzx", lift_move},
    {"movsx", lift_move, OP_SIGN_EXTEND},
    {"movsxd", lift_move, OP_SIGN_EXTEND},
    {"movbe", lift_move, OP_BYTE_SWAP},
    {"lea", lift_address, OP_ADD},
    {"add", lift_binary, OP_ADD},
    {"sub", lift_binary, OP_SUB},
    {"and", lift_binary, OP_AND},
    {"or", lift_binary, OP_OR},
    {"xor", lift_binary, OP_XOR},
    {"cmp", lift_comparison, OP_SUB},
    {"test", lift_comparison, OP_AND},
    {"adc", lift_with_carry, OP_ADD},
    {"sbb", lift_with_carry, OP_SUB},
    {"inc", lift_by_one, OP_ADD},
    {"dec", lift_by_one, OP_SUB},
    {"neg", lift_negation, OP_SUB},
    {"not", lift_negation, OP_XOR},
    {"mul", lift_multiply, OP_MUL_HIGH},
    {"imul", lift_multiply, OP_MUL_HIGH_SIGNED},
    {"mulx", lift_mulx, OP_MUL_HIGH},
    {"div", lift_divide, OP_DIVIDE},
    {"idiv", lift_divide, OP_DIVIDE_SIGNED},
    {"cbw", lift_widen, OP_SIGN_EXTEND},
    {"cwde", lift_widen, OP_SIGN_EXTEND},
    {"cdqe", lift_widen, OP_SIGN_EXTEND},
    {"cwd", lift_widen, OP_SAR},
    {"cdq", lift_widen, OP_SAR},
    {"cqo", lift_widen, OP_SAR},
    {"xchg", lift_exchange, OP_COPY},
    {"xadd", lift_exchange, OP_ADD},
    {"cmpxchg", lift_compare_exchange, OP_EQUAL},
    {"setcc", lift_conditional, OP_COPY},
    {"cmovcc", lift_conditional, OP_SELECT},
    {"push", lift_push, STACKED_OPERAND},
    {"pushfq", lift_push, STACKED_FLAGS},
    {"pop", lift_pop, STACKED_OPERAND},
    {"popfq", lift_pop, STACKED_FLAGS},
    {"leave", lift_pop, STACKED_FRAME},
    {"clc", lift_set_flag, false, 0},
    {"stc", lift_set_flag, false, 1},
    {"cmc", lift_set_flag, false, 2},
    {"cld", lift_set_flag, true, 0},
    {"std", lift_set_flag, true, 1},
    {"lahf", lift_flags_in_ah, false},
    {"sahf", lift_flags_in_ah, true},
    {"rdfsbase", lift_segment_base, R_FS_BASE, false},
    {"rdgsbase", lift_segment_base, R_GS_BASE, false},
    {"wrfsbase", lift_segment_base, R_FS_BASE, true},
    {"wrgsbase", lift_segment_base, R_GS_BASE, true},
    {0},
};
