/* The status flags stay lazy: we keep the operation that set them, and work out a flag only when it is read.
 */
#pragma once

#include "dataflow/graph/graph.h"

enum {
    FLAG_CARRY = 0x1,
    FLAG_PARITY = 0x4,
    FLAG_ADJUST = 0x10,
    FLAG_ZERO = 0x40,
    FLAG_SIGN = 0x80,
    FLAG_DIRECTION = 0x400,
    FLAG_OVERFLOW = 0x800,
    STATUS_FLAGS = 0x8d5,
};

/* As encoded. Adding 1 negates. */
enum condition {
    IF_OVERFLOW = 0,
    IF_CARRY = 2,
    IF_ZERO = 4,
    IF_BELOW_OR_EQUAL = 6,
    IF_SIGN = 8,
    IF_PARITY = 10,
    IF_LESS = 12,
    IF_LESS_OR_EQUAL = 14,
};

/* The flags that it looks at. */
static inline unsigned flags_of_condition(enum condition condition)
{
    static const unsigned flags[] = {FLAG_OVERFLOW,
                                     FLAG_CARRY,
                                     FLAG_ZERO,
                                     FLAG_CARRY | FLAG_ZERO,
                                     FLAG_SIGN,
                                     FLAG_PARITY,
                                     FLAG_SIGN | FLAG_OVERFLOW,
                                     FLAG_SIGN | FLAG_OVERFLOW | FLAG_ZERO};
    return flags[condition / 2];
}

enum flags_kind {
    FLAGS_PACKED, /* `a` holds them as rflags does */
    FLAGS_LOGIC,  /* by `result`; no carry or overflow */
    FLAGS_ADD,
    FLAGS_SUB, /* `result` may be 0, to be computed */
    FLAGS_MULTIPLY,
    FLAGS_MULTIPLY_SIGNED,
    /* Of `a` by `b`. A count of 0 leaves the flags alone, which we take as unknown. */
    FLAGS_SHIFT_LEFT,
    FLAGS_SHIFT_RIGHT,
};

struct flags {
    uint8_t kind, width;
    uint16_t undefined;
    node_id a, b, result;
    node_id carry; /* if not 0, it replaces the operation's own */
};

/* A value of one bit, or its negation. */
struct truth {
    node_id node;
    bool negated;
};

struct truth flags_test(struct graph *graph, const struct flags *flags, unsigned condition);
node_id truth_node(struct graph *graph, struct truth truth);

/* The status flags in their places, and zeros elsewhere. */
node_id flags_pack(struct graph *graph, const struct flags *flags);

/* The same for a graph that takes no more nodes. */
struct partial_value flags_partial(const struct graph *graph, const struct flags *flags);
