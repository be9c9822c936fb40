#include "history/find.h"

#include "base/util.h"
#include "history/replayed/replayed.h"

enum {
    /* A search looks at this many steps before it takes the trouble to outline pages. */
    SHORT_SEARCH = 1 << 12
};

struct scan {
    struct history *history;
    const struct step_search *search;
    bool is_forward;
    bool only_outlined;
    struct task task;
};

static uint64_t distance(step_id a, step_id b)
{
    return MAX(a, b) - MIN(a, b);
}

static bool passes_over(struct scan *scan, const struct thread *thread, const struct page *page, step_id step)
{
    const struct step_search *search = scan->search;
    uint64_t done = distance(search->from, step);
    if (scan->only_outlined && !page->outline)
        return true;
    if (!search->may_hold || (done < SHORT_SEARCH && !page->outline))
        return false;
    if (!page->outline && !task_report(&scan->task, done))
        return true;
    /* It will probably go as far again. */
    int64_t reach = (int64_t)MIN(done, distance(step, search->to));
    const struct outline *outline =
        history_outline(scan->history, thread, page, scan->is_forward ? reach : -reach);
    return !outline || !search->may_hold(outline, search->context);
}

/* Among the steps from `low` up to `high`, which lie in one run and one page. */
static bool find_in_page(struct scan *scan, const struct run *run, step_id low, step_id high, step_id *found)
{
    const struct timeline *timeline = &scan->history->timeline;
    const struct step_search *search = scan->search;
    const struct thread *thread = &timeline->threads.items[run->piece.thread];
    step_index first = run->first_index + (low - run->piece.first_step);
    const struct page *page = thread_page(thread, first);
    if (passes_over(scan, thread, page, scan->is_forward ? low : high) ||
        (!page->sites && !task_report(&scan->task, distance(search->from, low))))
        return false;
    for (uint64_t i = 0; i < high - low; i++) {
        uint64_t offset = scan->is_forward ? i : high - low - 1 - i;
        if (search->wants(thread_site(timeline, thread, first + offset), search->context)) {
            *found = low + offset;
            return true;
        }
    }
    return false;
}

static bool find_in_run(struct scan *scan, const struct run *run, step_id *found)
{
    const struct step_search *search = scan->search;
    const struct thread *thread = &scan->history->timeline.threads.items[run->piece.thread];
    step_id base = run->piece.first_step;
    step_id low = MAX(base, MIN(search->from, search->to)),
            high = MIN(base + run->count, MAX(search->from, search->to));
    if (!search->wants && low < high) {
        *found = scan->is_forward ? low : high - 1;
        return true;
    }
    while (low < high) {
        const struct page *page =
            thread_page(thread, run->first_index + ((scan->is_forward ? low : high - 1) - base));
        step_id start = base + (MAX(page->first, run->first_index) - run->first_index);
        step_id end = base + (page->first + page->count - run->first_index);
        if (find_in_page(scan, run, MAX(low, start), MIN(high, end), found))
            return true;
        low = scan->is_forward ? end : low;
        high = scan->is_forward ? high : start;
    }
    return false;
}

/* The run that the search comes to next, from a step on; or NULL. */
static const struct run *next_run(const struct scan *scan, step_id step)
{
    const struct timeline *timeline = &scan->history->timeline;
    const struct thread *thread = scan->search->thread;
    if (thread) {
        step_index index = timeline_index_at(timeline, thread, step);
        if (!scan->is_forward && !index)
            return NULL;
        step = timeline_step_of(timeline, thread, index - !scan->is_forward) + !scan->is_forward;
    }
    bool is_within = scan->is_forward ? step < scan->search->to : step > scan->search->to;
    return is_within ? timeline_run(timeline, step - !scan->is_forward) : NULL;
}

static bool find(struct history *history, const struct step_search *search, bool only_outlined,
                 step_id *found)
{
    struct scan scan = {history, search, search->to > search->from, only_outlined,
                        task_begin(&history->work, distance(search->from, search->to))};
    const struct run *run = next_run(&scan, search->from);
    while (run && !find_in_run(&scan, run, found))
        run = history->work.has_failed
                  ? NULL
                  : next_run(&scan, run->piece.first_step + (scan.is_forward ? run->count : 0));
    task_end(&scan.task);
    return run && !(search->wants && history->work.has_failed);
}

bool history_find_step(struct history *history, const struct step_search *search, step_id *found)
{
    return find(history, search, false, found);
}

struct ranges {
    const struct address_range *items;
    size_t count;
};

static bool starts_within(const struct site *site, const void *context)
{
    array_for_each (range, (const struct ranges *)context)
        if (site->address >= range->start && site->address < range->end)
            return site->lifted;
    return false;
}

static bool may_start_within(const struct outline *outline, const void *context)
{
    array_for_each (range, (const struct ranges *)context)
        if (outline_may_run(outline, range->start, range->end))
            return true;
    return false;
}

bool history_find_execution(struct history *history, const struct step_search *search,
                            const struct address_range *ranges, size_t count, step_id *found)
{
    enum {
        NEAR_COMPARISONS = 1 << 18 /* which take about as long as the shortest search by the replayer */
    };
    struct step_search near = {search->from,  search->to,       search->thread,
                               starts_within, may_start_within, &(struct ranges){ranges, count}};
    if (!count || !history->replayed)
        return count && find(history, &near, false, found);
    uint64_t length = MIN(distance(search->from, search->to), NEAR_COMPARISONS / count);
    near.to = search->to > search->from ? search->from + length : search->from - length;
    near.may_hold = NULL;
    return find(history, &near, false, found) ||
           replayed_find_execution(history, &(struct step_search){near.to, search->to, search->thread},
                                   ranges, NULL, count, found);
}

static bool is_gap(const struct site *site, const void *context UNUSED)
{
    return site_is_gap(site);
}

static bool has_gap(const struct outline *outline, const void *context UNUSED)
{
    return outline->has_gap;
}

bool history_find_gap(struct history *history, const struct step_search *search, step_id *found)
{
    const struct timeline *timeline = &history->timeline;
    if (history->replayed)
        return false;
    struct step_search rest = {search->from, search->to, search->thread, is_gap, has_gap};
    const step_id *gaps = timeline->gaps.items;
    bool is_forward = search->to > search->from, is_listed = false;
    size_t after = FIRST_WHERE(i, timeline->gaps.count, gaps[i] >= search->from);
    for (size_t i = after - !is_forward; !is_listed && i < timeline->gaps.count &&
                                         (is_forward ? gaps[i] < search->to : gaps[i] >= search->to);
         i += is_forward ? 1 : -1) {
        is_listed = !search->thread ||
                    search->thread == &timeline->threads.items[timeline_run(timeline, gaps[i])->piece.thread];
        rest.to = *found = is_listed ? gaps[i] : search->to;
    }
    return find(history, &rest, true, found) || is_listed;
}
