/* Following a call across switches of stacks, as coroutines and fibers make.
 *
 * The path has one stack for each thread, so a call that switches seems to end on the other stack. It truly
 * ends when the thread comes to its return address with the stack pointer that it began with. */
#include "base/condition.h"
#include "base/util.h"
#include "gdbplugin/server/stride.h"

enum {
    SHORTEST_CALL = 2,
    LONGEST_CALL = 8,
    PUSHED_ARGUMENTS = 256, /* in bytes: an exception drops them */
    SEARCHED_FRAMES = 256,
};

static bool stack_pointer_at(rv_history *history, int tid, rv_position position, uint64_t *rsp)
{
    rv_value value = rv_read_register(history, position, tid, RV_RSP);
    *rsp = value.bits;
    return value.known == UINT64_MAX;
}

/* Finds an instruction that starts in a short range, and runs with that stack pointer. */
static bool find_on_stack(rv_history *history, int tid, rv_position from, rv_position to, rv_range code,
                          uint64_t rsp, rv_position *found)
{
    struct condition_code condition = condition_for_stack_pointer(rsp);
    rv_breakpoint points[LONGEST_CALL];
    for (size_t i = 0; i < code.end - code.start; i++)
        points[i] = (rv_breakpoint){code.start + i, condition.bytes, sizeof condition.bytes};
    rv_hit hit;
    if (!rv_find_breakpoint(history, from, to, tid, points, code.end - code.start, &hit) ||
        !stack_pointer_at(history, tid, hit.position, &rsp))
        return false;
    *found = hit.position;
    return true;
}

/* Whether it has come to a frame that stood at the call, as after a longjmp or an exception. */
static bool has_unwound(rv_history *history, int tid, rv_position call, rv_position at, uint64_t rsp)
{
    rv_frame frames[SEARCHED_FRAMES];
    size_t count = rv_get_stack(history, call + 1, tid, frames, COUNT_OF(frames));
    uint64_t function = function_at(history, at, pc_at(history, tid, at)).function_start;
    for (size_t i = 0; i < count; i++) {
        uint64_t bottom = frames[i].frame_address.bits;
        if (rsp - bottom <= PUSHED_ARGUMENTS ||
            (i + 1 < count && rsp >= bottom && rsp < frames[i + 1].frame_address.bits &&
             function == function_at(history, call, frames[i + 1].pc - 1).function_start))
            return true;
    }
    return count == COUNT_OF(frames) && rsp > frames[count - 1].frame_address.bits;
}

void await_true_return(rv_history *history, int tid, rv_position call, rv_position *at)
{
    rv_step step;
    uint64_t before, now;
    if (rv_get_step(history, call, &step) && step.kind == RV_STEP_CALL &&
        stack_pointer_at(history, tid, call, &before) && stack_pointer_at(history, tid, *at, &now) &&
        now != before && !has_unwound(history, tid, call, *at, now))
        find_on_stack(history, tid, *at, 0, (rv_range){step.pc + step.length, step.pc + step.length + 1},
                      before, at);
}

bool ends_on_other_stack(rv_history *history, const rv_call *call)
{
    uint64_t before, after;
    return call->has_returned && !call->is_tail_call && !call->is_signal &&
           stack_pointer_at(history, call->tid, call->position, &before) &&
           stack_pointer_at(history, call->tid, call->end + 1, &after) && before != after;
}

bool find_true_return(rv_history *history, int tid, rv_position call, rv_position limit, rv_position *at)
{
    rv_step step;
    uint64_t rsp;
    return rv_get_step(history, call, &step) && step.kind == RV_STEP_CALL &&
           stack_pointer_at(history, tid, call, &rsp) &&
           find_on_stack(history, tid, call, limit,
                         (rv_range){step.pc + step.length, step.pc + step.length + 1}, rsp, at);
}

bool find_true_call(rv_history *history, int tid, rv_position from, uint64_t return_address, uint64_t rsp,
                    rv_position *call)
{
    uint64_t then;
    rv_step step;
    if (rv_get_step(history, *call, &step) &&
        (step.kind != RV_STEP_CALL || !stack_pointer_at(history, tid, *call, &then) ||
         rsp - then <= PUSHED_ARGUMENTS))
        return false;
    rv_range code = {return_address - LONGEST_CALL, return_address - SHORTEST_CALL + 1};
    rv_position found;
    if (function_at(history, from, return_address).function_start == return_address ||
        !find_on_stack(history, tid, from, rv_get_process(history)->start, code, rsp, &found) ||
        !rv_get_step(history, found, &step) || step.kind != RV_STEP_CALL)
        return false;
    *call = found;
    return true;
}

bool find_call_before(rv_history *history, int tid, rv_position after, rv_position before, rv_position *call)
{
    rv_step step = {RV_STEP_PLAIN};
    rv_get_step(history, before, &step);
    bool is_found = find_call_from(history, tid, after, before, call);
    bool has_come_back = step.kind == RV_STEP_RETURN ||
                         (step.kind == RV_STEP_JUMP &&
                          rv_frame_depth(history, before, tid) != rv_frame_depth(history, after, tid));
    uint64_t rsp;
    *call = is_found ? *call : 0;
    return (has_come_back && stack_pointer_at(history, tid, after, &rsp) &&
            find_true_call(history, tid, after, pc_at(history, tid, after), rsp, call)) ||
           is_found;
}
