#include "gdbplugin/server/stride.h"

#include <elf.h>

#include "base/util.h"

static void find_loader(struct stride *stride)
{
    rv_history *history = stride->history;
    const rv_process *process = rv_get_process(history);
    Elf64_auxv_t entry;
    for (size_t at = 0; at + sizeof entry <= process->auxv_size; at += sizeof entry) {
        memcpy(&entry, process->auxv + at, sizeof entry);
        const rv_module *module;
        for (size_t i = 0; entry.a_type == AT_BASE && (module = rv_get_module(history, i)); i++)
            if (module->start == entry.a_un.a_val)
                stride->loader = module;
    }
}

void stride_open(struct stride *stride, rv_history *history)
{
    *stride = (struct stride){history};
    find_loader(stride);
}

static void note_frame(struct stride *stride)
{
    stride->first_frame = rv_frame_depth(stride->history, stride->origin, stride->tid);
    map_clear(&stride->passed);
}

/* That of a frame of the stack, or 0 if it is older than the window. */
static rv_position call_of_frame(const struct stride *stride, size_t index)
{
    rv_history *history = stride->history;
    rv_position call = stride->origin;
    for (size_t i = 0; rv_find_frame_edge(history, call, RV_BACKWARD, stride->tid, &call); i++)
        if (i == index)
            return call;
    return 0;
}

static void find_calls(struct stride *stride)
{
    if (stride->kind != STRIDE_FINISH)
        return;
    stride->call = stride->call ?: call_of_frame(stride, 0);
    stride->goal = stride->goal ?: call_of_frame(stride, stride->goal_index);
    if (stride->goal_address &&
        find_true_call(stride->history, stride->tid, stride->origin, stride->goal_return,
                       stride->goal_address, &stride->goal) &&
        !stride->goal_index)
        stride->call = stride->goal;
}

/* A frame whose call was older than the ring has one now. */
void stride_reopen(struct stride *stride)
{
    find_loader(stride);
    note_frame(stride);
    find_calls(stride);
}

void stride_begin(struct stride *stride, enum stride_kind kind, int tid, rv_position now, rv_position goal,
                  bool is_in_line)
{
    uint64_t pc = pc_at(stride->history, tid, now);
    stride->began_in_line = is_in_line || (kind != STRIDE_NEXT && kind != STRIDE_STEP);
    stride->reads_no_lines = is_in_line && kind != STRIDE_NONE && !line_at(stride->history, now, pc).file;
    stride->first_function = function_at(stride->history, now, pc).function_start;
    stride->kind = kind;
    stride->tid = tid;
    stride->origin = now;
    stride->goal = goal;
    stride->detour = 0;
    stride->call = 0;
    find_calls(stride);
    stride->stops.count = 0;
    note_frame(stride);
}

void stride_free(struct stride *stride)
{
    map_free(&stride->source_at);
    map_free(&stride->passed);
    array_free(&stride->stops);
}

/* The dynamic loader counts as having none, since it runs between a call and its callee. */
static bool has_source(struct stride *stride, int tid, rv_position position)
{
    uint64_t pc = pc_at(stride->history, tid, position);
    const rv_module *module = rv_find_module(stride->history, position, pc);
    uint64_t key = pc + (module ? (uint64_t)(module - rv_get_any_module(stride->history, 0) + 1) << 48 : 0);
    uint32_t known = map_get(&stride->source_at, key);
    if (!known) {
        known = 1 + (!is_in_loader(stride, pc) && rv_locate_in(stride->history, module, pc).file);
        (void)map_put(&stride->source_at, key, known);
    }
    return known - 1 || stride->reads_no_lines;
}

bool step_thread(rv_history *history, int tid, rv_direction direction, rv_position *at)
{
    for (rv_position next = *at; rv_find_step(history, next, direction, tid, &next);) {
        next += direction == RV_FORWARD;
        if (rv_read_register(history, next, tid, RV_RIP).known) {
            *at = next;
            return true;
        }
    }
    return false;
}

static rv_step_kind kind_at(rv_history *history, rv_position position)
{
    rv_step step = {RV_STEP_PLAIN};
    rv_get_step(history, position, &step);
    return step.kind;
}

