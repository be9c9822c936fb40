/* Conflicting accesses that nothing orders. Atomic accesses, system calls that can pass data, and the birth
 * and end of threads order them; a flag that is set with a plain store does not. */
#pragma once

#include "diagnose/explain/ordering.h"
#include "diagnose/query.h"

struct race {
    uint64_t address;
    step_id earlier, later; /* steps */
    bool earlier_writes, later_writes, is_exact;
};

struct races {
    ARRAY(struct race) list; /* one for each pair of instructions */
    struct ordering ordering;
    struct map columns; /* of the threads that were seen, plus 1 */
    bool has_too_many_threads;
    bool is_of_replay; /* and then, whether older ones could have races: */
    bool leaves_out_steps;
    uint64_t feeding; /* the address of a race that leads to the failure, or 0 */
};

/* In a ring from `first_step` on, and in a replay as far back as the query wants. `races` is zeroed, or from
 * an earlier call. False if memory ran out. */
bool races_find(struct query_context *query, step_id first_step, struct races *races);
void races_free(struct races *races);
/* Whether we see all that happened between two steps, and nothing orders them. */
bool races_unordered(const struct races *races, uint32_t thread, step_id earlier, uint32_t other,
                     step_id later);
