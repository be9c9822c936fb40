/* The library's calls, origins and explanation, for the `past` commands of those names. */
#include <limits.h>

#include "base/util.h"
#include "gdbplugin/server/monitor.h"

enum {
    MAX_HOPS = 100,
    CALL_TEXT_SIZE = 400,
};

json_t *json_location(rv_location location, uint64_t pc)
{
    char name[NAME_MAX + 32];
    snprintf(name, sizeof name, "%s%s0x%lx", location.module ? basename(location.module->path) : "",
             location.module ? "+" : "", pc - (location.module ? location.module->start : 0));
    return json_pack("{sIsososi}", "pc", (json_int_t)pc, "function", json_escaped(location.function ?: name),
                     "file", json_escaped(location.file), "line", location.line);
}

json_t *json_moment(struct session *session, rv_position position, int tid)
{
    rv_step step = {.order_certain = true};
    rv_get_step(session->history, position, &step);
    rv_source_frame inner = {0}, own = {0};
    rv_get_source_stack(session->history, position, tid, &inner, 1);
    rv_get_own_frame(session->history, position, tid, &own);
    return json_pack("{sIsisbsoso}", "position", (json_int_t)position, "tid", tid, "order_certain",
                     step.order_certain, "own", json_location(own.location, own.pc), "inner",
                     inner.is_own || !own.is_own ? json_null() : json_location(inner.location, inner.pc));
}

static bool is_within_runtime(struct session *session, const rv_call *call, struct map *callers)
{
    if (!call->is_runtime)
        return false;
    uint64_t pc = pc_at(session->history, call->tid, call->position);
    rv_source_frame caller;
    if (!map_get(callers, pc) && rv_get_source_stack(session->history, call->position, call->tid, &caller, 1))
        (void)map_put(callers, pc, 1 + caller.is_own);
    return map_get(callers, pc) == 1;
}

/* "DIRECTION LIMIT WITH_RUNTIME [PATTERN]" */
void list_calls(struct session *session, char *arguments)
{
    rv_direction direction = next_number(&arguments) ? RV_FORWARD : RV_BACKWARD;
    uint64_t limit = next_number(&arguments);
    bool hides_runtime = !next_number(&arguments);
    const char *pattern = *arguments && arguments[1] ? arguments + 1 : NULL;
    CLEANUP(map_free) struct map callers = {0};
    rv_call call;
    for (rv_position at = session->position;
         limit && rv_find_call(session->history, at, direction, 0, pattern, &call);
         at = call.position + (direction == RV_FORWARD)) {
        if (hides_runtime && is_within_runtime(session, &call, &callers))
            continue;
        char text[CALL_TEXT_SIZE] = "";
        if (!tell_progress(session, "Listing the calls of", labs(session->position - at),
                           -session->process->start))
            return;
        rv_format_call(session->history, &call, text, sizeof text);
        give(session, json_pack("{sIsIsbsisisbsbsbso}", "position", (json_int_t)call.position, "end",
                                (json_int_t)call.end, "ends_on_other_stack",
                                ends_on_other_stack(session->history, &call), "tid", call.tid, "depth",
                                call.depth, "is_tail_call", call.is_tail_call, "is_signal", call.is_signal,
                                "was_left", call.end && !call.has_returned, "text", json_escaped(text)));
        limit--;
    }
}

/* "TID CALL LIMIT". Gives the position of its last step, or 0. */
void tell_return(struct session *session, char *arguments)
{
    int tid = next_number(&arguments);
    rv_position call = next_number(&arguments), limit = next_number(&arguments), after;
    give(session,
         json_integer(find_true_return(session->history, tid, call, MIN(limit + 1, 0), &after) ? after - 1
                                                                                               : 0));
}

/* "TID POSITION MASK ADDRESS [REGISTER]" */
void list_origin(struct session *session, char *arguments)
{
    int tid = next_number(&arguments);
    rv_position position = next_number(&arguments);
    uint64_t mask = next_number(&arguments);
    uint64_t address = next_number(&arguments);
    bool is_register = *arguments;
    rv_register reg = RV_RAX;
    if (is_register && !next_register(session, &arguments, &reg))
        return;
    AUTO_FREE rv_hop *hops = calloc(MAX_HOPS, sizeof *hops);
    size_t count =
        !hops         ? 0
        : is_register ? rv_register_bits_origin(session->history, position, tid, reg, mask, hops, MAX_HOPS)
                      : rv_memory_bits_origin(session->history, position, tid, address, mask, hops, MAX_HOPS);
    count = MIN(count, MAX_HOPS);
    for (const rv_hop *hop = hops; hop < hops + count; hop++) {
        json_t *result = json_moment(session, hop->position, hop->tid);
        json_object_update_new(result,
                               json_pack("{sosbsbsbsb}", "text", json_escaped(hop->text), "is_exact",
                                         hop->trust == RV_EXACT, "is_older", hop->kind == RV_HOP_OLDER,
                                         "is_loose", hop->kind >= RV_HOP_OLDER, "follows_cut",
                                         count == MAX_HOPS && hop == hops + count - 1));
        give(session, result);
    }
}

void explain_failure(struct session *session, char *arguments UNUSED)
{
    rv_error error;
    rv_explanation *explanation = rv_explain(session->history, 0, &error);
    if (!explanation) {
        fail(session, "Cannot explain it: %s.", error.message);
        return;
    }
    json_t *culprits = json_array();
    for (const rv_note *note = explanation->culprits;
         note < explanation->culprits + explanation->culprit_count; note++)
        json_array_append_new(culprits, json_pack("[Ii]", (json_int_t)note->position, note->tid));
    give(session, json_pack("{ssso}", "report", explanation->report, "culprits", culprits));
    rv_free_explanation(explanation);
}
