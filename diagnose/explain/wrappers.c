#include "diagnose/explain/wrappers.h"

#include "diagnose/library.h"
#include "diagnose/origin/origin.h"
#include "diagnose/variables/object.h"

enum {
    /* In instructions, before its call and after. */
    WRAPPER_LENGTH = 32,
    MOST_INLINED = 8,
    CALLERS_REACH = 1 << 19,
};

static bool has_address(const struct callee *callee, void *address)
{
    return callee->address == *(uint64_t *)address;
}

static bool finds_call(struct query_context *query, const struct call *call, bool is_from_same_site,
                       step_id from, step_id to)
{
    const struct timeline *timeline = query_timeline(query);
    const struct site *site = timeline_step(timeline, call->step).site;
    struct call_search search = {from, to, .wants = has_address,
                                 .context = &(uint64_t){call->callee->address}};
    for (const struct call *other; (other = call_find(query, &search));
         search.from = other->step + (to > from))
        if (other->step != call->step &&
            (timeline_step(timeline, other->step).site == site) == is_from_same_site)
            return true;
    return false;
}

/* Another call of the same function. */
static bool has_call_near(struct query_context *query, const struct call *call, bool is_from_same_site)
{
    const struct timeline *timeline = query_timeline(query);
    return finds_call(query, call, is_from_same_site, call->step,
                      MAX(timeline->first_step, call->step - MIN(call->step, CALLERS_REACH))) ||
           finds_call(query, call, is_from_same_site, call->step,
                      MIN(timeline->step_count, call->step + CALLERS_REACH));
}

bool is_repeated(struct query_context *query, const struct call *call)
{
    return has_call_near(query, call, true);
}

static uint64_t distance(struct query_context *query, uint32_t thread, step_id from, step_id to)
{
    return query_index(query, thread, to) - query_index(query, thread, from);
}

/* Whether it is older than the query's first step, or with `may_combine` made of two such values. */
static bool is_unchanged(struct query_context *query, struct datum datum, bool may_combine)
{
    origin hops = {0};
    origin_trace(query, datum, &hops);
    bool is_same = hops.count && array_last(&hops).kind == HOP_OLDER && !array_last(&hops).datum.in_memory;
    if (hops.count && array_last(&hops).kind == HOP_COMPUTED && may_combine) {
        struct sources parts = definition_of(query, &array_last(&hops).datum).sources;
        is_same = parts.count == 2 && is_unchanged(query, parts.items[0].datum, false) &&
                  is_unchanged(query, parts.items[1].datum, false);
    }
    array_for_each (hop, &hops)
        is_same &= hop->kind != HOP_CHANGED || hop->is_chosen ||
                   (hop < &array_last(&hops) && hop->datum.value.value == hop[1].datum.value.value);
    array_free(&hops);
    return is_same;
}

/* Whether the argument of `call` is one that `caller` was given, or a count and a size that it was. */
static bool is_handed_on(struct query_context *query, const struct call *caller, const struct call *call,
                         unsigned argument)
{
    struct query_context outside = *query;
    query->first_step = caller->step;
    bool is_same = is_unchanged(
        query, register_datum(query, call->thread, call->step, argument_register(argument), UINT64_MAX),
        library_callee(call->callee)->size == argument);
    query->first_step = outside.first_step;
    query->has_met_start = outside.has_met_start;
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
        outer = has_call_near(query, caller, false) ? caller : outer;
    return outer;
}

/* Whether code lies in the frame's function, or in what is inlined there. */
static bool is_within(struct query_context *query, const struct source_frame *frame, uint64_t address)
{
    const struct scope *scope = symbols_scope(query->history->symbols, frame->location.module, address);
    while (scope && scope != function_scope(frame))
        scope = scope->parent;
    return scope;
}

static bool uses_memory(const struct lifted *lifted, bool may_load)
{
    for_each_uop (uop, lifted)
        if (uop_stores(uop) || (!may_load && uop_loads(uop)))
            return true;
    return false;
}

/* Whether an inlined function calls no other, stores nothing, and loads nothing after the call. */
static bool does_no_more(struct query_context *query, const struct source_frame *frame,
                         const struct call *call)
{
    step_index at = query_index(query, call->thread, call->step);
    const struct site *own = query_site(query, call->thread, at);
    step_index first = query_index(query, call->thread, query_timeline(query)->first_step);
    for (step_index index = at; index > first && at - index < WRAPPER_LENGTH; index--) {
        const struct site *site = query_site(query, call->thread, index - 1);
        if (!site->lifted || site->lifted->flow == CONTROL_RETURN) {
            uint64_t caller = query_site(query, call->thread, index)->address - 1;
            if (is_within(query, frame, caller) && caller - own->address >= own->lifted->length)
                return false;
            break;
        }
        if (is_within(query, frame, site->address) && uses_memory(site->lifted, true))
            return false;
    }
    step_index back = call->has_returned ? query_index(query, call->thread, call->end) + 1 : 0;
    step_index end = back ? MIN(back + WRAPPER_LENGTH / 2, query_thread(query, call->thread)->step_count) : 0;
    for (step_index index = back; index < end; index++) {
        const struct site *site = query_site(query, call->thread, index);
        if (!site->lifted || site->address == own->address)
            break;
        if (is_within(query, frame, site->address) && uses_memory(site->lifted, false))
            return false;
    }
    return true;
}

/* Many wrappers ask for one byte in place of none. An only parameter may have been optimised away. */
static bool has_parameter(struct query_context *query, const struct source_frame *frames, size_t index,
                          uint64_t value)
{
    struct frame_registers registers = frame_registers_of(query, frames, index);
    const struct variable *variable;
    for (size_t i = 0; (variable = frame_variable(&frames[index], i)) && variable->is_parameter; i++) {
        struct object object = object_of_variable(query, &registers, variable);
        struct partial_value given = object_value(query, &object);
        if (partial_is_whole(given) ? (given.value ?: 1) == (value ?: 1)
                                    : !i && !frame_variable(&frames[index], 1))
            return true;
    }
    return false;
}

unsigned inlined_wrappers(struct query_context *query, const struct call *call, uint64_t value)
{
    struct source_frame frames[MOST_INLINED], before[MOST_INLINED];
    size_t count = call->is_signal ? 0 : source_stack(query, call->thread, call->step, frames, MOST_INLINED);
    if (!count || !frames->is_inlined || call->step <= query_timeline(query)->first_step)
        return 0;
    /* A parameter's location may end where the call begins. */
    size_t before_count = source_stack(query, call->thread, call->step - 1, before, MOST_INLINED);
    unsigned wrappers = 0;
    for (size_t i = 0; i < count && frames[i].is_inlined; i++) {
        const struct scope *scope = function_scope(&frames[i]);
        if (!does_no_more(query, &frames[i], call))
            break;
        if (has_parameter(query, frames, i, value) ||
            (i < before_count && function_scope(&before[i]) == scope &&
             has_parameter(query, before, i, value)))
            wrappers = i + 1;
    }
    return wrappers;
}

unsigned size_argument(const struct query_context *query, const struct call *allocation)
{
    const struct library_function *function = library_callee(allocation->callee);
    return function->count && call_argument(query, allocation, function->size).value == 1 ? function->count
                                                                                          : function->size;
}
