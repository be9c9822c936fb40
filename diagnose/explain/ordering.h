/* Which accesses are ordered before which: vector clocks, whose entries are steps.
 *
 * Each thread has a *column*. An *object* is a word through which threads order each other: a write releases
 * it, and a read acquires it. A word becomes one at its first atomic access. Acquire loads and release stores
 * are plain instructions, so the judge is asked about each conflict. */
#pragma once

#include "base/array.h"
#include "base/map.h"

enum {
    MOST_COLUMNS = 64,
    ORDERED_STEP_BITS = 38,
};

struct ordered_access {
    uint64_t address, step, code;
    uint32_t size, column;
    bool writes, is_atomic, is_exact;
};

/* What a thread knows from `step` on: for each column, the steps before which are ordered before it. */
struct knowledge {
    uint64_t step;
    uint64_t of[MOST_COLUMNS];
};

struct ordering {
    /* Nothing has ordered the two. Returns whether one of them is atomic after all. */
    bool (*judge)(void *context, const struct ordered_access *earlier, const struct ordered_access *later);
    void *context;
    uint64_t first_step; /* all lie within 2^ORDERED_STEP_BITS of it */
    unsigned width;      /* the columns that may be used */
    bool has_failed;     /* for lack of memory */

    struct knowledge now[MOST_COLUMNS];
    ARRAY(struct knowledge) known[MOST_COLUMNS]; /* its latest changes */
    uint64_t known_from[MOST_COLUMNS];
    struct shadow *shadows;
    struct map objects;     /* by word: its number, and which of its bytes are atomic */
    ARRAY(uint64_t) clocks; /* `width` for each object */
};

/* Accesses come in order of step. One may be forgotten once many MiB of other memory have been touched. */
void ordering_access(struct ordering *ordering, const struct ordered_access *access);
/* An access there will come soon. */
void ordering_expect(const struct ordering *ordering, uint64_t address);
/* Does nothing unless the word is an object. */
void ordering_acquire(struct ordering *ordering, unsigned column, uint64_t step, uint64_t address);
/* Of all steps before `end`. For objects that lie in no memory. */
void ordering_release(struct ordering *ordering, unsigned column, uint64_t end, uint64_t address);
/* Frees all but what the next needs. */
void ordering_finish(struct ordering *ordering);
/* False also if that is no longer known. */
bool ordering_lacks(const struct ordering *ordering, unsigned column, uint64_t earlier, unsigned other,
                    uint64_t later);
void ordering_free(struct ordering *ordering);
