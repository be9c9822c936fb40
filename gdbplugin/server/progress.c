/* Telling of long work, and noticing Ctrl-C meanwhile. */
#include <poll.h>

#include "base/clock.h"
#include "base/util.h"
#include "gdbplugin/server/monitor.h"

/* The plugin notices Ctrl-C only when it hears from us, so it hears often. */
void begin_long_work(struct session *session)
{
    session->next_progress_time = read_seconds() + (session->answer ? 0.1 : 1);
}

/* GDB passes Ctrl-C on only while the target runs. At other times the plugin does, by its pipe. */
static bool is_interrupted(struct session *session)
{
    if (session->may_print && !session->answer)
        return link_is_interrupted(&session->link);
    return poll(&(struct pollfd){session->plugin.queries, POLLIN}, 1, 0) > 0;
}

bool tell_progress(struct session *session, const char *work, uint64_t done, uint64_t total)
{
    if (session->next_progress_time && read_seconds() > session->next_progress_time && done < total) {
        char text[100];
        snprintf(text, sizeof text, "%s %lu instructions: %lu%% (Ctrl-C stops)", work, total,
                 100 * done / total);
        say_progress(session, text);
        begin_long_work(session);
    }
    session->was_stopped |= is_interrupted(session);
    return !session->was_stopped;
}

bool report_progress(void *context, uint64_t done, uint64_t total)
{
    struct session *session = context;
    if (session->is_unprepared && session->history)
        return true;
    if (session->activity)
        return tell_progress(session, session->activity, done, total);
    if (!session->sweep.length)
        return tell_progress(session, "Analysing", done, total);
    session->sweep.done = MAX(session->sweep.done, session->sweep.passed + done);
    return tell_progress(session, "Searching", session->sweep.done, session->sweep.length);
}

enum outcome end_long_work(struct session *session)
{
    rv_error error;
    bool has_worked = rv_check(session->history, &error), was_stopped = session->was_stopped;
    session->was_stopped = false;
    if (has_worked && !was_stopped)
        return WORK_DONE;
    forget_unwinding(session);
    if (session->answer)
        json_array_clear(json_object_get(session->answer, "results"));
    if (!was_stopped)
        fail(session, "Cannot go on: %s.", error.message);
    else
        fail(session, "Interrupted, and %s at position %ld.",
             session->libraries.is_searched ? "now" : "still", session->position);
    return was_stopped ? WORK_STOPPED : WORK_FAILED;
}
