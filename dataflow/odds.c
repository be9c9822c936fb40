#include "dataflow/odds.h"

#include <math.h>

#include "dataflow/guess/guess.h"

static float unresolved_share(const struct site_record *site)
{
    return (float)site->unresolved / (float)(site->accesses + 1);
}

/* Whether the known bits of a store's address keep it from the word. */
static bool misses_word(const struct memory *memory, const struct access *store, uint64_t word)
{
    struct bits base = node_bits(memory->graph, store->base);
    uint64_t least = word - store->displacement - (store->size - 1), most = least + store->size + 6;
    uint64_t above = ~low_bits(4) & base.known;
    return store->size && (least ^ base.value) & above && (most ^ base.value) & above;
}

/* A word that the program names, but is never seen to use, has mostly been left alone. */
static float odds_of_untouched(const struct crossing *crossing)
{
    float odds = crossing->mark == MARK_WRITER ? -4.3F : crossing->mark ? -6.2F : -11;
    return odds - (crossing->chain->kind == PLACE_STACK ? 1 : 0);
}

float odds_of_change(const struct memory *memory, const struct crossing *crossing)
{
    const struct chain *chain = crossing->chain;
    const struct access *end = crossing->later ?: crossing->earlier;
    if (crossing->mark == MARK_REUSER)
        return 0;
    if (!end && !chain->loads && !chain->has_store)
        return odds_of_untouched(crossing);
    const struct site_record *site = &memory->sites[end ? end->site : 0];
    const struct track_record *track = &site->links[crossing->ends_in_core];
    static const float by_mark[] = {
        [MARK_SHAPE] = 1.32F, [MARK_NEIGHBOUR] = 2.51F, [MARK_PARTNER] = 3.99F, [MARK_WRITER] = 5.5F};
    float odds = -9.05F + by_mark[crossing->mark];
    odds -= misses_word(memory, crossing->suspect, chain->word) ? 0.92F : 0;
    odds += 2.43F * unresolved_share(&memory->sites[crossing->suspect->site]);
    odds += 0.12F * magnitude(crossing->accesses);
    odds -= crossing->is_private ? 1.41F : 0;
    odds -= chain->has_store ? 0 : 0.32F * magnitude(chain->loads);
    odds -= chain->has_store ? 0.5F : 0;
    odds += 0.8F * magnitude(chain->surprises);
    odds -= !end ? 0.89F : 0;
    odds += !end && !crossing->mark ? 1.03F : 0;
    odds -= !end && chain->kind == PLACE_STACK ? 0.57F : 0;
    odds += end ? 0 : 0.1F * magnitude(crossing->accesses);
    odds -= crossing->ends_in_core ? 1.12F : 0;
    odds += crossing->earlier && access_writes(crossing->earlier) ? 0.96F : 0;
    odds -= end && end->exact ? 1.12F : 0;
    odds -= 0.22F * magnitude(site->accesses);
    odds += 0.34F * magnitude(track->failed);
    odds -= 0.12F * magnitude(track->admitted);
    return odds;
}

float odds_of_unseen_store(const struct memory *memory, const struct reunion *reunion)
{
    const struct site_record *site = &memory->sites[reunion->later->site];
    float odds = -10.78F;
    odds += reunion->crosses_lookalike ? 2.94F : 0;
    odds += reunion->crosses_partner ? 2.12F : 0;
    odds += 0.22F * magnitude(reunion->later - reunion->earlier);
    odds += access_writes(reunion->earlier) ? 1.93F : 0;
    odds -= reunion->later->uses_frame ? 0.29F : 0;
    odds += reunion->later->site == reunion->earlier->site ? 1.24F : 0;
    odds -= reunion->later->base == reunion->earlier->base ? 1.94F : 0;
    odds -= reunion->later->size == 8 ? 1.26F : 0;
    odds += 0.29F * magnitude(site->accesses);
    odds += 0.99F * magnitude(site->links[0].failed);
    odds -= 0.53F * magnitude(site->links[0].admitted);
    return odds;
}

