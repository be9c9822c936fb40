#include "history/footprint.h"

#include "base/util.h"
#include "history/play.h"
#include "history/workers.h"

enum {
    LONGEST_FILTERED = 256, /* in bytes */
    MOST_RANGES = 1 << 10,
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

static void note_access(void *context, const struct access_report *access)
{
    struct footprint *footprint = context;
    bool is_noted = access->resolved;
    if (is_noted && access->size > LONGEST_FILTERED)
        is_noted =
            footprint->ranges.count < MOST_RANGES &&
            array_push(&footprint->ranges,
                       (struct long_access){access->address, access->address + access->size, access->writes});
    else if (is_noted && access->size)
        for (uint64_t word = access->address / 8; word <= (access->address + access->size - 1) / 8; word++)
            filter_add(&footprint->words, access->writes ? ~word : word);
    *(access->writes ? &footprint->writes_anywhere : &footprint->reads_anywhere) |= !is_noted;
}

static void ignore_access(void *context UNUSED, const struct access_report *access UNUSED)
{
}

static bool play_page(struct player *player, const struct page *page, struct footprint *footprint)
{
    const struct timeline *timeline = &player->history->timeline;
    step_index first = last_checkpoint(timeline, &timeline->threads.items[player->thread],
                                       page->first - MIN(page->first, CHECKPOINT_REACH), page->first);
    struct final_memory final = core_memory_as_final(&player->history->core);
    final.exposure_count = 0;
    memory_set_final(player->memory, &final);
    memory_only_report(player->memory, ignore_access, NULL);
    if (!play_steps(player, first, page->first - first, 0))
        return false;
    memory_only_report(player->memory, note_access, footprint);
    return play_steps(player, page->first, page->count, page->first - first) &&
           !machine_failed(player->machine);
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
    struct graph *graph = graph_create();
    struct player player = {history, thread, .memory = graph ? memory_create(graph) : NULL};
    if (footprint && player.memory && filter_open(&footprint->words, page->count) &&
        (player.machine = machine_for(history, graph, player.memory)) &&
        play_page(&player, page, footprint) && !graph_failed(graph) && !history->work.has_failed) {
        filter_shrink(&footprint->words);
        page->footprint = TAKE(footprint);
    } else {
        work_lacks_memory(&history->work);
    }
    footprint_free(footprint);
    machine_free(player.machine);
    memory_free(player.memory);
    graph_free(graph);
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

static bool misses(const struct footprint *footprint, const struct addresses *wanted)
{
    if (footprint->writes_anywhere || (wanted->reads && footprint->reads_anywhere && !wanted->placed_only) ||
        wanted->end - wanted->start > PAGE_BYTES)
        return false;
    array_for_each (range, &footprint->ranges)
        if ((range->writes ? wanted->writes : wanted->reads) && range->start < wanted->end &&
            range->end > wanted->start)
            return false;
    for (uint64_t word = wanted->start / 8; wanted->start < wanted->end && word <= (wanted->end - 1) / 8;
         word++)
        if ((wanted->writes && filter_may_have(&footprint->words, ~word)) ||
            (wanted->reads && filter_may_have(&footprint->words, word)))
            return false;
    return true;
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
            const struct footprint *footprint = footprint_of(history, thread, page, own_reach);
            if (!footprint || !misses(footprint, wanted))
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
