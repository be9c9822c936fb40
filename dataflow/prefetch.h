/* A long window's graph is far larger than any cache, and inference waits for memory more than it computes.
 * Its queues say what comes next, so each level of pointers is fetched a few turns before it is followed. */
#pragma once

#include "dataflow/memory/access.h"

/* Of the accesses in a queue that is emptied downwards from `access`. */
static inline void prefetch_links(const struct memory *memory, const struct bitset *queue, uint32_t access)
{
    const struct access *accesses = memory->accesses.items;
    const struct entry *entries = memory->entries.items;
    uint32_t ahead[4];
    for (size_t i = 0; i < COUNT_OF(ahead); i++)
        ahead[i] = access = access ? bitset_previous(queue, access - 1) : 0;
    prefetch_item(&accesses[ahead[3]]);

    prefetch_item(&entries[access_first_entry(&accesses[ahead[2]])]);
    prefetch_node(memory->graph, accesses[ahead[2]].value);
    prefetch_node(memory->graph, accesses[ahead[2]].base);

    const struct entry *entry = &entries[access_first_entry(&accesses[ahead[1]])];
    prefetch_item(&entries[entry->earlier]);
    prefetch_item(&entries[entry->later]);
    prefetch_item(&memory->chains.items[entry->chain]);

    entry = &entries[access_first_entry(&accesses[ahead[0]])];
    const struct entry *sides[] = {&entries[entry->earlier], &entries[entry->later]};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        prefetch_node(memory->graph, sides[i]->node);
        prefetch_item(&accesses[sides[i]->access == CORE_ACCESS ? 0 : sides[i]->access]);
    }
}

/* Of the `count` accesses that are to be resolved next. */
static inline void prefetch_places(const struct memory *memory, const uint32_t *next, size_t count)
{
    const struct access *accesses = memory->accesses.items;
    if (count > 6)
        prefetch_item(&accesses[next[6]]);
    if (count > 4)
        prefetch_node(memory->graph, accesses[next[4]].base);
}
