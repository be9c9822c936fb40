/* How likely it is that a word changed between two moments although its chain shows no store there.
 *
 * A store of unknown address could have gone anywhere, but mostly goes where its like went: an instruction
 * keeps to one field of one type. So a link is ranked by the most suspicious unresolved store that it
 * crosses, and by what is known of the word and of its own instructions: see odds.h. */
#pragma once

#include "dataflow/memory/concurrency.h"

enum risk {
    RISK_NONE,  /* it crosses no unresolved store */
    RISK_FRAME, /* a stack slot that only its own function addresses, or a convention */
    RISK_GUESS, /* not a link: a guess, which many links bear out */
    /* By the odds of being wrong. */
    RISK_TINY,    /* under 1 to 1,024 */
    RISK_SMALL,   /* 1 to 256 */
    RISK_MODEST,  /* 1 to 64 */
    RISK_NOTABLE, /* 1 to 16 */
    RISK_BLAMED,  /* it has led to a conflict, and gets a second try */
    RISK_HIGH,

    RISK_FORBIDDEN, /* a store is known to lie between, or may have raced with an end */
};

/* What makes an unresolved store a suspect. */
enum mark {
    MARK_NONE,
    MARK_SHAPE,     /* it has the displacement and size of either end */
    MARK_NEIGHBOUR, /* its instruction was seen writing near this word */
    MARK_PARTNER,   /* or sharing a word with that of either end */
    MARK_WRITER,    /* or writing this very word */
    MARK_REUSER,    /* it writes the word's final value, into another kind of field */
};

/* An access, or just a moment. */
struct end {
    uint32_t access; /* the first that is not before it */
    const struct ordered_piece *piece;
    bool is_access;
    uint32_t step; /* UINT32_MAX for the core */
};

struct stretch {
    uint32_t chain;
    uint8_t bytes;
    struct end earlier, later;
};

struct verdict {
    enum risk risk;
    uint32_t culprit; /* the access whose resolving could lower the risk, or 0 */
};

struct risks;

struct risks *risks_create(struct memory *memory);
void risks_free(struct risks *risks);

/* When the exact part is done. Until then, all that is not RISK_NONE or RISK_FORBIDDEN counts as RISK_FRAME.
 */
bool risks_freeze(struct risks *risks);

/* Learns from what is known by now of the unresolved stores. */
void risks_take_stock(struct risks *risks);

/* From now on it is forbidden to cross a store of unknown address, and so is any risk above RISK_FRAME. */
void risks_forbid_doubt(struct risks *risks);

/* Takes note of a newly resolved access. */
void risks_observe(struct risks *risks, uint32_t access);

/* And of one that is resolved no longer. */
void risks_forget(struct risks *risks, uint32_t access);

struct end end_at_access(const struct memory *memory, uint32_t access);
struct end end_at_step(const struct memory *memory, uint32_t step);

/* The risk that a thread with missing history wrote `size` bytes at `address` between two ends. */
enum risk risk_of_unseen(const struct memory *memory, struct end earlier, struct end later, uint64_t address,
                         unsigned size);

struct verdict risk_of(struct risks *risks, const struct stretch *stretch);
/* Whether an unresolved store among accesses [first, end) is a partner of the site. */
bool risks_have_partner(const struct risks *risks, uint32_t site, uint32_t first, uint32_t end);
/* Whether a writer that the path does not show may have changed it. */
bool is_exposed(const struct memory *memory, const struct stretch *stretch);
/* Whether it had no risk when the exact part was done. */
bool risk_was_none(struct risks *risks, const struct stretch *stretch);
