/* Which accesses of other threads may have happened at the same time as a given one.
 *
 * The order of accesses in the window is only one that the timestamps allow. A store that stands outside two
 * accesses in that order may still have fallen between them. */
#pragma once

#include "dataflow/memory/access.h"

struct ordered_piece {
    struct piece piece;
    uint32_t first, end; /* its accesses */
    bool stores;
    /* The pieces of other threads that overlap it in time and store something. */
    uint32_t first_rival, rival_count;
    bool crowded; /* there are more than we list */
};

struct concurrency {
    const struct inference_options *options;
    ARRAY(struct ordered_piece) pieces;
    ARRAY(uint32_t) rivals;
};

/* NULL if memory ran out. */
struct concurrency *concurrency_create(const struct memory *memory, const struct inference_options *options);
void concurrency_free(struct concurrency *concurrency);

const struct ordered_piece *piece_of_access(const struct concurrency *concurrency, uint32_t access);
const struct ordered_piece *piece_of_step(const struct concurrency *concurrency, uint32_t step);
