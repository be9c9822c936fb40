#include "dataflow/memory/bitset.h"

#include <string.h>

#include "base/util.h"

/* With a spare word, so that a search may step past the last. */
static size_t words_at(uint32_t size, unsigned level)
{
    return ((uint64_t)size >> 6 * (level + 1)) + 2;
}

static size_t total_words(uint32_t size)
{
    size_t total = 0;
    for (unsigned level = 0; level < BITSET_LEVELS; level++)
        total += words_at(size, level);
    return total;
}

bool bitset_init(struct bitset *set, uint32_t size)
{
    *set = (struct bitset){.levels[0] = calloc(total_words(size), sizeof(uint64_t)), .size = size};
    for (unsigned level = 1; set->levels[0] && level < BITSET_LEVELS; level++)
        set->levels[level] = set->levels[level - 1] + words_at(size, level - 1);
    return set->levels[0];
}

bool bitset_copy(struct bitset *copy, const struct bitset *set)
{
    return bitset_init(copy, set->size) &&
           memcpy(copy->levels[0], set->levels[0], total_words(set->size) * sizeof(uint64_t));
}

void bitset_free(struct bitset *set)
{
    free(set->levels[0]);
    *set = (struct bitset){0};
}

uint32_t bitset_seek_next(const struct bitset *set, uint32_t index)
{
    if (index >= set->size)
        return 0;
    for (unsigned level = 0; level < BITSET_LEVELS; level++, index = index / 64 + 1) {
        uint64_t above = set->levels[level][index / 64] >> index % 64;
        if (!above)
            continue;
        index += __builtin_ctzll(above);
        while (level--)
            index = index * 64 + __builtin_ctzll(set->levels[level][index]);
        return index;
    }
    return 0;
}

uint32_t bitset_seek_previous(const struct bitset *set, uint32_t index)
{
    index = MIN(index, set->size);
    for (unsigned level = 0; level < BITSET_LEVELS; level++, index = index / 64 - 1) {
        uint64_t below = set->levels[level][index / 64] << (63 - index % 64);
        if (below) {
            index -= __builtin_clzll(below);
            while (level--)
                index = index * 64 + 63 - __builtin_clzll(set->levels[level][index]);
            return index;
        }
        if (index < 64)
            break;
    }
    return 0;
}

uint32_t bitset_within(const struct bitset *set, uint32_t first, uint32_t end)
{
    uint32_t lowest = first < end ? bitset_next(set, first) : 0;
    if (!lowest || lowest >= end)
        return 0;
    uint32_t highest = bitset_previous(set, end - 1);
    return bitset_next(set, lowest + (highest - lowest) / 2);
}
