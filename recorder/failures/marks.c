#include "recorder/failures/marks.h"

#include "base/util.h"
#include "recorder/ptrace/tracer.h"

enum {
    MOST_SUSPECTS = 16,
    /* Beyond the first few, dumps of suspects may take this share of the time. */
    FREE_SUSPECTS = 8,
    FREE_SECONDS = 1,
    FREE_SECONDS_IN_TESTS = 20,
    SUSPECT_PERCENT = 2,
    RUST_FAILURE = 101,
};

static struct mark make_mark(struct tracee *tracee, struct sighting sighting, bool is_staged)
{
    struct mark mark = {sighting, tracee->tid, process_word(tracee->process, sighting.rsp)};
    tracee->process->marks.noticer = sighting.noticer->name;
    if (is_staged)
        stage_dump(tracee, DUMP_MARK, &mark.dump);
    return mark;
}

static bool is_still_inside(struct tracee *tracee, const struct mark *mark)
{
    return mark->tid == tracee->tid && program_registers(tracee).rsp < mark->sighting.rsp &&
           process_word(tracee->process, mark->sighting.rsp) == mark->return_address;
}

static struct mark *suspect_of(struct marks *marks, int tid)
{
    array_for_each (suspect, &marks->suspects)
        if (suspect->tid == tid)
            return suspect;
    return NULL;
}

static struct mark remove_suspect(struct marks *marks, struct mark *suspect)
{
    struct mark removed = *suspect;
    memmove(suspect, suspect + 1,
            (--marks->suspects.count - (suspect - marks->suspects.items)) * sizeof *suspect);
    return removed;
}

static void drop_suspect(struct marks *marks, struct mark *suspect)
{
    if (suspect) {
        output_discard(&suspect->dump);
        remove_suspect(marks, suspect);
    }
}

static void add_suspect(struct tracee *tracee, struct sighting sighting)
{
    struct marks *marks = &tracee->process->marks;
    const struct tracer *tracer = tracee->process->tracer;
    drop_suspect(marks, suspect_of(marks, tracee->tid));
    for (size_t i = marks->suspects.count; i--;)
        if (!tracee_of(tracer, marks->suspects.items[i].tid) ||
            (!i && marks->suspects.count == MOST_SUSPECTS))
            drop_suspect(marks, &marks->suspects.items[i]);
    double start = read_seconds();
    bool is_allowed = start >= marks->quiet_until ||
                      (tracer->family && marks->seconds < FREE_SECONDS_IN_TESTS) ||
                      (marks->count < FREE_SUSPECTS && marks->seconds < FREE_SECONDS);
    if (!array_reserve(&marks->suspects, 1))
        return;
    marks->suspects.items[marks->suspects.count++] = make_mark(tracee, sighting, is_allowed);
    if (!is_allowed)
        return;
    double seconds = read_seconds() - start;
    marks->count++;
    marks->seconds += seconds;
    marks->quiet_until = start + seconds * 100 / SUSPECT_PERCENT;
}

/* A suspect of the same thread was the earlier sign of it. */
static void settle(struct tracee *tracee, struct sighting sighting)
{
    struct process *process = tracee->process;
    struct marks *marks = &process->marks;
    struct mark *suspect = suspect_of(marks, tracee->tid);
    bool is_earlier = suspect && suspect->dump.pattern &&
                      (sighting.noticer->notice == NOTICE_JUDGED || is_still_inside(tracee, suspect));
    marks->first = is_earlier ? remove_suspect(marks, suspect) : make_mark(tracee, sighting, true);
    marks->first.sighting.noticer = sighting.noticer;
    marks->is_settled = true;
    while (marks->suspects.count)
        drop_suspect(marks, marks->suspects.items);
    if (!process->tracer->family)
        output_publish(&marks->first.dump);
}

/* The result lies in the harness's own frame, and begins with 0 for a pass. */
static void take_result(struct tracee *tracee, struct sighting sighting)
{
    struct marks *marks = &tracee->process->marks;
    uint32_t low_half = map_get(&marks->results, tracee->tid);
    if (!low_half)
        return;
    if (!(uint8_t)process_word(tracee->process, sighting.rsp + (uint32_t)(low_half - sighting.rsp)))
        drop_suspect(marks, suspect_of(marks, tracee->tid));
    else if (tracee->process->tracer->family || suspect_of(marks, tracee->tid))
        settle(tracee, sighting);
}

