/* Operations and status flags on values. Those on packed elements are taken apart, an element at a time. */
#include "solver/executor/state.h"

static const struct value zero;

static struct value slice(struct state *state, struct value value, unsigned shift, unsigned width)
{
    return constraints_narrow(&state->constraints, term_slice(terms_of(state), value, shift, width));
}

/* The parts are narrowed already, and the whole is seldom looked at. */
static struct value place(struct state *state, struct value whole, struct value part, unsigned shift)
{
    struct terms *terms = terms_of(state);
    return term_apply(terms, OP_OR, 64, whole, term_apply(terms, OP_SHL, 64, part, number_value(shift), zero),
                      zero);
}

static struct value on_element(struct state *state, enum operation operation, unsigned size, struct value x,
                               struct value y)
{
    static const enum operation scalar[] = {OP_ADD, OP_SUB, OP_EQUAL, OP_BELOW, OP_LESS, OP_BELOW, OP_BELOW};
    struct value result = state_apply(state, scalar[operation - OP_EACH_ADD], size, x, y, zero);
    if (operation <= OP_EACH_SUB)
        return result;
    if (operation <= OP_EACH_LESS)
        return state_select(state, result, number_value(low_bits(size)), zero);
    return operation == OP_EACH_MIN ? state_select(state, result, x, y) : state_select(state, result, y, x);
}

static struct value on_each(struct state *state, enum operation operation, unsigned width, struct value a,
                            struct value b, unsigned size)
{
    struct value whole = zero;
    for (unsigned shift = 0; size && shift + size <= width; shift += size) {
        struct value part =
            operation == OP_EACH_COPY ? slice(state, a, 0, size)
            : operation == OP_EACH_BIT
                ? state_select(state, slice(state, a, shift / size, 1), number_value(low_bits(size)), zero)
                : on_element(state, operation, size, slice(state, a, shift, size),
                             slice(state, b, shift, size));
        whole = place(state, whole, part, shift);
    }
    return whole;
}

static struct value move_bits(struct state *state, enum operation operation, struct value a, uint64_t places)
{
    struct value whole = zero;
    for (unsigned packed = 0; places; places &= places - 1, packed++) {
        unsigned spread = __builtin_ctzll(places);
        whole = operation == OP_DEPOSIT ? place(state, whole, slice(state, a, packed, 1), spread)
                                        : place(state, whole, slice(state, a, spread, 1), packed);
    }
    return whole;
}

static struct value shuffle(struct state *state, struct value a, struct value b, struct value control)
{
    struct table_entry bytes[16];
    for (unsigned i = 0; i < 16; i++)
        bytes[i] = (struct table_entry){i, slice(state, i < 8 ? a : b, i % 8 * 8, 8)};
    struct value whole = zero;
    for (unsigned shift = 0; shift < 64; shift += 8) {
        struct value index = slice(state, control, shift, 4);
        struct value byte =
            index.term ? term_table(terms_of(state), index, bytes, 16) : bytes[index.number].value;
        whole =
            place(state, whole, state_select(state, slice(state, control, shift + 7, 1), zero, byte), shift);
    }
    return whole;
}

struct value state_apply(struct state *state, enum operation operation, unsigned width, struct value a,
                         struct value b, struct value c)
{
    if (!(a.term | b.term | c.term))
        return number_value(operation_evaluate(operation, width, a.number, b.number, c.number));
    if (operation < OP_DEPOSIT)
        return constraints_narrow(&state->constraints,
                                  term_apply(terms_of(state), operation, width, a, b, c));
    if (operation < OP_SHUFFLE)
        return move_bits(state, operation, a, state_pin(state, b, NO_SLOT) & low_bits(width));
    return operation == OP_SHUFFLE ? shuffle(state, a, b, c)
                                   : on_each(state, operation, width, a, b, c.number);
}

/* Status flags */

static struct value in_width(struct state *state, enum operation operation, struct value a, struct value b)
{
    return state_apply(state, operation, running_thread(state)->registers.flags.width, a, b, zero);
}

static struct value top_bit(struct state *state, struct value value)
{
    return in_width(state, OP_LESS, value, zero);
}

static struct value product_overflows(struct state *state, const struct status_flags *flags)
{
    bool is_signed = flags->kind == FLAGS_MULTIPLY_SIGNED;
    struct value spread = is_signed ? in_width(state, OP_SAR, flags->result, number_value(63)) : zero;
    struct value high = in_width(state, is_signed ? OP_MUL_HIGH_SIGNED : OP_MUL_HIGH, flags->a, flags->b);
    return state_not(state, in_width(state, OP_EQUAL, high, spread));
}

