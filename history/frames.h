/* The calls of one thread, from its path alone. */
#pragma once

#include "history/timeline.h"
#include "symbols/symbols.h"

#define NO_INDEX UINT32_MAX

struct frame {
    uint64_t return_address; /* or 0 if not known */
    uint32_t parent;         /* or NO_INDEX */
    uint32_t call;           /* the index of the call or signal, or NO_INDEX if it is older than the path */
    uint32_t end;            /* that of its return, or NO_INDEX */
    bool was_jumped_out_of;  /* then `end` is the jump that landed in its caller */
    bool is_doubtful;        /* a jump out of frames landed in it, and may have landed in a namesake */
};

struct frames {
    ARRAY(struct frame) frames;
    /* The innermost frame, from each index on. */
    ARRAY(struct frame_change { uint32_t index, frame; }) changes;
    uint32_t last_root, last_index_in_root; /* the outermost frame at the end, and when it last ran itself */
};

bool frames_build(struct frames *frames, const struct timeline *timeline, const struct thread *thread,
                  struct symbols *symbols);
void frames_free(struct frames *frames);

/* The innermost frame after `index` steps. */
uint32_t frames_at(const struct frames *frames, uint32_t index);
/* The step that leaves that frame and those inside it, or NO_INDEX. */
uint32_t frames_exit(const struct frames *frames, uint32_t index);
/* The index at which the last to end, of the frames that stood at `first`, did so before `last`; or NO_INDEX.
 */
uint32_t frames_outermost_return(const struct frames *frames, uint32_t first, uint32_t last);
