/* Analysing the newest part of a long window first, and the rest when the user gets there. */
#include <time.h>

#include "base/util.h"
#include "gdbplugin/server/monitor.h"

/* What takes about a third of a second. */
enum {
    FIRST_STEPS_OF_PATH = 200000,
    FIRST_STEPS_WITH_VALUES = 500000,
    GROWTH = 20,
};

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

/* The plugin notices Ctrl-C only when it hears from us, so it hears often. */
void begin_long_work(struct session *session)
{
    session->next_progress_time = seconds_now() + (session->answer ? 0.1 : 1);
}

bool tell_progress(struct session *session, const char *work, uint64_t done, uint64_t total)
{
    if (!session->may_print && !session->answer)
        return true;
    if (seconds_now() > session->next_progress_time && done < total) {
        char text[100];
        snprintf(text, sizeof text, "%s %lu instructions: %lu%% (Ctrl-C stops)", work, total,
                 100 * done / total);
        if (!say_progress(session, text))
            return false;
        begin_long_work(session);
    }
    return session->answer || !link_is_interrupted(&session->link);
}

bool report_progress(void *session, uint64_t done, uint64_t total)
{
    return tell_progress(session, "Analysing", done, total);
}

bool analyse_newest(struct session *session, rv_error *error)
{
    rv_position start =
        strcmp(session->process->values, "none") == 0 ? -FIRST_STEPS_OF_PATH : -FIRST_STEPS_WITH_VALUES;
    return rv_analyse(session->history,
                      session->process->start >= 2 * start ? session->process->start : start, error);
}

rv_value disclose(struct session *session, int tid, uint64_t place, rv_value value)
{
    if (value.known == value.exact)
        return value;
    if (session->doubted && value.assumption == session->doubted)
        return (rv_value){value.bits & value.exact, value.exact, value.exact};
    session->shown[session->shown_count++ % REMEMBERED_VALUES] =
        (struct shown_value){session->position, tid, place, value};
    return value;
}

/* Those behind the values shown since the last `doubt`. */
void list_assumptions(struct session *session, char *arguments UNUSED)
{
    CLEANUP(map_free) struct map listed = {0};
    for (size_t age = MIN(session->shown_count - session->shown_before_doubt, REMEMBERED_VALUES); age;
         age--) {
        uint32_t id = session->shown[(session->shown_count - age) % REMEMBERED_VALUES].value.assumption;
        char text[1024];
        if (!map_get(&listed, id) && map_put(&listed, id, 1) &&
            rv_describe_assumption(session->history, id, text, sizeof text))
            give(session, json_pack("{sIso}", "id", (json_int_t)id, "text", json_escaped(text)));
    }
}

void doubt_assumption(struct session *session, char *arguments)
{
    session->doubted = next_number(&arguments);
    session->shown_before_doubt = session->shown_count;
}

static void tell_of_refuted(struct session *session)
{
    enum {
        LISTED = 5
    };
    size_t refuted = 0;
    for (struct shown_value *shown = session->shown;
         shown < session->shown + MIN(session->shown_count, REMEMBERED_VALUES); shown++) {
        rv_value now = shown->tid
                           ? rv_read_register(session->history, shown->position, shown->tid, shown->place)
                           : rv_read_value(session->history, shown->position, shown->place, 8);
        if (shown->value.assumption == RV_SOLVED ||
            !((now.bits ^ shown->value.bits) & now.known & shown->value.known))
            continue;
        char place[64];
        snprintf(place, sizeof place, "the memory at 0x%lx", shown->place);
        if (refuted++ < LISTED)
            say(session, "Correction: at position %ld, %s was inferred to be 0x%lx, and is now found to be 0x%lx.", shown->position,
                !shown->tid ? place : rv_register_name(shown->place) ?: "a vector register", shown->value.bits, now.bits);
        shown->value = now;
    }
    if (refuted > LISTED)
        say(session, "%zu more inferred values that were shown have been corrected.", refuted - LISTED);
}

bool analyse_back_to(struct session *session, rv_position position)
{
    /* Little is known just after the start of what was analysed. */
    rv_position start = rv_analysed_start(session->history);
    if (start == session->process->start || position >= start - start / 4)
        return true;
    rv_error error;
    begin_long_work(session);
    if (!rv_analyse(session->history, MIN(start * GROWTH, 2 * position), &error)) {
        fail(session, "Cannot go further back than position %ld: %s.", start, error.message);
        return false;
    }
    forget_unwinding(session);
    tell_of_refuted(session);
    return true;
}
