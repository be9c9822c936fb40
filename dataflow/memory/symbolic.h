/* Reasoning about addresses that are not known.
 *
 * Each value gets a *print*: the number that it would be if every unknown that it stems from were some random
 * number. Sums and scalings are computed, and other operations hashed. Values with equal prints are equal,
 * and those with close prints lie that far apart. So a load can be linked to an earlier access of the same
 * print.
 *
 * A *root* is a value whose print follows from no other by a known offset. Its *weight* is how much hangs on
 * it. */
#pragma once

#include "dataflow/inference.h"

struct symbol {
    uint64_t print;
    node_id parent; /* the unknown that it stems from most directly, or 0 */
    uint32_t weight;
};

struct root {
    node_id node;
    uint32_t access; /* the load that gave it, or else the next access */
};

struct symbols_found {
    ARRAY(struct symbol) symbols; /* for each node that is not complete */
    ARRAY(struct root) roots;     /* the heaviest first */
};

/* Finds the prints, and tries the links between them that are no riskier than `allowed`. */
void symbolic_link(struct inference *inference, struct symbols_found *found, enum risk allowed);

/* Then finds the weights, keeps the roots of at least some weight, and marks each unresolved access that is
 * `superseded`. */
void symbolic_weigh(struct inference *inference, struct symbols_found *found, uint32_t least);

void symbolic_free(struct symbols_found *found);

static inline bool prints_are_close(uint64_t a, uint64_t b)
{
    return a - b + (1 << 20) < 2 << 20;
}

static inline uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 31) * 0x9e3779b97f4a7c15;
    value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9;
    return value ^ value >> 32;
}
