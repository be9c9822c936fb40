/* How likely an assumption is to be wrong, as the binary logarithm of the odds. The weights come from
 * logistic regressions against the true values of real programs, none of them in the benchmark's untuned
 * half. */
#pragma once

#include "dataflow/memory/risk.h"

/* log2(1 + count), linear between powers of two; 0 below 0. */
static inline float magnitude(long count)
{
    uint64_t above = MAX(count, 0) + 1;
    int whole = 63 - __builtin_clzll(above);
    return (float)whole + (float)above / (float)(UINT64_C(1) << whole) - 1;
}

/* A stretch that crosses stores of unknown address. */
struct crossing {
    const struct chain *chain;
    const struct access *earlier, *later; /* NULL for a mere moment, or the core */
    bool ends_in_core, is_private;
    uint32_t accesses; /* between the ends */
    enum mark mark;
    const struct access *suspect;
};

float odds_of_change(const struct memory *memory, const struct crossing *crossing);

/* Two accesses whose unknown addresses are equal. */
struct reunion {
    const struct access *earlier, *later;
    bool crosses_lookalike; /* a store of the same displacement and size, from another root */
    bool crosses_partner;
};

float odds_of_unseen_store(const struct memory *memory, const struct reunion *reunion);

struct ranking;
struct guess_trial;

/* Of the winner of a search. `failures` counts those at the root's instruction since its last success. */
float odds_against_guess(const struct ranking *ranking, unsigned failures);
/* Of a pointer that was the same in so many other calls. */
float odds_against_invariant(unsigned calls, bool is_in_heap);
/* What is added to those by the share of the accesses that hangs on it, and by following it up. */
float odds_from_stake(const struct ranking *ranking, size_t percent);
float odds_from_guess_trial(const struct ranking *ranking, const struct guess_trial *trial, size_t links);

static inline enum risk risk_of_odds(float odds)
{
    return odds < -10  ? RISK_TINY
           : odds < -8 ? RISK_SMALL
           : odds < -6 ? RISK_MODEST
           : odds < -4 ? RISK_NOTABLE
                       : RISK_HIGH;
}
