#include "translator/form.h"

#include "base/util.h"

enum {
    LONGEST_HEAD = 7, /* that fits in a key, beside its length */
};

static uint64_t key_of(uint64_t word, unsigned length)
{
    return word << (64 - 8 * length) | length;
}

/* Returns its index, counting from 1, or 0. */
static uint32_t learn(struct form_cache *cache, const uint8_t *bytes, size_t size, uint64_t word)
{
    struct form *form = &cache->all.items[cache->all.count];
    if (!cache->describe(cache->context, bytes, size, form))
        return 0;
    cache->all.count++;
    if (form->head_length <= LONGEST_HEAD)
        map_put(&cache->by_head, key_of(word, form->head_length), cache->all.count);
    return cache->all.count;
}

/* No instruction's head begins another's, so the first that is found is right. */
const struct form *form_of(struct form_cache *cache, const uint8_t *bytes, size_t size)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    uint8_t *shortest = &cache->shortest_head[(uint16_t)word];
    uint32_t index = 0;
    for (unsigned length = *shortest ?: 1; !index && length <= LONGEST_HEAD; length++)
        if ((index = map_get(&cache->by_head, key_of(word, length))))
            *shortest = MIN(length, 3);
    index = index ?: learn(cache, bytes, size, word);
    return index && cache->all.items[index - 1].length <= size ? &cache->all.items[index - 1] : NULL;
}

void form_cache_free(struct form_cache *cache)
{
    array_free(&cache->all);
    map_free(&cache->by_head);
}
