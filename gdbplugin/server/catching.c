/* Catchpoints. A system call is one step, so it is entered before that and returns after it. */
#include <signal.h>

#include "base/util.h"
#include "gdbplugin/server/motion.h"

/* "0", or "1" and ";NUMBER" for each, if not all are wanted. */
void catch_system_calls(struct session *session, char *arguments)
{
    struct catching *catching = &session->catching;
    bool has_room = true;
    catching->numbers.count = 0;
    catching->system_calls = *arguments == '1';
    for (arguments += !!*arguments; *arguments == ';';)
        has_room &= array_push(&catching->numbers, strtoul(arguments + 1, &arguments, 16));
    reply_text(&session->link, has_room ? "OK" : "E01");
}

/* "LIBRARIES SIGNAL...". The protocol tells of neither. */
void catch_others(struct session *session, char *arguments)
{
    struct catching *catching = &session->catching;
    catching->libraries = next_number(&arguments);
    catching->signals.count = 0;
    for (unsigned signal; (signal = next_number(&arguments));)
        if (!array_push(&catching->signals, signal))
            fail(session, "Out of memory.");
}

static void stop_at_system_call(struct session *session, int tid, rv_position from, struct stop *stop)
{
    const struct catching *catching = &session->catching;
    rv_position call;
    rv_step step;
    if (!catching->system_calls ||
        !rv_find_event(session->history, from, stop->position, tid, RV_STEP_SYSTEM_CALL,
                       catching->numbers.items, catching->numbers.count, &call) ||
        !rv_get_step(session->history, call, &step))
        return;
    bool is_beside = call == session->position || call + 1 == session->position;
    bool returns = is_beside == (stop->position > from);
    if (returns && !rv_read_register(session->history, call + 1, step.tid, RV_RIP).known) {
        /* The thread ended there. */
        if (is_beside)
            return stop_at_system_call(session, tid, from + 1, stop);
        returns = false;
    }
    if (call + returns != stop->position || stop->reason != STOP_BREAKPOINT)
        *stop = (struct stop){returns ? STOP_RETURN : STOP_SYSTEM_CALL, call + returns, step.tid,
                              .number = rv_read_register(session->history, call, step.tid, RV_RAX).bits};
}

/* As GDB numbers it. */
static unsigned portable_signal(unsigned signal)
{
    enum {
        UNKNOWN = 143,
        FIRST_REAL_TIME = 32,
        LAST_REAL_TIME = 64,
        PORTABLE_32 = 77,
        PORTABLE_33 = 45,
        PORTABLE_64 = 78,
    };
    static const uint8_t others[FIRST_REAL_TIME] = {
        [SIGBUS] = 10,  [SIGUSR1] = 30, [SIGUSR2] = 31, [SIGSTKFLT] = UNKNOWN, [SIGCHLD] = 20, [SIGCONT] = 19,
        [SIGSTOP] = 17, [SIGTSTP] = 18, [SIGURG] = 16,  [SIGPWR] = 32,         [SIGSYS] = 12,  [SIGIO] = 23};
    return signal < FIRST_REAL_TIME    ? others[signal] ?: signal
           : signal == FIRST_REAL_TIME ? PORTABLE_32
           : signal < LAST_REAL_TIME   ? PORTABLE_33 + (signal - FIRST_REAL_TIME - 1)
                                       : PORTABLE_64;
}

static void stop_at_signal(struct session *session, int tid, rv_position from, struct stop *stop)
{
    const struct catching *catching = &session->catching;
    rv_position signal;
    rv_step step;
    from += from == session->position && from < stop->position;
    if (catching->signals.count &&
        rv_find_event(session->history, from, stop->position, tid, RV_STEP_SIGNAL, catching->signals.items,
                      catching->signals.count, &signal) &&
        rv_get_step(session->history, signal, &step))
        *stop = (struct stop){STOP_SIGNAL, signal, step.tid, .number = portable_signal(step.signal)};
}

void stop_at_catchpoints(struct session *session, const struct move *move, rv_position from,
                         struct stop *stop)
{
    if (move->direction == RV_BACKWARD && stop->position > from)
        return;
    stop_at_system_call(session, move->tid, from, stop);
    stop_at_signal(session, move->tid, from, stop);
}
