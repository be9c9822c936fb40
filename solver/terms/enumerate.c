/* Trying the values of a few bytes in their order. That is far quicker than the solver for a scanner's
 * tables, and for the hash of a short name.
 *
 * Each free byte has a level, with the terms and constraints that it is the last to decide. A dead end jumps
 * back to the latest byte that is to blame. It is remembered by the values that later levels use, since most
 * bytes lead a scanner into the same state. */
#include "solver/terms/constraints.h"

enum {
    MOST_LEVELS = 64
};

struct check {
    struct constraint constraint;
    uint64_t levels; /* on which it depends, a bit each */
};

struct level {
    const struct unknown *unknown;
    term_list terms;
    term_list passed_on; /* of this and earlier levels */
    ARRAY(struct check) checks;
};

struct enumeration {
    struct terms *terms;
    struct level levels[MOST_LEVELS];
    unsigned count;
    int64_t work_left;
    struct map dead_ends; /* to a place in `blamed`, from 1 */
    number_list blamed;
};

static void close_enumeration(struct enumeration *search)
{
    for (unsigned i = 0; i < search->count; i++) {
        array_free(&search->levels[i].terms);
        array_free(&search->levels[i].passed_on);
        array_free(&search->levels[i].checks);
    }
    map_free(&search->dead_ends);
    array_free(&search->blamed);
}

static int compare_levels(const void *left, const void *right)
{
    term_id a = ((const struct level *)left)->unknown->term, b = ((const struct level *)right)->unknown->term;
    return (a > b) - (a < b);
}

/* Leaves in each term's scratch the levels on which it depends. False if memory ran out. */
static bool sort_terms(struct enumeration *search, const struct query *query)
{
    struct terms *terms = search->terms;
    CLEANUP(map_free) struct map reach = {0}; /* the last level that uses a term */
    array_for_each (id, &query->cone)
        term_at(terms, *id)->scratch = 0;
    for (unsigned i = 0; i < search->count; i++)
        term_at(terms, search->levels[i].unknown->term)->scratch = UINT64_C(1) << i;
    bool fits = true;
    array_for_each (id, &query->cone) {
        struct term *term = term_at(terms, *id);
        for (size_t i = 0; i < term_child_count(term); i++)
            if (term_child(terms, term, i))
                term->scratch |= term_at(terms, term_child(terms, term, i))->scratch;
        unsigned level = bits_needed(term->scratch) - 1;
        fits &= !term->scratch || array_push(&search->levels[level].terms, *id);
        for (size_t i = 0; i < term_child_count(term); i++) {
            term_id child = term_child(terms, term, i);
            if (!child || !term_at(terms, child)->scratch)
                continue;
            unsigned from = MAX(map_get(&reach, child), bits_needed(term_at(terms, child)->scratch) - 1);
            fits &= from >= level || map_put(&reach, child, level);
            for (; from < level; from++)
                fits &= array_push(&search->levels[from].passed_on, child);
        }
    }
    array_for_each (constraint, &query->constraints) {
        uint64_t levels = term_at(terms, constraint->term)->scratch;
        fits &=
            array_push(&search->levels[bits_needed(levels) - 1].checks, (struct check){*constraint, levels});
    }
    return fits;
}

static bool try_level(struct enumeration *search, unsigned number, uint64_t *blamed);

static bool try_rest(struct enumeration *search, unsigned number, uint64_t *blamed)
{
    const struct level *level = &search->levels[number];
    search->work_left -= (int64_t)(level->terms.count + level->passed_on.count);
    cone_evaluate(search->terms, &level->terms);
    array_for_each (check, &level->checks)
        if (term_at(search->terms, check->constraint.term)->scratch != check->constraint.number) {
            *blamed = check->levels;
            return false;
        }
    uint64_t state = mix_hash(1, number);
    array_for_each (id, &level->passed_on)
        state = mix_hash(state, term_at(search->terms, *id)->scratch);
    uint32_t known = map_get(&search->dead_ends, state);
    if (known)
        *blamed = search->blamed.items[known - 1];
    else if (number + 1 == search->count || try_level(search, number + 1, blamed))
        return true;
    else
        search->terms->failed |= !array_push(&search->blamed, *blamed) ||
                                 !map_put(&search->dead_ends, state, search->blamed.count);
    return false;
}

/* Its value in the model comes first. */
static bool try_level(struct enumeration *search, unsigned number, uint64_t *blamed)
{
    const struct unknown *unknown = search->levels[number].unknown;
    struct term *variable = term_at(search->terms, unknown->term);
    uint64_t own = UINT64_C(1) << number, all = 0, most = low_bits(variable->width);
    *blamed = 0;
    for (uint64_t i = 0; i <= most && search->work_left > 0; i++) {
        variable->scratch = (unknown->value + i) & most;
        if (byte_set_has(&unknown->excluded, variable->scratch))
            continue;
        if (try_rest(search, number, blamed))
            return true;
        if (!(*blamed & own))
            return false;
        all |= *blamed;
    }
    *blamed = all & ~own;
    return false;
}

enum verdict enumerate_bytes(struct constraints *constraints, const struct query *query, uint64_t work)
{
    struct terms *terms = &constraints->reasoner->terms;
    CLEANUP(close_enumeration) struct enumeration search = {terms, .work_left = (int64_t)work};
    bool has_all = true;
    array_for_each (unknown, &query->unknowns) {
        bool is_taken = term_at(terms, unknown->term)->byte && search.count < MOST_LEVELS;
        if (!unknown->is_fixed && is_taken)
            search.levels[search.count++].unknown = unknown;
        has_all &= unknown->is_fixed || is_taken;
    }
    if (!search.count || query->cone.count > work)
        return UNDECIDED;
    qsort(search.levels, search.count, sizeof *search.levels, compare_levels);
    terms->failed |= !sort_terms(&search, query);
    evaluate_in_model(constraints, &query->cone);
    uint64_t blamed;
    if (try_level(&search, 0, &blamed) && !terms->failed)
        return SATISFIED;
    return has_all && search.work_left > 0 && !terms->failed ? IMPOSSIBLE : UNDECIDED;
}
