/* Moving through time until something stops us. All threads move together. */
#include <signal.h>

#include "base/util.h"
#include "gdbplugin/server/monitor.h"

enum stop_reason {
    STOP_STEPPED,
    STOP_BREAKPOINT,
    STOP_WATCHPOINT,
    STOP_EDGE,
    STOP_INTERRUPTED,
    STOP_FAILED,
};

struct stop {
    enum stop_reason reason;
    rv_position position;
    int tid;
    const struct watchpoint *watchpoint;
    rv_access access;
};

struct move {
    rv_direction direction;
    int tid; /* the thread that steps; or the one whose breakpoints count, or 0 */
    bool steps;
    rv_range range;    /* within which stepping goes on */
    rv_position limit; /* of the search for breakpoints */
};

/* "TYPE,ADDRESS,LENGTH". Types 0 and 1 are breakpoints, for which `kinds` is 0. */
static struct watchpoint parse_point(char *arguments)
{
    static const unsigned kinds[] = {0, 0, RV_WRITE, RV_READ, RV_READ | RV_WRITE};
    unsigned type = strtoul(arguments, &arguments, 16) % COUNT_OF(kinds);
    uint64_t address = strtoull(arguments + !!*arguments, &arguments, 16);
    uint64_t length = kinds[type] ? strtoull(arguments + !!*arguments, NULL, 16) : 1;
    return (struct watchpoint){{address, address + length}, kinds[type]};
}

void insert_point(struct session *session, char *arguments)
{
    struct watchpoint point = parse_point(arguments);
    bool added = point.kinds ? array_push(&session->watchpoints, point)
                             : array_push(&session->breakpoints, point.range);
    /* One of the user's has just been found in a library. */
    if (added && !point.kinds && session->libraries.awaits_repeat &&
        rv_find_module(session->history, session->libraries.position, point.range.start) !=
            rv_find_module(session->history, session->position, point.range.start))
        added = array_push(&session->stride.stops, point.range);
    reply_text(&session->link, added ? "OK" : "E01");
}

void remove_point(struct session *session, char *arguments)
{
    struct watchpoint point = parse_point(arguments);
    array_for_each (other, &session->watchpoints) {
        if (other->kinds == point.kinds && other->range.start == point.range.start &&
            other->range.end == point.range.end) {
            *other = session->watchpoints.items[--session->watchpoints.count];
            break;
        }
    }
    array_for_each (other, &session->breakpoints) {
        if (!point.kinds && other->start == point.range.start) {
            *other = session->breakpoints.items[--session->breakpoints.count];
            break;
        }
    }
    reply_text(&session->link, "OK");
}

static bool find_hit(const struct session *session, const struct move *move, const range_array *breakpoints,
                     rv_position *at)
{
    for (; breakpoints->count && rv_find_execution_between(session->history, *at, move->limit, move->tid,
                                                           breakpoints->items, breakpoints->count, at);
         *at += move->direction == RV_FORWARD)
        if (is_code_that_gdb_means(session, *at))
            return true;
    return false;
}

/* A stride must not cross what may stop the command: only GDB knows whether it does. */
static bool is_obstructed(struct session *session, const struct move *move, rv_position near, rv_position far)
{
    bool is_forward = move->direction == RV_FORWARD;
    rv_position hit = near + !is_forward;
    if (find_hit(session, &(struct move){move->direction, move->tid, .limit = far + !is_forward},
                 &session->stride.stops, &hit))
        return true;
    rv_access access;
    array_for_each (watchpoint, &session->watchpoints)
        if (rv_find_access(session->history, near, far, watchpoint->range, watchpoint->kinds, &access))
            return true;
    return false;
}

static bool is_finishing(const struct session *session)
{
    return session->stride.kind == STRIDE_FINISH ||
           (session->stride.call && session->stride.call < session->position);
}

