#include "history/footprint.h"

#include "base/util.h"
#include "history/page_accesses.h"
#include "history/workers.h"

enum {
    LONGEST_FILTERED = 256, /* in bytes */
    MOST_RANGES = 1 << 10,
    RECENT_KEYS = 1 << 10,
};

struct footprint {
    struct filter words; /* the complement of a word's number stands for a write */
    ARRAY(struct long_access {
        uint64_t start, end;
        bool writes;
    })
    ranges;
    bool reads_anywhere, writes_anywhere;
    bool is_kept; /* the history's spill owns its filter */
};

/* Most words come again soon, and are found here at less cost than in the filter. */
struct noting {
    struct footprint *footprint;
    uint64_t recent_keys[RECENT_KEYS];
};

static __attribute__((noinline)) void note_new_access(struct noting *noting,
                                                      const struct access_report *access)
{
    struct footprint *footprint = noting->footprint;
    bool is_noted = access->resolved;
    if (is_noted && access->size > LONGEST_FILTERED) {
        is_noted =
            footprint->ranges.count < MOST_RANGES &&
            array_push(&footprint->ranges,
                       (struct long_access){access->address, access->address + access->size, access->writes});
    } else if (is_noted && access->size) {
        for (uint64_t word = access->address / 8; word <= (access->address + access->size - 1) / 8; word++) {
            uint64_t key = access->writes ? ~word : word;
            filter_add(&footprint->words, noting->recent_keys[key % RECENT_KEYS] = key);
        }
    }
    if (!is_noted)
        *(access->writes ? &footprint->writes_anywhere : &footprint->reads_anywhere) = true;
}

static void note_access(void *context, const struct access_report *access)
{
    struct noting *noting = context;
    uint64_t key = access->address / 8 ^ -(uint64_t)access->writes;
    if (!access->resolved || !key || access->size > 8 - access->address % 8 ||
        noting->recent_keys[key % RECENT_KEYS] != key)
        note_new_access(noting, access);
}

static void footprint_free(struct footprint *footprint)
{
    if (!footprint)
        return;
    free(footprint->is_kept ? NULL : footprint->words.words);
    array_free(&footprint->ranges);
    free(footprint);
}

static void make_footprint(struct history *history, uint32_t thread, struct page *page)
{
    if (page->footprint)
        return;
    struct footprint *footprint = calloc(1, sizeof *footprint);
    if (!footprint || !filter_open(&footprint->words, page->count / 2)) {
        work_lacks_memory(&history->work);
    } else if (page_report_accesses(history, thread, page,
                                    (struct access_listener){note_access, &(struct noting){footprint}})) {
        filter_shrink(&footprint->words);
        page->footprint = TAKE(footprint);
        /* Whoever stops beyond the page will need it, and the page is at hand. */
        outline_make(history, thread, page);
    }
    footprint_free(footprint);
}

static const struct footprint *footprint_of(struct history *history, const struct thread *thread,
                                            struct page *page, int64_t reach)
{
    spill_note_use(&history->spill);
    for (size_t count = page->footprint ? 0
                                        : workers_visit_pages(history, make_footprint, thread, page, reach);
         count--;) {
        struct footprint **made = &page[reach < 0 ? -(ptrdiff_t)count : (ptrdiff_t)count].footprint;
        if (!*made || (*made)->is_kept)
            continue;
        struct filter *filter = &(*made)->words;
        (*made)->is_kept = true;
        if (!(filter->words =
                  spill_keep(&history->spill, filter->words, filter->word_count * sizeof *filter->words))) {
            footprint_free(TAKE(*made));
            work_lacks_memory(&history->work);
        }
    }
    return page->footprint;
}

static bool is_wanted(const struct addresses *wanted, uint64_t start, uint64_t end, bool writes)
{
    return (writes ? wanted->writes : wanted->reads) && start < wanted->end && end > wanted->start;
}

struct check {
    const struct addresses *wanted;
    bool is_found;
};

static void check_access(void *context, const struct access_report *access)
{
    struct check *check = context;
    check->is_found |=
        is_wanted(check->wanted, access->address, access->address + access->size, access->writes);
}

static bool filter_misses(const struct filter *words, const struct addresses *wanted)
{
    for (uint64_t word = wanted->start / 8; wanted->start < wanted->end && word <= (wanted->end - 1) / 8;
         word++)
        if ((wanted->writes && filter_may_have(words, ~word)) ||
            (wanted->reads && filter_may_have(words, word)))
            return false;
    return true;
}

static bool misses(struct history *history, uint32_t thread, const struct page *page,
                   const struct addresses *wanted)
{
    const struct footprint *footprint = page->footprint;
    if (footprint->writes_anywhere || (wanted->reads && footprint->reads_anywhere && !wanted->placed_only) ||
        wanted->end - wanted->start > PAGE_BYTES)
        return false;
    array_for_each (range, &footprint->ranges)
        if (is_wanted(wanted, range->start, range->end, range->writes))
            return false;
    struct check check = {wanted};
    return filter_misses(&footprint->words, wanted) ||
           (wanted->checks_filter &&
            page_report_accesses(history, thread, page, (struct access_listener){check_access, &check}) &&
            !check.is_found);
}

bool footprints_miss(struct history *history, const struct segment *segment, const struct addresses *wanted,
                     int64_t reach)
{
    const struct timeline *timeline = &history->timeline;
    if (!history->segments->are_independent || segment == history->segments->list.items)
        return false;
    array_for_each (thread, &timeline->threads) {
        step_index first = timeline_index_at(timeline, thread, segment->first),
                   end = timeline_index_at(timeline, thread, segment->end);
        /* The other threads have their share of the way. */
        int64_t own_reach =
            (int64_t)((double)reach * (double)(end - first) / (double)(segment->end - segment->first));
        for (size_t i = 0,
                    count = first < end ? thread_page(thread, end - 1) - thread_page(thread, first) + 1 : 0;
             i < count; i++) {
            struct page *page = reach < 0 ? thread_page(thread, end - 1) - i : thread_page(thread, first) + i;
            /* The last may end in a half-done instruction, which its outline leaves out. */
            if (page->outline && !page->outline->accesses_memory && page != &array_last(&thread->pages))
                continue;
            if (!footprint_of(history, thread, page, own_reach) ||
                !misses(history, thread - timeline->threads.items, page, wanted))
                return false;
        }
    }
    return true;
}

void footprints_free(struct history *history)
{
    array_for_each (thread, &history->timeline.threads)
        array_for_each (page, &thread->pages)
            footprint_free(TAKE(page->footprint));
}