bool find_call_from(rv_history *history, int tid, rv_position outer, rv_position inner, rv_position *call)
{
    uint32_t wanted = rv_frame_depth(history, outer, tid);
    if (rv_frame_depth(history, inner, tid) == wanted)
        return false;
    for (*call = inner; rv_find_frame_edge(history, *call, RV_BACKWARD, tid, call);) {
        uint32_t id = rv_frame_depth(history, *call, tid);
        if (id <= wanted)
            return id == wanted;
    }
    return false;
}

/* A frame that is never left ends with the window. */
static bool leave_frame(rv_history *history, int tid, rv_position call, rv_position *at)
{
    if (rv_find_frame_edge(history, *at, RV_FORWARD, tid, at) && step_thread(history, tid, RV_FORWARD, at)) {
        await_true_return(history, tid, call, at);
        return true;
    }
    *at = rv_read_register(history, 0, tid, RV_RIP).known ? 0 : *at;
    return false;
}

bool step_thread_over(rv_history *history, int tid, rv_direction direction, rv_position *at)
{
    rv_position from = *at, call;
    if (!step_thread(history, tid, direction, at))
        return false;
    rv_step_kind kind = kind_at(history, *at - (direction == RV_FORWARD));
    if (direction == RV_FORWARD)
        return (kind != RV_STEP_CALL && kind != RV_STEP_SIGNAL) || leave_frame(history, tid, *at - 1, at);
    if (kind != RV_STEP_PLAIN && kind != RV_STEP_BRANCH && find_call_before(history, tid, from, *at, &call))
        *at = call;
    return true;
}

/* Compilers move a function's unlikely parts into another, whose name ends in ".cold". */
static bool is_tail_call(rv_history *history, int tid, rv_position from, rv_position to)
{
    uint64_t target = pc_at(history, tid, to);
    rv_location callee = function_at(history, to, target);
    return callee.function_start == target && !strstr(callee.function ?: ".cold", ".cold") &&
           function_at(history, from, pc_at(history, tid, from)).function_start != target &&
           rv_frame_depth(history, from, tid) == rv_frame_depth(history, to, tid);
}

static bool stride_forward(struct stride *stride, int tid, rv_position *at)
{
    rv_history *history = stride->history;
    rv_position from = *at;
    if (!step_thread(history, tid, RV_FORWARD, at))
        return false;
    rv_position call = *at - 1;
    rv_step_kind kind = kind_at(history, call);
    bool jumps = kind == RV_STEP_JUMP || kind == RV_STEP_BRANCH;
    if (kind != RV_STEP_CALL && kind != RV_STEP_SIGNAL && !(jumps && is_tail_call(history, tid, from, *at)))
        return true;
    if (stride->kind == STRIDE_NEXT || kind == RV_STEP_SIGNAL)
        return leave_frame(history, tid, call, at);
    /* Only a stub and the lazy binder lie between a call and its callee. */
    enum {
        LONGEST_LINKAGE = 100
    };
    uint32_t callee = rv_frame_depth(history, *at, tid);
    for (unsigned count = 0; rv_frame_depth(history, *at, tid) == callee && !has_source(stride, tid, *at);
         count++) {
        if (count == LONGEST_LINKAGE)
            return leave_frame(history, tid, call, at);
        if (!step_thread_over(history, tid, RV_FORWARD, at))
            return false;
    }
    if (rv_frame_depth(history, *at, tid) != callee)
        await_true_return(history, tid, call, at);
    return true;
}

/* The frame may have had source before a tail call. A function without any is crossed by a search. */
static void back_to_source(struct stride *stride, int tid, rv_position call, rv_position *at)
{
    enum {
        STEPS_BEFORE_SEARCH = 256
    };
    rv_history *history = stride->history;
    for (unsigned count = 1; *at > call && !has_source(stride, tid, *at); count++) {
        if (count % STEPS_BEFORE_SEARCH == 0) {
            uint64_t start = function_at(history, *at, pc_at(history, tid, *at)).function_start;
            rv_position edge = call, entry;
            rv_find_frame_edge(history, *at, RV_BACKWARD, tid, &edge);
            edge = MAX(edge, call);
            bool is_entered = start && rv_find_execution_between(history, edge, *at, tid,
                                                                 &(rv_range){start, start + 1}, 1, &entry);
            *at = is_entered ? entry : edge;
            if (!is_entered)
                continue;
        }
        if (!step_thread_over(history, tid, RV_BACKWARD, at))
            return;
    }
}

