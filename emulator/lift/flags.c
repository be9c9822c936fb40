#include "emulator/lift/flags.h"

#include "base/util.h"

struct algebra {
    struct graph *graph;
    const struct flags *flags;
};

static node_id number(struct algebra in, uint64_t value)
{
    return graph_constant(in.graph, value);
}

static node_id apply(struct algebra in, enum operation operation, node_id a, node_id b)
{
    return graph_apply(in.graph, operation, in.flags->width, a, b, 0);
}

static node_id bit_of(struct algebra in, node_id value, node_id index)
{
    return graph_apply(in.graph, OP_COPY, 1, apply(in, OP_SHR, value, index), 0, 0);
}

static node_id sign_of(struct algebra in, node_id value)
{
    return apply(in, OP_SHR, value, number(in, in.flags->width - 1));
}

static node_id negation(struct algebra in, node_id truth)
{
    return truth_node(in.graph, (struct truth){truth, true});
}

static node_id result_of(struct algebra in)
{
    return in.flags->result ?: apply(in, OP_SUB, in.flags->a, in.flags->b);
}

static bool is_plain_comparison(const struct flags *flags)
{
    return flags->kind == FLAGS_SUB && !flags->carry && !(flags->undefined & ~FLAG_ADJUST);
}

static node_id product_overflow(struct algebra in)
{
    const struct flags *flags = in.flags;
    bool is_signed = flags->kind == FLAGS_MULTIPLY_SIGNED;
    node_id high = apply(in, is_signed ? OP_MUL_HIGH_SIGNED : OP_MUL_HIGH, flags->a, flags->b);
    node_id fitting =
        is_signed ? apply(in, OP_SAR, flags->result, number(in, flags->width - 1)) : number(in, 0);
    return negation(in, apply(in, OP_EQUAL, high, fitting));
}

static node_id carry_of(struct algebra in)
{
    const struct flags *flags = in.flags;
    switch (flags->kind) {
    case FLAGS_ADD:
        return apply(in, OP_BELOW, flags->result, flags->a);
    case FLAGS_SUB:
        return apply(in, OP_BELOW, flags->a, flags->b);
    case FLAGS_SHIFT_LEFT:
        return bit_of(in, flags->a, apply(in, OP_SUB, number(in, flags->width), flags->b));
    case FLAGS_SHIFT_RIGHT:
        return bit_of(in, flags->a, apply(in, OP_SUB, flags->b, number(in, 1)));
    case FLAGS_LOGIC:
        return number(in, 0);
    default:
        return product_overflow(in);
    }
}

static node_id overflow_of(struct algebra in)
{
    const struct flags *flags = in.flags;
    if (flags->kind == FLAGS_MULTIPLY || flags->kind == FLAGS_MULTIPLY_SIGNED)
        return product_overflow(in);
    if (flags->kind == FLAGS_LOGIC)
        return number(in, 0);
    node_id result = result_of(in), changed = apply(in, OP_XOR, flags->a, result);
    if (flags->kind == FLAGS_ADD || flags->kind == FLAGS_SUB)
        changed = apply(in, OP_AND, changed,
                        apply(in, OP_XOR, flags->b, flags->kind == FLAGS_ADD ? result : flags->a));
    return sign_of(in, changed);
}

static node_id computed_flag(struct algebra in, unsigned flag)
{
    const struct flags *flags = in.flags;
    switch (flag) {
    case FLAG_CARRY:
        return carry_of(in);
    case FLAG_OVERFLOW:
        return overflow_of(in);
    case FLAG_ZERO:
        return is_plain_comparison(flags) ? apply(in, OP_EQUAL, flags->a, flags->b)
                                          : apply(in, OP_EQUAL, result_of(in), number(in, 0));
    case FLAG_SIGN:
        return sign_of(in, result_of(in));
    case FLAG_PARITY:
        return negation(
            in, bit_of(in, graph_apply(in.graph, OP_COUNT_ONES, 8, result_of(in), 0, 0), number(in, 0)));
    default:
        return bit_of(in, apply(in, OP_XOR, apply(in, OP_XOR, flags->a, flags->b), result_of(in)),
                      number(in, 4));
    }
}

