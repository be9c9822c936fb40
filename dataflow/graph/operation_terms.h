/* The form in which deduction rules see an operation. A term lists the bits known to be one and those known
 * to be zero, so learning is an OR, complementing is a swap, and a contradiction is a bit in both lists.
 * Terms enter a rule with nothing known above the width, and whatever it leaves there is dropped. */
#pragma once

#include "base/util.h"
#include "dataflow/graph/operation.h"

struct term {
    uint64_t ones, zeros;
};

/* r = operation(a, b, c) */
struct relation {
    struct term r, a, b, c;
    uint64_t mask;
    unsigned width;
};

static inline uint64_t term_known(struct term x)
{
    return x.ones | x.zeros;
}

static inline bool term_complete(struct term x, uint64_t mask)
{
    return !(~term_known(x) & mask);
}

static inline uint64_t term_min(struct term x, uint64_t mask)
{
    return x.ones & mask;
}

static inline uint64_t term_max(struct term x, uint64_t mask)
{
    return ~x.zeros & mask;
}

static inline struct term term_of(uint64_t value, uint64_t known)
{
    return (struct term){value & known, ~value & known};
}

static inline struct term term_not(struct term x)
{
    return (struct term){x.zeros, x.ones};
}

static inline struct term term_within(struct term x, uint64_t mask)
{
    return (struct term){x.ones & mask, x.zeros & mask};
}

static inline struct term term_up(struct term x, unsigned count)
{
    return (struct term){x.ones << count, x.zeros << count};
}

static inline struct term term_down(struct term x, unsigned count)
{
    return (struct term){x.ones >> count, x.zeros >> count};
}

/* The bits in which the two are known to differ. */
static inline uint64_t term_difference(struct term x, struct term y)
{
    return (x.ones & y.zeros) | (x.zeros & y.ones);
}

/* What holds of a value that is one or the other. */
static inline struct term term_either(struct term x, struct term y)
{
    return (struct term){x.ones & y.ones, x.zeros & y.zeros};
}

static inline void learn(struct term *x, struct term more)
{
    x->ones |= more.ones;
    x->zeros |= more.zeros;
}

static inline void learn_value(struct term *x, uint64_t value)
{
    learn(x, term_of(value, UINT64_MAX));
}

static inline void learn_impossible(struct term *x)
{
    x->ones = x->zeros = UINT64_MAX;
}

/* The two agree in the bits of `mask`. */
static inline void learn_same(struct term *x, struct term *y, uint64_t mask)
{
    learn(x, term_within(*y, mask));
    learn(y, term_within(*x, mask));
}

/* The bits of `mask` all have one value. */
static inline void learn_uniform(struct term *x, uint64_t mask)
{
    learn(x, (struct term){x->ones & mask ? mask : 0, x->zeros & mask ? mask : 0});
}

/* Sets every bit below the highest one. */
static inline uint64_t smear(uint64_t value)
{
    return value ? UINT64_MAX >> __builtin_clzll(value) : 0;
}

static inline void learn_at_most(struct term *x, uint64_t limit, uint64_t mask)
{
    if (term_min(*x, mask) > limit)
        learn_impossible(x);
    else
        x->zeros |= ~x->ones & ~smear(limit - term_min(*x, mask));
}

static inline void learn_at_least(struct term *x, uint64_t limit, uint64_t mask)
{
    if (term_max(*x, mask) < limit)
        learn_impossible(x);
    else
        x->ones |= ~x->zeros & mask & ~smear(term_max(*x, mask) - limit);
}

static inline void learn_between(struct term *x, uint64_t low, uint64_t high, uint64_t mask)
{
    learn(x, term_of(low, ~smear(low ^ high)));
    learn_at_most(x, high, mask);
    learn_at_least(x, low, mask);
}

/* sum = x + y. Of x, y, the carry in and the complement of the sum, in each column exactly three equal the
 * carry out. So any two that agree give the carry out, and it and one that differs give the rest. */
