/* Finding a block, however old it is in a replay. */
#include "diagnose/explain/investigation.h"

enum {
    /* A program may free millions of blocks, and each look at a call takes the replayer there. */
    MOST_LOOKS = 1 << 12,
};

static bool releases(struct query_context *query, const struct call *call, const struct block *block)
{
    enum role role = call ? library_callee(call->callee)->role : ROLE_NONE;
    return (role == ROLE_FREE ||
            (role == ROLE_REALLOCATE && (!call->has_returned || call_result(query, call).value))) &&
           call_argument(query, call, 1).value == block->start;
}

static bool may_release(const struct callee *callee, void *context UNUSED)
{
    enum role role = library_callee(callee)->role;
    return role == ROLE_FREE || role == ROLE_REALLOCATE;
}

static const struct call *release_among_calls(struct query_context *query, const struct block *block)
{
    struct call_entries entries = {0};
    struct call_search search = {block->allocation->end, query_last_step(query), .wants = may_release,
                                 .entries = &entries};
    const struct call *call;
    for (unsigned looks = 0;
         (call = looks < MOST_LOOKS ? call_find(query, &search) : NULL) && !releases(query, call, block);
         looks++)
        search.from = call->step + 1;
    array_free(&entries.ranges);
    return call;
}

static const struct block *keep(struct investigation *on, struct block block)
{
    for (const struct block *kept = on->old_blocks; kept < on->old_blocks + on->old_block_count; kept++)
        if (kept->allocation == block.allocation && kept->release == block.release)
            return kept;
    if (on->old_block_count == MOST_OLD_BLOCKS)
        return NULL;
    on->old_blocks[on->old_block_count] = block;
    return &on->old_blocks[on->old_block_count++];
}

const struct block *block_at(struct investigation *on, uint64_t address, step_id step)
{
    struct block block;
    if (!on->has_whole_heap)
        return heap_block_at(&on->heap, address, step);
    return replayed_block_at(on->query, address, step, &block) ? keep(on, block) : NULL;
}

const struct block *block_made_by(struct investigation *on, const struct call *allocation)
{
    struct query_context *query = on->query;
    const struct block *known = heap_block_of(&on->heap, allocation);
    if (known || (allocation->step >= on->first_checked && !on->has_whole_heap))
        return known;
    if (!history_is_replayed(query->history)) {
        on->explanation->wants_older_calls = true;
        return NULL;
    }
    for (known = on->old_blocks; known < on->old_blocks + on->old_block_count; known++)
        if (known->allocation && known->allocation->end == allocation->end)
            return known;
    struct block made;
    if (!allocation->has_returned || !block_of_call(query, allocation, &made) || !made.start)
        return NULL;
    known = on->has_whole_heap ? block_at(on, made.start, allocation->end) : NULL;
    if (known && known->allocation && known->allocation->end == allocation->end)
        return known;
    made.release = release_among_calls(query, &made);
    return keep(on, made);
}
