#include "emulator/lift/builder.h"

#include <string.h>

void builder_start(struct builder *b, const struct instruction *instruction)
{
    b->instruction = instruction;
    b->operands = instruction->operands;
    b->width = 8 * instruction->operand_size;
    b->lifted = (struct lifted){
        .address = instruction->address,
        .length = instruction->length,
        .is_fence = instruction->is_locked,
        .meaning = {.flags = {.a = NO_SLOT, .b = NO_SLOT, .result = NO_SLOT, .carry = NO_SLOT},
                    .taken = NO_SLOT,
                    .destination = NO_SLOT},
    };
    b->evaluation = (struct evaluation){0};
    b->constant_count = 0;
    b->next_temporary = FIRST_TEMPORARY;
    b->overflowed = false;
    memset(b->widths, 64, sizeof b->widths);
}

slot emit(struct builder *b, struct uop uop)
{
    uint16_t *count = &b->lifted.meaning.uop_count;
    if (*count == MAX_UOPS) {
        b->overflowed = true;
        return NO_SLOT;
    }
    uop.result = b->next_temporary++;
    b->uops[(*count)++] = uop;
    return uop.result;
}

slot emit_evaluation(struct builder *b)
{
    slot results = emit(b, (struct uop){UOP_EVALUATE, .a = NO_SLOT, .b = NO_SLOT, .c = NO_SLOT});
    b->next_temporary += b->evaluation.output_count;
    return results;
}

static slot emit_narrow(struct builder *b, struct uop uop, unsigned width)
{
    slot result = emit(b, uop);
    b->widths[result] = width;
    return result;
}

slot constant(struct builder *b, uint64_t value)
{
    size_t index = 0;
    while (index < b->constant_count && b->constants[index] != value)
        index++;
    if (index == COUNT_OF(b->constants)) {
        b->overflowed = true;
        return NO_SLOT;
    }
    b->constants[index] = value;
    b->constant_count = MAX(b->constant_count, index + 1);
    return SLOT_CONSTANT + index;
}

static uint64_t value_of(const struct builder *b, slot constant_slot)
{
    return constant_slot == NO_SLOT ? 0 : b->constants[constant_slot - SLOT_CONSTANT];
}

static struct uop without_inputs(enum uop_kind kind, unsigned operation, unsigned size)
{
    return (struct uop){kind, operation, size, .a = NO_SLOT, .b = NO_SLOT, .c = NO_SLOT};
}

slot unknown(struct builder *b, unsigned width)
{
    return emit_narrow(b, without_inputs(UOP_UNKNOWN, 0, width), width);
}

slot holds(struct builder *b, unsigned condition)
{
    return emit_narrow(b, without_inputs(UOP_CONDITION, condition, 0), 1);
}

slot packed_flags(struct builder *b)
{
    return emit(b, without_inputs(UOP_PACK_FLAGS, 0, 0));
}

static bool is_fixed(slot operand)
{
    return operand == NO_SLOT || operand >= SLOT_CONSTANT;
}

slot apply3(struct builder *b, enum operation operation, unsigned width, slot x, slot y, slot z)
{
    if (is_fixed(x) && is_fixed(y) && is_fixed(z))
        return constant(b,
                        operation_evaluate(operation, width, value_of(b, x), value_of(b, y), value_of(b, z)));
    bool is_shift = operation == OP_SHL || operation == OP_SHR;
    if (is_shift && is_fixed(y) && !value_of(b, y))
        return truncated(b, x, width);
    return emit_narrow(b, (struct uop){UOP_APPLY, operation, width, .a = x, .b = y, .c = z}, width);
}

slot truncated(struct builder *b, slot value, unsigned width)
{
    return value < SLOT_COUNT && b->widths[value] <= width ? value : apply(b, OP_COPY, width, value, NO_SLOT);
}

slot inserted(struct builder *b, slot old, slot value, unsigned shift, unsigned width)
{
    if (width == 64)
        return value;
    return apply3(b, OP_BLEND, 64, apply_number(b, OP_SHL, 64, value, shift), old,
                  constant(b, low_bits(width) << shift));
}

static slot sum(struct builder *b, slot x, slot y)
{
    return x == NO_SLOT ? y : apply(b, OP_ADD, 64, x, y);
}

struct place place_of(struct builder *b, const struct operand *operand)
{
    struct place place = {operand->base == NO_REGISTER ? NO_SLOT : operand->base, operand->value};
    b->lifted.addresses_frame |= operand->base == R_RSP || operand->base == R_RBP;
    if (operand->index != NO_REGISTER)
        place.base =
            sum(b, place.base, apply_number(b, OP_SHL, 64, operand->index, __builtin_ctz(operand->scale)));
    bool wraps = b->instruction->address_size == 4;
    bool stands_alone = place.base == NO_SLOT && operand->segment == NO_REGISTER;
    /* The displacement must leave room for the lanes of a vector. */
    if (wraps || stands_alone || operand->value != place.displacement || place.displacement > INT32_MAX - 64)
        place = (struct place){sum(b, place.base, constant(b, operand->value)), 0};
    if (wraps)
        place.base = truncated(b, place.base, 32);
    if (operand->segment != NO_REGISTER)
        place.base = sum(b, place.base, operand->segment);
    return place;
}

