/* Steps that know which command they serve.
 *
 * GDB steps over a call by setting a breakpoint at its other end, and comparing stack pointers there. That
 * fails after a longjmp, an exception or a tail call, and where rsp is unknown. The path knows every call's
 * two ends. So the plugin names the command that is about to run, and one step then crosses a whole call. */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "libreverse/reverse.h"

typedef ARRAY(rv_range) range_array;

enum stride_kind {
    STRIDE_NONE,
    STRIDE_CONTINUE,
    STRIDE_NEXTI,
    STRIDE_NEXT,
    STRIDE_STEP,
    STRIDE_FINISH,
    STRIDE_STAY, /* a step that goes nowhere, to make GDB notice a jump in time */
};

struct stride {
    rv_history *history;
    const rv_module *loader; /* or NULL */
    struct map source_at;    /* 1 + whether the address has a source line */

    enum stride_kind kind;
    range_array stops; /* the user's breakpoints, as against GDB's own */
    int tid;
    rv_position origin; /* where the command began */
    rv_position call;   /* of the frame whose start GDB is looking for, or 0 */
    rv_position detour; /* where a continue stood when GDB stepped one thread off a breakpoint, or 0 */
    rv_position goal;   /* the call of the frame to finish, which may be an outer one; or 0 */
    size_t goal_index;  /* of that frame in the stack */
    uint64_t goal_return, goal_address; /* as GDB has them, or 0 */

    /* GDB's word on the place where the command began. Our own reading of the lines must agree with it. */
    bool began_in_line, reads_no_lines;
    uint32_t first_frame;
    uint64_t first_function;

    rv_location line;  /* where GDB last saw the thread */
    struct map passed; /* the places in that line at which GDB chose to go on */
    uint32_t loop_frame;
    size_t repeats; /* of instructions in that frame, within one step */
};

void stride_open(struct stride *stride, rv_history *history);
void stride_begin(struct stride *stride, enum stride_kind kind, int tid, rv_position now, rv_position goal,
                  bool is_in_line);
/* After the history has changed, and the positions above with it. */
void stride_reopen(struct stride *stride);
void stride_free(struct stride *stride);

/* Moves to the thread's next or previous position that has a pc. False at the end of its history. */
bool step_thread(rv_history *history, int tid, rv_direction direction, rv_position *at);
/* The same, but a call or signal counts as one step. */
bool step_thread_over(rv_history *history, int tid, rv_direction direction, rv_position *at);
/* The same, as far as the current command needs. */
bool stride_take(struct stride *stride, int tid, rv_direction direction, rv_position *at);

/* If the frame at `inner` lies inside that at `outer`, finds the call by which it was entered from there. */
bool find_call_from(rv_history *history, int tid, rv_position outer, rv_position inner, rv_position *call);
bool ends_on_other_stack(rv_history *history, const rv_call *call);
/* Finds the position just after it, whatever stacks ran meanwhile. */
bool find_true_return(rv_history *history, int tid, rv_position call, rv_position limit, rv_position *at);
/* These mend what the path says of a call that switched stacks. The first moves on from where the call seemed
 * to end. The second is true if it has replaced `*call`, which may be 0, with the one that returns as given.
 */
void await_true_return(rv_history *history, int tid, rv_position call, rv_position *at);
bool find_true_call(rv_history *history, int tid, rv_position from, uint64_t return_address, uint64_t rsp,
                    rv_position *call);
/* The call that ends with the step from `before` to `after`, if one does. */
bool find_call_before(rv_history *history, int tid, rv_position after, rv_position before, rv_position *call);
/* Moves on in the frame until just before it runs an instruction outside `loop`, or meets a breakpoint. */
void leap_from_loop(struct stride *stride, int tid, rv_direction direction, range_array *loop,
                    const range_array *breakpoints, rv_position *at);

/* A loop within a line would cost a packet for each instruction, and so would a function without lines. With
 * these, a step runs on wherever GDB is sure to. */
void stride_note_stop(struct stride *stride, int tid, rv_position position);
bool stride_has_passed(const struct stride *stride, int tid, rv_position position, uint64_t pc);

static inline bool includes(const range_array *breakpoints, uint64_t pc)
{
    array_for_each (breakpoint, breakpoints)
        if (breakpoint->start == pc)
            return true;
    return false;
}

static inline bool is_in_loader(const struct stride *stride, uint64_t pc)
{
    return stride->loader && pc >= stride->loader->start && pc < stride->loader->end;
}

static inline uint64_t pc_at(rv_history *history, int tid, rv_position position)
{
    return rv_read_register(history, position, tid, RV_RIP).bits;
}

static inline rv_location line_at(rv_history *history, rv_position position, uint64_t address)
{
    return rv_locate_in(history, rv_find_module(history, position, address), address);
}

static inline rv_location function_at(rv_history *history, rv_position position, uint64_t address)
{
    return rv_locate_function_in(history, rv_find_module(history, position, address), address);
}
