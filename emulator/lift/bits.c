/* Shifts, rotations, and instructions that test, count and gather bits. */
#include "emulator/lift/builder.h"

static slot shift_count(struct builder *b)
{
    return truncated(b, get(b, &b->operands[b->instruction->operand_count - 1]), b->width == 64 ? 6 : 5);
}

/* The count if it is fixed, or else -1. */
static int fixed_count(const struct builder *b, slot count)
{
    return count >= SLOT_CONSTANT ? (int)b->constants[count - SLOT_CONSTANT] : -1;
}

static void set_shift_flags(struct builder *b, bool goes_left, slot x, slot count, slot result)
{
    int fixed = fixed_count(b, count);
    bool may_empty = fixed < 0 ? b->width < 32 : fixed >= (int)b->width;
    if (fixed)
        set_flags(b, goes_left ? FLAGS_SHIFT_LEFT : FLAGS_SHIFT_RIGHT, b->width, x, count, result,
                  (fixed == 1 ? 0 : FLAG_OVERFLOW) | (may_empty ? FLAG_CARRY : 0));
}

static bool lift_shift(struct builder *b, const struct form *form)
{
    slot x = get(b, &b->operands[0]), count = shift_count(b);
    slot result = apply(b, form->operation, b->width, x, count);
    put(b, &b->operands[0], result);
    set_shift_flags(b, form->operation == OP_SHL, x, count, result);
    return true;
}

static bool lift_double_shift(struct builder *b, const struct form *form)
{
    if (b->width == 16)
        return false;
    bool goes_left = form->operation == OP_SHL;
    slot x = get(b, &b->operands[0]), count = shift_count(b);
    slot rest = apply(b, OP_SUB, 8, constant(b, b->width), count);
    slot result = apply(b, OP_OR, b->width, apply(b, form->operation, b->width, x, count),
                        apply(b, goes_left ? OP_SHR : OP_SHL, b->width, get(b, &b->operands[1]), rest));
    put(b, &b->operands[0], result);
    set_shift_flags(b, goes_left, x, count, result);
    return true;
}

static slot rotated(struct builder *b, bool goes_left, slot x, slot count)
{
    return apply(b, OP_ROTATE, b->width, x, goes_left ? count : apply(b, OP_SUB, 6, constant(b, 0), count));
}

static bool lift_rotate(struct builder *b, const struct form *form)
{
    bool goes_left = form->operation == OP_SHL;
    slot count = shift_count(b), result = rotated(b, goes_left, get(b, &b->operands[0]), count);
    put(b, &b->operands[0], result);
    int fixed = fixed_count(b, count);
    if (fixed)
        undefine_flags(b, FLAG_OVERFLOW | FLAG_CARRY);
    if (fixed > 0)
        set_carry(b, goes_left ? truncated(b, result, 1)
                               : apply_number(b, OP_SHR, b->width, result, b->width - 1));
    return true;
}

static bool lift_rotate_through_carry(struct builder *b, const struct form *form)
{
    if (fixed_count(b, shift_count(b)) != 1)
        return false;
    bool goes_left = form->operation == OP_SHL;
    slot x = get(b, &b->operands[0]), shifted = apply_number(b, form->operation, b->width, x, 1);
    put(b, &b->operands[0], inserted(b, shifted, holds(b, IF_CARRY), goes_left ? 0 : b->width - 1, 1));
    undefine_flags(b, FLAG_OVERFLOW);
    set_carry(b, goes_left ? apply_number(b, OP_SHR, b->width, x, b->width - 1) : truncated(b, x, 1));
    return true;
}

static bool lift_flagless(struct builder *b, const struct form *form)
{
    slot x = get(b, &b->operands[1]);
    bool is_shift = form->operation != OP_DEPOSIT && form->operation != OP_EXTRACT;
    slot y = is_shift ? shift_count(b) : get(b, &b->operands[2]);
    put(b, &b->operands[0],
        form->operation == OP_ROTATE ? rotated(b, false, x, y) : apply(b, form->operation, b->width, x, y));
    return true;
}

static bool lift_bit_test(struct builder *b, const struct form *form)
{
    const struct operand *target = &b->operands[0];
    slot offset = get(b, &b->operands[1]), index = truncated(b, offset, __builtin_ctz(b->width));
    bool in_memory = target->kind == OPERAND_MEMORY;
    struct place place = in_memory ? place_of(b, target) : (struct place){0};
    if (in_memory && b->operands[1].kind == OPERAND_GENERAL) {
        slot bytes = apply_number(b, OP_SAR, 64, apply_number(b, OP_SIGN_EXTEND, 64, offset, b->width), 3);
        place.base =
            apply(b, OP_ADD, 64, place.base, apply_number(b, OP_AND, 64, bytes, -(uint64_t)target->size));
    }
    slot x = in_memory ? load(b, place, 0, target->size) : get(b, target);
    undefine_flags(b, STATUS_FLAGS & ~FLAG_ZERO);
    set_carry(b, truncated(b, apply(b, OP_SHR, b->width, x, index), 1));
    if (form->operation == OP_COPY)
        return true;
    slot bit =
        apply(b, OP_ROTATE, b->width, constant(b, form->operation == OP_AND ? ~UINT64_C(1) : 1), index);
    slot result = apply(b, form->operation, b->width, x, bit);
    if (in_memory)
        store(b, place, 0, target->size, result);
    else
        put(b, target, result);
    return true;
}