static struct stop find_end_of_step(struct session *session, const struct move *move)
{
    struct stride *stride = &session->stride;
    struct stop stop = {STOP_STEPPED, session->position, move->tid};
    while (stride->kind != STRIDE_STAY && !session->was_stopped) {
        rv_position near = stop.position;
        bool goes_on = stride_take(stride, move->tid, move->direction, &stop.position);
        if (stride->kind != STRIDE_FINISH && labs(stop.position - near) > 1 &&
            step_thread(session->history, move->tid, move->direction, &near) && near != stop.position &&
            is_obstructed(session, move, near, stop.position)) {
            /* GDB now goes through the call in its own way, as it does to finish one. */
            if (move->direction == RV_BACKWARD && stride->kind != STRIDE_STEP && !is_finishing(session))
                rv_find_frame_edge(session->history, near, RV_BACKWARD, move->tid, &stride->call);
            return (struct stop){STOP_STEPPED, near, move->tid};
        }
        if (!goes_on)
            return (struct stop){STOP_EDGE, stop.position, move->tid};
        uint64_t pc = pc_at(session->history, move->tid, stop.position);
        if (((pc < move->range.start || pc >= move->range.end) &&
             !stride_has_passed(stride, move->tid, stop.position, pc)) ||
            includes(&session->breakpoints, pc) || includes(&stride->stops, pc))
            break;
    }
    return stop;
}

/* GDB ends `reverse-finish` at any start of the function, even in a recursive call. The right one is the
 * first after the frame's own call. */
static bool find_hit_to_finish(struct session *session, const struct move *move, rv_position *at)
{
    const struct stride *stride = &session->stride;
    bool is_found = find_hit(session, move, &stride->stops, at);
    uint32_t frame = rv_frame_depth(session->history, stride->call + 1, stride->tid);
    for (rv_position start = stride->call + 1;
         stride->call &&
         find_hit(session, &(struct move){RV_FORWARD, stride->tid, .limit = session->position},
                  &session->breakpoints, &start) &&
         start < session->position;
         start++) {
        if (rv_frame_depth(session->history, start, stride->tid) == frame &&
            !includes(&stride->stops, pc_at(session->history, stride->tid, start))) {
            *at = is_found ? MAX(*at, start) : start;
            return true;
        }
    }
    return is_found;
}

/* At its own breakpoints in the loader, GDB would read a list of libraries that may be unknown. */
static bool is_passed_over(const struct session *session, uint64_t pc)
{
    return session->stride.kind == STRIDE_CONTINUE && is_in_loader(&session->stride, pc) &&
           !includes(&session->stride.stops, pc);
}

static bool find_wanted_hit(struct session *session, const struct move *move, rv_position *at)
{
    if (is_finishing(session) && move->direction == RV_BACKWARD)
        return find_hit_to_finish(session, move, at);
    bool may_stop = false;
    array_for_each (breakpoint, &session->breakpoints)
        may_stop |= !is_passed_over(session, breakpoint->start);
    for (; may_stop && find_hit(session, move, &session->breakpoints, at);
         *at += move->direction == RV_FORWARD) {
        rv_step step;
        rv_get_step(session->history, *at, &step);
        if (!is_passed_over(session, step.pc))
            return true;
    }
    return false;
}

static struct stop find_breakpoint(struct session *session, const struct move *move)
{
    /* The step of a detour may have passed the breakpoints of other threads. */
    rv_position at = session->stride.detour ?: session->position;
    rv_step step;
    if (find_wanted_hit(session, move, &at) && rv_get_step(session->history, at, &step))
        return (struct stop){STOP_BREAKPOINT, at, step.tid};
    if (move->direction == RV_BACKWARD || move->limit)
        return (struct stop){STOP_EDGE, move->limit, session->tid};
    /* The instruction that crashed is no step, and may still have a breakpoint. */
    int tid = move->tid ?: rv_get_thread(session->history, 0)->tid;
    bool arrives = rv_find_step(session->history, session->position, RV_FORWARD, tid, &at);
    return (struct stop){arrives && includes(&session->breakpoints, pc_at(session->history, tid, 0))
                             ? STOP_BREAKPOINT
                             : STOP_EDGE,
                         0, tid};
}

static void stop_at_watchpoints(struct session *session, rv_direction direction, struct stop *stop)
{
    array_for_each (watchpoint, &session->watchpoints) {
        rv_access access;
        if ((direction == RV_BACKWARD && stop->position > session->position) ||
            !rv_find_access(session->history, session->position, stop->position, watchpoint->range,
                            watchpoint->kinds, &access))
            continue;
        *stop = (struct stop){STOP_WATCHPOINT, access.position + (direction == RV_FORWARD), access.tid,
                              watchpoint, access};
    }
}

