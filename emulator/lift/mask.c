/* AVX-512's mask registers. */
#include "emulator/lift/builder.h"

enum {
    AND_NOT = OP_COUNT,
    EQUIVALENT,
    NOT,
    CONCATENATE,
};

static slot combined(struct builder *b, unsigned operation, unsigned width, slot x, slot y)
{
    switch (operation) {
    case OP_COPY:
        return truncated(b, x, width);
    case NOT:
        return apply_number(b, OP_XOR, width, x, UINT64_MAX);
    case AND_NOT:
        return apply(b, OP_AND, width, combined(b, NOT, width, x, NO_SLOT), y);
    case EQUIVALENT:
        return combined(b, NOT, width, apply(b, OP_XOR, width, x, y), NO_SLOT);
    case CONCATENATE:
        return truncated(b, inserted(b, y, x, width / 2, width / 2), width);
    default:
        return apply(b, operation, width, x, y);
    }
}

static bool lift_mask(struct builder *b, const struct form *form)
{
    slot x = get(b, &b->operands[1]),
         y = b->instruction->operand_count > 2 ? get(b, &b->operands[2]) : NO_SLOT;
    put(b, &b->operands[0], combined(b, form->operation, 8 * form->size, x, y));
    return true;
}

static bool lift_mask_test(struct builder *b, const struct form *form)
{
    unsigned width = 8 * form->size;
    slot x = get(b, &b->operands[0]), y = get(b, &b->operands[1]),
         result = apply(b, form->operation, width, x, y);
    set_flags(b, FLAGS_LOGIC, width, NO_SLOT, NO_SLOT, result, FLAG_SIGN | FLAG_PARITY);
    set_carry(b, form->operation == OP_OR
                     ? apply_number(b, OP_EQUAL, width, result, UINT64_MAX)
                     : apply_number(b, OP_EQUAL, width, combined(b, AND_NOT, width, x, y), 0));
    return true;
}

/* clang-format off */
#define EACH_SIZE(stem, lift, operation) \
    {stem "b", lift, operation, 1}, {stem "w", lift, operation, 2}, \
    {stem "d", lift, operation, 4}, {stem "q", lift, operation, 8}
/* clang-format on */

const struct form mask_forms[] = {
    EACH_SIZE("kmov", lift_mask, OP_COPY),       EACH_SIZE("knot", lift_mask, NOT),
    EACH_SIZE("kand", lift_mask, OP_AND),        EACH_SIZE("kandn", lift_mask, AND_NOT),
    EACH_SIZE("kor", lift_mask, OP_OR),          EACH_SIZE("kxor", lift_mask, OP_XOR),
    EACH_SIZE("kxnor", lift_mask, EQUIVALENT),   EACH_SIZE("kadd", lift_mask, OP_ADD),
    EACH_SIZE("kshiftl", lift_mask, OP_SHL),     EACH_SIZE("kshiftr", lift_mask, OP_SHR),
    EACH_SIZE("kortest", lift_mask_test, OP_OR), EACH_SIZE("ktest", lift_mask_test, OP_AND),
    {"kunpckbw", lift_mask, CONCATENATE, 2},     {"kunpckwd", lift_mask, CONCATENATE, 4},
    {"kunpckdq", lift_mask, CONCATENATE, 8},     {0},
};
