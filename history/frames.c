#include "history/frames.h"

#include "base/util.h"

enum {
    /* longjmp and exceptions jump within this many instructions of setting rsp. */
    STACK_SWITCH_REACH = 5,
    SEARCH_DEPTH = 1 << 12,
};

struct walk {
    struct frames *frames;
    struct symbols *symbols;
    const struct timeline *timeline;
    const struct thread *thread;
    uint32_t current;
    bool failed;
};

static uint32_t add_frame(struct walk *walk, struct frame frame)
{
    walk->failed |= !array_push(&walk->frames->frames, frame);
    return walk->frames->frames.count - 1;
}

static void enter(struct walk *walk, uint32_t index, uint32_t frame)
{
    if (walk->current == walk->frames->last_root)
        walk->frames->last_index_in_root = index - !!index;
    walk->current = frame;
    walk->failed |= !array_push(&walk->frames->changes, (struct frame_change){index, frame});
}

static uint32_t add_root(struct walk *walk)
{
    return walk->frames->last_root = add_frame(walk, (struct frame){0, NO_INDEX, NO_INDEX, NO_INDEX});
}

static void leave_by_return(struct walk *walk, uint32_t index, uint64_t target)
{
    uint32_t at = walk->current;
    struct frame *frames = walk->frames->frames.items;
    for (unsigned depth = 0; frames[at].call != NO_INDEX && depth < SEARCH_DEPTH;
         at = frames[at].parent, depth++) {
        if (frames[at].return_address == target) {
            frames[at].end = index;
            enter(walk, index + 1, frames[at].parent);
            return;
        }
    }
    /* Otherwise a frame in the window returned somewhere else, as a smashed one or a coroutine's does. */
    bool was_root = at == walk->current;
    uint32_t root = add_root(walk);
    if (was_root)
        walk->frames->frames.items[at] = (struct frame){target, root, NO_INDEX, index};
    enter(walk, index + 1, root);
}

static uint64_t function_of(struct walk *walk, uint32_t index, uint64_t address)
{
    const struct thread *thread = walk->thread;
    uint32_t site = index < thread->sites.count ? thread->sites.items[index] : thread->next_site;
    struct module_range code =
        dump_module_of_code(walk->timeline->dump, walk->timeline->sites.items[site].generation, address);
    return symbols_function_in(walk->symbols, code.module, address).function_start;
}

static void leave_by_jump(struct walk *walk, uint32_t index, uint64_t target)
{
    uint64_t function = function_of(walk, index + 1, target);
    struct frame *frames = walk->frames->frames.items;
    uint32_t at = walk->current;
    for (unsigned depth = 0; function && frames[at].call != NO_INDEX && depth < SEARCH_DEPTH;
         at = frames[at].parent, depth++) {
        if (function_of(walk, frames[at].call, frames[at].return_address - 1) == function) {
            frames[frames[at].parent].is_doubtful = frames[at].was_jumped_out_of = true;
            frames[at].end = index;
            enter(walk, index + 1, frames[at].parent);
            return;
        }
    }
    enter(walk, index + 1, add_root(walk));
}

/* A frame's own code restores rsp from rbp, and the lazy binder from rbx. */
static bool switches_stack(const struct lifted *lifted)
{
    const uint16_t own = 1 << R_RSP | 1 << R_RBP | 1 << R_RBX;
    return lifted->writes == 1 << R_RSP && lifted->flow == CONTROL_NEXT && !(lifted->reads & own);
}

static void follow_event(struct walk *walk, uint32_t index, const struct site *site)
{
    enter(walk, index + 1,
          site->event == PATH_GAP
              ? add_root(walk)
              : add_frame(walk, (struct frame){site->address, walk->current, index, NO_INDEX}));
}

static bool is_signal_frame(const struct timeline *timeline, const struct thread *thread,
                            const struct frame *frame)
{
    return frame->call != NO_INDEX && !timeline->sites.items[thread->sites.items[frame->call]].lifted;
}

bool frames_build(struct frames *frames, const struct timeline *timeline, const struct thread *thread,
                  struct symbols *symbols)
{
    *frames = (struct frames){0};
    struct walk walk = {frames, symbols, timeline, thread};
    enter(&walk, 0, add_root(&walk));
    uint32_t switch_until = 0;
    for (uint32_t index = 0; index < thread->sites.count && !walk.failed; index++) {
        const struct site *site = &timeline->sites.items[thread->sites.items[index]];
        const struct lifted *lifted = site->lifted;
        if (lifted && (lifted->flow == CONTROL_NEXT || lifted->flow == CONTROL_BRANCH)) {
            switch_until = switches_stack(lifted) ? index + STACK_SWITCH_REACH : switch_until;
            continue;
        }
        uint64_t next = thread_address_at(timeline, thread, index + 1);
        struct frame *current = &frames->frames.items[walk.current];
        if (!lifted) {
            follow_event(&walk, index, site);
        } else if (lifted->flow == CONTROL_CALL) {
            /* A foreign call sets rsp first too, and the jump of its stub is no longjmp. */
            switch_until = 0;
            struct frame callee = {site->address + lifted->length, walk.current, index, NO_INDEX};
            enter(&walk, index + 1, add_frame(&walk, callee));
        } else if (index < switch_until && !lifted->target && lifted->flow != CONTROL_SYSTEM_CALL &&
                   next != current->return_address) {
            leave_by_jump(&walk, index, next);
        } else if (is_signal_frame(timeline, thread, current)) {
            /* A handler returns to a trampoline, whose system call ends the frame. */
            if (lifted->flow == CONTROL_SYSTEM_CALL && next != site->address + lifted->length) {
                current->end = !current->return_address || next == current->return_address ? index : NO_INDEX;
                enter(&walk, index + 1, current->parent);
            }
        } else if (lifted->flow == CONTROL_RETURN && next) {
            leave_by_return(&walk, index, next);
        }
    }
    if (walk.current == frames->last_root)
        frames->last_index_in_root = thread->sites.count;
    return !walk.failed;
}

void frames_free(struct frames *frames)
{
    array_free(&frames->frames);
    array_free(&frames->changes);
}

uint32_t frames_at(const struct frames *frames, uint32_t index)
{
    const struct frame_change *changes = frames->changes.items;
    return changes[FIRST_WHERE(i, frames->changes.count - 1, changes[i + 1].index > index)].frame;
}

uint32_t frames_exit(const struct frames *frames, uint32_t index)
{
    const struct frame_change *changes = frames->changes.items;
    uint32_t own = frames_at(frames, index);
    /* Frames are numbered as they are made, so those inside have higher numbers. So do new roots. */
    for (size_t at = FIRST_WHERE(i, frames->changes.count, changes[i].index > index);
         at < frames->changes.count; at++)
        if (changes[at].frame < own ||
            (changes[at].frame > own && frames->frames.items[changes[at].frame].call == NO_INDEX))
            return changes[at].index - 1;
    return NO_INDEX;
}

uint32_t frames_outermost_return(const struct frames *frames, uint32_t first, uint32_t last)
{
    enum {
        PATIENCE = 16
    };
    uint32_t end = NO_INDEX;
    const struct frame *frame = &frames->frames.items[frames_at(frames, first)];
    for (unsigned depth = 0; frame->end < last && depth < PATIENCE; depth++) {
        end = frame->end;
        frame = &frames->frames.items[frame->parent];
    }
    return end;
}
