/* The frames of a page, placed in its thread's whole path by the outlines of the others. */
#include "base/util.h"
#include "history/replayed/replayed.h"

/* How far back calls are sought. All threads together have a limit too, since each may be asked. */
static uint64_t usual_reach(const struct history *history)
{
    enum {
        FOR_ALL = 16 << 20,
        MOST = 3 << 20,
        LEAST = 1 << 16
    };
    return history->replayed ? UINT64_MAX : MAX(LEAST, MIN(MOST, FOR_ALL / history->timeline.threads.count));
}

static bool add_outlines(struct history *history, const struct thread *thread, const struct page *first,
                         const struct page *end, frame_event_array *events)
{
    if (first == end)
        return true;
    if (history->replayed)
        return replayed_frame_events(history, thread, first, end, events);
    step_index last = end[-1].first + end[-1].count;
    CLEANUP(task_end) struct task task = task_begin(&history->work, last - first->first);
    for (const struct page *page = first; page < end; page++) {
        if (!page->outline && !task_report(&task, page->first - first->first))
            return false;
        const struct outline *outline =
            history_outline(history, thread, page, (int64_t)(last - 1 - page->first));
        if (!outline || !array_append(events, outline->frame_events.items, outline->frame_events.count))
            return false;
    }
    return true;
}

static bool build(struct history *history, const struct thread *thread, step_index index, uint64_t reach,
                  struct frames *frames)
{
    frame_event_array events = {0};
    const struct page *page = thread->step_count ? thread_page(thread, index) : NULL;
    const struct page *oldest = page ? thread_page(thread, page->first - MIN(page->first, reach)) : NULL;
    bool is_built =
        (!page ||
         (add_outlines(history, thread, oldest, page, &events) &&
          frame_events_list(&history->timeline, thread, page->first, page->first + page->count, &events) &&
          add_outlines(history, thread, page + 1, &array_last(&thread->pages) + 1, &events))) &&
        frames_build(frames, &events, thread->step_count, history->dump, history->symbols);
    array_free(&events);
    frames->first = oldest ? oldest->first : 0;
    return is_built || work_lacks_memory(&history->work);
}

static bool serves(const struct placed_frames *placed, const struct thread *thread, step_index index)
{
    return placed->thread == thread && index >= placed->first && index <= placed->last;
}

const struct frames *history_frames(struct history *history, uint32_t number, step_index index)
{
    static struct frame root = {0, NO_INDEX, NO_INDEX, NO_FRAME};
    static struct frame_change change;
    static const struct frames unknown = {{&root, 1}, {&change, 1}, .last_root = NO_FRAME};
    const struct thread *thread = &history->timeline.threads.items[number];
    struct placed_frames *oldest = NULL;
    for (struct placed_frames *placed = history->frames; placed < history->frames + KEPT_FRAMES; placed++) {
        if (serves(placed, thread, index)) {
            placed->last_use = ++history->uses;
            return &placed->frames;
        }
        if (&placed->frames != history->held_frames && (!oldest || placed->last_use < oldest->last_use))
            oldest = placed;
    }
    struct frames frames = {0};
    if (history->work.has_failed || !build(history, thread, index, usual_reach(history), &frames))
        return &unknown;
    frames_free(&oldest->frames);
    const struct page *page = thread->step_count ? thread_page(thread, index) : &(struct page){0};
    step_index end = page->first + page->count;
    *oldest = (struct placed_frames){thread, page->first, end == thread->step_count ? NO_INDEX : end - 1,
                                     frames, ++history->uses};
    return &oldest->frames;
}

step_index history_find_call(struct history *history, uint32_t number, step_index index)
{
    const struct thread *thread = &history->timeline.threads.items[number];
    step_index call = history_frame(history, number, index).call;
    for (uint64_t reach = usual_reach(history); call == NO_INDEX && reach < index;) {
        CLEANUP(frames_free) struct frames frames = {0};
        if (!build(history, thread, index, reach *= 4, &frames))
            break;
        const struct frame *frame = frames_at(&frames, index);
        call = frame->call;
        /* Any other root began at a gap or a jump, or as a frame of the walk returned. */
        const struct frame *first = frames.frames.items;
        while (first && first != frame)
            first = frames_parent(&frames, first);
        if (!first)
            break;
    }
    return call;
}

void history_forget_frames(struct history *history)
{
    for (struct placed_frames *placed = history->frames; placed < history->frames + KEPT_FRAMES; placed++) {
        placed->thread = NULL;
        if (&placed->frames != history->held_frames)
            frames_free(&placed->frames);
    }
}
