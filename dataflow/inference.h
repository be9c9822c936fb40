/* The state that the parts of inference share. */
#pragma once

#include "dataflow/memory/risk.h"

/* An assumption that added something. Its number is its index. */
struct record {
    uint8_t kind; /* enum assumption_kind */
    uint8_t risk;
    bool refuted : 1;    /* found at fault */
    bool withdrawn : 1;  /* no longer in force */
    bool is_forward : 1; /* a link whose earlier end was known without it */
    uint8_t bytes;
    uint16_t credit;         /* links that bore it out */
    uint16_t charges;        /* conflicts since the last review in which it was the riskiest */
    uint32_t earlier, later; /* accesses; the first may be an invariant */
    uint32_t culprit;        /* an access, a presumption or a guess */
    uint32_t entry;          /* the later end of a link in a chain, or 0 */
};

enum presumption_state {
    PRESUMPTION_UNTRIED,
    PRESUMPTION_SPENT,   /* both its values are known */
    PRESUMPTION_SETTLED, /* it is a link in the graph, or was at fault */
};

struct waiter {
    uint32_t access, next;
};

/* A guess is on trial while its consequences are worked out. All of that can be undone cheaply. */
struct guess_trial {
    bool is_on;
    struct graph_mark mark;
    size_t records;
    ARRAY(uint32_t) touched; /* accesses that were resolved or linked */
    ARRAY(uint32_t) accused; /* records, to be charged if the guess stands */
    size_t conflicts, confirmations;
    size_t surprise; /* grows with each conflict, and more so the safer all in it were */
};

struct inference {
    struct graph *graph;
    struct memory *memory;
    struct inference_options options;
    struct risks *risks;
    struct guesser *guesser; /* or NULL */

    /* The accesses with links to try, by the least risk that these may have. */
    struct bitset queues[RISK_FORBIDDEN];
    /* For each store, a list of the accesses to reconsider when it resolves. */
    uint32_t *first_waiter;
    ARRAY(struct waiter) waiters;
    size_t walk_budget;

    ARRAY(struct record) records;
    struct map recalled; /* from a culprit to the record that queries cite for it */
    uint8_t *presumption_states;
    size_t refutations; /* since the last retraction */
    size_t retracted;
    struct guess_trial trial;
    ARRAY(uint32_t) outvoted; /* the accesses whose links met a conflict that was another's fault */

    uint64_t mapped_pages[256]; /* a cache of their numbers, plus 1 */

    ARRAY(struct contradiction) contradictions;

    size_t work, expected_work;
    bool interrupted;
};

/* Adds a record, and returns its blame. */
blame_id assume(struct inference *inference, enum risk risk, struct record record);

/* Ends the trial that stated the latest assumption. On a conflict it undoes the trial, accuses the riskiest
 * assumption involved if that is an older one, and returns false. */
bool conclude_trial(struct inference *inference, blame_id blame);

/* The blame for an impossible address that the current trial has completed, or 0. */
blame_id find_fault(struct inference *inference);

/* Reports progress. False once interrupted or out of memory. */
bool carries_on(struct inference *inference);

/* Resolves the accesses whose addresses have become known. */
void resolve_completed(struct inference *inference);

/* States the presumptions that are not in force. */
void state_presumptions(struct inference *inference);

/* Tries every link up to some risk: the safest first, and among equals the one nearest the core. */
void link_all(struct inference *inference, enum risk highest);

/* Whether the word lies in a stack frame that returned during the stretch. */
bool was_released(const struct inference *inference, const struct stretch *stretch);

/* Whether the link would state nothing new. */
bool link_is_redundant(const struct graph *graph, const struct link *link);
void admit_link(struct inference *inference, struct link link, struct record record, enum risk risk);

/* Queues the access's links, and tries those that are no riskier than `allowed`. */
void link_resolved(struct inference *inference, uint32_t access);
void link_access(struct inference *inference, uint32_t access, enum risk allowed);

/* Lists an exact link whose ends disagree. */
void note_contradiction(struct inference *inference, const struct link *link, const struct record *record);

/* Counts a link that proved wrong against its word and its instruction. */
void note_failure(struct inference *inference, const struct record *record);
/* The next review judges it. */
void accuse(struct inference *inference, uint32_t record);

/* Refutes the accused that have too little credit and the links into which a store has since been placed,
 * takes back all that rests on a refuted assumption, and queues the links that deserve another try. False if
 * nothing was refuted. */
bool review(struct inference *inference);

/* That of a link in a chain, by what has been learnt since it was admitted. */
enum risk risk_by_now(struct inference *inference, const struct record *record);

enum {
    LEAST_CREDIT = 3
};

/* Gives that much to each link from which enough confirmed addresses stem. */
void spread_credit(struct inference *inference);

/* The riskiest links are wrong too often to show, unless what followed has borne them out. */
void refute_unconfirmed(struct inference *inference);

/* Queues their links again, since what one conflicted with may have been taken back. */
void reconsider_unknown_values(struct inference *inference);

/* Lets the links and guesses that were refuted be tried again. */
void forgive(struct inference *inference);

/* The last stage of a strict inference. */
void keep_proven_links(struct inference *inference);

void begin_guess_trial(struct inference *inference);
void end_guess_trial(struct inference *inference, bool has_passed);

static inline bool guess_trial_has_failed(const struct guess_trial *trial)
{
    enum {
        FORGIVEN = 4,
        CONFIRMATIONS_PER_CONFLICT = 8,
    };
    return trial->is_on && trial->conflicts > FORGIVEN + trial->confirmations / CONFIRMATIONS_PER_CONFLICT;
}

static inline void note_touched(struct inference *inference, uint32_t access)
{
    if (inference->trial.is_on)
        graph_grew(inference->graph, array_push(&inference->trial.touched, access));
}

static inline struct cause cause_of(blame_id blame)
{
    return (struct cause){CAUSE_ASSUMPTION, blame & BLAME_NUMBER_MASK};
}

/* That of the link's load, or for a link to the core, of its other end. */
static inline struct track_record *track_record_of(const struct inference *inference,
                                                   const struct record *record)
{
    uint32_t access = record->later == CORE_ACCESS ? record->earlier : record->later;
    const struct memory *memory = inference->memory;
    return &memory->sites[memory->accesses.items[access].site].links[record->later == CORE_ACCESS];
}

/* Some bytes of a word as one access, or the core, saw them. */
struct sighting {
    uint32_t access;
    node_id node; /* 0 if it gives no value */
    int shift;
    uint8_t bytes;
    uint32_t entry; /* or 0 */
};

static inline struct sighting sighting_of(const struct memory *memory, uint32_t index, uint8_t bytes)
{
    const struct entry *entry = &memory->entries.items[index];
    return (struct sighting){entry->access, entry->live ? entry->node : 0, entry->shift, bytes, index};
}

/* What last left the bytes as they are before access `end`: `nearest`, or a wide range after it. */
struct sighting sighting_before(const struct memory *memory, uint64_t word, struct sighting nearest,
                                uint32_t end);

/* A link that inference admits has been tested against all else that is known. A recalled value has not. */
enum {
    RISKIEST_SUGGESTED = RISK_NOTABLE,
    RISKIEST_RECALLED = RISK_MODEST,
};

struct partial_value inference_recall_at(struct inference *inference, struct end moment, uint64_t word,
                                         uint8_t bytes);
/* What a link across the moment would be offered from one side. */
struct partial_value inference_suggest_at(struct inference *inference, struct end moment, uint64_t word,
                                          uint8_t bytes, bool later);
