/* Integer arithmetic, logic and comparisons on vectors: what string functions are made of. */
#include "emulator/lift/vector.h"

enum {
    AND_NOT = OP_COUNT,
    TEST_SET,
    TEST_CLEAR,
    BY_PREDICATE,
    BY_PREDICATE_UNSIGNED,
};

static slot inverse(struct builder *b, slot value)
{
    return apply_number(b, OP_XOR, 64, value, UINT64_MAX);
}

static slot each(struct builder *b, enum operation operation, unsigned size, slot x, slot y)
{
    return apply3(b, operation, 64, x, y, constant(b, 8 * size));
}

static slot compared(struct builder *b, unsigned predicate, enum operation less, unsigned size, slot x,
                     slot y)
{
    slot result = predicate % 4 == 0   ? each(b, OP_EACH_EQUAL, size, x, y)
                  : predicate % 4 == 1 ? each(b, less, size, x, y)
                  : predicate % 4 == 2 ? inverse(b, each(b, less, size, y, x))
                                       : constant(b, 0);
    return predicate & 4 ? inverse(b, result) : result;
}

static slot combined(struct builder *b, const struct form *form, slot x, slot y)
{
    switch (form->operation) {
    case OP_AND:
    case OP_OR:
    case OP_XOR:
        return apply(b, form->operation, 64, x, y);
    case AND_NOT:
        return apply3(b, OP_BLEND, 64, constant(b, 0), y, x);
    case TEST_SET:
    case TEST_CLEAR:
        return compared(b, form->operation == TEST_SET ? 4 : 0, 0, form->size, apply(b, OP_AND, 64, x, y),
                        constant(b, 0));
    case BY_PREDICATE:
        return compared(b, immediate_of(b), OP_EACH_LESS, form->size, x, y);
    case BY_PREDICATE_UNSIGNED:
        return compared(b, immediate_of(b), OP_EACH_BELOW, form->size, x, y);
    case OP_EACH_LESS:
        return each(b, OP_EACH_LESS, form->size, y, x);
    case OP_EACH_ADD:
    case OP_EACH_SUB:
        if (form->size == 8)
            return apply(b, form->operation == OP_EACH_ADD ? OP_ADD : OP_SUB, 64, x, y);
        __attribute__((fallthrough));
    default:
        return each(b, form->operation, form->size, x, y);
    }
}

/* Whether the result is the same for any operand that is combined with itself. */
static bool cancels(unsigned operation)
{
    return operation == OP_XOR || operation == AND_NOT || operation == OP_EACH_SUB ||
           operation == OP_EACH_EQUAL || operation == OP_EACH_LESS;
}

static bool lift_lanewise(struct builder *b, const struct form *form)
{
    struct vector x = get_vector(b, source_of(b, 0), 0), y = get_vector(b, source_of(b, 1), form->size);
    bool is_idiom = cancels(form->operation) && same_register(source_of(b, 0), source_of(b, 1));
    for (unsigned lane = 0; lane < lane_count(b); lane++)
        x.lanes[lane] = is_idiom ? combined(b, form, constant(b, 0), constant(b, 0))
                                 : combined(b, form, x.lanes[lane], y.lanes[lane]);
    if (b->operands[0].kind != OPERAND_MASK) {
        put_vector(b, &b->operands[0], x, form->size);
        return true;
    }
    slot bits = top_bits(b, x, lane_count(b), form->size);
    put(b, &b->operands[0],
        b->instruction->mask ? apply(b, OP_AND, 64, bits, R_K0 + b->instruction->mask) : bits);
    return true;
}

/* The function whose truth table has the first input in its highest index bit. */
static slot by_truth_table(struct builder *b, unsigned table, const slot *inputs, unsigned count)
{
    if (!count)
        return constant(b, table & 1 ? UINT64_MAX : 0);
    unsigned half = 1 << (count - 1), if_clear = table & low_bits(half),
             if_set = table >> half & low_bits(half);
    slot low = by_truth_table(b, if_clear, inputs + 1, count - 1);
    if (if_set == if_clear)
        return low;
    if (if_set == (~if_clear & low_bits(half)))
        return apply(b, OP_XOR, 64, inputs[0], low);
    return apply3(b, OP_BLEND, 64, by_truth_table(b, if_set, inputs + 1, count - 1), low, inputs[0]);
}

