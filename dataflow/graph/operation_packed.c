/* Deductions for the operations on packed elements: the scalar rules, an element at a time. */
#include "dataflow/graph/operation_terms.h"

static void deduce_minimum(struct term *r, struct term *a, struct term *b, uint64_t mask)
{
    if (term_max(*a, mask) <= term_min(*b, mask) || term_difference(*r, *b) & mask)
        learn_same(r, a, mask);
    else if (term_max(*b, mask) <= term_min(*a, mask) || term_difference(*r, *a) & mask)
        learn_same(r, b, mask);
    learn(r, term_either(*a, *b));
    learn_at_most(r, MIN(term_max(*a, mask), term_max(*b, mask)), mask);
    learn_at_least(a, term_min(*r, mask), mask);
    learn_at_least(b, term_min(*r, mask), mask);
}

static void deduce_maximum(struct term *r, struct term *a, struct term *b, uint64_t mask)
{
    struct term not_r = term_not(*r), not_a = term_not(*a), not_b = term_not(*b);
    deduce_minimum(&not_r, &not_a, &not_b, mask);
    *r = term_not(not_r);
    *a = term_not(not_a);
    *b = term_not(not_b);
}

static void deduce_comparison(enum operation operation, struct term *r, struct term *a, struct term *b,
                              uint64_t mask)
{
    learn_uniform(r, mask);
    if (operation == OP_EACH_EQUAL)
        deduce_equal(r, a, b, mask);
    else if (operation == OP_EACH_BELOW)
        deduce_below(r, a, b, mask);
    else
        deduce_less(r, a, b, mask);
    learn_uniform(r, mask);
}

static void deduce_element(enum operation operation, struct relation *x, unsigned shift, uint64_t mask)
{
    struct term r = term_within(term_down(x->r, shift), mask);
    struct term a = term_within(term_down(x->a, shift), mask);
    struct term b = term_within(term_down(x->b, shift), mask);
    if (operation == OP_EACH_ADD)
        deduce_sum(&r, &a, &b, mask);
    else if (operation == OP_EACH_SUB)
        deduce_sum(&a, &r, &b, mask);
    else if (operation == OP_EACH_MIN)
        deduce_minimum(&r, &a, &b, mask);
    else if (operation == OP_EACH_MAX)
        deduce_maximum(&r, &a, &b, mask);
    else
        deduce_comparison(operation, &r, &a, &b, mask);
    learn(&x->r, term_up(term_within(r, mask), shift));
    learn(&x->a, term_up(term_within(a, mask), shift));
    learn(&x->b, term_up(term_within(b, mask), shift));
}

/* The bits of `mask` from `x_shift` up in x are those from `y_shift` up in y. */
static void learn_same_field(struct term *x, unsigned x_shift, struct term *y, unsigned y_shift,
                             uint64_t mask)
{
    learn(x, term_up(term_within(term_down(*y, y_shift), mask), x_shift));
    learn(y, term_up(term_within(term_down(*x, x_shift), mask), y_shift));
}

static void deduce_shuffle(struct relation *x)
{
    for (unsigned shift = 0; shift < 64; shift += 8) {
        struct term control = term_down(x->c, shift);
        if (x->r.ones >> shift & 0xff)
            x->c.zeros |= UINT64_C(0x80) << shift;
        if (control.ones & 0x80)
            x->r.zeros |= UINT64_C(0xff) << shift;
        else if (term_complete(control, 0x8f))
            learn_same_field(&x->r, shift, control.ones & 8 ? &x->b : &x->a, (control.ones & 7) * 8, 0xff);
    }
}

void deduce_packed(enum operation operation, struct relation *x)
{
    if (operation == OP_SHUFFLE) {
        deduce_shuffle(x);
        return;
    }
    uint64_t size = x->c.ones;
    if (!term_complete(x->c, x->mask) || !size || size > x->width)
        return;
    uint64_t mask = low_bits(size);
    for (unsigned shift = 0, index = 0; shift + size <= x->width; shift += size, index++) {
        if (operation == OP_EACH_COPY) {
            learn_same_field(&x->r, shift, &x->a, 0, mask);
        } else if (operation == OP_EACH_BIT) {
            learn_uniform(&x->r, mask << shift);
            learn_same_field(&x->r, shift, &x->a, index, 1);
            learn_uniform(&x->r, mask << shift);
        } else {
            deduce_element(operation, x, shift, mask);
        }
    }
    if (operation == OP_EACH_COPY) /* the last element may have taught the first */
        for (unsigned shift = 0; shift + size <= x->width; shift += size)
            learn_same_field(&x->r, shift, &x->a, 0, mask);
}
