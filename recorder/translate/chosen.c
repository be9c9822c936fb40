/* Telling which lines of `--values FILE` had no effect. */
#include <stdio.h>

#include "recorder/translate/space.h"

enum {
    MOST_NAMED = 5
};

/* 1 more than its flow, for each hooked address at which an instruction has been translated. */
static struct map find_instructions(const struct cache *cache)
{
    struct map flows = {0};
    array_for_each (original, &cache->originals)
        if (map_get(&cache->source.hooks.at, original->address))
            map_put(&flows, original->address, original->flow + 1);
    return flows;
}

static const char *flaw_of(const struct hooks *hooks, const struct map *flows, size_t index)
{
    uint64_t address = index < hooks->chosen_addresses.count ? hooks->chosen_addresses.items[index] : 0;
    uint32_t flow = map_get(flows, address);
    return !address                ? "no module of that name ran"
           : !flow                 ? "no instruction that starts there ran"
           : flow != FLOW_NEXT + 1 ? "it is a branch or a system call"
                                   : NULL;
}

void remark_on_chosen(const struct cache *cache, struct error *remark)
{
    const struct hooks *hooks = &cache->source.hooks;
    FILE *text = hooks->chosen ? fmemopen(remark->message, sizeof remark->message, "w") : NULL;
    if (!text)
        return;
    CLEANUP(map_free) struct map flows = find_instructions(cache);
    size_t count = 0;
    array_for_each (value, hooks->chosen) {
        const char *flaw = flaw_of(hooks, &flows, value - hooks->chosen->items);
        if (flaw && count++ < MOST_NAMED)
            fprintf(text, "%s line %u (%.40s+%#lx): %s", count == 1 ? "--values logged nothing for" : ";",
                    value->line, value->module, value->offset, flaw);
    }
    if (count > MOST_NAMED)
        fprintf(text, "; and %zu more", count - MOST_NAMED);
    fclose(text);
}
