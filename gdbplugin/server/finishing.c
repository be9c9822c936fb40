/* The result that `finish` shows.
 *
 * GDB copies it out of the registers without asking whether they are available, and would show 0 and keep
 * that in its value history. So where it cannot read the result, the stop is reported as one with no cause.
 * GDB then shows no result, and the plugin shows what is known of it. */
#include "base/util.h"
#include "gdbplugin/server/monitor.h"

enum {
    SEARCHED_FRAMES = 256,
    RESULT_TEXT_SIZE = 1024,
};

/* "TID RETURN_ADDRESS FRAME_ADDRESS", the last being the caller's; or nothing, as other commands begin. */
void expect_finish(struct session *session, char *arguments)
{
    struct finishing *finishing = &session->finishing;
    finishing->tid = next_number(&arguments);
    finishing->return_address = next_number(&arguments);
    uint64_t caller = next_number(&arguments);
    rv_frame frames[SEARCHED_FRAMES];
    size_t count = finishing->tid ? rv_get_stack(session->history, session->position, finishing->tid, frames,
                                                 COUNT_OF(frames))
                                  : 0;
    finishing->function = 0;
    for (size_t i = 1; i < count && !finishing->function; i++) {
        rv_value address = frames[i].frame_address;
        if (frames[i].pc != finishing->return_address ||
            (address.known == UINT64_MAX && caller && address.bits != caller))
            continue;
        finishing->function = frames[i - 1].pc - (i > 1);
        finishing->module = rv_find_module(session->history, session->position, finishing->function);
        finishing->depth = count - i;
    }
    finishing->is_depth_known = count < COUNT_OF(frames);
    finishing->start = session->position;
}

/* In a recursion, calls that began later return to the same address. */
static bool is_awaited_return(struct session *session)
{
    const struct finishing *finishing = &session->finishing;
    rv_frame frames[SEARCHED_FRAMES];
    size_t count = rv_get_stack(session->history, session->position, session->tid, frames, COUNT_OF(frames));
    return finishing->function && session->tid == finishing->tid && count &&
           frames->pc == finishing->return_address && (!frames->call || frames->call < finishing->start) &&
           (!finishing->is_depth_known || count <= finishing->depth);
}

static bool has_registers(struct session *session, rv_register first, unsigned count)
{
    while (count &&
           rv_read_register(session->history, session->position, session->tid, first + count - 1).known ==
               UINT64_MAX)
        count--;
    return !count;
}

/* It needs the whole of each register, and for a result in memory its address too. */
static bool gdb_can_read(struct session *session, const rv_variable *result)
{
    for (unsigned i = 0; i < result->register_count; i++)
        if (!has_registers(session, result->registers[i], result->registers[i] >= RV_ZMM0 ? 2 : 1))
            return false;
    for (uint64_t offset = 0; !result->register_count && offset < result->size; offset += 8)
        if (rv_read_variable(session->history, result, offset, MIN(result->size - offset, 8)).known !=
            UINT64_MAX)
            return false;
    return true;
}

static void free_variable(rv_variable **variable)
{
    rv_free_variable(*variable);
}

/* Without the plugin, a stop just after a return may or may not be the end of a `finish`. */
static void warn_of_result(struct session *session, rv_position from)
{
    rv_position at = session->position;
    rv_step step, first = {0};
    rv_get_step(session->history, from - 1, &first);
    if (first.kind == RV_STEP_CALL || !step_thread(session->history, session->tid, RV_BACKWARD, &at) ||
        !rv_get_step(session->history, at, &step) || step.kind != RV_STEP_RETURN)
        return;
    CLEANUP(free_variable)
    rv_variable *result = rv_get_returned(session->history, session->position, session->tid,
                                          rv_find_module(session->history, at, step.pc), step.pc);
    if (result && !gdb_can_read(session, result))
        say(session, "The value just returned is unavailable. Any that `finish` shows for it is made up.");
}

bool must_hide_result(struct session *session, rv_position from)
{
    struct finishing *finishing = &session->finishing;
    if (is_replayed(session))
        return false;
    if (session->plugin.queries < 0)
        warn_of_result(session, from);
    if (!finishing->function || !is_awaited_return(session))
        return false;
    CLEANUP(free_variable)
    rv_variable *result = rv_get_returned(session->history, session->position, session->tid,
                                          finishing->module, finishing->function);
    char text[RESULT_TEXT_SIZE] = "";
    if (!result || !rv_format_variable(session->history, result, text, sizeof text))
        return false;
    /* The format marks what is inferred. */
    session->showing.stop_is_inferred = text[0] == '~' || strstr(text, " ~") || strstr(text, "{~");
    if (gdb_can_read(session, result))
        return false;
    json_decref(finishing->result);
    finishing->result = json_escaped(text);
    return true;
}

void give_hidden_result(struct session *session, char *arguments UNUSED)
{
    if (session->finishing.result)
        give(session, TAKE(session->finishing.result));
}
