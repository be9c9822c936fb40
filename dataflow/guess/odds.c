/* How likely the winner of a search is to be right, as the binary logarithm of the odds. The weights come
 * from a logistic regression on guesses in real programs, none of them in the benchmark's untuned half. */
#include "dataflow/guess/guess.h"

/* log2(1 + count), linear between powers of two; 0 below 0. */
static float magnitude(long count)
{
    uint64_t above = MAX(count, 0) + 1;
    int whole = 63 - __builtin_clzll(above);
    return (float)whole + (float)above / (float)(UINT64_C(1) << whole) - 1;
}

float odds_before_guess_trial(const struct ranking *ranking, unsigned failures)
{
    const struct candidate *best = &ranking->best;
    float rivals_share = (float)ranking->rival_votes / (float)(ranking->rival_votes + best->votes + 1);
    float odds = -2.35F + magnitude(best->outcome.score - MAX(ranking->second.outcome.score, 0));
    odds += 0.55F * magnitude(best->votes) - 0.29F * magnitude(ranking->votes - best->votes) -
            2.5F * rivals_share;
    odds += (ranking->is_placed ? 2.1F : 0) + (ranking->is_narrow ? 1.6F : 0) +
            (ranking->is_exhaustive ? 1.0F : 0);
    /* Objects that are being written, and those on a stack, have mostly given way to others that look alike.
     */
    odds -= 0.12F * (float)ranking->stores + (ranking->is_on_stack ? 1.9F : 0);
    return odds - 0.3F * magnitude(failures);
}

float odds_from_guess_trial(size_t links, size_t conflicts)
{
    return 0.4F * magnitude((long)links) - (conflicts ? 2.9F : 0);
}
