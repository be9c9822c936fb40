/* Calls, from the path alone. A call goes through any stub and the lazy binder to the function that it means,
 * and a jump to the start of another function is a tail call.
 *
 * A call is made into a struct when it is first asked for, and stays at that address until calls_trim. */
#pragma once

#include "diagnose/callees.h"

struct call {
    step_id step;  /* of the call, the jump or the signal */
    step_id entry; /* of the function's first instruction */
    step_id end;   /* of its return, or of the jump that left it; or NO_INDEX */
    const struct callee *callee;
    uint32_t thread;
    uint32_t level; /* 1 more than its depth, once that is known */
    bool is_tail, is_signal, has_returned;
};

void calls_free(struct calls *calls);
/* Forgets them all if there are many. */
void calls_trim(struct query_context *query);

/* These are NULL if there is none. */
const struct callee *callee_of_step(struct query_context *query, uint32_t thread, step_index index);
const struct call *call_at(struct query_context *query, step_id step);
/* The innermost call that the thread is in before `step`, unless it is older than its frames reach. */
const struct call *call_around(struct query_context *query, uint32_t thread, step_id step);

static inline const struct call *call_parent(struct query_context *query, const struct call *call)
{
    return call_around(query, call->thread, call->step);
}

/* How many calls, and frames that are left later, lie around it. */
uint32_t call_depth(struct query_context *query, const struct call *call);

/* Where the wanted functions begin, once a search of a replay has needed that. */
struct call_entries {
    address_ranges ranges;
    bool are_listed;
};

struct call_search {
    step_id from, to;            /* it finds the call between these steps that is nearest to `from` */
    const struct thread *thread; /* or NULL */
    callee_test *wants;
    void *context;
    struct call_entries *entries; /* with NULL, every step is looked at */
};

const struct call *call_find(struct query_context *query, const struct call_search *search);
