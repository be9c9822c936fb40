/* Meeting constraints without the solver, by changing one variable at a time. The terms' scratch holds the
 * trial. */
#include "solver/terms/constraints.h"

enum {
    MOST_WORK = 1 << 20, /* in evaluations of a term */
    SHARE_OF_EFFORT = 64,
    TRIES_FOR_EACH = 128,
    MOST_DIGITS = 40,
    LARGEST_BASE = 22, /* hexadecimal, in both cases */
};

/* How far the wide terms are from their numbers, all from the same side, and then how many others are unmet.
 */
static unsigned __int128 shortfall(const struct terms *terms, const struct query *query, uint64_t sign)
{
    unsigned __int128 sum = 0;
    array_for_each (constraint, &query->constraints) {
        const struct term *term = term_at(terms, constraint->term);
        if (term->scratch != constraint->number)
            sum += term->high > 1
                       ? ((unsigned __int128)(sign * (constraint->number - term->scratch)) << 32) + 1
                       : 1;
    }
    return sum;
}

/* For loose constraints, as on a hash's bucket: keeps each random change that does no harm. */
static bool climb(struct constraints *constraints, const struct query *query, uint64_t tries)
{
    struct terms *terms = &constraints->reasoner->terms;
    unsigned __int128 least = shortfall(terms, query, 1);
    size_t count = query->unknowns.count, next = 0;
    for (uint64_t seed = 1; tries && least; tries--) {
        for (size_t skipped = 0; query->unknowns.items[next = (next + 1) % count].is_fixed;)
            if (++skipped == count)
                return false;
        struct term *variable = term_at(terms, query->unknowns.items[next].term);
        uint64_t old = variable->scratch;
        variable->scratch = random_value(constraints, query->unknowns.items[next].term, &seed);
        cone_evaluate(terms, &query->cone);
        unsigned __int128 now = shortfall(terms, query, 1);
        variable->scratch = now > least ? old : variable->scratch;
        least = MIN(now, least);
    }
    return !least;
}

/* Sets the variables that a value is plainly made of. False if it is not, or they cannot have such values. */
static bool assign(struct constraints *constraints, struct value value, uint64_t number)
{
    const struct terms *terms = &constraints->reasoner->terms;
    struct term *term = term_at(terms, value.term);
    struct value a = operand_of(term, 0), b = operand_of(term, 1);
    if (!value.term || number & ~possible_bits(terms, value))
        return !value.term && number == value.number;
    if (term->operation == TERM_VARIABLE) {
        if (term->byte && byte_set_has(&knowledge_of(constraints, value.term)->excluded, number))
            return false;
        term->scratch = number;
        return true;
    }
    if (term_is_join(terms, term))
        return assign(constraints, a, number & possible_bits(terms, a)) &&
               assign(constraints, b, number & possible_bits(terms, b));
    if (b.term ||
        (term->operation != OP_SHL && term->operation != OP_SIGN_EXTEND && term->operation != OP_XOR))
        return false;
    return assign(constraints, a,
                  term->operation == OP_SHL   ? number >> b.number
                  : term->operation == OP_XOR ? number ^ b.number
                                              : number & low_bits(b.number));
}

/* For a checksum: the field that is compared with it takes its value. */
static bool copy_across(struct constraints *constraints, const struct query *query, uint64_t tries)
{
    struct terms *terms = &constraints->reasoner->terms;
    array_for_each (constraint, &query->constraints) {
        const struct term *term = term_at(terms, constraint->term);
        if (term->scratch == constraint->number || term->operation != OP_EQUAL || !constraint->number ||
            !term->operands[1] || !tries)
            continue;
        const struct term *sides[] = {term_at(terms, term->operands[0]), term_at(terms, term->operands[1])};
        bool is_plainer = sides[1]->depth < sides[0]->depth;
        assign(constraints, operand_of(term, is_plainer), sides[!is_plainer]->scratch);
        cone_evaluate(terms, &query->cone);
        tries--;
    }
    return !shortfall(terms, query, 1);
}

static bool is_digit(const struct terms *terms, const struct unknown *unknown)
{
    unsigned allowed = 0;
    for (unsigned byte = 0; byte < 256; byte++)
        allowed += !byte_set_has(&unknown->excluded, byte);
    return !unknown->is_fixed && term_at(terms, unknown->term)->byte && allowed <= LARGEST_BASE;
}

/* Makes the one change of a digit that helps most. False if none helps. */
static bool change_best_digit(struct terms *terms, const struct query *query, uint64_t sign,
                              unsigned __int128 *least)
{
    struct term *best = NULL;
    unsigned best_byte = 0;
    array_for_each (unknown, &query->unknowns) {
        struct term *digit = term_at(terms, unknown->term);
        uint64_t old = digit->scratch;
        for (unsigned byte = is_digit(terms, unknown) ? 0 : 256; byte < 256; byte++) {
            if (byte_set_has(&unknown->excluded, byte))
                continue;
            digit->scratch = byte;
            cone_evaluate(terms, &query->cone);
            if (shortfall(terms, query, sign) < *least) {
                *least = shortfall(terms, query, sign);
                best = digit;
                best_byte = byte;
            }
        }
        digit->scratch = old;
    }
    if (best)
        best->scratch = best_byte;
    return best;
}

/* For the digits of a number, at which the solver is slow: from the least, the weightiest is raised first. */
static bool spell(struct terms *terms, const struct query *query, uint64_t tries, uint64_t sign)
{
    size_t digits = 0;
    array_for_each (unknown, &query->unknowns) {
        if (!is_digit(terms, unknown))
            continue;
        digits++;
        uint64_t *byte = &term_at(terms, unknown->term)->scratch;
        for (*byte = 0; byte_set_has(&unknown->excluded, *byte);)
            ++*byte;
    }
    if (digits > MOST_DIGITS || digits * digits > tries)
        return false;
    cone_evaluate(terms, &query->cone);
    unsigned __int128 least = shortfall(terms, query, sign);
    for (size_t round = 0; least && round < 2 * digits && change_best_digit(terms, query, sign, &least);)
        round++;
    return !least;
}

static bool try_way(struct constraints *constraints, const struct query *query, unsigned way)
{
    uint64_t effort = constraints->reasoner->budget.effort / SHARE_OF_EFFORT;
    uint64_t tries = MIN(effort, MOST_WORK) / query->cone.count;
    if (way == 0)
        return copy_across(constraints, query, effort / query->cone.count);
    if (way == 1)
        return climb(constraints, query, MIN(tries, TRIES_FOR_EACH * query->unknowns.count));
    return spell(&constraints->reasoner->terms, query, tries, way == 2 ? 1 : -1);
}

enum verdict guess_answer(struct constraints *constraints, struct query *query)
{
    enum {
        QUICK_WAYS = 4
    };
    enum verdict verdict = UNDECIDED;
    for (unsigned way = 0; way <= QUICK_WAYS && verdict == UNDECIDED; way++) {
        if (way == QUICK_WAYS)
            verdict =
                enumerate_bytes(constraints, query, constraints->reasoner->budget.effort / SHARE_OF_EFFORT);
        else if (try_way(constraints, query, way))
            verdict = SATISFIED;
        if (verdict != SATISFIED)
            evaluate_in_model(constraints, &query->cone);
    }
    array_for_each (unknown, &query->unknowns)
        unknown->value = term_at(&constraints->reasoner->terms, unknown->term)->scratch;
    return verdict;
}
