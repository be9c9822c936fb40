/* Registers across a cut: the state of each thread there, and what the calls that are open there preserve.
 * Backwards, those calls are all that gives rsp before a longjmp or an alloca. */
#include "base/util.h"
#include "history/segment.h"

enum {
    DEEPEST = 256, /* of the calls that are open at a cut */
};

/* Some steps of a thread that an analysis plays, and the cut at one of their ends. */
struct edge {
    struct analysis *analysis;
    uint32_t thread;
    step_index first, end;
    bool is_first;
};

/* A call that is open at the cut, and ends or begins among those steps. */
struct open_call {
    const struct frames *frames;
    const struct frame *frame;
    unsigned depth;
    uint32_t inner_step; /* local: after its return, or before its call */
    step_id outer_step;  /* the call or return beyond the cut */
};

static step_id step_of(const struct edge *edge, step_index index)
{
    const struct timeline *timeline = &edge->analysis->history->timeline;
    return timeline_step_of(timeline, &timeline->threads.items[edge->thread], index);
}

/* From the innermost outwards. `call` starts as zeros. Logged values make them needless. */
static bool next_open_call(const struct edge *edge, struct open_call *call)
{
    struct history *history = edge->analysis->history;
    step_index cut = edge->is_first ? edge->first : edge->end;
    if (segments_have_values(history) || call->depth++ == DEEPEST)
        return false;
    call->frames = call->frames ?: history_frames(history, edge->thread, cut);
    const struct frame *frame = call->frame =
        call->frame ? frames_parent(call->frames, call->frame) : frames_at(call->frames, cut);
    if (!frame || frame->call == NO_INDEX || frame->end == NO_INDEX ||
        (edge->is_first ? frame->end >= edge->end : frame->call < edge->first))
        return false;
    call->inner_step =
        local_step_of(edge->analysis, edge->thread, edge->is_first ? frame->end : frame->call) +
        edge->is_first;
    call->outer_step = step_of(edge, edge->is_first ? frame->call : frame->end);
    return true;
}

static bool note(struct summary *summary, const struct edge *edge, step_index call, unsigned reg,
                 uint32_t step)
{
    struct partial_value value = machine_read(edge->analysis->threads[edge->thread].machine, reg, step);
    return !value.known ||
           array_push(&summary->registers, (struct carried_register){call, edge->thread, reg, value});
}

static bool note_edge(struct summary *summary, const struct edge *edge, uint32_t cut)
{
    for (unsigned reg = 0; reg < R_ALL_COUNT; reg++)
        if (reg != R_RIP && !note(summary, edge, NO_INDEX, reg, cut))
            return false;
    for (struct open_call call = {0}; next_open_call(edge, &call);)
        for (unsigned left = preserved_by(call.frame); left; left &= left - 1)
            if (!note(summary, edge, call.frame->call, __builtin_ctz(left), call.inner_step))
                return false;
    return true;
}

bool summarise_registers(struct summary *summary, struct analysis *analysis, step_id first, step_id end,
                         bool at_first)
{
    const struct timeline *timeline = &analysis->history->timeline;
    for (uint32_t number = 0; number < timeline->threads.count; number++) {
        const struct thread *thread = &timeline->threads.items[number];
        struct edge edge = {analysis, number, timeline_index_at(timeline, thread, first),
                            timeline_index_at(timeline, thread, end), at_first};
        if (edge.first < edge.end && !note_edge(summary, &edge, local_step(analysis, at_first ? first : end)))
            return false;
    }
    return true;
}

static bool presume_registers(const struct edge *edge, const struct summary *summary, step_index call,
                              uint32_t step)
{
    struct analysis *analysis = edge->analysis;
    array_for_each (carried, &summary->registers) {
        if (carried->thread != edge->thread || carried->call != call || carried->reg >= R_GENERAL_COUNT)
            continue;
        node_id own = machine_node(analysis->threads[edge->thread].machine, carried->reg, step);
        node_id other = graph_unknown(analysis->graph, 64);
        /* Part of an address meets no test, so a wrong one would spread from cut to cut. */
        uint64_t known = carried->value.known == UINT64_MAX ? UINT64_MAX : carried->value.exact;
        graph_assert(analysis->graph, other, (struct bits){carried->value.value & known, known});
        if (!presume(analysis, (struct presumption){own, other, step, step, CONVENTION_CARRIED | carried->reg,
                                                    carried->value.assumption}))
            return false;
    }
    return true;
}

static struct bits exact_bits(const struct carried_register *carried)
{
    return (struct bits){carried->value.value & carried->value.exact, carried->value.exact};
}

bool carry_registers(struct analysis *analysis, uint32_t number)
{
    const struct history *history = analysis->history;
    const struct thread *thread = &history->timeline.threads.items[number];
    const struct played_thread *played = &analysis->threads[number];
    struct edge edge = {analysis, number, played->first,
                        timeline_index_at(&history->timeline, thread, analysis->end)};
    if (!analysis->segment->is_chained || edge.end == thread->step_count)
        return true;
    const struct summary *next = segment_at(history, step_of(&edge, edge.end))->summary;
    array_for_each (carried, &next->registers)
        if (carried->thread == number && carried->call == NO_INDEX)
            machine_observe_bits(played->machine, carried->reg, exact_bits(carried));
    for (struct open_call call = {0}; edge.first < edge.end && next_open_call(&edge, &call);)
        if (!presume_registers(&edge, segment_at(history, call.outer_step)->summary, call.frame->call,
                               call.inner_step))
            return false;
    return presume_registers(&edge, next, NO_INDEX, local_step(analysis, analysis->end));
}

/* That which covers an older step, or else the oldest that the analysis may hear from. */
static const struct summary *outcome_at(const struct analysis *analysis, step_id step)
{
    const struct segment *older = analysis->segment + 1;
    return older[FIRST_WHERE(i, analysis->segment->horizon - older, older[i].lead_in <= step)].outcome;
}

bool inherit_registers(struct analysis *analysis, uint32_t number)
{
    const struct played_thread *played = &analysis->threads[number];
    struct edge edge = {analysis, number, played->first, played->end, true};
    if (!segment_inherits(analysis->segment) || !edge.first)
        return true;
    for (struct open_call call = {0}; next_open_call(&edge, &call);)
        if (!presume_registers(&edge, outcome_at(analysis, call.outer_step), call.frame->call,
                               call.inner_step))
            return false;
    const struct summary *previous = outcome_at(analysis, step_of(&edge, edge.first - 1));
    uint32_t start = local_step_of(analysis, number, edge.first);
    array_for_each (carried, &previous->registers)
        if (carried->call == NO_INDEX && carried->reg < R_GENERAL_COUNT &&
            outcomes_may_be_exact(analysis->history))
            graph_assert(analysis->graph, machine_node(played->machine, carried->reg, start),
                         exact_bits(carried));
    return presume_registers(&edge, previous, NO_INDEX, start);
}
