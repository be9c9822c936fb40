#include "base/filter.h"

#include <stdlib.h>

enum {
    KEYS_A_WORD = 4,
    MOST_BITS_A_WORD = 12, /* on average */
};

bool filter_open(struct filter *filter, size_t keys)
{
    for (filter->word_count = 1; filter->word_count * KEYS_A_WORD < keys;)
        filter->word_count *= 2;
    return (filter->words = calloc(filter->word_count, sizeof *filter->words));
}

void filter_shrink(struct filter *filter)
{
    uint64_t *words = filter->words;
    for (size_t half; (half = filter->word_count / 2); filter->word_count = half) {
        size_t bits = 0;
        for (size_t i = 0; i < half; i++)
            bits += __builtin_popcountll(words[i] | words[half + i]);
        if (bits > half * MOST_BITS_A_WORD)
            break;
        for (size_t i = 0; i < half; i++)
            words[i] |= words[half + i];
    }
    filter->words = realloc(words, filter->word_count * sizeof *words) ?: words;
}
