/* Keeping the model true: finding the groups that it breaks, and solving those side by side. */
#include "solver/terms/constraints.h"

enum {
    /* A first try, which leaves most variables as they are, gets this fraction of the effort. */
    FIRST_TRY_SHARE = 8,
    WISH_SHARE = 16,
    MENDING_SHARE = 16,
    LARGE_GROUP = 64,
    EFFORT_FOR_A_TERM = 512, /* about what the solver spends before it looks at its limit */
    TIDYING_WORK = 20 << 20, /* in evaluations of a term */
};

typedef ARRAY(struct query) query_list;

uint64_t model_value(struct constraints *constraints, term_id variable)
{
    return knowledge_of(constraints, variable)->value_change ^
           term_at(&constraints->reasoner->terms, variable)->numbers[2];
}

static void store_value(struct constraints *constraints, term_id variable, uint64_t value)
{
    if (value != model_value(constraints, variable))
        knowledge_edit(constraints, variable)->value_change =
            value ^ term_at(&constraints->reasoner->terms, variable)->numbers[2];
}

void model_set(struct constraints *constraints, term_id variable, uint64_t value)
{
    if (value != model_value(constraints, variable) && knowledge_of(constraints, variable)->parent)
        constraints->reasoner->terms.failed |= !array_push(&constraints->changed, variable);
    store_value(constraints, variable, value);
}

uint64_t favourite_byte(struct constraints *constraints, term_id variable)
{
    /* Text that a person can read, and a shell can pass on. A failed call's number starts from ENOENT. */
    static const uint8_t text[][2] = {{'a', 26}, {'A', 26}, {'1', 9}, {'!', 94},
                                      {' ', 1},  {'\n', 1}, {1, 255}};
    const struct term *term = term_at(&constraints->reasoner->terms, variable);
    const struct byte_set *excluded = &knowledge_of(constraints, variable)->excluded;
    unsigned favourite = term->numbers[2];
    if (!byte_set_has(excluded, favourite))
        return favourite;
    for (size_t i = 0; term->numbers[0] >= SOURCE_INPUT && i < COUNT_OF(text); i++)
        for (unsigned k = 0; k < text[i][1]; k++)
            if (!byte_set_has(excluded, text[i][0] + (favourite + k) % text[i][1]))
                return text[i][0] + (favourite + k) % text[i][1];
    unsigned byte = 2;
    while (byte < 257 && byte_set_has(excluded, byte % 256))
        byte++;
    return byte % 256 & low_bits(term->width);
}

void constraints_suggest(struct constraints *constraints, struct value value, uint64_t number)
{
    const struct terms *terms = &constraints->reasoner->terms;
    const struct term *term = term_at(terms, value.term);
    if (!value.term)
        return;
    number &= possible_bits(terms, value);
    if (term->operation == TERM_VARIABLE) {
        if (!term->byte || !byte_set_has(&knowledge_of(constraints, value.term)->excluded, number))
            model_set(constraints, value.term, number);
    } else if (term_is_join(terms, term)) {
        constraints_suggest(constraints, operand_of(term, 0), number);
        constraints_suggest(constraints, operand_of(term, 1), number);
    } else if (term->operation == OP_SHL && !term->operands[1]) {
        constraints_suggest(constraints, operand_of(term, 0), number >> term->numbers[1]);
    }
}

void evaluate_in_model(struct constraints *constraints, const term_list *cone)
{
    struct terms *terms = &constraints->reasoner->terms;
    array_for_each (id, cone)
        if (term_at(terms, *id)->operation == TERM_VARIABLE)
            term_at(terms, *id)->scratch = model_value(constraints, *id);
    cone_evaluate(terms, cone);
}

uint64_t constraints_evaluate(struct constraints *constraints, struct value value)
{
    struct reasoner *reasoner = constraints->reasoner;
    if (!value.term)
        return value.number;
    cone_begin(&reasoner->terms, &reasoner->cone);
    cone_add(&reasoner->terms, &reasoner->cone, value.term, NULL, NULL);
    evaluate_in_model(constraints, &reasoner->cone);
    return term_at(&reasoner->terms, value.term)->scratch;
}

static bool is_met(const struct terms *terms, const struct constraint *constraint)
{
    return term_at(terms, constraint->term)->scratch == constraint->number;
}

static size_t count_unmet(const struct terms *terms, const struct query *query)
{
    size_t count = 0;
    array_for_each (constraint, &query->constraints)
        count += !is_met(terms, constraint);
    return count;
}

static void free_queries(query_list *queries)
{
    array_for_each (query, queries) {
        array_free(&query->constraints);
        array_free(&query->cone);
        array_free(&query->unknowns);
    }
    array_free(queries);
}

static void open_query(struct constraints *constraints, struct map *places, query_list *queries,
                       term_id member)
{
    term_id group = constraints_group(constraints, member);
    if (!map_get(places, group))
        constraints->reasoner->terms.failed |=
            !array_push(queries, (struct query){0}) || !map_put(places, group, queries->count);
}

