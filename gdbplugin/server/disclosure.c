/* The inferred values that GDB has been given, and the assumptions behind them. */
#include "base/util.h"
#include "gdbplugin/server/monitor.h"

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
