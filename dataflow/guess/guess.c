/* Choosing the roots to guess, within a budget. */
#include "dataflow/guess/guess.h"

#include "dataflow/odds.h"

enum {
    LEAST_WEIGHT = 16,
    LEAST_SLICE = 128,
    USUAL_SLICE = 2048,
    MOST_ODDS_FROM_TRIAL = 6,
    MOST_BORDERING_PAGES = 512,
    /* Work. Each round may use a share of what its stage has left, and each root a share of that. */
    BASE_BUDGET = 1 << 23,
    BUDGET_PER_ACCESS = 4,
    EFFORT_PER_WEIGHT = 256,
    ROUND_SHARE = 2,
    ROOT_SHARE = 8,
};

struct guesser *guesser_create(struct inference *inference)
{
    struct memory *memory = inference->memory;
    struct guesser *guesser = calloc(1, sizeof *guesser);
    if (!guesser)
        return NULL;
    guesser->inference = inference;
    guesser->pages.final = &memory->final;

    if ((guesser->turns = calloc(memory->site_count, sizeof *guesser->turns)) &&
        access_history_init(&guesser->access_history, memory, &inference->options) &&
        (guesser->slice = slice_create(memory, &guesser->pages, &guesser->access_history)))
        return guesser;
    guesser_free(guesser);
    return NULL;
}

void guesser_free(struct guesser *guesser)
{
    if (!guesser)
        return;
    symbolic_free(&guesser->found);
    slice_free(guesser->slice);
    access_history_free(&guesser->access_history);
    free(guesser->turns);
    map_free(&guesser->searched);
    map_free(&guesser->effort_in_vain);
    map_free(&guesser->inversion_of_key);
    array_free(&guesser->guesses);
    array_free(&guesser->rejected);
    array_free(&guesser->touched_pages);
    array_free(&guesser->bordering_pages);
    array_free(&guesser->inversions);
    free(guesser);
}

void guesser_begin_stage(struct guesser *guesser, float worst_odds)
{
    guesser->worst_odds = worst_odds;
    array_for_each (node, &guesser->rejected)
        guesser->inference->graph->nodes.items[*node].was_guessed = false;
    guesser->rejected.count = 0;
    guesser->budget =
        guesser->slice->work + BASE_BUDGET + BUDGET_PER_ACCESS * guesser->inference->memory->accesses.count;
}

static bool state(struct guesser *guesser, size_t number)
{
    struct inference *inference = guesser->inference;
    const struct guess *guess = &guesser->guesses.items[number];
    blame_id blame = assume(inference, RISK_GUESS,
                            (struct record){.kind = guess->kind, .earlier = guess->basis, .culprit = number});
    graph_begin_trial(inference->graph);
    graph_learn(inference->graph, guess->node, bits_constant(guess->value), blame, cause_of(blame));
    return conclude_trial(inference, blame);
}

void guesses_restate(struct guesser *guesser)
{
    for (size_t i = 0; i < guesser->guesses.count; i++)
        if (!guesser->guesses.items[i].refuted &&
            !node_complete(guesser->inference->graph, guesser->guesses.items[i].node))
            state(guesser, i);
}

/* An instruction whose roots defy guessing gets ever fewer turns. */
static bool has_turn(struct turn *turn)
{
    if (++turn->skipped < 1U << MIN(turn->failures / 2, 12))
        return false;
    turn->skipped = 0;
    return true;
}

/* States the guess and follows it up. It stays only if the odds are then good enough. */
static bool try_out(struct guesser *guesser, struct guess guess, const struct ranking *ranking, float odds,
                    enum risk allowed)
{
    struct inference *inference = guesser->inference;
    const struct guess_trial *trial = &inference->trial;
    if (odds - MOST_ODDS_FROM_TRIAL > guesser->worst_odds ||
        !graph_grew(inference->graph, array_push(&guesser->guesses, guess)))
        return false;
    begin_guess_trial(inference);
    bool holds = state(guesser, guesser->guesses.count - 1);
    link_all(inference, allowed);
    holds &= !guess_trial_has_failed(trial);
    odds += odds_from_guess_trial(ranking, trial, inference->records.count - trial->records);
    holds &= odds <= guesser->worst_odds;
    if (!holds && trial->conflicts)
        graph_grew(inference->graph, array_push(&guesser->rejected, guess.node));
    inference->graph->nodes.items[guess.node].was_guessed = holds || trial->conflicts;
    end_guess_trial(inference, holds);
    guesser->guesses.count -= !holds;
    link_all(inference, allowed);
    return holds;
}

static bool guess_root(struct guesser *guesser, struct root root, unsigned failures, enum risk allowed)
{
    struct slice *slice = guesser->slice;
    uint64_t weight = guesser->found.symbols.items[root.node].weight,
             left = guesser->round_budget - slice->work;
    slice_build(slice, &guesser->found, root.node, MIN(MAX(2 * weight, LEAST_SLICE), USUAL_SLICE));
    struct ranking ranking;
    uint64_t effort = MIN(weight * EFFORT_PER_WEIGHT, left / ROOT_SHARE) >> MIN(failures / 2, 6);
    /* Each stage meets the same roots again, and most have learnt nothing since. */
    uint64_t question = mix_hash(mix_hash(root.node, slice->count), slice->possible_evidence);
    if (2 * (uint64_t)map_get(&guesser->effort_in_vain, question) > effort)
        return false;
    if (!search_candidates(guesser, root, effort, &ranking)) {
        graph_grew(slice->memory->graph, map_put(&guesser->effort_in_vain, question, effort + 1));
        return false;
    }
    float odds = odds_against_guess(&ranking, failures) +
                 odds_from_stake(&ranking, 100 * weight / slice->memory->accesses.count);
    return try_out(guesser,
                   (struct guess){root.node, slice->first_access, ranking.best.value, ASSUMED_ADDRESS},
                   &ranking, odds, allowed);
}

