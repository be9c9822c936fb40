#include "diagnose/explain/wrappers.h"

#include "diagnose/library.h"
#include "diagnose/origin/origin.h"

enum {
    /* In instructions, before its call and after. */
    WRAPPER_LENGTH = 32,
    CALLERS_REACH = 1 << 19,
};

static bool has_address(const struct callee *callee, void *address)
{
    return callee->address == *(uint64_t *)address;
}

static bool finds_other_caller(struct query_context *query, const struct call *call, step_id from, step_id to)
{
    const struct timeline *timeline = query_timeline(query);
    const struct site *site = timeline_step(timeline, call->step).site;
    struct call_search search = {from, to, .wants = has_address,
                                 .context = &(uint64_t){call->callee->address}};
    for (const struct call *other; (other = call_find(query, &search));
         search.from = other->step + (to > from))
        if (timeline_step(timeline, other->step).site != site)
            return true;
    return false;
}

static bool has_other_callers(struct query_context *query, const struct call *call)
{
    const struct timeline *timeline = query_timeline(query);
    return finds_other_caller(query, call, call->step,
                              MAX(timeline->first_step, call->step - MIN(call->step, CALLERS_REACH))) ||
           finds_other_caller(query, call, call->step, MIN(timeline->step_count, call->step + CALLERS_REACH));
}

static uint64_t distance(struct query_context *query, uint32_t thread, step_id from, step_id to)
{
    return query_index(query, thread, to) - query_index(query, thread, from);
}

/* Whether the argument of `call` is one that `caller` was given. */
static bool is_handed_on(struct query_context *query, const struct call *caller, const struct call *call,
                         unsigned argument)
{
    struct query_context outside = *query;
    origin hops = {0};
    query->first_step = caller->step;
    origin_trace(query,
                 register_datum(query, call->thread, call->step, argument_register(argument), UINT64_MAX),
                 &hops);
    query->first_step = outside.first_step;
    query->has_met_start = outside.has_met_start;
    bool is_same = hops.count && array_last(&hops).kind == HOP_OLDER && !array_last(&hops).datum.in_memory;
    array_for_each (hop, &hops)
        is_same &= hop->kind != HOP_CHANGED || hop->is_chosen;
    array_free(&hops);
    return is_same;
}

/* A constructor is no wrapper, though it may be given a size: it does more with the block than hand it back.
 */
static bool is_brief(struct query_context *query, const struct call *caller, const struct call *call)
{
    return !caller->is_signal && distance(query, call->thread, caller->entry, call->step) <= WRAPPER_LENGTH &&
           (!call->has_returned || !caller->has_returned ||
            distance(query, call->thread, call->end, caller->end) <= WRAPPER_LENGTH / 2);
}

const struct call *past_wrappers(struct query_context *query, const struct call *call, unsigned argument)
{
    const struct call *outer = call;
    /* One wrapper may serve only another. */
    for (const struct call *inner = call, *caller;
         (caller = call_parent(query, inner)) && is_brief(query, caller, inner) &&
         is_handed_on(query, caller, call, argument);
         inner = caller)
        outer = has_other_callers(query, caller) ? caller : outer;
    return outer;
}

unsigned size_argument(const struct query_context *query, const struct call *allocation)
{
    const struct library_function *function = library_callee(allocation->callee);
    return function->count && call_argument(query, allocation, function->size).value == 1 ? function->count
                                                                                          : function->size;
}
