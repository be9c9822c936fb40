/* The calls of one thread, from its path alone.
 *
 * The path is first reduced to its *frame events*, the steps that enter or leave a frame. A walk over those
 * gives the frames. It needs no event that lies wholly within a call, so the few that are left of the pages
 * around a stretch place its frames in the whole path. */
#pragma once

#include "history/timeline.h"
#include "symbols/symbols.h"

#define NO_FRAME UINT32_MAX

struct frame {
    uint64_t return_address; /* or 0 if not known */
    step_index call;         /* that of the call or signal, or NO_INDEX if it is older than the walk */
    step_index end;          /* that of its return, or NO_INDEX */
    uint32_t parent;         /* or NO_FRAME */
    uint32_t generation;     /* of the code that called it */
    int32_t depth;           /* less that of the frame in which the walk ends */
    uint32_t first_change;   /* at which it first runs */
    bool is_signal;
    bool was_jumped_out_of; /* then `end` is the jump that landed in its caller */
    bool is_doubtful;       /* a jump out of frames landed in it, and may have landed in a namesake */
};

struct frames {
    ARRAY(struct frame) frames;
    /* The innermost frame, from each index on. */
    ARRAY(struct frame_change {
        step_index index;
        uint32_t frame;
    })
    changes;
    step_index first; /* from which the events were taken */
    /* The outermost frame at the end, and when it last ran itself. */
    uint32_t last_root;
    step_index last_index_in_root;
};

enum frame_event_kind {
    EVENT_CALL,
    EVENT_SIGNAL,
    EVENT_GAP,
    EVENT_RETURN,
    EVENT_JUMP,        /* indirect, after a switch of stacks */
    EVENT_SYSTEM_JUMP, /* a system call that did not come back, as sigreturn does not */
};

struct frame_event {
    step_index index;
    uint64_t address; /* to return to; or that it went to */
    uint32_t generation;
    uint8_t kind;
    bool follows_switch; /* of stacks, by a few instructions */
};

typedef ARRAY(struct frame_event) frame_event_array;

/* Each is false if memory ran out. This one appends those of the steps from `first` up to `end`. */
bool frame_events_list(const struct timeline *timeline, const struct thread *thread, step_index first,
                       step_index end, frame_event_array *events);
/* The same without most of those that frame_events_reduce would leave out. */
bool frame_events_list_briefly(const struct timeline *timeline, const struct thread *thread, step_index first,
                               step_index end, frame_event_array *events);
/* `end` is the index that the events lead up to. */
bool frames_build(struct frames *frames, const frame_event_array *events, step_index end, struct dump *dump,
                  struct symbols *symbols);
/* Leaves out those that make no difference to what comes before or after them all. */
bool frame_events_reduce(frame_event_array *events, struct dump *dump, struct symbols *symbols);
void frames_free(struct frames *frames);

/* The innermost frame after `index` steps. */
const struct frame *frames_at(const struct frames *frames, step_index index);

/* Or NULL. */
static inline const struct frame *frames_parent(const struct frames *frames, const struct frame *frame)
{
    return frame->parent == NO_FRAME ? NULL : &frames->frames.items[frame->parent];
}

/* The index from which that frame, which has no call, is known to have stood. */
step_index frames_start_of_root(const struct frames *frames, step_index index);
/* The step that leaves that frame and those inside it, or NO_INDEX. */
step_index frames_exit(const struct frames *frames, step_index index);
/* The index at which the last to end, of the frames that stood at `first`, did so before `last`; or NO_INDEX.
 */
step_index frames_outermost_return(const struct frames *frames, step_index first, step_index last);

bool frame_event_leaves_handler(const struct frame_event *event);
