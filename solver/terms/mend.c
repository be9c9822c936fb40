/* Mending a large group of small constraints, one byte at a time.
 *
 * A program that looks for one piece of its input in another ties thousands of bytes into one group, though
 * most of them have only a few constraints each. */
#include "solver/terms/constraints.h"

enum {
    DEEPEST = 16,
    LARGEST_CONE = 256,
    MOST_USES = 256,
    HELD = UINT32_MAX, /* a variable that a large constraint depends on */
};

struct small_constraint {
    struct constraint constraint;
    term_list cone;
};

struct use {
    uint32_t constraint;
    uint32_t earlier, count; /* of the same variable: the use before, from 1, and how many so far */
};

struct mender {
    struct constraints *constraints;
    struct terms *terms;
    ARRAY(struct small_constraint) small;
    ARRAY(struct use) uses;
    struct map last_use; /* from 1 */
    int64_t work_left;
};

static void close_mender(struct mender *mender)
{
    array_for_each (small, &mender->small)
        array_free(&small->cone);
    array_free(&mender->small);
    array_free(&mender->uses);
    map_free(&mender->last_use);
}

static bool add_uses(struct mender *mender, const term_list *cone)
{
    array_for_each (id, cone) {
        uint32_t last = map_get(&mender->last_use, *id);
        if (term_at(mender->terms, *id)->operation == TERM_VARIABLE &&
            !(array_push(&mender->uses, (struct use){mender->small.count - 1, last,
                                                     1 + (last ? mender->uses.items[last - 1].count : 0)}) &&
              map_put(&mender->last_use, *id, mender->uses.count)))
            return false;
    }
    return true;
}

static bool list_uses(struct mender *mender, const struct query *query)
{
    struct terms *terms = mender->terms;
    term_list *cone = &mender->constraints->reasoner->cone, large = {0};
    bool fits = true;
    array_for_each (constraint, &query->constraints) {
        cone_begin(terms, cone);
        if (term_at(terms, constraint->term)->depth <= DEEPEST && mender->work_left > 0)
            cone_add(terms, cone, constraint->term, NULL, NULL);
        mender->work_left -= (int64_t)cone->count;
        if (!cone->count || cone->count > LARGEST_CONE)
            fits = fits && array_push(&large, constraint->term);
        else
            fits = fits && array_push(&mender->small, (struct small_constraint){*constraint}) &&
                   array_append(&array_last(&mender->small).cone, cone->items, cone->count) &&
                   add_uses(mender, cone);
    }
    cone_begin(terms, cone);
    array_for_each (id, &large)
        cone_add(terms, cone, *id, NULL, NULL);
    array_free(&large);
    array_for_each (id, cone)
        fits = fits && (!map_get(&mender->last_use, *id) || map_put(&mender->last_use, *id, HELD));
    return fits;
}

static bool is_met(struct mender *mender, const struct small_constraint *small)
{
    mender->work_left -= (int64_t)small->cone.count;
    cone_evaluate(mender->terms, &small->cone);
    return term_at(mender->terms, small->constraint.term)->scratch == small->constraint.number;
}

static size_t count_broken(struct mender *mender, uint32_t use)
{
    size_t count = 0;
    for (; use; use = mender->uses.items[use - 1].earlier)
        count += !is_met(mender, &mender->small.items[mender->uses.items[use - 1].constraint]);
    return count;
}

/* To a value that meets `broken`, and leaves fewer of its constraints broken. */
static bool change_byte(struct mender *mender, term_id id, const struct small_constraint *broken)
{
    uint32_t use = map_get(&mender->last_use, id);
    struct term *variable = term_at(mender->terms, id);
    if (!use || use == HELD || !variable->byte || mender->uses.items[use - 1].count > MOST_USES)
        return false;
    const struct byte_set *excluded = &knowledge_of(mender->constraints, id)->excluded;
    uint64_t old = variable->scratch, most = low_bits(variable->width);
    size_t count = count_broken(mender, use);
    for (uint64_t i = 1; i <= most; i++) {
        variable->scratch = (old + i) & most;
        if (!byte_set_has(excluded, variable->scratch) && is_met(mender, broken) &&
            count_broken(mender, use) < count) {
            model_set(mender->constraints, id, variable->scratch);
            return true;
        }
    }
    variable->scratch = old;
    return false;
}

void mend_model(struct constraints *constraints, const struct query *query, uint64_t work)
{
    CLEANUP(close_mender)
    struct mender mender = {constraints, &constraints->reasoner->terms, .work_left = (int64_t)work};
    if ((mender.terms->failed |= !list_uses(&mender, query)))
        return;
    array_for_each (small, &mender.small) {
        bool is_mended = is_met(&mender, small);
        for (size_t i = 0; !is_mended && i < small->cone.count && mender.work_left > 0; i++)
            is_mended = change_byte(&mender, small->cone.items[i], small);
    }
    evaluate_in_model(constraints, &query->cone);
}