static void fill_queries(struct constraints *constraints, const struct map *places, query_list *queries)
{
    struct terms *terms = &constraints->reasoner->terms;
    for (size_t i = 0; queries->count && i < constraints->list.count; i++) {
        const struct constraint *constraint = &constraints->list.items[i];
        uint32_t place = map_get(places, constraints_group(constraints, constraint->term));
        terms->failed |= place && !array_push(&queries->items[place - 1].constraints, *constraint);
    }
    array_for_each (query, queries) {
        cone_begin(terms, &query->cone);
        array_for_each (constraint, &query->constraints)
            cone_add(terms, &query->cone, constraint->term, NULL, NULL);
        array_for_each (id, &query->cone)
            if (term_at(terms, *id)->operation == TERM_VARIABLE)
                terms->failed |=
                    !array_push(&query->unknowns,
                                (struct unknown){*id, .excluded = knowledge_of(constraints, *id)->excluded});
        evaluate_in_model(constraints, &query->cone);
        query->verdict = !count_unmet(terms, query) ? SATISFIED : UNDECIDED;
    }
}

static query_list doubtful_groups(struct constraints *constraints)
{
    struct reasoner *reasoner = constraints->reasoner;
    CLEANUP(map_free) struct map places = {0};
    query_list queries = {0};
    const struct constraint *list = constraints->list.items;
    cone_begin(&reasoner->terms, &reasoner->cone);
    for (size_t i = constraints->settled_count; i < constraints->list.count; i++)
        cone_add(&reasoner->terms, &reasoner->cone, list[i].term, NULL, NULL);
    evaluate_in_model(constraints, &reasoner->cone);
    for (size_t i = constraints->settled_count; i < constraints->list.count; i++)
        if (!is_met(&reasoner->terms, &list[i]))
            open_query(constraints, &places, &queries, list[i].term);
    array_for_each (variable, &constraints->changed)
        open_query(constraints, &places, &queries, *variable);
    fill_queries(constraints, &places, &queries);
    return queries;
}

/* Frees the variables of the broken constraints, or all. Returns how many others could still move. */
static size_t free_unknowns(struct constraints *constraints, struct query *query, bool frees_all)
{
    struct reasoner *reasoner = constraints->reasoner;
    struct terms *terms = &reasoner->terms;
    cone_begin(terms, &reasoner->cone);
    array_for_each (constraint, &query->constraints)
        if (!is_met(terms, constraint))
            cone_add(terms, &reasoner->cone, constraint->term, NULL, NULL);
    size_t held = 0;
    array_for_each (unknown, &query->unknowns) {
        uint64_t low, high;
        constraints_range(constraints, term_value(unknown->term), &low, &high);
        bool is_decided = low == high && term_at(terms, unknown->term)->byte;
        unknown->value = model_value(constraints, unknown->term);
        unknown->is_fixed = is_decided || (!frees_all && term_at(terms, unknown->term)->mark != terms->mark);
        held += unknown->is_fixed && !is_decided;
    }
    return held;
}

static void solve_all(struct constraints *constraints, query_list *queries)
{
    struct reasoner *reasoner = constraints->reasoner;
    size_t open = 0;
    array_for_each (query, queries)
        open += query->verdict == UNDECIDED;
    if (!open || reasoner->terms.failed || !budget_check(&reasoner->budget))
        return;
    reasoner->query_count += open;
    array_for_each (query, queries) {
        if (!reasoner->hasty_effort)
            break;
        query->effort = MIN(query->effort, reasoner->hasty_effort >> MIN(reasoner->stall_count, 63));
        query->is_skipped = query->cone.count > query->effort / EFFORT_FOR_A_TERM;
    }
    reasoner->largest_batch = MAX(reasoner->largest_batch, open);
    smt_solve(reasoner->smt, &reasoner->terms, &reasoner->budget, queries->items, queries->count);
}

static void solve_groups(struct constraints *constraints, query_list *queries)
{
    uint64_t effort = constraints->reasoner->budget.effort;
    ARRAY(struct query *) partial = {0};
    array_for_each (query, queries) {
        query->effort = effort;
        if (query->verdict == UNDECIDED && query->constraints.count >= LARGE_GROUP)
            mend_model(constraints, query, effort / MENDING_SHARE);
        size_t held = query->verdict == UNDECIDED ? free_unknowns(constraints, query, false) : 0;
        if (query->verdict == UNDECIDED)
            query->verdict = guess_answer(constraints, query);
        if (query->verdict != SATISFIED && held) {
            query->effort = effort / FIRST_TRY_SHARE;
            constraints->reasoner->terms.failed |= !array_push(&partial, query);
        }
    }
    solve_all(constraints, queries);
    query_list again = {0};
    array_for_each (query, &partial)
        if ((*query)->verdict != SATISFIED) {
            evaluate_in_model(constraints, &(*query)->cone);
            free_unknowns(constraints, *query, true);
            (*query)->effort = effort;
            (*query)->verdict = guess_answer(constraints, *query);
            constraints->reasoner->terms.failed |= !array_push(&again, **query);
        }
    solve_all(constraints, &again);
    size_t next = 0;
    array_for_each (query, &partial)
        if ((*query)->verdict != SATISFIED && next < again.count)
            (*query)->verdict = again.items[next++].verdict;
    array_free(&again);
    array_free(&partial);
}