static node_id flag_of(struct algebra in, unsigned flag)
{
    const struct flags *flags = in.flags;
    if (flag == FLAG_CARRY && flags->carry)
        return flags->carry;
    if (flags->undefined & flag)
        return graph_unknown(in.graph, 1);
    if (flags->kind == FLAGS_PACKED)
        return bit_of(in, flags->a, number(in, __builtin_ctz(flag)));
    node_id value = computed_flag(in, flag);
    if (flags->kind < FLAGS_SHIFT_LEFT || graph_bits(in.graph, flags->b).value)
        return value;
    return graph_apply(in.graph, OP_SELECT, 1, graph_unknown(in.graph, 1), value,
                       apply(in, OP_EQUAL, flags->b, number(in, 0)));
}

/* Testing a comparison directly lets the outcome of a branch bound its operands. */
static struct truth test_affirmative(struct algebra in, enum condition condition)
{
    const struct flags *flags = in.flags;
    bool compares = is_plain_comparison(flags);
    bool tests = flags->kind == FLAGS_LOGIC && !(flags->undefined & ~FLAG_ADJUST);
    switch (condition) {
    case IF_BELOW_OR_EQUAL:
        if (compares)
            return (struct truth){apply(in, OP_BELOW, flags->b, flags->a), true};
        return (struct truth){apply(in, OP_OR, flag_of(in, FLAG_CARRY), flag_of(in, FLAG_ZERO)), false};
    case IF_LESS:
        return (struct truth){compares
                                  ? apply(in, OP_LESS, flags->a, flags->b)
                                  : apply(in, OP_XOR, flag_of(in, FLAG_SIGN), flag_of(in, FLAG_OVERFLOW)),
                              false};
    case IF_LESS_OR_EQUAL:
        if (compares || tests)
            return (struct truth){
                apply(in, OP_LESS, tests ? number(in, 0) : flags->b, tests ? flags->result : flags->a), true};
        return (struct truth){apply(in, OP_OR, test_affirmative(in, IF_LESS).node, flag_of(in, FLAG_ZERO)),
                              false};
    default:
        break;
    }
    static const unsigned single[] = {FLAG_OVERFLOW, FLAG_CARRY, FLAG_ZERO, 0, FLAG_SIGN, FLAG_PARITY};
    return (struct truth){flag_of(in, single[condition / 2]), false};
}

struct truth flags_test(struct graph *graph, const struct flags *flags, unsigned condition)
{
    struct truth truth = test_affirmative((struct algebra){graph, flags}, condition & ~1U);
    truth.negated ^= condition & 1;
    return truth;
}

node_id truth_node(struct graph *graph, struct truth truth)
{
    return truth.negated ? graph_apply(graph, OP_XOR, 1, truth.node, graph_constant(graph, 1), 0)
                         : truth.node;
}

node_id flags_pack(struct graph *graph, const struct flags *flags)
{
    struct algebra in = {graph, flags};
    node_id packed = number(in, 0);
    for (unsigned left = STATUS_FLAGS; left; left &= left - 1) {
        node_id placed =
            graph_apply(graph, OP_SHL, 16, flag_of(in, left & -left), number(in, __builtin_ctz(left)), 0);
        packed = graph_apply(graph, OP_OR, 16, packed, placed, 0);
    }
    return packed;
}

static struct bits pack_in_scratch(const struct graph *graph, struct flags flags, bool exact_only,
                                   uint32_t *assumption)
{
    struct graph *scratch = graph_create();
    if (!scratch)
        return (struct bits){0};
    node_id *nodes[] = {&flags.a, &flags.b, &flags.result, &flags.carry};
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        if (!*nodes[i])
            continue;
        struct partial_value partial = graph_partial(graph, *nodes[i]);
        uint64_t known = exact_only ? partial.exact : partial.known;
        *assumption = MAX(*assumption, partial.assumption);
        *nodes[i] = graph_unknown(scratch, 64);
        graph_assert(scratch, *nodes[i], (struct bits){partial.value & known, known});
    }
    struct bits packed = graph_bits(scratch, flags_pack(scratch, &flags));
    if (graph_failed(scratch))
        packed = (struct bits){0};
    graph_free(scratch);
    return packed;
}

struct partial_value flags_partial(const struct graph *graph, const struct flags *flags)
{
    uint32_t assumption = 0;
    struct bits all = pack_in_scratch(graph, *flags, false, &assumption);
    uint64_t exact = assumption ? pack_in_scratch(graph, *flags, true, &assumption).known : all.known;
    return (struct partial_value){all.value, all.known, exact & all.known,
                                  all.known & ~exact ? assumption : 0};
}