/* Among watchpoints it goes in growing strides, so that no search runs far beyond what another finds. */
static struct stop continue_to_stop(struct session *session, struct move move)
{
    enum {
        FIRST_STRIDE = 1 << 16
    };
    bool is_forward = move.direction == RV_FORWARD;
    uint64_t length = is_forward ? -session->position : session->position - session->process->start;
    session->sweep.length = length;
    for (uint64_t stride = session->watchpoints.count && !is_finishing(session) ? FIRST_STRIDE : length;;
         stride *= 4) {
        move.limit = session->position + (is_forward ? 1 : -1) * (rv_position)MIN(stride, length);
        struct stop stop = find_breakpoint(session, &move);
        stop_at_watchpoints(session, move.direction, &stop);
        if (stop.reason != STOP_EDGE || stride >= length || session->was_stopped)
            return stop;
    }
}

/* The stop, or the present position if the work for it failed or was interrupted. */
static struct stop unless_stopped(struct session *session, struct stop stop)
{
    enum outcome outcome = end_long_work(session);
    return outcome == WORK_DONE ? stop
                                : (struct stop){outcome == WORK_STOPPED ? STOP_INTERRUPTED : STOP_FAILED,
                                                session->position, session->tid};
}

static struct stop find_stop(struct session *session, const struct move *move)
{
    struct stop stop = move->steps ? find_end_of_step(session, move) : continue_to_stop(session, *move);
    if (move->steps)
        stop_at_watchpoints(session, move->direction, &stop);
    session->sweep.done = session->sweep.length = 0;
    /* GDB cannot tell of progress once it has stopped, so what it asks for first is found now. */
    for (rv_register reg = RV_RAX; reg < RV_REGISTER_COUNT && labs(stop.position - session->position) > 1;
         reg++)
        rv_read_register(session->history, stop.position, stop.tid, reg);
    return unless_stopped(session, stop);
}

static bool is_known(const struct session *session, rv_position position, rv_range range, uint8_t bytes[256])
{
    uint8_t trust[256];
    size_t size = MIN(range.end - range.start, sizeof trust);
    rv_read_memory(session->history, position, range.start, size, bytes, trust);
    return !memchr(trust, RV_UNKNOWN, size);
}

/* GDB passes over a write that does not change what it can read. */
static void tell_of_hidden_write(struct session *session, const struct stop *stop)
{
    uint8_t before[256] = {0}, after[256] = {0};
    bool knows_before = is_known(session, stop->access.position, stop->watchpoint->range, before);
    bool knows_after = is_known(session, stop->access.position + 1, stop->watchpoint->range, after);
    rv_step step;
    if (stop->watchpoint->kinds != RV_WRITE || knows_before != knows_after ||
        (knows_before && memcmp(before, after, sizeof before) != 0) ||
        !rv_get_step(session->history, stop->access.position, &step))
        return;
    say(session, "Passing a write to 0x%lx at position %ld, in %s: %s.", stop->watchpoint->range.start,
        stop->access.position,
        function_at(session->history, stop->access.position, step.pc).function ?: "code without a name",
        knows_before ? "it stored the same value" : "its old and new values are unknown");
}

static void tell_of_doubts(struct session *session, const struct move *move, const struct stop *stop)
{
    rv_position low = MIN(session->position, stop->position), high = MAX(session->position, stop->position),
                at;
    rv_step step;
    if (session->process->gap_count && rv_find_gap(session->history, high, RV_BACKWARD, 0, &at) &&
        at >= low && rv_get_step(session->history, at, &step))
        say(session, "Crossed a gap in thread %d at position %ld: %s.", step.tid, at, step.gap_cause);
    if (move->direction == RV_BACKWARD && stop->reason == STOP_EDGE &&
        stop->position > session->process->start)
        say(session, "The history of thread %d begins here. reverse-continue goes on with the others.",
            stop->tid);
    uint64_t blind = session->watchpoints.count && !move->steps && stop->reason == STOP_EDGE
                         ? rv_count_unplaced_writes(session->history, low, high)
                         : 0;
    if (blind)
        say(session, "On the way were %lu writes of unknown address, which a watchpoint cannot see.", blind);
    bool is_uncertain =
        rv_get_step(session->history,
                    stop->reason == STOP_WATCHPOINT ? stop->access.position : stop->position, &step) &&
        !step.order_certain;
    if (is_uncertain && (!session->has_told_of_order || stop->reason == STOP_WATCHPOINT))
        say(session, "Here threads ran at the same time, so their order is not certain.");
    session->has_told_of_order = is_uncertain;
    bool is_guessed = rv_is_guessed(session->history, stop->position);
    if (is_guessed && !session->has_told_of_guess)
        say(session, "Here the path is guessed; `past paths` lists others.");
    session->has_told_of_guess = is_guessed;
    if (stop->reason == STOP_WATCHPOINT && stop->access.trust != RV_EXACT)
        say(session, "The address of the access at position %ld is inferred.", stop->access.position);
    if (stop->reason == STOP_WATCHPOINT)
        tell_of_hidden_write(session, stop);
}

