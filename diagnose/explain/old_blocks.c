/* Blocks that were allocated before the steps that are checked. A replay can be searched for one's release.
 */
#include "diagnose/explain/investigation.h"
#include "history/find.h"

enum {
    /* A program may free millions of blocks, and each look at a call takes the replayer there. */
    MOST_LOOKS = 1 << 12,
    SIZE_FIELD = 8,
};

static bool releases(struct query_context *query, const struct call *call, const struct block *block)
{
    enum role role = call ? library_callee(call->callee)->role : ROLE_NONE;
    return (role == ROLE_FREE ||
            (role == ROLE_REALLOCATE && (!call->has_returned || call_result(query, call).value))) &&
           call_argument(query, call, 1).value == block->start;
}

/* glibc reads the word before a block to free it, which little else does. */
static const struct call *release_by_size_field(struct query_context *query, const struct block *block)
{
    struct access_search search = {block->allocation->end, query_last_step(query), .reads = true,
                                   .start = block->start - SIZE_FIELD, .end = block->start};
    struct access_report read;
    for (unsigned looks = 0; looks < MOST_LOOKS && history_find_access(query->history, &search, &read);
         looks++) {
        const struct call *call = allocator_call_around(
            query, timeline_run(query_timeline(query), read.step)->piece.thread, read.step);
        if (releases(query, call, block))
            return call;
        search.from = read.step + 1;
    }
    return NULL;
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

const struct block *block_made_by(struct investigation *on, const struct call *allocation)
{
    struct query_context *query = on->query;
    const struct block *checked = heap_block_of(&on->heap, allocation);
    if (checked || allocation->step >= on->first_checked)
        return checked;
    if (!history_is_replayed(query->history)) {
        on->explanation->wants_older_calls = true;
        return NULL;
    }
    struct block *block = on->old_blocks;
    for (; block < on->old_blocks + MOST_OLD_BLOCKS && block->allocation; block++)
        if (block->allocation->end == allocation->end)
            return block;
    struct block made;
    if (block == on->old_blocks + MOST_OLD_BLOCKS || !allocation->has_returned ||
        !block_of_call(query, allocation, &made) || !made.start)
        return NULL;
    const struct dump_module *module = allocation->callee->module;
    bool is_glibcs =
        made.room || (module && strncmp(basename(module->path), "libc.so", strlen("libc.so")) == 0);
    made.release = (is_glibcs ? release_by_size_field : release_among_calls)(query, &made);
    *block = made;
    return block;
}
