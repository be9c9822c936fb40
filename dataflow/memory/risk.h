/* How likely it is that a word changed between two moments although its chain shows no store there.
 *
 * A store of unknown address could have gone anywhere, but mostly goes where its like went: an instruction
 * keeps to one field of one type. So a link is ranked by the most suspicious unresolved store that it
 * crosses. */
#pragma once

#include "dataflow/memory/concurrency.h"

enum risk {
    RISK_NONE,       /* it crosses no unresolved store */
    RISK_FRAME,      /* a stack slot that only its own function addresses, or a convention */
    RISK_GUESS,      /* not a link: a guess, which many links bear out */
    RISK_STRANGER,   /* the stores that it crosses have none of the marks below */
    RISK_SAME_SHAPE, /* one has the displacement and size of either end */
    RISK_PARTNER,    /* one's instruction was seen sharing a word with that of either end */
    RISK_WRITER,     /* one's instruction was seen writing this very word */

    RISK_BLAMED, /* it, or a link between the same instructions, has led to a conflict */

    RISK_FORBIDDEN, /* a store is known to lie between, or may have raced with an end */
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
/* Whether a writer that the path does not show may have changed it. */
bool is_exposed(const struct memory *memory, const struct stretch *stretch);
/* Whether it had no risk when the exact part was done. */
bool risk_was_none(struct risks *risks, const struct stretch *stretch);
