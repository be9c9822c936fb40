/* A set of indices that finds the nearest member on either side in a few steps. Each level has a bit for
 * every non-empty word of the level below. Index 0 is never a member, and stands for "none". */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    BITSET_LEVELS = 6
};

struct bitset {
    uint64_t *levels[BITSET_LEVELS];
    uint32_t size;
};

/* For indices below `size`. */
bool bitset_init(struct bitset *set, uint32_t size);
bool bitset_copy(struct bitset *copy, const struct bitset *set);
void bitset_free(struct bitset *set);

static inline bool bitset_has(const struct bitset *set, uint32_t index)
{
    return set->levels[0][index / 64] >> index % 64 & 1;
}

static inline void bitset_add(struct bitset *set, uint32_t index)
{
    for (unsigned level = 0; level < BITSET_LEVELS; level++, index /= 64) {
        uint64_t *word = &set->levels[level][index / 64], before = *word;
        *word |= UINT64_C(1) << index % 64;
        if (before)
            break;
    }
}

static inline void bitset_remove(struct bitset *set, uint32_t index)
{
    for (unsigned level = 0; level < BITSET_LEVELS; level++, index /= 64)
        if ((set->levels[level][index / 64] &= ~(UINT64_C(1) << index % 64)))
            break;
}

static inline bool bitset_empty(const struct bitset *set)
{
    return !set->levels[BITSET_LEVELS - 1][0];
}

uint32_t bitset_seek_next(const struct bitset *set, uint32_t index);
uint32_t bitset_seek_previous(const struct bitset *set, uint32_t index);

/* The least member at or above `index`. */
static inline uint32_t bitset_next(const struct bitset *set, uint32_t index)
{
    uint64_t above = index < set->size ? set->levels[0][index / 64] >> index % 64 : 0;
    return above ? index + __builtin_ctzll(above) : bitset_seek_next(set, index);
}

/* The greatest at or below it. */
static inline uint32_t bitset_previous(const struct bitset *set, uint32_t index)
{
    uint64_t below = index < set->size ? set->levels[0][index / 64] << (63 - index % 64) : 0;
    return below ? index - __builtin_clzll(below) : bitset_seek_previous(set, index);
}

/* A member of [first, end) near its middle, or 0. Whoever waits for a range to empty, one member at a time,
 * is woken only a few times if the members leave in order, from either side. */
uint32_t bitset_within(const struct bitset *set, uint32_t first, uint32_t end);
