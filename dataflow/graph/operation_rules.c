/* What each operation lets us deduce about its result and its operands. */
#include "dataflow/graph/operation_terms.h"

static inline struct term term_xor(struct term x, struct term y)
{
    return (struct term){term_difference(x, y), (x.ones & y.ones) | (x.zeros & y.zeros)};
}

static inline void deduce_and(struct term *r, struct term *a, struct term *b)
{
    learn(r, (struct term){a->ones & b->ones, a->zeros | b->zeros});
    learn(a, (struct term){r->ones, r->zeros & b->ones});
    learn(b, (struct term){r->ones, r->zeros & a->ones});
}

static inline void deduce_or(struct term *r, struct term *a, struct term *b)
{
    learn(r, (struct term){a->ones | b->ones, a->zeros & b->zeros});
    learn(a, (struct term){r->ones & b->zeros, r->zeros});
    learn(b, (struct term){r->ones & a->zeros, r->zeros});
}

static inline void deduce_xor(struct relation *x)
{
    learn(&x->r, term_xor(x->a, x->b));
    learn(&x->a, term_xor(x->r, x->b));
    learn(&x->b, term_xor(x->r, x->a));
}

static inline void deduce_choice(struct relation *x, struct term choice)
{
    learn_same(&x->r, &x->a, choice.ones);
    learn_same(&x->r, &x->b, choice.zeros);
    learn(&x->r, term_either(x->a, x->b));
}

static void deduce_select(struct relation *x)
{
    learn(&x->c, (struct term){term_difference(x->r, x->b) != 0, term_difference(x->r, x->a) != 0});
    deduce_choice(x, (struct term){-(x->c.ones & 1), -(x->c.zeros & 1)});
}

static void deduce_blend(struct relation *x)
{
    learn(&x->c, (struct term){term_difference(x->r, x->b), term_difference(x->r, x->a)});
    deduce_choice(x, x->c);
}

/* Applies an operation that only moves bits to what is known of them. */
static struct term moved(enum operation operation, unsigned width, struct term x, uint64_t how)
{
    return (struct term){operation_evaluate(operation, width, x.ones, how, 0),
                         operation_evaluate(operation, width, x.zeros, how, 0)};
}

static inline void deduce_shift_by(enum operation operation, unsigned width, struct term *r, struct term *a,
                                   uint64_t count)
{
    uint64_t mask = low_bits(width);
    if (operation == OP_ROTATE) {
        learn(r, moved(OP_ROTATE, width, *a, count % width));
        learn(a, moved(OP_ROTATE, width, *r, (width - count % width) % width));
    } else if (operation == OP_SAR) {
        count = MIN(count, width - 1);
        learn(r, term_down(*a, count));
        learn_uniform(r, mask & ~(mask >> count >> 1));
        learn(a, term_up(*r, count));
    } else if (count >= width) {
        r->zeros |= mask;
    } else if (operation == OP_SHL) {
        learn(a, term_down(*r, count));
        learn(r, term_up(*a, count));
        r->zeros |= low_bits(count);
    } else {
        learn(r, term_down(*a, count));
        learn(a, term_up(*r, count));
        r->zeros |= ~(mask >> count);
    }
}

/* Tries each count that is still possible, and keeps what holds for all that fit. */
static void deduce_shift_by_any(enum operation operation, struct relation *x)
{
    uint64_t open = ~term_known(x->b) & x->mask;
    if (open > 0x7f || !(term_known(x->a) | term_known(x->r) | x->b.ones))
        return;
    struct term none = {UINT64_MAX, UINT64_MAX}, all_r = none, all_a = none, all_b = none;
    uint64_t choice = 0;
    do {
        struct term r = x->r, a = x->a;
        deduce_shift_by(operation, x->width, &r, &a, x->b.ones | choice);
        if (!(((r.ones & r.zeros) | (a.ones & a.zeros)) & x->mask)) {
            all_r = term_either(all_r, r);
            all_a = term_either(all_a, a);
            all_b = term_either(all_b, term_of(x->b.ones | choice, UINT64_MAX));
        }
        choice = (choice - open) & open;
    } while (choice);
    x->r = all_r;
    x->a = all_a;
    x->b = all_b;
}

static inline void deduce_shift(enum operation operation, struct relation *x)
{
    if (term_complete(x->b, x->mask))
        deduce_shift_by(operation, x->width, &x->r, &x->a, x->b.ones);
    else
        deduce_shift_by_any(operation, x);
}

static unsigned trailing_ones(uint64_t value)
{
    return ~value ? (unsigned)__builtin_ctzll(~value) : 64;
}

/* Modulo 2^64, by Newton's method, which doubles the correct bits each round. */
static uint64_t inverse_of_odd(uint64_t odd)
{
    uint64_t inverse = 3 * odd ^ 2;
    for (int round = 0; round < 4; round++)
        inverse *= 2 - odd * inverse;
    return inverse;
}

