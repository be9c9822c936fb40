/* The frame events of the pages around one, from the survey. A run may have a million pages, so their events
 * are reduced again in twos, fours and so on, and any stretch takes only a few such lists. */
#include "base/util.h"
#include "history/replayed/replayed.h"

static bool list_page(struct history *history, const struct thread *thread, const struct page *page,
                      frame_event_array *events)
{
    static const uint8_t kinds[] = {[REPLAYED_CALL] = EVENT_CALL,
                                    [REPLAYED_RETURN] = EVENT_RETURN,
                                    [REPLAYED_JUMP] = EVENT_JUMP,
                                    [REPLAYED_SYSTEM_JUMP] = EVENT_SYSTEM_JUMP};
    const struct timeline *timeline = &history->timeline;
    const struct survey *survey = history->replayed->survey;
    step_id first = timeline_step_of(timeline, thread, page->first),
            last = timeline_step_of(timeline, thread, page->first + page->count - 1);
    const struct replayed_frame_event *surveyed = survey->frame_events.items;
    for (size_t i = FIRST_WHERE(j, survey->frame_events.count, surveyed[j].step >= first);
         i < survey->frame_events.count && surveyed[i].step <= last; i++) {
        step_id step = surveyed[i].step;
        const struct run *run = timeline_run(timeline, step);
        if (thread == &timeline->threads.items[run->piece.thread] &&
            !array_push(events, (struct frame_event){run->first_index + (step - run->piece.first_step),
                                                     surveyed[i].address, replayed_generation(history, step),
                                                     kinds[surveyed[i].kind], surveyed[i].follows_switch}))
            return false;
    }
    size_t instructions = events->count;
    const struct path *path = &thread->path;
    const struct path_event *signals = path->events.items;
    for (size_t i = FIRST_WHERE(j, path->events.count, index_of_event(path, &signals[j]) >= page->first);
         i < path->events.count && index_of_event(path, &signals[i]) - page->first < page->count; i++)
        if (!array_push(events, (struct frame_event){index_of_event(path, &signals[i]), signals[i].address,
                                                     .kind = EVENT_SIGNAL}))
            return false;
    if (events->count > instructions)
        array_sort(events, compare_leading_numbers);
    return true;
}

/* Appends those of the pages from `number` << `level` on. */
static bool add_node(struct history *history, const struct thread *thread, unsigned level, size_t number,
                     frame_event_array *events)
{
    enum {
        LOWEST_KEPT = 2 /* what lies below is as quickly listed again */
    };
    struct frame_tree *tree = &history->replayed->trees[thread - history->timeline.threads.items];
    if (!array_extend_to(&tree->levels[level], level < LOWEST_KEPT ? 0 : thread->pages.count >> level))
        return false;
    struct frame_node *node = level < LOWEST_KEPT ? NULL : &tree->levels[level].items[number];
    if (node && node->is_made)
        return array_append(events, node->events.items, node->events.count);
    frame_event_array own = {0};
    bool is_added = (level ? add_node(history, thread, level - 1, 2 * number, &own) &&
                                 add_node(history, thread, level - 1, 2 * number + 1, &own)
                           : list_page(history, thread, &thread->pages.items[number], &own)) &&
                    (!node || ((!own.count || frame_events_reduce(&own, history->dump, history->symbols)) &&
                               (node->is_made = array_append(&node->events, own.items, own.count)))) &&
                    array_append(events, own.items, own.count);
    array_free(&own);
    return is_added;
}

bool replayed_frame_events(struct history *history, const struct thread *thread, const struct page *first,
                           const struct page *end, frame_event_array *events)
{
    for (size_t at = first - thread->pages.items, left = end - first; left;) {
        unsigned level = MIN(63 - __builtin_clzll(left), __builtin_ctzll(at | 1U << (FRAME_TREE_LEVELS - 1)));
        if (!add_node(history, thread, level, at >> level, events))
            return false;
        at += (size_t)1 << level;
        left -= (size_t)1 << level;
    }
    return true;
}

void frame_tree_free(struct frame_tree *tree)
{
    for (unsigned level = 0; level < FRAME_TREE_LEVELS; level++) {
        array_for_each (node, &tree->levels[level])
            array_free(&node->events);
        array_free(&tree->levels[level]);
    }
}
