/* The course of inference: the exact part, then stages that each allow riskier assumptions. */
#include "dataflow/guess/guess.h"
#include "dataflow/prefetch.h"

/* The worst at which a guess is kept. */
static const float SAFE_ODDS = -5, FAIR_ODDS = -3.5F;

blame_id assume(struct inference *inference, enum risk risk, struct record record)
{
    record.risk = risk;
    graph_grew(inference->graph,
               inference->records.count < BLAME_NUMBER_MASK && array_push(&inference->records, record));
    return (blame_id)risk << BLAME_RISK_SHIFT | (inference->records.count - 1);
}

bool conclude_trial(struct inference *inference, blame_id blame)
{
    struct graph *graph = inference->graph;
    bool holds = graph_settle(graph, SIZE_MAX);
    blame_id fault = holds ? find_fault(inference) : 0;
    if (fault) {
        holds = false;
        graph->conflict_blame = fault;
    }
    if (!holds) {
        graph_undo_trial(graph);
        inference->trial.conflicts++;
        inference->trial.surprise += RISK_HIGH - (graph->conflict_blame >> BLAME_RISK_SHIFT);
        if (graph->conflict_blame != blame)
            accuse(inference, graph->conflict_blame & BLAME_NUMBER_MASK);
    }
    if (graph->trail.count == graph->trial.trail && graph->links.count == graph->trial.links &&
        !graph->failed)
        inference->records.count--;
    return holds;
}

static void note_resolved(struct inference *inference, uint32_t access)
{
    bitset_remove(&inference->memory->unresolved, access);
    note_touched(inference, access);
    risks_observe(inference->risks, access);
    link_resolved(inference, access);
    for (uint32_t i = inference->first_waiter[access]; i; i = inference->waiters.items[i].next)
        bitset_add(&inference->queues[RISK_NONE], inference->waiters.items[i].access);
    inference->first_waiter[access] = 0;
}

static void resolve(struct inference *inference, uint32_t access)
{
    prefetch(&inference->first_waiter[access]);
    if (!access_resolve(inference->memory, access))
        return;
    note_resolved(inference, access);
    if (inference->memory->accesses.items[access].kind == ACCESS_COPY)
        resolve(inference, access - 1);
}

void resolve_completed(struct inference *inference)
{
    struct graph *graph = inference->graph;
    for (size_t i = 0; i < graph->completed.count; i++) {
        prefetch_places(inference->memory, graph->completed.items + i, graph->completed.count - i);
        resolve(inference, graph->completed.items[i]);
    }
    graph->completed.count = 0;
}

bool carries_on(struct inference *inference)
{
    const struct inference_options *options = &inference->options;
    if (++inference->work % (1 << 15) == 0 && options->progress) {
        /* The amount of work is not known beforehand, so the share approaches the whole without reaching it.
         */
        unsigned percent = 100 * inference->work / (inference->work + inference->expected_work);
        inference->interrupted |= !options->progress(options->progress_context, percent);
    }
    return !inference->interrupted && !inference->graph->failed;
}

void link_all(struct inference *inference, enum risk highest)
{
    while (carries_on(inference) && !guess_trial_has_failed(&inference->trial)) {
        resolve_completed(inference);

        enum risk risk = RISK_NONE;
        while (risk <= highest && bitset_empty(&inference->queues[risk]))
            risk++;
        if (risk > highest)
            return;
        uint32_t access = bitset_previous(&inference->queues[risk], UINT32_MAX);
        bitset_remove(&inference->queues[risk], access);
        prefetch_links(inference->memory, &inference->queues[risk], access);
        note_touched(inference, access);
        link_access(inference, access, risk);
    }
}

