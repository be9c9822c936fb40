/* Which input-dependent addresses a report may tell.
 *
 * A *key* is the address of a slot that a hash chose. It spares the solver every guess about the table, and
 * tells only a few bits of the name that was looked up. But addresses that each come of a few bytes, as in a
 * histogram, a checksum or a compressor, would spell the input out. So a key *exposes* its bytes if they are
 * few, and otherwise its last one, and is refused if it touches bytes that another has exposed. An
 * instruction that is often refused scans the input, and none of its keys is kept, unless it began by looking
 * many names up.
 *
 * A few bits may also be all of a short name. Its keys are *withheld*: the report only numbers their slots,
 * so that it shows which are the same, and the reader picks a *decoy* for each. The walk still takes such a
 * key as known, so the branches that pass over the table do not count as dependent on input, and do not give
 * the slot away either. One that now and then does depend on input is left to the reader's search. */
#pragma once

#include "solver/executor/state.h"
#include "solver/reproduce/hash.h"

enum {
    RECENT_TABLES = 16
};

struct key {
    uint64_t step;
    uint64_t number; /* the address, or if it is withheld the number of its decoy */
    uint32_t label;  /* see hash_label */
    bool is_withheld;
};

typedef ARRAY(struct key) key_list;

struct seen_key {
    struct key key;
    uint64_t slot_id; /* differs with the address, and with the table's size */
    uint32_t code_number;
    uint32_t first_byte, byte_count; /* in the censor's `bytes` */
    unsigned told_bits;
    bool is_salted;
    bool is_refused; /* only the walk knows it, and so keeps the table plain */
};

struct key_site {
    uint32_t told, refused;
    uint32_t lookups; /* allowed before it was ever refused, those of constants too */
    bool has_had_index;
    uint64_t opens, passes; /* of a branch: the runs that were open, and the others just after a key */
    bool has_passed;        /* the latter were by far the most, at some time */
};

struct key_censor {
    struct map owners;            /* of each exposed byte */
    ARRAY(struct key_site) sites; /* by the number of their code */
    bool has_misjudged;           /* early on, it took slots for indices; a new walk would not */
    uint64_t key_step;            /* of the latest, or 0 */
    struct key_table {
        uint64_t low, high;
    } tables[RECENT_TABLES]; /* of the latest keys */
    unsigned table_count;
    struct hash hash;
    term_list bytes;
};

/* For an address that the current instruction is about to use, and which is `number`. */
bool censor_allows(struct key_censor *censor, struct state *state, struct value address, uint64_t number,
                   struct seen_key *seen);
/* Whether the keys that were allowed there may stay. */
bool censor_keeps(const struct key_censor *censor, uint32_t code_number);
/* For each branch that has run. */
void censor_see_branch(struct key_censor *censor, struct state *state);
/* Whether the branch's outcomes mostly tell which slots are full. */
bool censor_passes_over_table(const struct key_censor *censor, uint32_t code_number);
/* Withholds those of short names, given the constraints at the walk's end. False if memory ran out. */
bool censor_withhold(const struct key_censor *censor, struct constraints *constraints, struct seen_key *keys,
                     size_t count);
void censor_free(struct key_censor *censor);
