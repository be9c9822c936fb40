#include "history/frames.h"

#include "base/util.h"

enum {
    /* longjmp and exceptions jump within this many instructions of setting rsp. */
    STACK_SWITCH_REACH = 5,
    SEARCH_DEPTH = 1 << 12,
};

/* The first index from this one on, before `end`, whose site does not keep its frame; or else `end`. */
static step_index next_change(const struct timeline *timeline, const struct thread *thread, step_index index,
                              step_index end)
{
    while (index < end) {
        const struct page *page = timeline->store->latest;
        if (timeline->store->latest_thread != thread || index - page->first >= page->count)
            page = timeline_page(timeline, thread, index);
        if (!page)
            return index;
        struct site *const *sites = timeline->store->sites.list.items;
        for (step_index last = MIN(end, page->first + page->count); index < last; index++)
            if (!sites[page->sites[index - page->first]]->keeps_frame)
                return index;
    }
    return end;
}

static bool ends_last_call(const frame_event_array *events, const struct frame_event *event)
{
    return event->kind == EVENT_RETURN && events->count && array_last(events).kind == EVENT_CALL &&
           array_last(events).address == event->address;
}

/* If `is_brief`, it leaves out the calls that simply return, which are nearly all. */
static bool list_events(const struct timeline *timeline, const struct thread *thread, step_index first,
                        step_index end, bool is_brief, frame_event_array *events)
{
    step_index switch_until = 0;
    for (step_index index = first; (index = next_change(timeline, thread, index, end)) < end; index++) {
        const struct site *site = thread_site(timeline, thread, index);
        const struct lifted *lifted = site->lifted;
        if (lifted && lifted->flow == CONTROL_NEXT) {
            switch_until = index + STACK_SWITCH_REACH;
            continue;
        }
        struct frame_event event = {index, site->address, site->generation,
                                    .follows_switch = index < switch_until};
        if (!lifted) {
            event.kind = site->event == PATH_GAP ? EVENT_GAP : EVENT_SIGNAL;
            if (event.kind == EVENT_GAP && index > first &&
                site_is_gap(thread_site(timeline, thread, index - 1)))
                events->count--;
        } else if (lifted->flow == CONTROL_CALL) {
            /* A foreign call sets rsp first too, and the jump of its stub is no longjmp. */
            switch_until = 0;
            event.address += lifted->length;
        } else if (lifted->flow == CONTROL_JUMP && !event.follows_switch) {
            continue;
        } else {
            event.kind = lifted->flow == CONTROL_JUMP     ? EVENT_JUMP
                         : lifted->flow == CONTROL_RETURN ? EVENT_RETURN
                                                          : EVENT_SYSTEM_JUMP;
            event.address = thread_address_at(timeline, thread, index + 1);
            event.generation = thread_site(timeline, thread, index + 1)->generation;
            if (event.kind == EVENT_SYSTEM_JUMP && event.address == site->address + lifted->length)
                continue;
        }
        if (is_brief && ends_last_call(events, &event))
            events->count--;
        else if (!array_push(events, event))
            return false;
    }
    return true;
}

bool frame_events_list(const struct timeline *timeline, const struct thread *thread, step_index first,
                       step_index end, frame_event_array *events)
{
    return list_events(timeline, thread, first, end, false, events);
}

bool frame_events_list_briefly(const struct timeline *timeline, const struct thread *thread, step_index first,
                               step_index end, frame_event_array *events)
{
    return list_events(timeline, thread, first, end, true, events);
}

struct walk {
    struct frames *frames;
    struct dump *dump;
    struct symbols *symbols;
    uint32_t current;
};

/* There is room for a frame and a change for each event. */
static uint32_t add_frame(struct walk *walk, struct frame frame)
{
    frame.first_change = walk->frames->changes.count;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference) */
    walk->frames->frames.items[walk->frames->frames.count] = frame;
    return walk->frames->frames.count++;
}

static void enter(struct walk *walk, step_index index, uint32_t frame)
{
    if (walk->current == walk->frames->last_root)
        walk->frames->last_index_in_root = index - !!index;
    walk->current = frame;
    walk->frames->changes.items[walk->frames->changes.count++] = (struct frame_change){index, frame};
}

static uint32_t add_root(struct walk *walk, int32_t depth)
{
    return walk->frames->last_root =
               add_frame(walk, (struct frame){0, NO_INDEX, NO_INDEX, NO_FRAME, .depth = depth});
}

static void leave_by_return(struct walk *walk, const struct frame_event *event)
{
    uint32_t at = walk->current;
    struct frame *frames = walk->frames->frames.items;
    for (unsigned depth = 0; frames[at].call != NO_INDEX && depth < SEARCH_DEPTH;
         at = frames[at].parent, depth++) {
        if (frames[at].return_address == event->address) {
            frames[at].end = event->index;
            enter(walk, event->index + 1, frames[at].parent);
            return;
        }
    }
    /* Otherwise a frame in the walk returned somewhere else, as a smashed one or a coroutine's does. */
    bool was_root = at == walk->current;
    uint32_t root = add_root(walk, frames[walk->current].depth - 1);
    if (was_root) {
        frames[at].return_address = event->address;
        frames[at].end = event->index;
        frames[at].parent = root;
    }
    enter(walk, event->index + 1, root);
}

static uint64_t function_of(struct walk *walk, uint32_t generation, uint64_t address)
{
    struct module_range code = dump_module_of_code(walk->dump, generation, address);
    return symbols_function_in(walk->symbols, code.module, address).function_start;
}

