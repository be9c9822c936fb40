/* Another tool's trace does not say when code was rewritten, so it is decoded with the code of the core.
 * Where an analysis then finds a write to an instruction, what ran there before is not known, and becomes a
 * gap. */
#include "base/util.h"
#include "emulator/lift/decode.h"
#include "history/find.h"
#include "history/segment.h"

static bool is_imported(const struct history *history)
{
    return strcmp(dump_summary(history->dump)->backend, "import") == 0;
}

/* Whether some instruction that has been met so far overlaps the bytes. */
static bool holds_code(const struct timeline *timeline, uint64_t start, uint64_t end)
{
    const struct dump_region *region = dump_region_at(timeline->dump, start);
    if (!region || !(region->flags & REGION_EXECUTE))
        return false;
    array_for_each (site, &timeline->store->sites.list)
        if ((*site)->lifted && (*site)->address < end && (*site)->address + (*site)->lifted->length > start)
            return true;
    return false;
}

static bool is_listed(const struct page_store *store, uint64_t start, uint64_t end)
{
    array_for_each (rewrite, &store->rewrites)
        if (rewrite->start <= start && rewrite->end >= end)
            return true;
    return false;
}

bool find_rewritten_code(struct analysis *analysis)
{
    struct history *history = analysis->history;
    const struct timeline *timeline = &history->timeline;
    struct page_store *store = timeline->store;
    size_t known = store->rewrites.count;
    if (!is_imported(history))
        return false;
    for (step_id step = analysis->segment->end; step-- > analysis->segment->first;) {
        struct access_report access;
        for (size_t i = 0; memory_access_of_step(analysis->memory, local_step(analysis, step), i, &access);
             i++) {
            struct rewrite rewrite = {access.address, access.address + access.size, step};
            if (access.writes && access.resolved && !is_listed(store, rewrite.start, rewrite.end) &&
                holds_code(timeline, rewrite.start, rewrite.end) && !array_push(&store->rewrites, rewrite))
                work_lacks_memory(&history->work);
        }
    }
    if (store->rewrites.count == known)
        return false;
    timeline_forget_pages(timeline);
    history_forget_outlines(history);
    history_forget_frames(history);
    return true;
}

static bool lies_in(const struct site *site, const void *context)
{
    const struct dump_region *region = context;
    return site->lifted && site->address >= region->start && site->address < region->end;
}

static bool may_lie_in(const struct outline *outline, const void *context)
{
    const struct dump_region *region = context;
    return outline_may_run(outline, region->start, region->end);
}

static bool runs_generated_code(struct history *history)
{
    const struct timeline *timeline = &history->timeline;
    size_t count;
    for (const struct dump_region *region = dump_regions(history->dump, &count); count--; region++) {
        struct step_search search = {
            timeline->step_count, timeline->first_step, NULL, lies_in, may_lie_in, region};
        if (region->flags & REGION_EXECUTE && region_may_be_generated(region) &&
            history_find_step(history, &search, &(step_id){0}))
            return true;
    }
    return false;
}

void settle_rewritten_code(struct history *history)
{
    struct timeline *timeline = &history->timeline;
    if (!is_imported(history) || !runs_generated_code(history) ||
        !history_prepare(history, timeline->first_step))
        return;
    /* Gaps are then found in the outlines. */
    array_for_each (thread, &timeline->threads)
        array_for_each (page, &thread->pages)
            history_outline(history, thread, page, 0);
}
