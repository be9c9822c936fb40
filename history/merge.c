/* Cutting each thread at its timestamps, and putting the pieces in one order that the timestamps allow. */
#include "base/util.h"
#include "history/timeline.h"

static int by_index(const void *left, const void *right)
{
    const struct path_time *a = left, *b = right;
    return a->index != b->index ? (a->index > b->index) - (a->index < b->index) : a->is_start - b->is_start;
}

/* When the steps before `index` had ended. */
static uint64_t end_time(const struct path *path, step_index index)
{
    for (size_t i = FIRST_WHERE(j, path->times.count, path->times.items[j].index >= index);
         i < path->times.count; i++)
        if (!path->times.items[i].is_start)
            return path->times.items[i].time;
    return UINT64_MAX;
}

static step_index next_fence(const struct timeline *timeline, const struct thread *thread, step_index index)
{
    for (; index < thread->step_count; index++) {
        const struct site *site = thread_site(timeline, thread, index);
        if (site->lifted ? site->lifted->is_fence : site->event != PATH_GAP)
            break;
    }
    return index;
}

static bool cut_thread(struct timeline *timeline, uint32_t number)
{
    struct thread *thread = &timeline->threads.items[number];
    struct path *path = &thread->path;
    array_sort(&path->times, by_index);
    const struct lifted *unfinished = thread->next_site->lifted;
    uint64_t begin = 0, shown_at = 0;
    step_index fence = 0;
    for (size_t first = 0, next_time = 0, end; first < thread->step_count; first = end) {
        for (; next_time < path->times.count && path->times.items[next_time].index <= first; next_time++)
            if (path->times.items[next_time].is_start)
                begin = MAX(begin, path->times.items[next_time].time);
        end = next_time < path->times.count ? MIN(path->times.items[next_time].index, thread->step_count)
                                            : thread->step_count;
        shown_at = MAX(shown_at, MAX(begin, end_time(path, end)));
        uint64_t visible = shown_at;
        if (!path->times_are_fences && timeline->threads.count > 1) {
            fence = next_fence(timeline, thread, MAX(fence, end - 1));
            visible = MAX(visible, end_time(path, fence + 1));
        }
        /* The part of a `rep` instruction that has run joins the last step. */
        if (end == thread->step_count && unfinished && unfinished->is_repeated)
            visible = UINT64_MAX;
        if (!array_push(&timeline->runs,
                        (struct run){{0, number, begin, visible}, first, end - first, shown_at}))
            return false;
    }
    return true;
}

/* By when they ended, so that a blocked system call shows its result no sooner than it had it. Thread 0 comes
 * last among equals, since the dump is about it. */
static int by_time(const void *left, const void *right)
{
    const struct run *a = left, *b = right;
    return compare_leading_numbers(&a->shown_at, &b->shown_at)
               ?: a->piece.thread != b->piece.thread
                  ? (int)b->piece.thread - (int)a->piece.thread
                  : (a->first_index > b->first_index) - (a->first_index < b->first_index);
}

/* Until when the thread may have run unseen, or 0. */
static uint64_t unseen_until(const struct timeline *timeline, const struct thread *thread)
{
    if (thread->path.from_thread_start)
        return 0;
    /* Stores from before its trace were visible when the first ones in it were. */
    return thread->runs.count && !thread->path.times_are_fences
               ? timeline->runs.items[thread->runs.items[0]].piece.end
               : end_time(&thread->path, 0);
}

/* A time in which a thread may have run unseen. */
struct unseen {
    uint64_t until, since;
};

static bool mark_quiet_times(struct timeline *timeline)
{
    size_t count = timeline->threads.count + 1;
    AUTO_FREE struct unseen *unseen = calloc(count, sizeof *unseen);
    if (!unseen)
        return false;
    unseen[0].until = dump_summary(timeline->dump)->unlisted_threads_until;
    for (size_t i = 1; i < count; i++) {
        const struct thread *thread = &timeline->threads.items[i - 1];
        uint64_t until = unseen_until(timeline, thread);
        /* A hardware trace has only the low bits of the clock. */
        unseen[i] = (struct unseen){until, thread->core->start_time < until ? thread->core->start_time : 0};
    }
    qsort(unseen, count, sizeof *unseen, compare_leading_numbers);
    for (size_t i = count; --i;)
        unseen[i - 1].since = MIN(unseen[i - 1].since, unseen[i].since);
    array_for_each (run, &timeline->runs)
        run->piece.quiet_until = unseen[FIRST_WHERE(i, count - 1, unseen[i].until > run->piece.begin)].since;
    return true;
}

/* The two greatest of a value for each thread, so that any thread can ask for the greatest of the others. */
struct leaders {
    uint64_t best, second;
    uint32_t thread;
};

static void enter(struct leaders *leaders, uint32_t thread, uint64_t value)
{
    if (thread == leaders->thread)
        leaders->best = MAX(leaders->best, value);
    else if (value > leaders->best)
        *leaders = (struct leaders){value, leaders->best, thread};
    else
        leaders->second = MAX(leaders->second, value);
}

static uint64_t best_of_others(const struct leaders *leaders, uint32_t thread)
{
    return thread == leaders->thread ? leaders->second : leaders->best;
}

static void mark_doubts(struct timeline *timeline)
{
    struct leaders unseen = {0}, latest_end = {0}, earliest_begin = {0};
    enter(&unseen, UINT32_MAX, dump_summary(timeline->dump)->unlisted_threads_until);
    for (size_t i = 0; i < timeline->threads.count; i++)
        enter(&unseen, i, unseen_until(timeline, &timeline->threads.items[i]));
    array_for_each (run, &timeline->runs) {
        run->piece.disturbed = run->piece.begin < best_of_others(&unseen, run->piece.thread);
        uint64_t end = best_of_others(&latest_end, run->piece.thread);
        run->overlaps = end && end >= run->piece.begin;
        enter(&latest_end, run->piece.thread, run->piece.end);
    }
    for (size_t i = timeline->runs.count; i--;) {
        struct run *run = &timeline->runs.items[i];
        uint64_t inverse = best_of_others(&earliest_begin, run->piece.thread);
        run->overlaps |= inverse && ~inverse <= run->piece.end;
        enter(&earliest_begin, run->piece.thread, ~run->piece.begin);
    }
}

bool timeline_merge(struct timeline *timeline)
{
    for (size_t i = 0; i < timeline->threads.count; i++)
        if (!cut_thread(timeline, i))
            return false;
    array_sort(&timeline->runs, by_time);
    step_id step = 0;
    array_for_each (run, &timeline->runs) {
        run->piece.first_step = step;
        step += run->count;
        if (!array_push(&timeline->threads.items[run->piece.thread].runs, run - timeline->runs.items))
            return false;
    }
    mark_doubts(timeline);
    return mark_quiet_times(timeline);
}