void report_position(struct session *session, char *arguments UNUSED)
{
    reply_text(&session->link, "T05thread:");
    reply_thread(session, session->tid);
    reply_text(&session->link, ";");
}

static void run(struct session *session, struct move move)
{
    session->may_print = true;
    move.tid = move.tid ?: move.steps ? session->tid : 0;
    if (session->libraries.awaits_repeat)
        move.range = session->libraries.range;
    session->libraries.range = move.range;
    if (load_libraries_here(session))
        return;
    struct stop stop = session->link.was_interrupted
                           ? (struct stop){STOP_INTERRUPTED, session->position, move.tid ?: session->tid}
                           : find_stop(session, &move);
    session->link.was_interrupted = false;
    if (load_libraries_on_way(session, stop.position))
        return;
    if (move.steps && stop.reason == STOP_STEPPED)
        stride_note_stop(&session->stride, move.tid, stop.position);
    if (session->stride.kind != STRIDE_STAY)
        tell_of_doubts(session, &move, &stop);
    stop = unless_stopped(session, stop);
    bool is_detour = move.steps && move.direction == RV_BACKWARD && session->stride.kind == STRIDE_CONTINUE;
    session->stride.detour = is_detour ? session->stride.detour ?: session->position : 0;
    rv_position from = session->position;
    go_to(session, stop.position, stop.tid);
    session->showing.stop_is_inferred = false;
    if (stop.reason == STOP_WATCHPOINT)
        note_watched(session, stop.watchpoint->range, stop.access.position);
    bool hides = move.direction == RV_FORWARD &&
                 (stop.reason == STOP_BREAKPOINT || session->finishing.function) &&
                 must_hide_result(session, from);
    stop.reason = hides ? STOP_STEPPED : stop.reason;
    reply_text(&session->link, "T%02xthread:",
               hides || stop.reason == STOP_FAILED ? 0
               : stop.reason == STOP_INTERRUPTED   ? SIGINT
                                                   : SIGTRAP);
    reply_thread(session, session->tid);
    if (stop.reason == STOP_WATCHPOINT)
        reply_text(&session->link, ";%swatch:%lx",
                   stop.watchpoint->kinds == RV_WRITE  ? ""
                   : stop.watchpoint->kinds == RV_READ ? "r"
                                                       : "a",
                   MAX(stop.access.address, stop.watchpoint->range.start));
    else if (stop.reason == STOP_BREAKPOINT)
        reply_text(&session->link, ";swbreak:");
    else if (stop.reason == STOP_EDGE)
        reply_text(&session->link, ";replaylog:%s", move.direction == RV_FORWARD ? "end" : "begin");
    reply_text(&session->link, ";");
}

void step_back(struct session *session, char *arguments UNUSED)
{
    run(session, (struct move){RV_BACKWARD, session->resumed_tid, true});
}

void continue_back(struct session *session, char *arguments UNUSED)
{
    run(session, (struct move){RV_BACKWARD, session->resumed_tid});
}

void step_forward(struct session *session, char *arguments UNUSED)
{
    run(session, (struct move){RV_FORWARD, session->resumed_tid, true});
}

void continue_forward(struct session *session, char *arguments UNUSED)
{
    run(session, (struct move){RV_FORWARD, session->resumed_tid});
}

/* "ACTION[:THREAD];...", of which the first says it all. */
void resume_threads(struct session *session, char *arguments)
{
    struct move move = {RV_FORWARD, .steps = *arguments && strchr("sSr", *arguments)};
    if (*arguments == 'r') {
        move.range.start = strtoull(arguments + 1, &arguments, 16);
        move.range.end = strtoull(arguments + !!*arguments, &arguments, 16);
    }
    arguments += strcspn(arguments, ":;");
    if (*arguments++ == ':')
        move.tid = parse_thread(&arguments);
    if (!move.steps && move.tid && *arguments == ';')
        move.tid = 0;
    run(session, move);
}
