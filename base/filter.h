/* A Bloom filter: a set of keys that may seem to hold one that it does not, a few times in a thousand. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct filter {
    uint64_t *words;
    size_t word_count; /* a power of 2 */
};

/* With room for so many keys. False if memory ran out. */
bool filter_open(struct filter *filter, size_t keys);
/* Makes it as small as the keys that it got allow. */
void filter_shrink(struct filter *filter);

/* All of a key's bits lie in one word, which takes one access. */
static inline uint64_t *filter_word(const struct filter *filter, uint64_t key, uint64_t *bits)
{
    uint64_t hash = (key ^ key >> 31) * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9;
    *bits = UINT64_C(1) << (hash >> 58) | UINT64_C(1) << (hash >> 52) % 64 |
            UINT64_C(1) << (hash >> 46) % 64 | UINT64_C(1) << (hash >> 40) % 64;
    return &filter->words[hash >> 16 & (filter->word_count - 1)];
}

static inline void filter_add(struct filter *filter, uint64_t key)
{
    uint64_t bits, *word = filter_word(filter, key, &bits);
    *word |= bits;
}

static inline bool filter_may_have(const struct filter *filter, uint64_t key)
{
    uint64_t bits, *word = filter_word(filter, key, &bits);
    return (*word & bits) == bits;
}