static enum evidence evidence_of(const struct mark *mark, int status)
{
    enum notice notice = mark->sighting.noticer->notice;
    return notice == NOTICE_CHOSEN || (notice == NOTICE_REPORT && !status) ? EVIDENCE_CERTAIN
                                                                           : EVIDENCE_CRASH;
}

bool marks_want(struct marks *marks, struct sighting sighting)
{
    if (sighting.noticer->notice != NOTICE_EXIT)
        return !marks->is_settled || sighting.noticer->notice == NOTICE_FATAL;
    marks->exit_status = (uint8_t)sighting.first_argument;
    marks->is_exiting = true;
    return false;
}

void marks_take(struct tracee *tracee, struct sighting sighting)
{
    struct process *process = tracee->process;
    struct marks *marks = &process->marks;
    enum notice notice = sighting.noticer->notice;
    /* A test that fails and then panics has failed once. */
    enum notice earlier = marks->is_settled ? marks->first.sighting.noticer->notice : NOTICE_EXIT;
    bool is_worse = notice == NOTICE_FATAL && (earlier == NOTICE_REPORT || earlier == NOTICE_CHOSEN);
    if (notice == NOTICE_FATAL && earlier == NOTICE_TEST)
        marks->first.sighting.noticer = sighting.noticer;
    if (process->has_ended || (marks->is_settled && !is_worse) || is_still_handling(process))
        return;
    if (is_worse && marks->first.dump.pattern)
        hand_over(tracee, &marks->first.dump, EVIDENCE_CERTAIN);
    if (notice == NOTICE_SUSPECT)
        add_suspect(tracee, sighting);
    else if (notice == NOTICE_JUDGING)
        map_put(&marks->results, tracee->tid, sighting.first_argument);
    else if (notice == NOTICE_JUDGED)
        take_result(tracee, sighting);
    else
        settle(tracee, sighting);
}

/* The suspect that the process ends of, or NULL. Where Rust's harness cannot be followed, that is the latest.
 */
static struct mark *fatal_suspect(struct tracee *tracee, int status)
{
    struct marks *marks = &tracee->process->marks;
    struct mark *suspect = suspect_of(marks, tracee->tid);
    if (!suspect && marks->suspects.count && status == W_EXITCODE(RUST_FAILURE, 0))
        suspect = &array_last(&marks->suspects);
    return suspect && (WIFSIGNALED(status) ? is_still_inside(tracee, suspect)
                                           : WEXITSTATUS(status) == suspect->sighting.noticer->exit_status)
               ? suspect
               : NULL;
}

bool marks_conclude(struct tracee *tracee, int status)
{
    struct marks *marks = &tracee->process->marks;
    struct mark *suspect = fatal_suspect(tracee, status);
    if (suspect) {
        /* There was no time for its own dump. */
        if (!suspect->dump.pattern)
            stage_dump(tracee, WIFSIGNALED(status) ? DUMP_SIGNAL : DUMP_EXIT, &suspect->dump);
        hand_over(tracee, &suspect->dump, EVIDENCE_CRASH);
        return true;
    }
    if (!marks->is_settled)
        return false;
    if (marks->first.dump.pattern)
        hand_over(tracee, &marks->first.dump, evidence_of(&marks->first, status));
    if (!WIFSIGNALED(status))
        return status;
    return marks->first.sighting.noticer->notice == NOTICE_FATAL || WTERMSIG(status) == SIGTRAP ||
           is_still_inside(tracee, &marks->first);
}

void marks_free(struct process *process)
{
    struct marks *marks = &process->marks;
    if (marks->first.dump.pattern)
        output_publish(&marks->first.dump);
    while (marks->suspects.count)
        drop_suspect(marks, marks->suspects.items);
    array_free(&marks->suspects);
    map_free(&marks->results);
    output_discard(&marks->doomed);
}