static void leave_by_jump(struct walk *walk, const struct frame_event *event)
{
    uint64_t function = function_of(walk, event->generation, event->address);
    struct frame *frames = walk->frames->frames.items;
    uint32_t at = walk->current;
    for (unsigned depth = 0; function && frames[at].call != NO_INDEX && depth < SEARCH_DEPTH;
         at = frames[at].parent, depth++) {
        if (function_of(walk, frames[at].generation, frames[at].return_address - 1) == function) {
            frames[frames[at].parent].is_doubtful = frames[at].was_jumped_out_of = true;
            frames[at].end = event->index;
            enter(walk, event->index + 1, frames[at].parent);
            return;
        }
    }
    enter(walk, event->index + 1, add_root(walk, frames[walk->current].depth - 1));
}

static void follow(struct walk *walk, const struct frame_event *event)
{
    struct frame *current = &walk->frames->frames.items[walk->current];
    if (event->kind == EVENT_GAP) {
        enter(walk, event->index + 1, add_root(walk, current->depth));
    } else if (event->kind == EVENT_CALL || event->kind == EVENT_SIGNAL) {
        struct frame callee = {event->address,
                               event->index,
                               NO_INDEX,
                               walk->current,
                               event->generation,
                               current->depth + 1,
                               .is_signal = event->kind == EVENT_SIGNAL};
        enter(walk, event->index + 1, add_frame(walk, callee));
    } else if (event->follows_switch && event->kind != EVENT_SYSTEM_JUMP &&
               event->address != current->return_address) {
        leave_by_jump(walk, event);
    } else if (current->is_signal) {
        /* A handler returns to a trampoline, whose system call ends the frame. */
        if (event->kind == EVENT_SYSTEM_JUMP) {
            current->end = !current->return_address || event->address == current->return_address
                               ? event->index
                               : NO_INDEX;
            enter(walk, event->index + 1, current->parent);
        }
    } else if (event->kind == EVENT_RETURN && event->address) {
        leave_by_return(walk, event);
    }
}

bool frames_build(struct frames *frames, const frame_event_array *events, step_index end, struct dump *dump,
                  struct symbols *symbols)
{
    *frames = (struct frames){0};
    if (!array_reserve(&frames->frames, events->count + 1) ||
        !array_reserve(&frames->changes, events->count + 1)) {
        frames_free(frames);
        return false;
    }
    struct walk walk = {frames, dump, symbols};
    enter(&walk, 0, add_root(&walk, 0));
    array_for_each (event, events)
        follow(&walk, event);
    if (walk.current == frames->last_root)
        frames->last_index_in_root = end;
    int32_t last_depth = frames->frames.items[walk.current].depth;
    array_for_each (frame, &frames->frames)
        frame->depth -= last_depth;
    return true;
}

bool frame_events_reduce(frame_event_array *events, struct dump *dump, struct symbols *symbols)
{
    CLEANUP(frames_free) struct frames frames;
    if (!frames_build(&frames, events, 0, dump, symbols))
        return false;
    size_t kept = 0, next = 0;
    array_for_each (frame, &frames.frames) {
        if (frame->call == NO_INDEX || frame->end == NO_INDEX || next == events->count ||
            frame->call < events->items[next].index)
            continue;
        /* The two ends of a jump stay, since it leaves a doubt about its caller. */
        while (events->items[next].index < frame->call + frame->was_jumped_out_of)
            events->items[kept++] = events->items[next++];
        while (next < events->count && events->items[next].index < frame->end + !frame->was_jumped_out_of)
            next++;
    }
    while (next < events->count)
        events->items[kept++] = events->items[next++];
    events->count = kept;
    return true;
}

void frames_free(struct frames *frames)
{
    array_free(&frames->frames);
    array_free(&frames->changes);
}

const struct frame *frames_at(const struct frames *frames, step_index index)
{
    const struct frame_change *changes = frames->changes.items;
    return &frames->frames.items
                [changes[FIRST_WHERE(i, frames->changes.count - 1, changes[i + 1].index > index)].frame];
}

step_index frames_start_of_root(const struct frames *frames, step_index index)
{
    uint32_t own = frames_at(frames, index) - frames->frames.items;
    return own ? frames->changes.items[frames->frames.items[own].first_change].index : frames->first;
}

step_index frames_exit(const struct frames *frames, step_index index)
{
    const struct frame_change *changes = frames->changes.items;
    uint32_t own = frames_at(frames, index) - frames->frames.items;
    /* Frames are numbered as they are made, so those inside have higher numbers. So do new roots. */
    for (size_t at = FIRST_WHERE(i, frames->changes.count, changes[i].index > index);
         at < frames->changes.count; at++)
        if (changes[at].frame < own ||
            (changes[at].frame > own && frames->frames.items[changes[at].frame].call == NO_INDEX))
            return changes[at].index - 1;
    return NO_INDEX;
}

step_index frames_outermost_return(const struct frames *frames, step_index first, step_index last)
{
    enum {
        PATIENCE = 16
    };
    step_index end = NO_INDEX;
    const struct frame *frame = frames_at(frames, first);
    for (unsigned depth = 0; frame->end < last && depth < PATIENCE; depth++) {
        end = frame->end;
        frame = frames_parent(frames, frame);
    }
    return end;
}

bool frame_event_leaves_handler(const struct frame_event *event)
{
    return event->kind == EVENT_SYSTEM_JUMP && event->address;
}