slot address_of(struct builder *b, struct place place)
{
    return place.displacement ? apply_number(b, OP_ADD, 64, place.base, place.displacement) : place.base;
}

slot load(struct builder *b, struct place place, unsigned lane, unsigned size)
{
    return emit_narrow(b,
                       (struct uop){UOP_LOAD, lane, size, .a = place.base, .b = NO_SLOT, .c = NO_SLOT,
                                    .displacement = place.displacement + 8 * lane},
                       8 * size);
}

void store(struct builder *b, struct place place, unsigned lane, unsigned size, slot value)
{
    emit(b, (struct uop){UOP_STORE, lane, size, .a = place.base, .b = value, .c = NO_SLOT,
                         .displacement = place.displacement + 8 * lane});
}

void touch_range(struct builder *b, enum uop_kind kind, slot start, slot length, slot extra)
{
    emit(b, (struct uop){kind, .a = start, .b = length, .c = extra});
}

slot get(struct builder *b, const struct operand *operand)
{
    switch (operand->kind) {
    case OPERAND_GENERAL:
        return operand->is_high_byte ? apply_number(b, OP_SHR, 16, operand->number, 8) : operand->number;
    case OPERAND_VECTOR:
        return R_LANE(operand->number, 0);
    case OPERAND_MASK:
        return R_K0 + operand->number;
    case OPERAND_MEMORY:
        return load(b, place_of(b, operand), 0, operand->size);
    default:
        return constant(b, operand->value);
    }
}

slot get_zero_extended(struct builder *b, const struct operand *operand)
{
    return truncated(b, get(b, operand), 8 * MIN(operand->size, 8));
}

void set(struct builder *b, slot target, slot value)
{
    uint16_t *count = &b->lifted.meaning.output_count;
    size_t index = 0;
    while (index < *count && b->outputs[index].target != target)
        index++;
    b->outputs[index] = (struct output){target, value};
    *count = MAX(*count, index + 1);
}

/* So that `xchg %al, %ah` keeps its first write. */
static slot latest(const struct builder *b, slot target)
{
    for (size_t i = 0; i < b->lifted.meaning.output_count; i++)
        if (b->outputs[i].target == target)
            return b->outputs[i].value;
    return target;
}

void set_part(struct builder *b, unsigned reg, unsigned size, slot value)
{
    set(b, reg, size >= 4 ? truncated(b, value, 8 * size) : inserted(b, latest(b, reg), value, 0, 8 * size));
}

void put(struct builder *b, const struct operand *operand, slot value)
{
    if (operand->kind == OPERAND_MEMORY)
        store(b, place_of(b, operand), 0, operand->size, value);
    else if (operand->kind == OPERAND_MASK)
        set(b, R_K0 + operand->number, value);
    else if (operand->is_high_byte)
        set(b, operand->number, inserted(b, latest(b, operand->number), value, 8, 8));
    else
        set_part(b, operand->number, operand->size, value);
}

void set_flags(struct builder *b, enum flags_kind kind, unsigned width, slot x, slot y, slot result,
               unsigned undefined)
{
    if (kind != FLAGS_ADD && kind != FLAGS_SUB && kind != FLAGS_PACKED)
        undefined |= FLAG_ADJUST;
    b->lifted.meaning.flags =
        (struct flags_output){FLAGS_REPLACED, kind, width, undefined, x, y, result, NO_SLOT};
}

static struct flags_output *amended_flags(struct builder *b)
{
    struct flags_output *flags = &b->lifted.meaning.flags;
    if (flags->change == FLAGS_KEPT)
        flags->change = FLAGS_AMENDED;
    return flags;
}

void set_carry(struct builder *b, slot carry)
{
    amended_flags(b)->carry = carry;
}

void undefine_flags(struct builder *b, unsigned flags)
{
    amended_flags(b)->undefined |= flags;
}

void set_packed_flags(struct builder *b, slot packed, unsigned mask)
{
    if ((mask & STATUS_FLAGS) != STATUS_FLAGS)
        packed = apply3(b, OP_BLEND, 16, packed, packed_flags(b), constant(b, mask));
    set_flags(b, FLAGS_PACKED, 16, packed, NO_SLOT, NO_SLOT, 0);
    if (mask & FLAG_DIRECTION)
        set(b, SLOT_DIRECTION,
            truncated(b, apply_number(b, OP_SHR, 16, packed, __builtin_ctz(FLAG_DIRECTION)), 1));
}
