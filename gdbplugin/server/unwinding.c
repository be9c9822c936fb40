/* What the plugin's unwinder needs where GDB's own would fail: the path knows the callers. */
#include "base/util.h"
#include "gdbplugin/server/monitor.h"

enum {
    /* GDB may have missed this many of our frames. */
    LOOKAHEAD = 4,
    LISTED_FRAMES = 256,
};

void forget_unwinding(struct session *session)
{
    array_free(&session->unwinding.frames);
    array_free(&session->unwinding.levels);
}

static void unwind_to(struct session *session, size_t count)
{
    struct unwinding *stack = &session->unwinding;
    if (stack->frames.count < count && stack->frames.count == stack->frames.capacity &&
        array_reserve(&stack->frames, 2 * count))
        stack->frames.count = rv_get_stack(session->history, stack->position, stack->tid, stack->frames.items,
                                           stack->frames.capacity);
}

/* GDB has frames that we lack, for inlined functions, tail calls and signals. So they are paired in order. */
static bool find_unwound_frame(struct session *session, int tid, unsigned level, uint64_t pc, size_t *index)
{
    struct unwinding *stack = &session->unwinding;
    if (stack->position != session->position || stack->tid != tid) {
        forget_unwinding(session);
        *stack = (struct unwinding){session->position, tid};
    }
    size_t first = FIRST_WHERE(i, stack->levels.count, stack->levels.items[i] >= level);
    unwind_to(session, first + LOOKAHEAD + 1);
    for (*index = first; *index < MIN(stack->frames.count, first + LOOKAHEAD); ++*index) {
        if (stack->frames.items[*index].pc != pc)
            continue;
        while (stack->levels.count <= *index && array_push(&stack->levels, level))
            continue;
        return true;
    }
    return false;
}

/* A signal handler's frame begins below what the kernel saved. */
static rv_value frame_address_of(struct session *session, const rv_frame *frame)
{
    rv_step step;
    if (!rv_get_step(session->history, frame->call, &step) || step.kind != RV_STEP_SIGNAL)
        return frame->frame_address;
    rv_value address = rv_read_register(session->history, frame->call + 1, session->unwinding.tid, RV_RSP);
    address.bits += sizeof(uint64_t);
    return address;
}

/* Only rsp, if the call is older than the window. */
static rv_value register_of_caller(struct session *session, const rv_frame *frame, rv_register reg)
{
    rv_value value = reg == RV_RSP ? frame->frame_address
                     : frame->call
                         ? rv_read_register(session->history, frame->call, session->unwinding.tid, reg)
                         : (rv_value){0};
    return disclose(session, NO_PLACE, 0, value);
}

static json_t *registers_of_caller(struct session *session, const rv_frame *frame)
{
    static const rv_register preserved[] = {RV_RSP, RV_RBX, RV_RBP, RV_R12, RV_R13, RV_R14, RV_R15};
    const struct unwinding *stack = &session->unwinding;
    json_t *registers =
        json_pack("{sI}", "rip", (json_int_t)(frame == &array_last(&stack->frames) ? 0 : frame[1].pc));
    for (size_t i = 0; i < COUNT_OF(preserved); i++)
        json_object_set_new(registers, rv_register_name(preserved[i]),
                            json_known(register_of_caller(session, frame, preserved[i])));
    return registers;
}

static bool frame_register(struct session *session, uint64_t pc, rv_register *base)
{
    return rv_frame_register_in(session->history, rv_find_module(session->history, session->position, pc), pc,
                                base);
}

/* GDB takes a register that we leave out as optimised out, and fails if a caller's frame is found from it. */
static bool can_hand_over(struct session *session, size_t index)
{
    const struct unwinding *stack = &session->unwinding;
    for (rv_register base; unwind_to(session, index + 2), index + 1 < stack->frames.count; index++) {
        const rv_frame *frame = &stack->frames.items[index];
        if (disclose(session, NO_PLACE, 0, frame_address_of(session, frame)).known != UINT64_MAX)
            return false;
        if (!frame_register(session, frame[1].pc - 1, &base) ||
            register_of_caller(session, frame, base).known == UINT64_MAX)
            return true;
    }
    return false;
}

static bool needs_help(struct session *session, size_t index, uint64_t known)
{
    const rv_frame *frame = &session->unwinding.frames.items[index];
    rv_register base;
    if (!frame_register(session, frame->pc - !!index, &base))
        return false;
    rv_value address = frame_address_of(session, frame);
    return ((base == RV_RSP || base == RV_RBP) && !(known >> base & 1)) ||
           (address.known == UINT64_MAX &&
            rv_read_value(session->history, session->position, address.bits - 8, 8).known != UINT64_MAX);
}

static uint64_t known_frame_registers(struct session *session, int tid)
{
    uint64_t mask = 0;
    for (rv_register reg = RV_RSP; reg <= RV_RBP; reg++) {
        rv_value value = rv_read_register(session->history, session->position, tid, reg);
        mask |= (uint64_t)(disclose(session, NO_PLACE, 0, value).known == UINT64_MAX) << reg;
    }
    return mask;
}

/* "TID LEVEL PC [KNOWN]", the last being a mask of the registers that GDB has in an outer frame. The result
 * has a "caller" only if GDB cannot find it alone. */
void describe_frame(struct session *session, char *arguments)
{
    int tid = next_number(&arguments);
    unsigned level = next_number(&arguments);
    uint64_t pc = next_number(&arguments);
    size_t index;
    if (!find_unwound_frame(session, tid, level, pc, &index))
        return;
    bool is_needed = needs_help(session, index,
                                *arguments ? next_number(&arguments) : known_frame_registers(session, tid));
    bool is_whole = is_needed && can_hand_over(session, index);
    const rv_frame *frame = &session->unwinding.frames.items[index];
    json_t *result = json_pack("{sIsIsI}", "index", (json_int_t)index, "call", (json_int_t)frame->call,
                               "ran_until", (json_int_t)(index ? frame[-1].call : session->position));
    if (is_whole)
        note_register_read(session, frame_address_of(session, frame), 0);
    if (is_needed)
        json_object_update_new(
            result,
            json_pack(
                "{sbsosIso}", "is_whole", is_whole, "address", json_known(frame_address_of(session, frame)),
                "function",
                (json_int_t)function_at(session->history, session->position, pc - !!index).function_start,
                "caller", registers_of_caller(session, frame)));
    give(session, result);
}

/* "TID" */
void list_frames(struct session *session, char *arguments)
{
    rv_frame frames[LISTED_FRAMES];
    size_t count =
        rv_get_stack(session->history, session->position, next_number(&arguments), frames, COUNT_OF(frames));
    for (size_t i = 0; i < count; i++)
        give(session,
             json_location(line_at(session->history, session->position, frames[i].pc - !!i), frames[i].pc));
}

/* "TID PC". The variables to which the compiler gives a place in the frames at that address. */
void list_located_variables(struct session *session, char *arguments)
{
    int tid = next_number(&arguments);
    uint64_t pc = next_number(&arguments);
    rv_source_frame frames[LISTED_FRAMES];
    size_t count = rv_get_source_stack(session->history, session->position, tid, frames, COUNT_OF(frames));
    for (size_t frame = 0; frame < count; frame++) {
        rv_variable *variable;
        for (size_t i = 0; frames[frame].pc == pc &&
                           (variable = rv_get_variable(session->history, session->position, tid, frame, i));
             i++) {
            if (!variable->is_optimised_out)
                give(session, json_escaped(variable->name));
            rv_free_variable(variable);
        }
        if (frames[frame].pc == pc && !frames[frame].is_inlined)
            return;
    }
}