float odds_against_guess(const struct ranking *ranking, unsigned failures)
{
    const struct candidate *best = &ranking->best;
    float odds = 2.44F;
    odds -= 0.72F * magnitude(best->outcome.score - MAX(ranking->second.outcome.score, 0));
    odds -= 0.15F * magnitude(best->outcome.score);
    odds += 0.53F * magnitude(best->outcome.misses);
    odds += 0.1F * magnitude((long)ranking->possible_evidence - best->outcome.score);
    odds -= ranking->second.outcome.score < 0 ? 0.5F : 0;
    odds -= 0.61F * magnitude(best->votes);
    odds += 0.29F * magnitude(ranking->votes - best->votes);
    odds += 3.23F * (float)ranking->rival_votes / (float)(ranking->rival_votes + best->votes + 1);
    odds -= ranking->is_placed ? 1.62F : 0;
    /* Having tried all candidates is worth nothing if another fits as well. */
    bool is_sole = best->outcome.score > ranking->second.outcome.score;
    odds -= is_sole && ranking->is_narrow ? 0.59F : 0;
    odds -= is_sole && ranking->is_exhaustive ? 0.6F : 0;
    odds -= ranking->best.value < PAGE_BYTES ? 1.08F : 0;
    odds += 0.08F * (float)ranking->stores;
    odds -= ranking->is_on_stack ? 0.77F : 0;
    odds += 0.18F * magnitude(failures);
    odds += ranking->is_astray ? 10 : 0;
    /* A stack holds many copies, and one that can show little of the evidence may be any of them. */
    if (ranking->is_on_stack && best->outcome.score < (int)ranking->possible_evidence / 4 &&
        best->votes < ranking->votes / 8)
        odds += 4;
    /* A few misses in a long slice are what stores of unknown address cost the right one. */
    if (!best->votes && !best->peers && ranking->second.outcome.score > best->outcome.score * 9 / 10)
        odds += 0.5F * magnitude(best->outcome.score);
    return odds;
}

/* Precedents come from other phases of the program, and nothing tests a value that they alone support. So the
 * more of the window hangs on it, the better its odds must be. But the same callers have the same frames, and
 * a much-used pointer into a module is the base of a table or a global. */
float odds_from_stake(const struct ranking *ranking, size_t percent)
{
    enum {
        LEAST_EVIDENCE = 4,
        LEAST_VOTES = 8,
        LEAST_PEERS = 16,
    };
    const struct candidate *best = &ranking->best;
    bool is_unanimous = best->votes == ranking->votes && best->peers == ranking->peers &&
                        best->votes >= LEAST_VOTES && !best->outcome.misses;
    if (is_unanimous &&
        (ranking->is_on_stack ? best->peers >= LEAST_PEERS : ranking->is_in_module && percent))
        return -3.5F;
    int lead = best->outcome.score - MAX(ranking->second.outcome.score, 0);
    return lead < LEAST_EVIDENCE ? magnitude((long)percent) : 0;
}

/* What few calls agree on is wrong too often, however well its trial goes. A pointer into the heap may only
 * have stayed the same for a while. */
float odds_against_invariant(unsigned calls, bool is_in_heap)
{
    return calls < 3 ? INFINITY : -2 - 0.8F * magnitude(calls) + (is_in_heap ? 3.5F : 0);
}

/* A long trial meets conflicts that are not the fault of its guess. */
static bool is_borne_out(const struct ranking *ranking, const struct guess_trial *trial)
{
    enum {
        LEAST_SCORE = 24,
        LEAST_CONFIRMATIONS = 200,
        CONFIRMATIONS_PER_CONFLICT = 20,
    };
    return ranking->best.outcome.score >= MAX(LEAST_SCORE, 2 * ranking->second.outcome.score) &&
           trial->confirmations > MAX(LEAST_CONFIRMATIONS, CONFIRMATIONS_PER_CONFLICT * trial->conflicts);
}

float odds_from_guess_trial(const struct ranking *ranking, const struct guess_trial *trial, size_t links)
{
    float odds = -0.19F * magnitude((long)links);
    odds -= is_borne_out(ranking, trial) ? 3 : 0;
    odds -= 0.15F * magnitude((long)trial->confirmations);
    odds += trial->conflicts > 0 ? 0.45F : 0;
    odds += 0.67F * magnitude((long)trial->surprise);
    odds += 1.4F * (float)trial->conflicts / (float)(trial->conflicts + trial->confirmations + 1);
    odds -= 0.35F * magnitude((long)trial->accused.count);
    return odds;
}
