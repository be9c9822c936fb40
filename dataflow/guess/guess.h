/* Guessing. Most of what links leave unknown stems from a few values: a pointer that was loaded, and whose
 * place was then overwritten. Memory usually has only one spot that fits all that the program went on to do
 * with it. */
#pragma once

#include "dataflow/guess/slice.h"

struct guess {
    node_id node;
    uint32_t basis; /* the first access whose address depends on it, or an invariant */
    uint64_t value;
    enum assumption_kind kind;
    bool refuted;
};

struct guesser {
    struct inference *inference;
    struct page_cache pages;
    struct symbols_found found;
    struct access_history access_history;
    struct turn {
        uint16_t failures, skipped;
    } * turns; /* for each site */
    struct slice *slice;
    struct map searched;         /* the stretches of candidates that one search has been through */
    struct map effort_in_vain;   /* by a hash of a root and its slice */
    ARRAY(struct guess) guesses; /* they outlive a retraction */
    ARRAY(uint64_t) touched_pages;
    ARRAY(uint64_t) bordering_pages; /* constant ones near those, the nearest first */
    float worst_odds;
    ARRAY(node_id) rejected;       /* roots whose guess met conflicts in this stage */
    uint64_t budget, round_budget; /* of work, in slice items */
    /* For tables_invert. */
    struct map inversion_of_key;
    ARRAY(struct bits) inversions;
};

/* NULL if memory ran out. */
struct guesser *guesser_create(struct inference *inference);
void guesser_free(struct guesser *guesser);

/* Renews the budget. For the odds, see odds.h. */
void guesser_begin_stage(struct guesser *guesser, float worst_odds);

/* States again the guesses that were retracted along with something else. */
void guesses_restate(struct guesser *guesser);

/* Links by symbolic addresses and guesses roots, admitting links up to some risk as they arise. */
void guess_round(struct guesser *guesser, enum risk allowed);

struct candidate {
    uint64_t value;
    struct outcome outcome;
    unsigned votes; /* the precedents that give this value */
    unsigned peers; /* likewise those that had the same callers */
};

/* The result of a search. The losers show how easily a wrong value fits. */
struct ranking {
    struct candidate best, second;
    unsigned votes, peers; /* for any value */
    unsigned rival_votes;  /* for the losers that never missed */
    unsigned stores;       /* among the first accesses through the root */
    unsigned possible_evidence;
    bool is_exhaustive;
    bool is_narrow;                 /* the root has few unknown bits */
    bool is_placed;                 /* it was loaded from a known address */
    bool is_on_stack, is_in_module; /* the winner points there */
    bool is_astray;                 /* it points at bytes far from all of many precedents */
};

/* Looks for the value of a root that best fits its slice, which is built. False if there is none. */
bool search_candidates(struct guesser *guesser, struct root root, uint64_t effort, struct ranking *ranking);

/* Learns the indices of loads from constant tables, where the loaded value is known. */
void tables_invert(struct guesser *guesser);