static inline void deduce_sum(struct term *sum, struct term *x, struct term *y, uint64_t mask)
{
    struct term a = *x, b = *y, n = term_not(*sum);
    uint64_t all = term_known(a) & term_known(b) & term_known(n);
    struct term carry = term_within(term_of(a.ones ^ b.ones ^ n.zeros, all), mask);
    carry.zeros |= 1;

    /* Carries run upwards, which an addition does for all columns at once. */
    uint64_t starts = (a.ones & b.ones) | ((a.ones | b.ones) & n.ones) | carry.ones >> 1;
    uint64_t passes = a.ones | b.ones | n.ones | starts;
    carry.ones |= ((starts + passes) ^ starts ^ passes) & mask;
    starts = (a.zeros & b.zeros) | ((a.zeros | b.zeros) & n.zeros) | carry.zeros >> 1;
    passes = a.zeros | b.zeros | n.zeros | starts;
    carry.zeros |= ((starts + passes + 1) ^ starts ^ passes) & mask;

    for (uint64_t before = 0; before != term_known(carry);) {
        before = term_known(carry);
        struct term out = term_down(carry, 1);
        struct term in = carry, p = a, q = b, m = n;
        learn(&a, (struct term){out.ones & (q.zeros | m.zeros | in.zeros),
                                out.zeros & (q.ones | m.ones | in.ones)});
        learn(&b, (struct term){out.ones & (p.zeros | m.zeros | in.zeros),
                                out.zeros & (p.ones | m.ones | in.ones)});
        learn(&n, (struct term){out.ones & (p.zeros | q.zeros | in.zeros),
                                out.zeros & (p.ones | q.ones | in.ones)});
        learn(&carry, (struct term){out.ones & (p.zeros | q.zeros | m.zeros),
                                    out.zeros & (p.ones | q.ones | m.ones)});
    }

    uint64_t parity = a.ones ^ b.ones ^ n.ones ^ carry.ones; /* of all four it is odd */
    uint64_t operands = term_known(a) & term_known(b), others = term_known(n) & term_known(carry);
    learn(&a, term_of(~parity ^ a.ones, term_known(b) & others));
    learn(&b, term_of(~parity ^ b.ones, term_known(*x) & others));
    learn(&n, term_of(~parity ^ n.ones, operands & term_known(carry)));
    *x = a;
    *y = b;
    *sum = term_not(n);
    if (carry.ones & carry.zeros & mask)
        learn_impossible(sum);
}

/* The comparisons tell and are told their outcome in bit 0 of `truth`. */
static inline void deduce_equal(struct term *truth, struct term *a, struct term *b, uint64_t mask)
{
    uint64_t open = ~(term_known(*a) & term_known(*b)) & mask;
    if (term_difference(*a, *b) & mask) {
        truth->zeros |= 1;
    } else if (!open || truth->ones & 1) {
        truth->ones |= 1;
        learn_same(a, b, mask);
    } else if (truth->zeros & 1 && !(open & (open - 1))) {
        learn(a, term_within(term_not(*b), open));
        learn(b, term_within(term_not(*a), open));
    }
}

static inline void deduce_below(struct term *truth, struct term *a, struct term *b, uint64_t mask)
{
    if (term_max(*a, mask) < term_min(*b, mask)) {
        truth->ones |= 1;
    } else if (term_min(*a, mask) >= term_max(*b, mask)) {
        truth->zeros |= 1;
    } else if (truth->ones & 1) {
        learn_at_most(a, term_max(*b, mask) - 1, mask);
        learn_at_least(b, term_min(*a, mask) + 1, mask);
    } else if (truth->zeros & 1) {
        learn_at_least(a, term_min(*b, mask), mask);
        learn_at_most(b, term_max(*a, mask), mask);
    }
}

/* Flipping the sign bit turns signed order into unsigned order. */
static inline void flip_sign(struct term *x, uint64_t mask)
{
    uint64_t flip = (x->ones ^ x->zeros) & (mask ^ mask >> 1);
    x->ones ^= flip;
    x->zeros ^= flip;
}

static inline void deduce_less(struct term *truth, struct term *a, struct term *b, uint64_t mask)
{
    flip_sign(a, mask);
    flip_sign(b, mask);
    deduce_below(truth, a, b, mask);
    flip_sign(a, mask);
    flip_sign(b, mask);
}

/* OP_SHUFFLE and the operations on each element. */
void deduce_packed(enum operation operation, struct relation *relation);