/* In how many calls the samples are known, if they all agree with the invariant and each other; or 0. */
static unsigned count_agreeing(const struct graph *graph, const struct invariant *invariant,
                               struct bits *bits)
{
    unsigned calls = 0;
    const struct sample *last = NULL;
    *bits = node_bits(graph, invariant->node);
    for (uint32_t i = 0; i < invariant->count; i++) {
        const struct sample *sample = &invariant->samples[i];
        if (!bits_merge(bits, node_bits(graph, sample->node)))
            return 0;
        if (node_complete(graph, sample->node)) {
            calls += !last || last->call != sample->call;
            last = sample;
        }
    }
    return calls;
}

static void guess_invariants(struct guesser *guesser, enum risk allowed)
{
    const struct inference *inference = guesser->inference;
    const struct graph *graph = inference->graph;
    for (uint32_t i = 0; i < inference->options.invariant_count; i++) {
        const struct invariant *invariant = &inference->options.invariants[i];
        if (node_complete(graph, invariant->node) || graph->nodes.items[invariant->node].was_guessed)
            continue;
        struct bits bits;
        unsigned calls = count_agreeing(graph, invariant, &bits);
        /* A window tends to begin in a long call, whose counts are unlike the others'. */
        const struct final_page *page = page_cache_get(&guesser->pages, bits.value);
        if (page->kind == PLACE_UNMAPPED)
            continue;
        float odds = odds_against_invariant(calls, page->kind == PLACE_WRITABLE && !page->is_in_module);
        try_out(guesser, (struct guess){invariant->node, i, bits.value, ASSUMED_INVARIANT},
                &(struct ranking){0}, odds, allowed);
    }
}

static bool list_touched_pages(struct guesser *guesser)
{
    map_clear(&guesser->searched);
    guesser->touched_pages.count = 0;
    array_for_each (chain, &guesser->inference->memory->chains) {
        uint64_t page = chain->word - chain->word % PAGE_BYTES;
        if (!map_get(&guesser->searched, page) &&
            !(map_put(&guesser->searched, page, 1) && array_push(&guesser->touched_pages, page)))
            return false;
    }
    return true;
}

static bool is_constant_page(struct guesser *guesser, uint64_t page)
{
    return place_is_constant(page_cache_get(&guesser->pages, page)->kind);
}

static bool list_neighbours(struct guesser *guesser, uint64_t page)
{
    const uint64_t sides[] = {page - PAGE_BYTES, page + PAGE_BYTES};
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        if (!map_get(&guesser->searched, sides[i]) && is_constant_page(guesser, sides[i]) &&
            !(map_put(&guesser->searched, sides[i], 1) && array_push(&guesser->bordering_pages, sides[i])))
            return false;
    return true;
}

/* A walk through a long table may have begun some way from the part that it is known to have touched. */
static bool list_bordering_pages(struct guesser *guesser)
{
    guesser->bordering_pages.count = 0;
    array_for_each (page, &guesser->touched_pages)
        if (is_constant_page(guesser, *page) && !list_neighbours(guesser, *page))
            return false;
    for (size_t i = 0;
         i < guesser->bordering_pages.count && guesser->bordering_pages.count < MOST_BORDERING_PAGES; i++)
        if (!list_neighbours(guesser, guesser->bordering_pages.items[i]))
            return false;
    return true;
}

void guess_round(struct guesser *guesser, enum risk allowed)
{
    struct inference *inference = guesser->inference;
    struct graph *graph = inference->graph;
    guess_invariants(guesser, allowed);
    tables_invert(guesser);
    symbolic_link(inference, &guesser->found, allowed);
    symbolic_weigh(inference, &guesser->found, LEAST_WEIGHT);
    link_all(inference, allowed);
    if (!guesser->found.roots.count || guesser->slice->work >= guesser->budget ||
        !graph_grew(graph, access_history_learn(&guesser->access_history) && list_touched_pages(guesser) &&
                               list_bordering_pages(guesser)))
        return;
    memset(guesser->turns, 0, inference->memory->site_count * sizeof *guesser->turns);
    guesser->round_budget = guesser->slice->work + (guesser->budget - guesser->slice->work) / ROUND_SHARE;
    array_for_each (root, &guesser->found.roots) {
        struct turn *turn = &guesser->turns[inference->memory->accesses.items[root->access].site];
        if (guesser->slice->work >= guesser->round_budget || !carries_on(inference))
            break;
        if (!node_complete(graph, root->node) && !graph->nodes.items[root->node].was_guessed &&
            has_turn(turn))
            turn->failures = guess_root(guesser, *root, turn->failures, allowed) ? 0 : turn->failures + 1;
    }
}
