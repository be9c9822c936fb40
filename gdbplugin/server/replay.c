/* Going over from the ring to the replay of the whole run.
 *
 * The ring serves until the replay has reproduced the core. Only what needs more than it has waits for that.
 */
#include "base/text.h"
#include "base/util.h"
#include "gdbplugin/server/monitor.h"

bool is_replayed(const struct session *session)
{
    return session->replay == RV_REPLAY_IN_USE;
}

bool awaits_replay(const struct session *session)
{
    return session->replay == RV_REPLAY_PENDING || session->replay == RV_REPLAY_READY;
}

struct extent {
    char text[80];
};

static struct extent extent_of(uint64_t instructions, double seconds)
{
    struct extent extent;
    snprintf(extent.text, sizeof extent.text, "%lu instructions%s%s", instructions,
             seconds < 0 ? "" : ", about ", seconds < 0 ? "" : duration_text(seconds).text);
    return extent;
}

void tell_of_reach(struct session *session)
{
    const rv_replay *replay = rv_get_replay(session->history);
    struct extent known =
        extent_of(-session->process->start, rv_age(session->history, session->process->start));
    if (is_replayed(session)) {
        say(session, "The run has been replayed, and its history goes back %s.", known.text);
        return;
    }
    if (awaits_replay(session))
        say(session, "The run, of %s, is being replayed. Whatever needs more than its end waits for that.",
            extent_of(replay->instruction_count, replay->seconds).text);
    else if (replay->problem)
        say(session, "The run is not replayed, since %s.", replay->problem);
    say(session, "%s goes back %s. Inferred values are %s.",
        awaits_replay(session) ? "Until then it" : "The dump", known.text,
        session->trust == RV_EXACT ? "hidden" : "shown; `set past trust exact` hides them");
}

/* Swaps the history, and translates all that the session holds of it. */
static bool swap_history(struct session *session)
{
    struct stride *stride = &session->stride;
    rv_position *held[] = {&session->position,
                           &session->libraries.position,
                           &session->finishing.start,
                           &stride->origin,
                           &stride->call,
                           &stride->detour,
                           &stride->goal};
    size_t count = COUNT_OF(held) + session->marks.count;
    AUTO_FREE rv_position *positions = calloc(count, sizeof *positions);
    for (size_t i = 0; positions && i < count; i++)
        positions[i] = i < COUNT_OF(held) ? *held[i] : session->marks.items[i - COUNT_OF(held)].given;
    const rv_module *module = session->finishing.module;
    size_t index = module ? (size_t)(module - rv_get_any_module(session->history, 0)) : SIZE_MAX;
    rv_error error;
    if (!positions || !rv_use_replay(session->history, positions, count, &error))
        return false;
    for (size_t i = 0; i < count; i++)
        *(i < COUNT_OF(held) ? held[i] : &session->marks.items[i - COUNT_OF(held)].now) = positions[i];
    session->process = rv_get_process(session->history);
    session->finishing.module = rv_get_any_module(session->history, index);
    session->shown_count = session->shown_before_doubt = session->doubted = 0;
    session->libraries.is_searched = false;
    if (session->libraries.kept)
        keep_library(session, session->libraries.kept);
    stride_reopen(stride);
    forget_unwinding(session);
    return true;
}

bool take_replay(struct session *session, bool waits)
{
    if (!awaits_replay(session))
        return false;
    rv_position before = session->position;
    session->replay = rv_get_replay(session->history)->state;
    session->activity = "Replaying";
    bool is_swapped =
        awaits_replay(session) && (waits || session->replay == RV_REPLAY_READY) && swap_history(session);
    session->activity = NULL;
    session->replay = rv_get_replay(session->history)->state;
    if (!awaits_replay(session))
        tell_of_reach(session);
    if (session->position != before)
        say(session, "Positions have changed with that: %ld is now %ld.", before, session->position);
    return is_swapped;
}

/* GDB's own reads do not wait, or every stop would. Nor does any after the user has given up once. */
bool wait_for_value(struct session *session, uint64_t inexact_bits)
{
    if (!inexact_bits || !session->user_asks || session->has_declined_wait || !session->position)
        return false;
    bool is_swapped = take_replay(session, true);
    if ((session->has_declined_wait = session->was_stopped))
        say(session, "Until the replay is done, values come from the ring.");
    return is_swapped;
}

/* A thread's ring may begin later than those of others. */
rv_position start_of_all_threads(const struct session *session)
{
    rv_position start = session->process->start;
    const rv_thread *thread;
    for (size_t i = 0; (thread = rv_get_thread(session->history, i)); i++)
        if (thread->first && !thread->started_in_window)
            start = MAX(start, thread->first);
    return start;
}

/* "WAITS USER_ASKS". Gives whether that is settled, and each marked position with what it is now. */
void catch_up_with_replay(struct session *session, char *arguments)
{
    take_replay(session, next_number(&arguments));
    session->user_asks = next_number(&arguments);
    give(session, json_boolean(!awaits_replay(session)));
    array_for_each (mark, &session->marks)
        give(session, json_pack("[II]", (json_int_t)mark->given, (json_int_t)mark->now));
}

/* "POSITION" */
void mark_position(struct session *session, char *arguments)
{
    rv_position position = next_number(&arguments);
    if (!array_push(&session->marks, (struct mark){position, position}))
        fail(session, "Out of memory.");
}

bool require_replay(struct session *session, const char *consequence)
{
    take_replay(session, true);
    if (session->replay == RV_REPLAY_NONE)
        fail(session, "%s: the run is not replayed, since %s.", consequence,
             rv_get_replay(session->history)->problem ?: "the dump has no log");
    return is_replayed(session);
}
