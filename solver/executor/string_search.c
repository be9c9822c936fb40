/* pcmpistri on bytes, of which libc makes strspn, strcspn and strpbrk. */
#include "solver/executor/state.h"

enum {
    LENGTH = 16,
    /* The immediate. */
    SIGNED_BYTES = 0x02,
    AGGREGATION = 0x0c,
    EQUAL_ANY = 0x00,
    RANGES = 0x04,
    EQUAL_EACH = 0x08,
    NEGATES = 0x10,
    ONLY_VALID = 0x20,
    FROM_THE_TOP = 0x40,
};

struct text {
    struct value bytes[LENGTH];
    struct value is_valid[LENGTH]; /* it lies before the first NUL */
};

static struct value both(struct state *state, struct value a, struct value b)
{
    return state_apply2(state, OP_AND, a, b);
}

static struct value either(struct state *state, struct value a, struct value b)
{
    return state_apply2(state, OP_OR, a, b);
}

static struct text read_text(struct state *state, const struct value lanes[2])
{
    struct text text;
    struct value is_valid = number_value(1);
    for (unsigned i = 0; i < LENGTH; i++) {
        text.bytes[i] =
            constraints_narrow(&state->constraints, term_slice(terms_of(state), lanes[i / 8], i % 8 * 8, 8));
        text.is_valid[i] = is_valid =
            both(state, is_valid, state_not(state, state_with(state, OP_EQUAL, text.bytes[i], 0)));
    }
    return text;
}

static struct value is_in_set(struct state *state, unsigned control, const struct text *set,
                              struct value byte)
{
    enum operation less = control & SIGNED_BYTES ? OP_LESS : OP_BELOW;
    struct value found = number_value(0);
    for (unsigned j = 0; j < LENGTH; j++) {
        struct value fits = number_value(0);
        if ((control & AGGREGATION) == EQUAL_ANY)
            fits = state_apply2(state, OP_EQUAL, byte, set->bytes[j]);
        else if (j % 2)
            fits = state_not(state, either(state, state_apply(state, less, 8, byte, set->bytes[j - 1], byte),
                                           state_apply(state, less, 8, set->bytes[j], byte, byte)));
        found = either(state, found, both(state, set->is_valid[j], fits));
    }
    return found;
}

static struct value matches_at(struct state *state, unsigned control, const struct text *a,
                               const struct text *b, unsigned i)
{
    if ((control & AGGREGATION) <= RANGES)
        return both(state, b->is_valid[i], is_in_set(state, control, a, b->bytes[i]));
    if ((control & AGGREGATION) == EQUAL_EACH)
        return state_select(state, both(state, a->is_valid[i], b->is_valid[i]),
                            state_apply2(state, OP_EQUAL, a->bytes[i], b->bytes[i]),
                            state_not(state, either(state, a->is_valid[i], b->is_valid[i])));
    struct value matches = number_value(1);
    for (unsigned j = 0; i + j < LENGTH; j++) {
        struct value is_same =
            both(state, b->is_valid[i + j], state_apply2(state, OP_EQUAL, a->bytes[j], b->bytes[i + j]));
        matches = both(state, matches, either(state, state_not(state, a->is_valid[j]), is_same));
    }
    return matches;
}

void search_string(struct state *state, const struct value inputs[4], struct value results[2])
{
    unsigned control = state->code->bytes[state->code->lifted->length - 1];
    struct text a = read_text(state, inputs), b = read_text(state, inputs + 2);
    struct value hits[LENGTH], index = number_value(LENGTH), any = number_value(0);
    for (unsigned i = 0; i < LENGTH; i++) {
        struct value flip = !(control & NEGATES)   ? number_value(0)
                            : control & ONLY_VALID ? b.is_valid[i]
                                                   : number_value(1);
        hits[i] = state_apply2(state, OP_XOR, matches_at(state, control, &a, &b, i), flip);
        any = either(state, any, hits[i]);
    }
    for (unsigned k = 0; k < LENGTH; k++) {
        unsigned i = control & FROM_THE_TOP ? k : LENGTH - 1 - k;
        index = state_select(state, hits[i], number_value(i), index);
    }
    results[0] = index;
    const struct {
        struct value truth;
        unsigned flag;
    } flags[] = {{any, FLAG_CARRY},
                 {state_not(state, b.is_valid[LENGTH - 1]), FLAG_ZERO},
                 {state_not(state, a.is_valid[LENGTH - 1]), FLAG_SIGN},
                 {hits[0], FLAG_OVERFLOW}};
    results[1] = number_value(0);
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        results[1] = either(state, results[1], state_with(state, OP_MUL, flags[i].truth, flags[i].flag));
}
