/* Going backwards, a condition is asked for before the instruction that decides it is known. It waits as a
 * cell until then. */
#include "base/util.h"
#include "synthesis/backward_state.h"

cell_id backward_condition(struct backward_state *state, unsigned condition)
{
    struct network *network = &state->network;
    cell_id *truth = &state->conditions[condition / 2];
    if (*truth == NO_CELL)
        *truth = network_unknown(network, 1);
    return condition % 2 ? network_apply(network, OP_XOR, 1, *truth, network_constant(network, 1), 0)
                         : *truth;
}

static cell_id combine(struct network *network, enum operation operation, cell_id a, cell_id b)
{
    return a == NO_CELL || b == NO_CELL ? NO_CELL : network_apply(network, operation, 1, a, b, 0);
}

static cell_id bit_of(struct network *network, cell_id value, unsigned index)
{
    cell_id shifted = network_apply(network, OP_SHR, 64, value, network_constant(network, index), 0);
    return network_apply(network, OP_COPY, 1, shifted, 0, 0);
}

/* Overflow and parity are seldom worth their relations. */
static cell_id flag_of(struct network *network, const struct flags *flags, unsigned flag)
{
    bool may_be_kept = flags->kind >= FLAGS_SHIFT_LEFT && !network->cells[flags->b].bits.value;
    if (flags->undefined & flag || may_be_kept)
        return NO_CELL;
    if (flags->kind == FLAGS_PACKED)
        return bit_of(network, flags->a, __builtin_ctz(flag));
    if (flag == FLAG_CARRY || flag == FLAG_OVERFLOW || flag == FLAG_PARITY) {
        if (flag == FLAG_CARRY && flags->kind == FLAGS_ADD && flags->result != NO_CELL)
            return network_apply(network, OP_BELOW, flags->width, flags->result, flags->a, 0);
        return flags->kind == FLAGS_LOGIC && flag != FLAG_PARITY ? 0 : NO_CELL;
    }
    cell_id result = flags->result != NO_CELL
                         ? flags->result
                         : network_apply(network, OP_SUB, flags->width, flags->a, flags->b, 0);
    return network_apply(network, flag == FLAG_ZERO ? OP_EQUAL : OP_LESS, flags->width, result, 0, 0);
}

static cell_id compare(struct network *network, const struct flags *flags, enum condition condition)
{
    enum operation order = condition < IF_LESS ? OP_BELOW : OP_LESS;
    if (condition == IF_BELOW_OR_EQUAL || condition == IF_LESS_OR_EQUAL)
        return combine(network, OP_XOR, network_apply(network, order, flags->width, flags->b, flags->a, 0),
                       network_constant(network, 1));
    return network_apply(network, condition == IF_ZERO ? OP_EQUAL : order, flags->width, flags->a, flags->b,
                         0);
}

cell_id condition_of_flags(struct network *network, const struct flags *flags, enum condition condition)
{
    unsigned needed = flags_of_condition(condition);
    if (flags->kind == FLAGS_SUB && !(flags->undefined & needed) && needed != FLAG_OVERFLOW &&
        needed != FLAG_SIGN && needed != FLAG_PARITY)
        return compare(network, flags, condition);
    if (condition == IF_BELOW_OR_EQUAL || condition == IF_LESS_OR_EQUAL)
        return combine(
            network, OP_OR,
            condition_of_flags(network, flags, condition == IF_BELOW_OR_EQUAL ? IF_CARRY : IF_LESS),
            flag_of(network, flags, FLAG_ZERO));
    if (condition == IF_LESS)
        return combine(network, OP_XOR, flag_of(network, flags, FLAG_SIGN),
                       flag_of(network, flags, FLAG_OVERFLOW));
    return flag_of(network, flags, needed);
}