static void find_exact(struct inference *inference)
{
    struct memory *memory = inference->memory;
    graph_propagate(inference->graph);
    for (uint32_t i = 1; i < memory->accesses.count; i++) {
        const struct access *access = &memory->accesses.items[i];
        prefetch_node(inference->graph, memory->accesses.items[MIN(i + 16, memory->accesses.count - 1)].base);
        if (access->resolved) {
            risks_observe(inference->risks, i);
            bitset_add(&inference->queues[RISK_NONE], i);
            continue;
        }
        if (access_writes(access))
            bitset_add(&memory->unresolved, i);
        resolve(inference, i);
        if (!access->resolved) {
            graph_watch(inference->graph, access->base, i);
            graph_watch(inference->graph, access->extent, i);
        }
    }
    link_all(inference, RISK_NONE);
    graph_freeze(inference->graph);
}

void state_presumptions(struct inference *inference)
{
    struct graph *graph = inference->graph;
    for (size_t i = inference->options.presumption_count; i-- && carries_on(inference);) {
        const struct presumption *presumption = &inference->options.presumptions[i];
        uint8_t *state = &inference->presumption_states[i];
        if (*state != PRESUMPTION_UNTRIED)
            continue;
        blame_id blame = assume(inference, MAX(RISK_FRAME, presumption->basis >> BLAME_RISK_SHIFT),
                                (struct record){.kind = ASSUMED_PRESUMED, .culprit = i});
        graph_begin_trial(graph);
        graph_link(graph,
                   (struct link){presumption->a, presumption->b, blame, blame & BLAME_NUMBER_MASK, 0xff});
        if (conclude_trial(inference, blame))
            *state = graph->uses.count > graph->trial.uses ? PRESUMPTION_SETTLED : PRESUMPTION_SPENT;
        else if (graph->conflict_blame == blame)
            *state = PRESUMPTION_SETTLED;
    }
}

/* False if nothing was at fault. */
static bool correct_errors(struct inference *inference, enum risk allowed)
{
    if (!review(inference))
        return false;
    state_presumptions(inference);
    if (inference->guesser)
        guesses_restate(inference->guesser);
    link_all(inference, allowed);
    return true;
}

/* With logged values, hardly any address is left to find. */
static bool is_worth_guessing(const struct memory *memory)
{
    enum {
        NEGLIGIBLE = 1000
    };
    return count_unresolved(memory) > memory->accesses.count / NEGLIGIBLE;
}

/* The rounds end once one changes less than a fiftieth of the graph. */
static void run_stage(struct inference *inference, enum risk allowed, float worst_odds, unsigned rounds)
{
    struct graph *graph = inference->graph;
    risks_take_stock(inference->risks);
    link_all(inference, allowed);
    bool guesses = inference->guesser && is_worth_guessing(inference->memory);
    if (guesses)
        guesser_begin_stage(inference->guesser, worst_odds);
    for (unsigned round = 0; round < rounds && carries_on(inference); round++) {
        size_t trail = graph->trail.count;
        if (guesses)
            guess_round(inference->guesser, allowed);
        size_t gain = graph->trail.count - trail;
        inference->retracted = 0;
        correct_errors(inference, allowed);
        if (gain + inference->retracted < graph->nodes.count / 50)
            break;
    }
}

static void link_and_correct(struct inference *inference, enum risk allowed)
{
    link_all(inference, allowed);
    correct_errors(inference, allowed);
}

static void retreat(struct inference *inference)
{
    refute_unconfirmed(inference);
    correct_errors(inference, RISK_NOTABLE);
    reconsider_unknown_values(inference);
}

/* Many a right assumption was blamed for a conflict with a wrong one, which is gone by now. */
static void venture_again(struct inference *inference)
{
    forgive(inference);
    reconsider_unknown_values(inference);
    risks_take_stock(inference->risks);
    link_all(inference, RISK_NOTABLE);
    symbolic_link(inference, &inference->guesser->found, RISK_NOTABLE);
    link_and_correct(inference, RISK_NOTABLE);
    link_and_correct(inference, RISK_HIGH);
    retreat(inference);
}

