#include "history/outline.h"

#include "base/util.h"
#include "history/history.h"
#include "history/workers.h"

enum {
    LONGEST_FILTERED = 256, /* a longer range would always seem to be there */
};

bool outline_may_run(const struct outline *outline, uint64_t start, uint64_t end)
{
    for (uint64_t address = start; address < end; address++)
        if (end - start > LONGEST_FILTERED || filter_may_have(&outline->instructions, address))
            return true;
    return false;
}

static void note_site(struct outline *outline, const struct site *site)
{
    const struct lifted *lifted = site->lifted;
    bool changes_everything = !lifted;
    outline->has_gap |= site_is_gap(site);
    outline->accesses_memory |= !lifted || lifted_accesses_memory(lifted);
    if (lifted) {
        filter_add(&outline->instructions, site->address);
        outline->has_system_call |= lifted->flow == CONTROL_SYSTEM_CALL;
        const struct meaning *meaning = &lifted->meaning;
        for (size_t i = 0; i < meaning->output_count; i++)
            if (meaning->outputs[i].target < R_ALL_COUNT)
                outline->written_registers[meaning->outputs[i].target / 64] |=
                    UINT64_C(1) << meaning->outputs[i].target % 64;
        for (size_t i = 0; i < meaning->uop_count; i++)
            changes_everything |= meaning->uops[i].kind == UOP_GAP;
    }
    if (changes_everything)
        memset(outline->written_registers, 0xff, sizeof outline->written_registers);
}

static void outline_free(struct outline *outline)
{
    if (!outline)
        return;
    array_free(&outline->frame_events);
    free(outline->instructions.words);
    free(outline);
}

static bool fill_outline(struct history *history, const struct thread *thread, const struct page *page,
                         struct outline *outline)
{
    const struct timeline *timeline = &history->timeline;
    AUTO_FREE bool *has_run = calloc(timeline->store->sites.list.count, sizeof *has_run);
    if (!has_run || !filter_open(&outline->instructions, MIN(page->count, timeline->store->sites.list.count)))
        return false;
    for (const uint32_t *number = page->sites, *end = number + page->count; number < end; number++) {
        if (has_run[*number])
            continue;
        has_run[*number] = true;
        note_site(outline, timeline_site(timeline, *number));
    }
    filter_shrink(&outline->instructions);
    frame_event_array events = {0};
    bool is_listed =
        frame_events_list_briefly(timeline, thread, page->first, page->first + page->count, &events) &&
        frame_events_reduce(&events, history->dump, history->symbols) &&
        array_append(&outline->frame_events, events.items, events.count);
    /* A handler may have begun before the page, and its sigreturn sets every register. */
    array_for_each (event, &events)
        if (frame_event_leaves_handler(event))
            memset(outline->written_registers, 0xff, sizeof outline->written_registers);
    array_free(&events);
    return is_listed;
}

void outline_make(struct history *history, uint32_t number, struct page *wanted)
{
    if (wanted->outline)
        return;
    const struct thread *thread = &history->timeline.threads.items[number];
    const struct page *page = timeline_page(&history->timeline, thread, wanted->first);
    struct outline *outline = page ? calloc(1, sizeof *outline) : NULL;
    if (!outline || !fill_outline(history, thread, page, outline))
        work_lacks_memory(&history->work);
    if (history->work.has_failed)
        outline_free(outline);
    else
        wanted->outline = outline;
}

const struct outline *history_outline(struct history *history, const struct thread *thread,
                                      const struct page *page, int64_t reach)
{
    if (!page->outline)
        workers_visit_pages(history, outline_make, thread, page, reach);
    return page->outline;
}

void history_forget_outlines(struct history *history)
{
    array_for_each (thread, &history->timeline.threads)
        array_for_each (page, &thread->pages)
            outline_free(TAKE(page->outline));
}
