/* A loop within one line may run billions of times, so a step that has gone round it for a while searches for
 * its way out. */
#include <stdio.h>

#include "base/util.h"
#include "gdbplugin/server/stride.h"

struct function_parts {
    uint64_t addresses[2]; /* one in its body, and one in the part that the compiler split off */
    rv_range ranges[2];
};

static void note_function(void *context, uint64_t start, uint64_t end)
{
    struct function_parts *parts = context;
    for (size_t i = 0; i < COUNT_OF(parts->ranges); i++)
        if (parts->addresses[i] >= start && parts->addresses[i] < end)
            parts->ranges[i] = (rv_range){start, end};
}

static struct function_parts parts_around(rv_history *history, rv_position position, uint64_t pc)
{
    rv_location function = function_at(history, position, pc);
    char twin[1024];
    const char *name = function.function ?: "", *suffix = strstr(name, ".cold");
    snprintf(twin, sizeof twin, "%.*s%s", (int)(suffix ? (size_t)(suffix - name) : strlen(name)), name,
             suffix ? "" : ".cold");
    struct function_parts parts = {{pc, rv_find_symbol_in(history, function.module, twin)}};
    if (function.module)
        rv_each_function(history, function.module, note_function, &parts);
    return parts;
}

/* `holes` is in order. */
static bool add_all_but(range_array *ranges, rv_range whole, const range_array *holes)
{
    array_for_each (hole, holes) {
        if (hole->end <= whole.start || hole->start >= whole.end)
            continue;
        if (hole->start > whole.start && !array_push(ranges, (rv_range){whole.start, hole->start}))
            return false;
        whole.start = hole->end;
    }
    return whole.start >= whole.end || array_push(ranges, whole);
}

void leap_from_loop(struct stride *stride, int tid, rv_direction direction, range_array *loop,
                    const range_array *breakpoints, rv_position *at)
{
    rv_history *history = stride->history;
    struct function_parts parts = parts_around(history, *at, pc_at(history, tid, *at));
    /* Code without an unwind table, as from a JIT compiler, has no known bounds. */
    if (!parts.ranges[0].end)
        parts.ranges[0] = (rv_range){0, UINT64_MAX};
    array_sort(loop, compare_leading_numbers);
    range_array exits = {0};
    rv_position end = direction == RV_FORWARD ? 0 : rv_get_process(history)->start, goal, call;
    if (add_all_but(&exits, parts.ranges[0], loop) && add_all_but(&exits, parts.ranges[1], loop) &&
        array_append(&exits, breakpoints->items, breakpoints->count)) {
        rv_find_frame_edge(history, *at, direction, tid, &end);
        if (!rv_find_execution_between(history, *at, end, tid, exits.items, exits.count, &goal))
            goal = end;
        /* It stays in its own frame, and one step short, so that ordinary steps decide what happens there. */
        if (find_call_from(history, tid, *at, goal, &call))
            goal = call;
        if (step_thread_over(history, tid, direction == RV_FORWARD ? RV_BACKWARD : RV_FORWARD, &goal) &&
            (direction == RV_FORWARD ? goal > *at : goal < *at) &&
            rv_frame_depth(history, goal, tid) == rv_frame_depth(history, *at, tid))
            *at = goal;
    }
    array_free(&exits);
}