static bool lift_ternary_logic(struct builder *b, const struct form *form)
{
    struct vector x = get_vector(b, &b->operands[0], 0), y = get_vector(b, &b->operands[1], 0);
    struct vector z = get_vector(b, &b->operands[2], form->size);
    for (unsigned lane = 0; lane < lane_count(b); lane++)
        x.lanes[lane] =
            by_truth_table(b, immediate_of(b), (slot[]){x.lanes[lane], y.lanes[lane], z.lanes[lane]}, 3);
    put_vector(b, &b->operands[0], x, form->size);
    return true;
}

static bool lift_element_shift(struct builder *b, const struct form *form)
{
    if (source_of(b, 1)->kind != OPERAND_IMMEDIATE)
        return false;
    struct vector x = get_vector(b, source_of(b, 0), form->size);
    uint64_t kept = operation_evaluate(form->operation, 8 * form->size, UINT64_MAX, immediate_of(b), 0);
    kept = operation_evaluate(OP_EACH_COPY, 64, kept, 0, 8 * form->size);
    for (unsigned lane = 0; lane < lane_count(b); lane++)
        x.lanes[lane] = apply_number(
            b, OP_AND, 64, apply_number(b, form->operation, 64, x.lanes[lane], immediate_of(b)), kept);
    put_vector(b, &b->operands[0], x, form->size);
    return true;
}

static bool lift_top_bits(struct builder *b, const struct form *form)
{
    put(b, &b->operands[0], top_bits(b, get_vector(b, &b->operands[1], 0), lane_count(b), form->size));
    return true;
}

static bool lift_vector_test(struct builder *b, const struct form *form UNUSED)
{
    struct vector x = get_vector(b, &b->operands[0], 0), y = get_vector(b, &b->operands[1], 0);
    slot both = constant(b, 0), only_second = both;
    for (unsigned lane = 0; lane < lane_count(b); lane++) {
        both = apply(b, OP_OR, 64, both, apply(b, OP_AND, 64, x.lanes[lane], y.lanes[lane]));
        only_second =
            apply(b, OP_OR, 64, only_second, apply(b, OP_AND, 64, inverse(b, x.lanes[lane]), y.lanes[lane]));
    }
    set_flags(b, FLAGS_LOGIC, 64, NO_SLOT, NO_SLOT, both, FLAG_SIGN | FLAG_PARITY);
    set_carry(b, apply_number(b, OP_EQUAL, 64, only_second, 0));
    return true;
}

/* clang-format off */
#define EACH_SIZE(stem, operation) \
    {stem "b", lift_lanewise, operation, 1}, {stem "w", lift_lanewise, operation, 2}, \
    {stem "d", lift_lanewise, operation, 4}, {stem "q", lift_lanewise, operation, 8}
#define LOGIC(stem, operation) \
    {"p" stem, lift_lanewise, operation, 8}, \
    {"p" stem "d", lift_lanewise, operation, 4}, {"p" stem "q", lift_lanewise, operation, 8}, \
    {stem "ps", lift_lanewise, operation, 4}, {stem "pd", lift_lanewise, operation, 8}
/* clang-format on */

const struct form vector_forms[] = {
    LOGIC("and", OP_AND),
    LOGIC("andn", AND_NOT),
    LOGIC("or", OP_OR),
    LOGIC("xor", OP_XOR),
    EACH_SIZE("padd", OP_EACH_ADD),
    EACH_SIZE("psub", OP_EACH_SUB),
    EACH_SIZE("pminu", OP_EACH_MIN),
    EACH_SIZE("pmaxu", OP_EACH_MAX),
    EACH_SIZE("pcmpeq", OP_EACH_EQUAL),
    EACH_SIZE("pcmpgt", OP_EACH_LESS),
    EACH_SIZE("pcmp", BY_PREDICATE),
    EACH_SIZE("pcmpu", BY_PREDICATE_UNSIGNED),
    EACH_SIZE("ptestm", TEST_SET),
    EACH_SIZE("ptestnm", TEST_CLEAR),
    {"pternlogd", lift_ternary_logic, 0, 4},
    {"pternlogq", lift_ternary_logic, 0, 8},
    {"psllw", lift_element_shift, OP_SHL, 2},
    {"pslld", lift_element_shift, OP_SHL, 4},
    {"psllq", lift_element_shift, OP_SHL, 8},
    {"psrlw", lift_element_shift, OP_SHR, 2},
    {"psrld", lift_element_shift, OP_SHR, 4},
    {"psrlq", lift_element_shift, OP_SHR, 8},
    {"pmovmskb", lift_top_bits, 0, 1},
    {"movmskps", lift_top_bits, 0, 4},
    {"movmskpd", lift_top_bits, 0, 8},
    {"ptest", lift_vector_test},
    {0},
};
