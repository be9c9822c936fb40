/* The heap through a whole replay, which checks it as it runs (replay/heap.h). */
#pragma once

#include "diagnose/explain/heap.h"
#include "replay/heap.h"

struct replayed_heap {
    bool is_checked; /* not if the history is the ring's, or the allocator is not glibc's */
    ARRAY(struct replayed_misuse) misuses;
};

/* False if work failed. */
bool replayed_heap_check(struct query_context *query, struct replayed_heap *checked);
/* Adds the oldest misuses that are the program's own doing. False if memory ran out. */
bool replayed_heap_list(struct query_context *query, const struct replayed_heap *checked, struct heap *heap);
/* As heap_block_at. */
bool replayed_block_at(struct query_context *query, uint64_t address, step_id step, struct block *block);