enum verdict constraints_settle(struct constraints *constraints)
{
    struct reasoner *reasoner = constraints->reasoner;
    if (constraints->settled_count == constraints->list.count && !constraints->changed.count)
        return SATISFIED;
    group_new_constraints(constraints);
    CLEANUP(free_queries) query_list queries = doubtful_groups(constraints);
    AUTO_FREE bool *was_broken = calloc(queries.count + 1, sizeof *was_broken);
    if (!was_broken || reasoner->terms.failed)
        return UNDECIDED;
    for (size_t i = 0; i < queries.count; i++)
        was_broken[i] = queries.items[i].verdict != SATISFIED;
    solve_groups(constraints, &queries);
    enum verdict verdict = SATISFIED;
    constraints->changed.count = 0;
    constraints->settled_count = constraints->list.count;
    array_for_each (query, &queries) {
        if (query->verdict == SATISFIED && was_broken[query - queries.items])
            array_for_each (unknown, &query->unknowns)
                store_value(constraints, unknown->term, unknown->value);
        if (query->verdict == SATISFIED)
            continue;
        reasoner->terms.failed |= !array_push(&constraints->changed, query->constraints.items[0].term);
        if (verdict != IMPOSSIBLE) {
            verdict = query->verdict;
            reasoner->trouble.count = 0;
            reasoner->terms.failed |=
                !array_append(&reasoner->trouble, query->constraints.items, query->constraints.count);
        }
    }
    reasoner->stall_count += reasoner->hasty_effort && verdict == UNDECIDED;
    return verdict;
}

size_t constraints_abandon(struct constraints *constraints)
{
    const constraint_list *trouble = &constraints->reasoner->trouble;
    term_id group = trouble->count ? constraints_group(constraints, trouble->items[0].term) : 0;
    size_t kept = 0, count = constraints->list.count;
    array_for_each (constraint, &constraints->list)
        if (constraints_group(constraints, constraint->term) != group ||
            constraints_evaluate(constraints, term_value(constraint->term)) == constraint->number)
            constraints->list.items[kept++] = *constraint;
    constraints->settled_count = constraints->list.count = kept;
    return count - kept;
}

enum verdict constraints_try(struct constraints *constraints, struct value truth, struct value witness,
                             uint64_t *example)
{
    CLEANUP(constraints_free) struct constraints trial = constraints_copy(constraints);
    enum verdict verdict = constraints_assume(&trial, truth, 1) ? constraints_settle(&trial) : IMPOSSIBLE;
    if (verdict == SATISFIED)
        *example = constraints_evaluate(&trial, witness);
    return verdict;
}

void constraints_grant_wishes(struct constraints *constraints)
{
    struct budget *budget = &constraints->reasoner->budget, whole = *budget;
    budget->effort /= WISH_SHARE;
    budget->seconds = budget_elapsed(budget) + (budget->seconds - budget_elapsed(budget)) / WISH_SHARE;
    if (array_append(&constraints->list, constraints->wishes.items, constraints->wishes.count))
        constraints_settle(constraints);
    *budget = whole;
}

static bool try_value(struct constraints *constraints, const struct query *query,
                      const struct unknown *unknown, uint64_t value)
{
    struct terms *terms = &constraints->reasoner->terms;
    struct term *variable = term_at(terms, unknown->term);
    if (value == variable->scratch || (variable->byte && byte_set_has(&unknown->excluded, value)))
        return value == variable->scratch;
    variable->scratch = value;
    cone_evaluate(terms, &query->cone);
    if (!count_unmet(terms, query))
        store_value(constraints, unknown->term, value);
    variable->scratch = model_value(constraints, unknown->term);
    return variable->scratch == value;
}

void constraints_tidy(struct constraints *constraints)
{
    const struct terms *terms = &constraints->reasoner->terms;
    CLEANUP(map_free) struct map places = {0};
    CLEANUP(free_queries) query_list queries = {0};
    array_for_each (constraint, &constraints->list)
        open_query(constraints, &places, &queries, constraint->term);
    fill_queries(constraints, &places, &queries);
    array_for_each (query, &queries) {
        size_t tries = TIDYING_WORK / queries.count / (query->cone.count * query->unknowns.count + 1);
        for (size_t i = 0; tries && i < query->unknowns.count; i++) {
            const struct unknown *unknown = &query->unknowns.items[i];
            const struct term *variable = term_at(terms, unknown->term);
            uint64_t favourite =
                variable->byte ? favourite_byte(constraints, unknown->term) : variable->numbers[2];
            if (try_value(constraints, query, unknown, favourite) || variable->numbers[0] < SOURCE_INPUT)
                continue;
            for (unsigned k = 0; k < MIN(tries, 75) && !try_value(constraints, query, unknown, 'z' - k);)
                k++;
        }
    }
}