static slot is_zero(struct builder *b, slot value)
{
    return apply_number(b, OP_EQUAL, b->width, value, 0);
}

static void set_logic_flags(struct builder *b, slot result, unsigned defined)
{
    set_flags(b, FLAGS_LOGIC, b->width, NO_SLOT, NO_SLOT, result, STATUS_FLAGS & ~defined);
}

static bool lift_bit_scan(struct builder *b, const struct form *form)
{
    slot x = get(b, &b->operands[1]), index = apply(b, form->operation, b->width, x, NO_SLOT);
    if (form->operation == OP_LEADING_ZEROS)
        index = apply_number(b, OP_XOR, b->width, index, b->width - 1);
    unsigned target = b->operands[0].number;
    if (b->width == 16)
        index = inserted(b, target, index, 0, 16);
    set(b, target, choose(b, 64, is_zero(b, x), unknown(b, 64), index));
    set_logic_flags(b, x, FLAG_ZERO);
    return true;
}

static bool lift_count(struct builder *b, const struct form *form)
{
    slot x = get(b, &b->operands[1]), result = apply(b, form->operation, b->width, x, NO_SLOT);
    put(b, &b->operands[0], result);
    set_logic_flags(b, result, FLAG_ZERO | FLAG_CARRY);
    if (form->operation != OP_COUNT_ONES)
        set_carry(b, is_zero(b, x));
    return true;
}

static bool lift_byte_swap(struct builder *b, const struct form *form)
{
    put(b, &b->operands[0], apply(b, form->operation, b->width, get(b, &b->operands[0]), NO_SLOT));
    return b->width >= 32;
}

static void put_logic(struct builder *b, slot result)
{
    put(b, &b->operands[0], result);
    set_logic_flags(b, result, STATUS_FLAGS & ~FLAG_PARITY);
}

static bool lift_and_not(struct builder *b, const struct form *form)
{
    slot inverse = apply_number(b, OP_XOR, b->width, get(b, &b->operands[1]), UINT64_MAX);
    put_logic(b, apply(b, form->operation, b->width, inverse, get(b, &b->operands[2])));
    return true;
}

static bool lift_lowest_bit(struct builder *b, const struct form *form)
{
    bool isolates = form->operation == OP_SUB;
    slot x = get(b, &b->operands[1]);
    slot other =
        isolates ? apply(b, OP_SUB, b->width, constant(b, 0), x) : apply_number(b, OP_SUB, b->width, x, 1);
    put_logic(b, apply(b, isolates ? OP_AND : form->operation, b->width, x, other));
    set_carry(b, apply_number(b, OP_XOR, 1, is_zero(b, x), isolates));
    return true;
}

static slot lowest_bits(struct builder *b, slot value, slot count)
{
    slot high = apply(b, OP_SHL, b->width, constant(b, UINT64_MAX), count);
    return apply3(b, OP_BLEND, b->width, constant(b, 0), value, high);
}

static bool lift_field(struct builder *b, const struct form *form)
{
    slot x = get(b, &b->operands[1]), control = get(b, &b->operands[2]), first = truncated(b, control, 8);
    if (form->operation == OP_SHR) {
        put_logic(
            b, lowest_bits(b, apply(b, OP_SHR, b->width, x, first), apply_number(b, OP_SHR, 16, control, 8)));
        undefine_flags(b, FLAG_SIGN);
    } else {
        put_logic(b, lowest_bits(b, x, first));
        set_carry(b, apply(b, OP_BELOW, 8, constant(b, b->width - 1), first));
    }
    return true;
}

const struct form bit_forms[] = {
    {"shl", lift_shift, OP_SHL},
    {"sal", lift_shift, OP_SHL},
    {"shr", lift_shift, OP_SHR},
    {"sar", lift_shift, OP_SAR},
    {"shld", lift_double_shift, OP_SHL},
    {"shrd", lift_double_shift, OP_SHR},
    {"rol", lift_rotate, OP_SHL},
    {"ror", lift_rotate, OP_SHR},
    {"rcl", lift_rotate_through_carry, OP_SHL},
    {"rcr", lift_rotate_through_carry, OP_SHR},
    {"shlx", lift_flagless, OP_SHL},
    {"shrx", lift_flagless, OP_SHR},
    {"sarx", lift_flagless, OP_SAR},
    {"rorx", lift_flagless, OP_ROTATE},
    {"pdep", lift_flagless, OP_DEPOSIT},
    {"pext", lift_flagless, OP_EXTRACT},
    {"bt", lift_bit_test, OP_COPY},
    {"bts", lift_bit_test, OP_OR},
    {"btr", lift_bit_test, OP_AND},
    {"btc", lift_bit_test, OP_XOR},
    {"bsf", lift_bit_scan, OP_TRAILING_ZEROS},
    {"bsr", lift_bit_scan, OP_LEADING_ZEROS},
    {"tzcnt", lift_count, OP_TRAILING_ZEROS},
    {"lzcnt", lift_count, OP_LEADING_ZEROS},
    {"popcnt", lift_count, OP_COUNT_ONES},
    {"bswap", lift_byte_swap, OP_BYTE_SWAP},
    {"andn", lift_and_not, OP_AND},
    {"blsr", lift_lowest_bit, OP_AND},
    {"blsmsk", lift_lowest_bit, OP_XOR},
    {"blsi", lift_lowest_bit, OP_SUB},
    {"bzhi", lift_field, OP_COPY},
    {"bextr", lift_field, OP_SHR},
    {0},
};
