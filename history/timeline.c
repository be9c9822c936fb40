#include "history/timeline.h"

#include "base/util.h"

struct step timeline_step(const struct timeline *timeline, uint32_t step)
{
    const struct run *runs = timeline->runs.items;
    const struct run *run =
        &runs[FIRST_WHERE(i, timeline->runs.count - 1, runs[i + 1].piece.first_step > step)];
    uint32_t index = run->first_index + (step - run->piece.first_step);
    const struct thread *thread = &timeline->threads.items[run->piece.thread];
    return (struct step){run->piece.thread, index, &timeline->sites.items[thread->sites.items[index]], run};
}

static const struct run *run_of(const struct timeline *timeline, const struct thread *thread, size_t number)
{
    return &timeline->runs.items[thread->runs.items[number]];
}

uint32_t timeline_step_of(const struct timeline *timeline, const struct thread *thread, uint32_t index)
{
    if (index >= thread->sites.count)
        return timeline->step_count;
    const struct run *run =
        run_of(timeline, thread,
               FIRST_WHERE(i, thread->runs.count - 1, run_of(timeline, thread, i + 1)->first_index > index));
    return run->piece.first_step + (index - run->first_index);
}

uint32_t timeline_index_at(const struct timeline *timeline, const struct thread *thread, uint32_t step)
{
    size_t after = FIRST_WHERE(i, thread->runs.count, run_of(timeline, thread, i)->piece.first_step >= step);
    if (!after)
        return 0;
    const struct run *run = run_of(timeline, thread, after - 1);
    return run->first_index + MIN(step - run->piece.first_step, run->count);
}

bool thread_is_seen_at(const struct timeline *timeline, const struct thread *thread, uint32_t step)
{
    if (!thread->sites.count)
        return step == timeline->step_count || thread->path.from_thread_start;
    return step >= run_of(timeline, thread, 0)->piece.first_step &&
           !(thread->core->exited && timeline_index_at(timeline, thread, step) == thread->sites.count);
}

bool timeline_has_unseen(const struct timeline *timeline, uint32_t first_step, uint32_t last_step)
{
    return first_step < timeline->step_count &&
           is_unseen_between(&timeline_step(timeline, first_step).run->piece,
                             last_step < timeline->step_count ? &timeline_step(timeline, last_step).run->piece
                                                              : NULL);
}

static bool find_in_run(const struct timeline *timeline, const struct run *run,
                        const struct step_search *search, uint32_t *found)
{
    const struct thread *thread = &timeline->threads.items[run->piece.thread];
    if (search->thread && search->thread != thread)
        return false;
    uint32_t base = run->piece.first_step;
    uint32_t low =
        MAX(base, search->forward ? MAX(search->from, timeline->first_step) : timeline->first_step);
    uint32_t high = search->forward ? base + run->count : MIN(base + run->count, search->from);
    const uint32_t *sites = thread->sites.items + run->first_index;
    for (uint32_t i = 0; low + i < high; i++) {
        *found = search->forward ? low + i : high - 1 - i;
        if (!search->wanted_sites || search->wanted_sites[sites[*found - base]])
            return true;
    }
    return false;
}

bool timeline_find(const struct timeline *timeline, const struct step_search *search, uint32_t *found)
{
    if (!timeline->step_count)
        return false;
    size_t start =
        timeline_step(timeline, MIN(search->from, timeline->step_count - 1)).run - timeline->runs.items;
    for (size_t i = start; i < timeline->runs.count; i += search->forward ? 1 : -1)
        if (find_in_run(timeline, &timeline->runs.items[i], search, found))
            return true;
    return false;
}

void timeline_free(struct timeline *timeline)
{
    array_for_each (thread, &timeline->threads) {
        path_free(&thread->path);
        array_free(&thread->sites);
        array_free(&thread->runs);
    }
    array_free(&timeline->threads);
    array_free(&timeline->sites);
    array_free(&timeline->runs);
    lifter_free(timeline->lifter);
}
