/* Conflicting accesses that nothing orders. Atomic instructions, system calls that can pass data, and the
 * birth and end of threads order them; a flag that is set with a plain store does not. */
#pragma once

#include "diagnose/query.h"

enum {
    MAX_RACING_THREADS = 64
};

struct race {
    uint64_t address;
    step_id earlier, later; /* steps */
    bool earlier_writes, later_writes, is_exact;
};

/* What a thread knows from `step` on: for each other thread, the steps before which are ordered before it. */
struct knowledge {
    step_id step;
    step_id of[MAX_RACING_THREADS];
};

struct races {
    ARRAY(struct race) list; /* one for each pair of instructions */
    step_id first_step;      /* from which every thread is seen */
    struct map columns;      /* of the threads that run from then on, plus 1 */
    ARRAY(struct knowledge) known[MAX_RACING_THREADS];
    bool has_too_many_threads;
    uint64_t feeding; /* the address of a race that leads to the failure, or 0 */
};

/* False if memory ran out. */
bool races_find(struct query_context *query, step_id first_step, struct races *races);
void races_free(struct races *races);
/* Whether we see all that happened between two steps, and nothing orders them. */
bool races_unordered(const struct races *races, uint32_t thread, step_id earlier, uint32_t other,
                     step_id later);
