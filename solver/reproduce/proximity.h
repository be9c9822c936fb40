/* How far a state is from a failure, judged by the code alone.
 *
 * The failure's call stack is a row of goals, one for each frame. A branch after which a goal cannot be
 * reached is a critical edge. Where such a branch tests a global variable, each store to that is an
 * intermediate goal. */
#pragma once

#include "solver/executor/state.h"
#include "symbols/symbols.h"

enum {
    MOST_INTERMEDIATE_GOALS = 7,
    OUT_OF_REACH = 1 << 28,
};

struct goal {
    uint64_t address;
    bool is_return_address; /* then the goal is the call before it */
    bool looks_into_calls;
    struct map distances; /* in instructions, plus 1 */
};

struct proximity {
    struct state *state; /* any, for its code */
    struct symbols *symbols;
    ARRAY(struct goal) frames; /* the outermost first */
    struct goal intermediate[MOST_INTERMEDIATE_GOALS];
    size_t intermediate_count;
    struct map tested; /* the global variables whose stores were looked for */
};

void proximity_free(struct proximity *proximity);

/* How many of the frames' calls are on the current thread's stack, in order. */
size_t frames_entered(const struct proximity *proximity, const struct state *state);
/* These may find more intermediate goals. */
uint32_t distance_to_failure(struct proximity *proximity, struct state *state);
/* From any of the current thread's frames in the program. */
uint32_t distance_to_goal(struct proximity *proximity, struct state *state, struct goal *goal);
uint32_t distance_from(struct proximity *proximity, struct goal *goal, uint64_t address);
