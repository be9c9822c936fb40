#include "history/timeline.h"

#include "base/util.h"
#include "dump/format.h"

static size_t events_before(const struct path *path, uint64_t instruction)
{
    return FIRST_WHERE(i, path->events.count, path->events.items[i].index >= instruction);
}

/* An event belongs to the page of the instruction after it, or else to the last. */
static bool list_pages(struct thread *thread)
{
    const struct path *path = &thread->path;
    array_for_each (source, &path->pages)
        if (!array_push(&thread->pages, (struct page){source->first + events_before(path, source->first)}))
            return false;
    if (thread->step_count && !thread->pages.count && !array_push(&thread->pages, (struct page){0}))
        return false;
    array_for_each (page, &thread->pages)
        page->count =
            (page == &array_last(&thread->pages) ? thread->step_count : page[1].first) - page->first;
    return true;
}

static bool add_thread(struct timeline *timeline, struct thread *thread)
{
    struct path *path = &thread->path;
    thread->step_count = path->instruction_count + path->events.count;
    /* An event may have happened at any time between the instructions around it. */
    array_for_each (time, &path->times)
        time->index += events_before(path, time->index + time->is_start);
    struct sites *sites = &timeline->store->sites;
    thread->next_site = path->next_address ? sites_instruction(sites, path->next_address,
                                                               thread->core->exited ? path->last_generation
                                                                                    : GENERATION_CURRENT)
                                           : timeline_site(timeline, 0);
    timeline->step_count += thread->step_count;
    timeline->first_certain_step += path->guessed_count;
    return path_pack(path, 0) && list_pages(thread) && !sites->lacks_memory;
}

static bool add_threads(struct timeline *timeline, struct path *paths, struct error *error)
{
    size_t count;
    const struct dump_thread *threads = dump_threads(timeline->dump, &count);
    for (size_t i = 0; i < count; i++) {
        if (!array_push(&timeline->threads, (struct thread){&threads[i]}))
            return FAIL_NO_MEMORY(error);
        struct thread *thread = &array_last(&timeline->threads);
        if (paths) {
            thread->path = paths[i];
            paths[i] = (struct path){0};
        } else if (!path_decode(timeline->dump, i, &thread->path, error)) {
            return false;
        }
        if (!add_thread(timeline, thread))
            return FAIL_NO_MEMORY(error);
    }
    return true;
}

static bool list_gaps(struct timeline *timeline)
{
    array_for_each (thread, &timeline->threads)
        array_for_each (event, &thread->path.events)
            if (event->kind == PATH_GAP &&
                !array_push(&timeline->gaps,
                            timeline_step_of(timeline, thread, index_of_event(&thread->path, event))))
                return false;
    array_sort(&timeline->gaps, compare_leading_numbers);
    return true;
}

bool timeline_begin(struct timeline *timeline, struct dump *dump, struct work *work, size_t budget,
                    struct error *error)
{
    struct page_store *store = calloc(1, sizeof *store);
    *timeline = (struct timeline){dump, work, store};
    if (!store)
        return FAIL_NO_MEMORY(error);
    store->budget = budget;
    if (!sites_open(&store->sites, dump, error) || !(store->reader = path_reader_create(dump, error)))
        return false;
    timeline->lifter = store->sites.lifter;
    return true;
}

bool timeline_build(struct timeline *timeline, struct dump *dump, struct path *paths, struct work *work,
                    size_t budget, struct error *error)
{
    return timeline_begin(timeline, dump, work, budget, error) && add_threads(timeline, paths, error) &&
           ((timeline_merge(timeline) && list_gaps(timeline)) || FAIL_NO_MEMORY(error));
}

void timeline_free(struct timeline *timeline)
{
    struct page_store *store = timeline->store;
    if (!store)
        return;
    timeline_forget_pages(timeline);
    array_for_each (thread, &timeline->threads) {
        path_free(&thread->path);
        array_free(&thread->pages);
        array_free(&thread->runs);
    }
    array_free(&timeline->threads);
    array_free(&timeline->runs);
    array_free(&timeline->gaps);
    array_free(&store->blocks);
    array_free(&store->decoded);
    array_free(&store->rewrites);
    path_reader_free(store->reader);
    sites_close(&store->sites);
    free(store);
}

const struct run *timeline_run(const struct timeline *timeline, step_id step)
{
    const struct run *runs = timeline->runs.items;
    return &runs[FIRST_WHERE(i, timeline->runs.count - 1, runs[i + 1].piece.first_step > step)];
}

struct step timeline_step(const struct timeline *timeline, step_id step)
{
    const struct run *run = NULL;
    return timeline_next_step(timeline, step, &run);
}

/* A hardware trace has only the low bits of the clock. */
static double seconds_before(const struct dump_summary *dump, uint64_t time)
{
    int64_t ticks = (int64_t)((dump->time - time) << (64 - TSC_PACKET_BITS)) >> (64 - TSC_PACKET_BITS);
    return time == UINT64_MAX || ticks < 0 ? 0 : (double)ticks / (double)dump->ticks_per_second;
}

double timeline_age(const struct timeline *timeline, step_id step)
{
    const struct dump_summary *dump = dump_summary(timeline->dump);
    if (!dump->ticks_per_second || !dump->time || !timeline->runs.count)
        return -1;
    const struct run *run = timeline_run(timeline, step);
    if (!run->piece.begin && run->shown_at == UINT64_MAX)
        return -1;
    double end = seconds_before(dump, run->shown_at),
           begin = run->piece.begin ? seconds_before(dump, run->piece.begin) : end;
    return step == timeline->step_count
               ? 0
               : begin + (end - begin) * (double)(step - run->piece.first_step) / (double)run->count;
}

static const struct run *run_of(const struct timeline *timeline, const struct thread *thread, size_t number)
{
    return &timeline->runs.items[thread->runs.items[number]];
}

step_id timeline_step_of(const struct timeline *timeline, const struct thread *thread, step_index index)
{
    if (index >= thread->step_count)
        return timeline->step_count;
    const struct run *run =
        run_of(timeline, thread,
               FIRST_WHERE(i, thread->runs.count - 1, run_of(timeline, thread, i + 1)->first_index > index));
    return run->piece.first_step + (index - run->first_index);
}

step_index timeline_index_at(const struct timeline *timeline, const struct thread *thread, step_id step)
{
    size_t after = FIRST_WHERE(i, thread->runs.count, run_of(timeline, thread, i)->piece.first_step >= step);
    if (!after)
        return 0;
    const struct run *run = run_of(timeline, thread, after - 1);
    return run->first_index + MIN(step - run->piece.first_step, run->count);
}

uint64_t thread_instructions_from(const struct thread *thread, step_index index)
{
    const struct path *path = &thread->path;
    size_t earlier_events =
        FIRST_WHERE(i, path->events.count, index_of_event(path, &path->events.items[i]) >= index);
    return path->instruction_count - (index - earlier_events);
}

bool thread_is_seen_at(const struct timeline *timeline, const struct thread *thread, step_id step)
{
    if (!thread->step_count)
        return step == timeline->step_count || thread->path.from_thread_start;
    return step >= run_of(timeline, thread, 0)->piece.first_step &&
           !(thread->core->exited && timeline_index_at(timeline, thread, step) == thread->step_count);
}

bool timeline_has_unseen(const struct timeline *timeline, step_id first_step, step_id last_step)
{
    return first_step < timeline->step_count &&
           is_unseen_between(&timeline_run(timeline, first_step)->piece,
                             last_step < timeline->step_count ? &timeline_run(timeline, last_step)->piece
                                                              : NULL);
}
