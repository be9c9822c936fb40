/* The paths that were synthesised for a core without a trace. */
#include "base/util.h"
#include "gdbplugin/server/monitor.h"

void list_paths(struct session *session, char *arguments UNUSED)
{
    rv_path path;
    for (size_t i = 0; rv_get_path(session->history, i, &path); i++) {
        uint64_t pc = i ? path.addresses[path.shared] : 0;
        give(session, json_pack("{sIsIsIsbsbso}", "length", (json_int_t)path.length, "certain",
                                (json_int_t)path.certain, "shared", (json_int_t)path.shared, "is_chosen",
                                path.is_chosen, "may_improve", path.may_improve, "via",
                                i ? json_location(rv_locate(session->history, pc), pc) : json_null()));
    }
}

/* "INDEX". The session is then at position 0. */
void follow_path(struct session *session, char *arguments)
{
    rv_options options = session->options;
    options.path = next_number(&arguments);
    rv_error error;
    rv_history *history = rv_open(session->dump, &options, &error);
    if (!history) {
        fail(session, "%s", error.message);
        return;
    }
    stride_free(&session->stride);
    rv_close(session->history);
    session->history = history;
    session->process = rv_get_process(history);
    session->shown_count = session->shown_before_doubt = 0;
    session->stride = (struct stride){0};
    stride_open(&session->stride, history);
    rv_set_trust(history, session->trust);
    forget_unwinding(session);
    go_to(session, session->position = 0, rv_get_thread(history, 0)->tid);
}

void tell_of_synthesis(struct session *session)
{
    rv_path path;
    if (rv_get_path(session->history, 0, &path))
        say(session,
            "This core has no trace, so its path was synthesised. Instructions that are certain: the last "
            "%zu. "
            "The earlier ones are guessed; `past paths` lists others.",
            path.certain);
}