/* What the product and the other factor say about a factor. */
static void deduce_factor(struct term *factor, struct term product, struct term other, uint64_t mask)
{
    if (term_complete(*factor, mask))
        return;
    unsigned twos = trailing_ones(other.zeros);
    unsigned known = MIN(trailing_ones(term_known(product)), trailing_ones(term_known(other)));
    if (known > twos)
        learn(factor,
              term_of((product.ones >> twos) * inverse_of_odd(other.ones >> twos), low_bits(known - twos)));

    uint64_t largest, least = term_min(other, mask);
    if (least && !__builtin_mul_overflow(term_max(*factor, mask), term_max(other, mask), &largest) &&
        largest <= mask && term_max(other, mask)) {
        uint64_t low = term_min(product, mask);
        learn_between(factor, low ? (low - 1) / term_max(other, mask) + 1 : 0,
                      term_max(product, mask) / least, mask);
    }
}

static void deduce_product(struct relation *x)
{
    if (term_complete(x->b, x->mask) && x->b.ones && !(x->b.ones & (x->b.ones - 1))) {
        deduce_shift_by(OP_SHL, x->width, &x->r, &x->a, __builtin_ctzll(x->b.ones));
        return;
    }
    deduce_factor(&x->a, x->r, x->b, x->mask);
    deduce_factor(&x->b, x->r, x->a, x->mask);
    unsigned known = MIN(trailing_ones(term_known(x->a)) + trailing_ones(x->b.zeros),
                         trailing_ones(term_known(x->b)) + trailing_ones(x->a.zeros));
    learn(&x->r, term_of(x->a.ones * x->b.ones, low_bits(known)));
    uint64_t largest;
    if (!__builtin_mul_overflow(term_max(x->a, x->mask), term_max(x->b, x->mask), &largest) &&
        largest <= x->mask)
        learn_between(&x->r, term_min(x->a, x->mask) * term_min(x->b, x->mask), largest, x->mask);
}

/* The high half of a product rises with each factor. This is how compilers divide by a constant. */
static void deduce_high_product(struct relation *x)
{
    uint64_t low = operation_evaluate(OP_MUL_HIGH, x->width, x->a.ones, x->b.ones, 0);
    uint64_t high = operation_evaluate(OP_MUL_HIGH, x->width, ~x->a.zeros, ~x->b.zeros, 0);
    learn_between(&x->r, low, high, x->mask);
    bool by_b = term_complete(x->b, x->mask);
    struct term *factor = by_b ? &x->a : &x->b, other = by_b ? x->b : x->a;
    if (!term_complete(other, x->mask) || !other.ones || x->r.ones & x->r.zeros & x->mask)
        return;
    unsigned __int128 least = (unsigned __int128)term_min(x->r, x->mask) << x->width;
    unsigned __int128 most = (unsigned __int128)term_max(x->r, x->mask) << x->width | x->mask;
    least = least ? (least - 1) / other.ones + 1 : 0;
    most /= other.ones;
    learn_between(factor, MIN(least, x->mask), MIN(most, x->mask), x->mask);
}

static bool is_natural(struct term x, uint64_t mask)
{
    return x.zeros & (mask ^ mask >> 1);
}

/* Bounds only. The way back is through quotient * divisor + remainder, which callers state. */
static void deduce_quotient(struct relation *x)
{
    if (term_max(x->c, x->mask) == 0 && x->b.ones)
        learn_between(&x->r, x->a.ones / term_max(x->b, x->mask), term_max(x->a, x->mask) / x->b.ones,
                      x->mask);
}

static void deduce_sign_extension(struct relation *x)
{
    uint64_t from = x->b.ones;
    if (!term_complete(x->b, x->mask) || !from || from > x->width)
        return;
    learn(&x->r, term_within(x->a, low_bits(from)));
    learn_uniform(&x->r, x->mask & ~low_bits(from - 1));
    learn(&x->a, term_within(x->r, low_bits(from)));
}

static void deduce_zero_count(enum operation operation, struct relation *x)
{
    learn_between(&x->r, operation_evaluate(operation, x->width, ~x->a.zeros, 0, 0),
                  operation_evaluate(operation, x->width, x->a.ones, 0, 0), x->mask);
    uint64_t least = term_min(x->r, x->mask);
    if (least >= x->width) {
        x->a.zeros |= x->mask;
        return;
    }
    bool trailing = operation == OP_TRAILING_ZEROS;
    x->a.zeros |= trailing ? low_bits(least) : ~(x->mask >> least);
    if (term_complete(x->r, x->mask))
        x->a.ones |= UINT64_C(1) << (trailing ? least : x->width - 1 - least);
}

static void deduce_one_count(struct relation *x)
{
    uint64_t least = __builtin_popcountll(x->a.ones), most = __builtin_popcountll(term_max(x->a, x->mask));
    learn_between(&x->r, least, most, x->mask);
    if (term_max(x->r, x->mask) == least)
        learn_value(&x->a, x->a.ones);
    else if (term_min(x->r, x->mask) == most)
        learn_value(&x->a, ~x->a.zeros);
}

