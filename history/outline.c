#include "history/outline.h"

#include "base/util.h"
#include "history/modules.h"
#include "history/workers.h"

enum {
    LONGEST_FILTERED = 256, /* a longer range would always seem to be there */
    MOST_AHEAD = 64,        /* pages for each processor */
};

static uint64_t hash(uint64_t key)
{
    return (key ^ key >> 29) * 0x9e3779b97f4a7c15;
}

static void filter_add(struct outline *outline, uint64_t key)
{
    for (unsigned shift = 16; shift < 64; shift += 16) {
        unsigned bit = (hash(key) >> shift) % FILTER_BITS;
        outline->filter[bit / 64] |= UINT64_C(1) << bit % 64;
    }
}

static bool filter_has(const struct outline *outline, uint64_t key)
{
    for (unsigned shift = 16; shift < 64; shift += 16) {
        unsigned bit = (hash(key) >> shift) % FILTER_BITS;
        if (!(outline->filter[bit / 64] >> bit % 64 & 1))
            return false;
    }
    return true;
}

bool outline_may_run(const struct outline *outline, uint64_t start, uint64_t end)
{
    for (uint64_t address = start; address < end; address++)
        if (end - start > LONGEST_FILTERED || filter_has(outline, address))
            return true;
    return false;
}

bool outline_may_write(const struct outline *outline, uint64_t start, uint64_t end)
{
    for (uint64_t word = start / 8; word <= (end - 1) / 8; word++)
        if (end - start > (uint64_t)8 * LONGEST_FILTERED || filter_has(outline, ~word))
            return true;
    return false;
}

/* Whether the slot holds rsp, or the frame pointer, plus at most a constant. */
static bool is_in_frame(struct history *history, const struct site *site, slot base)
{
    const struct meaning *meaning = &site->lifted->meaning;
    for (size_t i = meaning->uop_count; i--;) {
        const struct uop *uop = &meaning->uops[i];
        if (uop->kind == UOP_APPLY && uop->result == base && uop->b >= SLOT_CONSTANT && uop->size == 64 &&
            (uop->operation == OP_ADD || uop->operation == OP_SUB))
            base = uop->a;
    }
    struct unwind_rule rule;
    return base == R_RSP ||
           (base == R_RBP &&
            symbols_unwind_rule_in(history->symbols, site_module(history, site), site->address, &rule) &&
            rule.frame_register == R_RBP);
}

static void note_write(struct history *history, struct outline *outline, const struct site *site,
                       const struct uop *uop)
{
    if (uop->kind == UOP_STORE && uop->a >= SLOT_CONSTANT) {
        uint64_t address = site->lifted->meaning.constants[uop->a - SLOT_CONSTANT] + uop->displacement;
        filter_add(outline, ~(address / 8));
        filter_add(outline, ~((address + uop->size - 1) / 8));
    } else if (uop->kind == UOP_STORE && !outline->writes_anywhere && is_in_frame(history, site, uop->a)) {
        outline->writes_frames = true;
    } else {
        outline->writes_anywhere = true;
    }
}

static void note_site(struct history *history, struct outline *outline, const struct site *site)
{
    const struct lifted *lifted = site->lifted;
    bool changes_everything = !lifted;
    outline->has_gap |= site_is_gap(site);
    if (lifted) {
        filter_add(outline, site->address);
        outline->has_system_call |= lifted->flow == CONTROL_SYSTEM_CALL;
        const struct meaning *meaning = &lifted->meaning;
        for (size_t i = 0; i < meaning->output_count; i++)
            if (meaning->outputs[i].target < R_ALL_COUNT)
                outline->written_registers[meaning->outputs[i].target / 64] |=
                    UINT64_C(1) << meaning->outputs[i].target % 64;
        for (size_t i = 0; i < meaning->uop_count; i++) {
            changes_everything |= meaning->uops[i].kind == UOP_GAP;
            if (uop_may_write(&meaning->uops[i]))
                note_write(history, outline, site, &meaning->uops[i]);
        }
    }
    if (changes_everything) {
        outline->writes_anywhere = true;
        memset(outline->written_registers, 0xff, sizeof outline->written_registers);
    }
}

static void outline_free(struct outline *outline)
{
    if (outline)
        array_free(&outline->frame_events);
    free(outline);
}

static bool fill_outline(struct history *history, const struct thread *thread, const struct page *page,
                         struct outline *outline)
{
    const struct timeline *timeline = &history->timeline;
    AUTO_FREE bool *has_run = calloc(timeline->store->sites.list.count, sizeof *has_run);
    if (!has_run)
        return false;
    for (const uint32_t *number = page->sites; number < page->sites + page->count; number++) {
        if (!has_run[*number])
            note_site(history, outline, timeline_site(timeline, *number));
        has_run[*number] = true;
    }
    frame_event_array events = {0};
    bool is_listed = frame_events_list(timeline, thread, page->first, page->first + page->count, &events) &&
                     frame_events_reduce(&events, history->dump, history->symbols) &&
                     array_append(&outline->frame_events, events.items, events.count);
    /* A handler may have begun before the page, and its sigreturn sets every register. */
    array_for_each (event, &events)
        if (frame_event_leaves_handler(event))
            memset(outline->written_registers, 0xff, sizeof outline->written_registers);
    array_free(&events);
    return is_listed;
}

/* The pages of one thread that are wanted, in the history that asks. */
struct outline_job {
    size_t thread;
    struct page *first;
    int direction;
};

static void make_outline(struct history *history, void *context, size_t number)
{
    const struct outline_job *job = context;
    struct page *wanted = job->first + job->direction * (ptrdiff_t)number;
    if (wanted->outline)
        return;
    const struct thread *thread = &history->timeline.threads.items[job->thread];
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
    if (page->outline)
        return page->outline;
    step_index farthest = reach < 0 ? page->first - MIN(page->first, (uint64_t)-reach) : page->first + reach;
    struct outline_job job = {thread - history->timeline.threads.items, thread_page(thread, page->first),
                              reach < 0 ? -1 : 1};
    size_t count = 1 + labs(thread_page(thread, farthest) - page);
    workers_run(history, make_outline, &job, MIN(count, MOST_AHEAD * workers_available(history)),
                labs(reach));
    return page->outline;
}

void history_forget_outlines(struct history *history)
{
    array_for_each (thread, &history->timeline.threads)
        array_for_each (page, &thread->pages)
            outline_free(TAKE(page->outline));
}