/* The riskiest links are mostly right, and with them guesses place many of the stores that made them risky.
 * Taking back the others leaves gaps that safe links and guesses can fill. */
static void venture_and_retreat(struct inference *inference)
{
    enum {
        FEW_ACCESSES = 1 << 16 /* a second try then costs less than the guesses do */
    };
    run_stage(inference, RISK_HIGH, SAFE_ODDS, 1);
    retreat(inference);
    if (inference->guesser && inference->memory->accesses.count < FEW_ACCESSES)
        venture_again(inference);
    run_stage(inference, RISK_MODEST, SAFE_ODDS, 1);
}

static bool find_inferred(struct inference *inference)
{
    const struct inference_options *options = &inference->options;
    bool guesses = !options->paper_rules && !options->is_strict && inference->memory->final.page;
    if (!risks_freeze(inference->risks) || (guesses && !(inference->guesser = guesser_create(inference))))
        return false;
    state_presumptions(inference);
    risks_take_stock(inference->risks);
    link_all(inference, RISK_SMALL);
    /* Safe guesses come first, since they settle many that would have gone wrong. */
    run_stage(inference, RISK_MODEST, SAFE_ODDS, guesses ? 1 : 2);
    run_stage(inference, RISK_NOTABLE, FAIR_ODDS, guesses ? 1 : 4);
    link_and_correct(inference, RISK_HIGH);
    if (!options->is_strict && !options->paper_rules)
        venture_and_retreat(inference);
    review(inference);
    risks_take_stock(inference->risks);
    guesser_free(TAKE(inference->guesser));
    if (options->is_strict)
        keep_proven_links(inference);
    return true;
}

static bool prepare(struct inference *inference)
{
    struct memory *memory = inference->memory;
    const struct inference_options *options = &inference->options;
    size_t count = memory->accesses.count;
    inference->expected_work = count;
    inference->walk_budget = 32 * count;
    for (size_t risk = 0; risk < COUNT_OF(inference->queues); risk++)
        if (!bitset_init(&inference->queues[risk], count))
            return false;
    if (options->piece_count && !(memory->concurrency = concurrency_create(memory, options)))
        return false;
    inference->risks = risks_create(memory);
    array_for_each (access, &memory->accesses)
        access->uses_frame = access->site < options->site_count && options->site_uses_frame[access->site];
    inference->first_waiter = calloc(count, sizeof *inference->first_waiter);
    inference->presumption_states = calloc(options->presumption_count + 1, sizeof(uint8_t));
    return inference->risks && inference->first_waiter && inference->presumption_states &&
           bitset_init(&memory->unresolved, count) && bitset_init(&memory->wide, count) &&
           array_push(&inference->waiters, (struct waiter){0}) &&
           array_push(&inference->records, (struct record){0});
}

struct inference *inference_run(struct memory *memory, const struct inference_options *options)
{
    struct inference *inference = calloc(1, sizeof *inference);
    if (!inference)
        return NULL;
    *inference = (struct inference){.graph = memory->graph, .memory = memory, .options = *options};
    if (!memory->graph->failed && prepare(inference)) {
        find_exact(inference);
        if (carries_on(inference) && find_inferred(inference) && carries_on(inference))
            return inference;
    }
    inference_free(inference);
    return NULL;
}

void inference_free(struct inference *inference)
{
    if (!inference)
        return;
    for (size_t risk = 0; risk < COUNT_OF(inference->queues); risk++)
        bitset_free(&inference->queues[risk]);
    concurrency_free(TAKE(inference->memory->concurrency));
    risks_free(inference->risks);
    free(inference->first_waiter);
    array_free(&inference->outvoted);
    array_free(&inference->contradictions);
    array_free(&inference->trial.touched);
    array_free(&inference->trial.accused);
    free(inference->presumption_states);
    array_free(&inference->waiters);
    array_free(&inference->records);
    map_free(&inference->recalled);
    free(inference);
}