/* `packed` holds the bits that `spread` has at the places that b names. */
static void deduce_gather(struct relation *x, struct term *packed, struct term *spread)
{
    uint64_t places = x->b.ones & low_bits(trailing_ones(term_known(x->b)));
    learn(packed, moved(OP_EXTRACT, x->width, *spread, places));
    learn(spread, moved(OP_DEPOSIT, x->width, *packed, places));
}

static inline void deduce(enum operation operation, struct relation *x)
{
    switch (operation) {
    case OP_COPY:
        learn_same(&x->r, &x->a, x->mask);
        break;
    case OP_ADD:
        deduce_sum(&x->r, &x->a, &x->b, x->mask);
        break;
    case OP_SUB:
        deduce_sum(&x->a, &x->r, &x->b, x->mask);
        break;
    case OP_MUL:
        deduce_product(x);
        break;
    case OP_AND:
        deduce_and(&x->r, &x->a, &x->b);
        break;
    case OP_OR:
        deduce_or(&x->r, &x->a, &x->b);
        break;
    case OP_XOR:
        deduce_xor(x);
        break;
    case OP_SHL:
    case OP_SHR:
    case OP_SAR:
    case OP_ROTATE:
        deduce_shift(operation, x);
        break;
    case OP_EQUAL:
        deduce_equal(&x->r, &x->a, &x->b, x->mask);
        x->r.zeros |= ~UINT64_C(1);
        break;
    case OP_BELOW:
        deduce_below(&x->r, &x->a, &x->b, x->mask);
        x->r.zeros |= ~UINT64_C(1);
        break;
    case OP_LESS:
        deduce_less(&x->r, &x->a, &x->b, x->mask);
        x->r.zeros |= ~UINT64_C(1);
        break;
    case OP_SELECT:
        deduce_select(x);
        break;
    case OP_BLEND:
        deduce_blend(x);
        break;
    case OP_MUL_HIGH:
    case OP_MUL_HIGH_SIGNED:
        if (operation == OP_MUL_HIGH || (is_natural(x->a, x->mask) && is_natural(x->b, x->mask)))
            deduce_high_product(x);
        break;
    case OP_DIVIDE:
    case OP_DIVIDE_SIGNED:
        if (operation == OP_DIVIDE || is_natural(x->b, x->mask))
            deduce_quotient(x);
        break;
    case OP_SIGN_EXTEND:
        deduce_sign_extension(x);
        break;
    case OP_BYTE_SWAP:
        learn(&x->r, moved(OP_BYTE_SWAP, x->width, x->a, 0));
        learn(&x->a, moved(OP_BYTE_SWAP, x->width, x->r, 0));
        break;
    case OP_TRAILING_ZEROS:
    case OP_LEADING_ZEROS:
        deduce_zero_count(operation, x);
        break;
    case OP_COUNT_ONES:
        deduce_one_count(x);
        break;
    case OP_DEPOSIT:
        deduce_gather(x, &x->a, &x->r);
        x->r.zeros |= x->b.zeros;
        break;
    case OP_EXTRACT:
        deduce_gather(x, &x->r, &x->a);
        x->r.zeros |= ~low_bits(__builtin_popcountll(term_max(x->b, x->mask)));
        break;
    default:
        deduce_packed(operation, x);
    }
}

static inline struct term to_term(struct bits bits, uint64_t mask)
{
    return term_of(bits.value, bits.known & mask);
}

/* Returns the bits in contradiction. */
static inline uint64_t from_term(struct bits *bits, struct term x, uint64_t mask)
{
    bits->value |= x.ones & mask;
    bits->known |= term_known(x) & mask;
    return x.ones & x.zeros & mask;
}

bool operation_deduce(enum operation operation, unsigned width, struct bits values[4])
{
    uint64_t mask = low_bits(width);
    unsigned arity = operation_arity(operation);
    struct bits b = arity > 1 ? values[2] : bits_constant(0), c = arity > 2 ? values[3] : bits_constant(0);
    if (!(~(values[1].known & b.known & c.known) & mask))
        return bits_merge(&values[0], bits_constant(operation_evaluate(operation, width, values[1].value,
                                                                       b.value, c.value)));

    struct relation x = {
        to_term(values[0], mask), to_term(values[1], mask), to_term(b, mask), to_term(c, mask), mask, width};
    deduce(operation, &x);
    uint64_t conflicts = values[0].value & ~mask;
    values[0].known |= ~mask;
    conflicts |= from_term(&values[0], x.r, mask) | from_term(&values[1], x.a, mask);
    if (arity > 1)
        conflicts |= from_term(&values[2], x.b, mask);
    if (arity > 2)
        conflicts |= from_term(&values[3], x.c, mask);
    return !conflicts;
}
