#include "synthesis/prover.h"

#include "solver/terms/smt.h"

enum {
    EFFORT = 50000,
    LONGEST_QUERY = 1, /* second */
    MOST_MEMORY = 1 << 30,
};

struct prover {
    struct terms terms;
    struct smt *smt;
    bool is_missing;
    struct query query;
};

struct prover *prover_create(void)
{
    struct prover *prover = calloc(1, sizeof *prover);
    if (prover && !terms_init(&prover->terms))
        prover_free(TAKE(prover));
    return prover;
}

void prover_free(struct prover *prover)
{
    if (!prover)
        return;
    if (prover->smt)
        smt_close(prover->smt);
    terms_free(&prover->terms);
    array_free(&prover->query.constraints);
    array_free(&prover->query.cone);
    array_free(&prover->query.unknowns);
    free(prover);
}

static struct value masked(struct terms *terms, struct value value, uint64_t mask)
{
    return term_apply(terms, OP_AND, 64, value, number_value(mask), number_value(0));
}

static struct value value_of(struct terms *terms, const struct network *network, cell_id cell)
{
    struct bits bits = network->cells[cell].bits;
    return term_apply(terms, OP_OR, 64,
                      masked(terms, term_variable(terms, SOURCE_PAST, cell, 64, 0), ~bits.known),
                      number_value(bits.value), number_value(0));
}

/* 1 if the relation holds. */
static struct value truth_of(struct terms *terms, const struct network *network,
                             const struct relation *relation)
{
    struct value values[4], none = number_value(0);
    for (unsigned i = 0; i < 4; i++)
        values[i] = value_of(terms, network, relation->cells[i]);
    if (relation->operation != RELATION_LINK)
        return term_apply(
            terms, OP_EQUAL, 64, values[0],
            term_apply(terms, relation->operation, relation->width, values[1], values[2], values[3]), none);
    uint64_t mask = mask_of_bytes(relation->width);
    struct value moved = term_apply(terms, relation->shift < 0 ? OP_SHL : OP_SHR, 64, values[1],
                                    number_value(UINT64_C(8) * abs(relation->shift)), none);
    return term_apply(terms, OP_EQUAL, 64, masked(terms, values[0], mask), masked(terms, moved, mask), none);
}

static bool is_provable(const struct network *network, const struct relation *relation)
{
    unsigned marks = relation->marks;
    for (unsigned i = 0; i < 4; i++)
        marks |= network->cells[relation->cells[i]].marks;
    return !(marks & MARK_ASSUMED) &&
           (relation->operation < OP_DEPOSIT || relation->operation == RELATION_LINK);
}

/* Relations that only pass a value on can always be met. It takes two tests to contradict each other. */
static bool is_worth_asking(const struct network *network)
{
    unsigned tests = 0;
    for (const struct relation *relation = network->relations;
         relation < network->relations + network->relation_count; relation++)
        tests += is_test(relation) && bits_complete(network->cells[relation->cells[0]].bits) &&
                 is_provable(network, relation);
    return tests >= 2;
}

static void make_query(struct prover *prover, const struct network *network)
{
    struct terms *terms = &prover->terms;
    struct query *query = &prover->query;
    query->constraints.count = query->unknowns.count = 0;
    query->effort = EFFORT;
    query->verdict = UNDECIDED;
    for (const struct relation *relation = network->relations;
         relation < network->relations + network->relation_count; relation++) {
        struct value truth =
            is_provable(network, relation) ? truth_of(terms, network, relation) : number_value(1);
        if (truth.term)
            terms->failed |= !array_push(&query->constraints, (struct constraint){truth.term, 1});
        else if (!truth.number)
            query->verdict = IMPOSSIBLE;
    }
    cone_begin(terms, &query->cone);
    array_for_each (constraint, &query->constraints)
        cone_add(terms, &query->cone, constraint->term, NULL, NULL);
    array_for_each (id, &query->cone)
        if (term_at(terms, *id)->operation == TERM_VARIABLE)
            terms->failed |= !array_push(&query->unknowns, (struct unknown){*id});
}

bool prover_check(struct prover *prover, struct network *network)
{
    struct error ignored;
    if (prover->is_missing || !is_worth_asking(network) ||
        (prover->is_missing = !prover->smt && !(prover->smt = smt_open(&ignored))))
        return false;
    make_query(prover, network);
    struct budget budget = {LONGEST_QUERY, MOST_MEMORY, EFFORT};
    budget_start(&budget);
    if (!prover->terms.failed)
        smt_solve(prover->smt, &prover->terms, &budget, &prover->query, 1);
    if (prover->query.verdict == IMPOSSIBLE && !prover->terms.failed)
        network_conflict(network, 0);
    return true;
}