static struct value carry_or_overflow(struct state *state, const struct status_flags *flags,
                                      struct value result, bool is_carry)
{
    struct value a = flags->a, b = flags->b, changed = in_width(state, OP_XOR, a, result);
    switch (flags->kind) {
    case FLAGS_LOGIC:
        return zero;
    case FLAGS_ADD:
        return is_carry
                   ? in_width(state, OP_BELOW, result, a)
                   : top_bit(state, in_width(state, OP_AND, changed, in_width(state, OP_XOR, b, result)));
    case FLAGS_SUB:
        return is_carry ? in_width(state, OP_BELOW, a, b)
                        : top_bit(state, in_width(state, OP_AND, changed, in_width(state, OP_XOR, a, b)));
    case FLAGS_SHIFT_LEFT:
        return top_bit(state,
                       is_carry ? in_width(state, OP_SHL, a, state_with(state, OP_SUB, b, 1)) : changed);
    case FLAGS_SHIFT_RIGHT:
        return is_carry ? slice(state, in_width(state, OP_SHR, a, state_with(state, OP_SUB, b, 1)), 0, 1)
                        : top_bit(state, changed);
    default:
        return product_overflows(state, flags);
    }
}

static struct value flag_value(struct state *state, unsigned flag)
{
    const struct status_flags *flags = &running_thread(state)->registers.flags;
    if (flag == FLAG_CARRY && flags->has_carry)
        return flags->carry;
    if (flags->undefined & flag)
        return state_variable(state, SOURCE_UNMODELLED, 1, 0);
    if (flags->kind == FLAGS_PACKED)
        return slice(state, flags->a, __builtin_ctz(flag), 1);
    if (flag == FLAG_ZERO && !flags->has_result)
        return in_width(state, OP_EQUAL, flags->a, flags->b);
    struct value result = flags->has_result ? flags->result : in_width(state, OP_SUB, flags->a, flags->b);
    switch (flag) {
    case FLAG_ZERO:
        return in_width(state, OP_EQUAL, result, zero);
    case FLAG_SIGN:
        return top_bit(state, result);
    case FLAG_PARITY:
        return state_not(state, slice(state, state_apply(state, OP_COUNT_ONES, 8, result, zero, zero), 0, 1));
    case FLAG_ADJUST:
        return slice(state, in_width(state, OP_XOR, in_width(state, OP_XOR, flags->a, flags->b), result), 4,
                     1);
    default:
        return carry_or_overflow(state, flags, result, flag == FLAG_CARRY);
    }
}

/* A comparison is tested as such, so that a branch bounds its operands. */
static struct value affirm(struct state *state, enum condition condition)
{
    static const unsigned single[] = {FLAG_OVERFLOW, FLAG_CARRY, FLAG_ZERO, 0, FLAG_SIGN, FLAG_PARITY};
    const struct status_flags *flags = &running_thread(state)->registers.flags;
    bool is_whole = !flags->has_carry && !(flags->undefined & ~FLAG_ADJUST);
    if (is_whole && (flags->kind == FLAGS_SUB || flags->kind == FLAGS_LOGIC)) {
        struct value a = flags->kind == FLAGS_SUB ? flags->a : flags->result;
        struct value b = flags->kind == FLAGS_SUB ? flags->b : zero;
        if (condition == IF_CARRY || condition == IF_LESS || condition == IF_ZERO)
            return in_width(state,
                            condition == IF_ZERO   ? OP_EQUAL
                            : condition == IF_LESS ? OP_LESS
                                                   : OP_BELOW,
                            a, b);
        if (condition == IF_BELOW_OR_EQUAL || condition == IF_LESS_OR_EQUAL)
            return state_not(state,
                             in_width(state, condition == IF_LESS_OR_EQUAL ? OP_LESS : OP_BELOW, b, a));
    }
    if (condition == IF_LESS)
        return state_apply2(state, OP_XOR, flag_value(state, FLAG_SIGN), flag_value(state, FLAG_OVERFLOW));
    if (condition == IF_BELOW_OR_EQUAL || condition == IF_LESS_OR_EQUAL)
        return state_apply2(state, OP_OR, affirm(state, condition == IF_LESS_OR_EQUAL ? IF_LESS : IF_CARRY),
                            flag_value(state, FLAG_ZERO));
    return flag_value(state, single[condition / 2]);
}

struct value state_condition(struct state *state, unsigned condition)
{
    return state_with(state, OP_XOR, affirm(state, condition & ~1U), condition & 1);
}

struct value state_packed_flags(struct state *state)
{
    struct value packed = zero;
    for (unsigned left = STATUS_FLAGS; left; left &= left - 1)
        packed = place(state, packed, flag_value(state, left & -left), __builtin_ctz(left));
    return packed;
}