static bool stride_backward(struct stride *stride, int tid, rv_position *at)
{
    rv_history *history = stride->history;
    rv_position from = *at, call, entry;
    if (!(stride->kind == STRIDE_STEP ? step_thread : step_thread_over)(history, tid, RV_BACKWARD, at))
        return false;
    if (stride->kind == STRIDE_STEP && kind_at(history, *at) == RV_STEP_RETURN &&
        !has_source(stride, tid, *at) && !find_call_from(history, tid, from, *at, &call) &&
        find_call_before(history, tid, from, *at, &call)) {
        *at = call;
    } else if (find_call_from(history, tid, from, *at, &call)) {
        if (kind_at(history, call) == RV_STEP_SIGNAL)
            *at = call;
        back_to_source(stride, tid, call, at);
    } else if (kind_at(history, *at) == RV_STEP_JUMP &&
               (stride->kind == STRIDE_FINISH || has_source(stride, tid, from)) &&
               !has_source(stride, tid, *at) && rv_find_frame_edge(history, from, RV_BACKWARD, tid, &entry)) {
        back_to_source(stride, tid, entry, at);
    }
    return true;
}

/* GDB goes back to the start of the innermost function, whichever frame is selected, and takes one more step.
 */
static bool stride_to_goal(struct stride *stride, int tid, rv_position *at)
{
    rv_position from = *at, hit = from;
    if (!stride_backward(stride, tid, at))
        return false;
    if (stride->goal == stride->call && is_tail_call(stride->history, tid, *at, from))
        return true;
    *at = stride->goal ?: rv_get_process(stride->history)->start;
    if (rv_find_execution_between(stride->history, hit, *at, tid, stride->stops.items, stride->stops.count,
                                  &hit))
        *at = MAX(*at, hit);
    return *at == stride->goal || *at == hit;
}

bool stride_take(struct stride *stride, int tid, rv_direction direction, rv_position *at)
{
    bool goes_by_lines = stride->kind == STRIDE_NEXT || stride->kind == STRIDE_STEP;
    if (direction == RV_BACKWARD && stride->kind == STRIDE_FINISH &&
        !includes(&stride->stops, pc_at(stride->history, tid, *at)))
        return stride_to_goal(stride, tid, at);
    if (direction == RV_BACKWARD && goes_by_lines)
        return stride_backward(stride, tid, at);
    if (goes_by_lines)
        return stride_forward(stride, tid, at);
    return (stride->kind == STRIDE_NEXTI ? step_thread_over : step_thread)(stride->history, tid, direction,
                                                                           at);
}

static uint64_t place_key(const struct stride *stride, int tid, rv_position position, uint64_t pc)
{
    return (uint64_t)rv_frame_depth(stride->history, position, tid) << 32 | (uint32_t)pc;
}

void stride_note_stop(struct stride *stride, int tid, rv_position position)
{
    if ((stride->kind != STRIDE_NEXT && stride->kind != STRIDE_STEP) || stride->reads_no_lines)
        return;
    uint64_t pc = pc_at(stride->history, tid, position);
    rv_location line = line_at(stride->history, position, pc);
    if (line.line != stride->line.line || line.function_start != stride->line.function_start)
        map_clear(&stride->passed);
    stride->line = line;
    (void)map_put(&stride->passed, place_key(stride, tid, position, pc), 1);
}

bool stride_has_passed(const struct stride *stride, int tid, rv_position position, uint64_t pc)
{
    if (!stride->began_in_line && stride->first_function &&
        rv_frame_depth(stride->history, position, tid) == stride->first_frame &&
        function_at(stride->history, position, pc).function_start == stride->first_function)
        return true;
    return stride->passed.count && map_get(&stride->passed, place_key(stride, tid, position, pc));
}
