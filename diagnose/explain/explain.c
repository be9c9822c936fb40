/* Finding the failure, and putting the findings in order. */
#include <signal.h>
#include <sys/syscall.h>

#include "diagnose/explain/investigation.h"
#include "linux/system_call.h"

enum {
    MAX_FINDINGS = 8,
    MAX_LISTED_RACES = 5,
};

static bool is_fault(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL || signal == SIGTRAP;
}

/* A crash handler's own end is not the failure. Returns the signal that it was entered for, or 0. */
static int look_behind_handlers(struct investigation *on)
{
    int first = 0;
    for (const struct call *call = call_around(on->query, on->thread, on->step); call;
         call = call_parent(calls_of(on->query), call)) {
        int signal = timeline_step(query_timeline(on->query), call->step).site->value
                         ?: (int)call_argument(on->query, call, 1).value;
        if (call->is_signal && (is_fault(signal) || signal == SIGABRT)) {
            first = signal;
            on->step = call->step;
            on->index = query_index(on->query, on->thread, call->step);
            on->fault_address = (struct partial_value){0};
        }
    }
    return first;
}

static void investigate(struct investigation *on)
{
    const struct dump_summary *summary = dump_summary(on->query->history->dump);
    bool is_kernels = summary->signal_code > 0;
    if (is_kernels && summary->signal_code != SI_KERNEL)
        on->fault_address = partial_of(summary->fault_address);
    int handled = look_behind_handlers(on), signal = handled ?: summary->signal;
    long call = query_thread(on->query, 0)->core->system_call;
    bool is_self_sent = system_call_is(call, CALL_SENDS_SIGNAL) || call == SYS_rt_sigprocmask;
    set_failure(on, "none", true,
                summary->reason == DUMP_EXIT ? phrase("nothing: the program exited")
                : signal                     ? phrase("%s", signal_phrase(signal).text)
                                             : phrase("nothing that is seen: the program was running"));
    if (is_fault(signal) && (is_kernels || handled))
        investigate_fault(on, signal);
    else if (signal && signal != SIGQUIT && (is_self_sent || handled))
        investigate_abort(on, signal);
    else if (summary->reason != DUMP_EXIT)
        investigate_hang(on);
    investigate_heap(on, signal ? allocator_call_around(on->query, on->thread, on->step) : NULL);
    investigate_damage(on);
}

static void list_races(struct investigation *on)
{
    const struct timeline *timeline = query_timeline(on->query);
    unsigned listed = 0;
    for (int feeds = 1; feeds >= 0; feeds--) {
        for (size_t i = on->races.list.count; i--;) {
            const struct race *race = &on->races.list.items[i];
            if ((race->address == on->races.feeding) != feeds)
                continue;
            struct phrase memory = address_phrase(on->query, race->later, partial_of(race->address));
            on->failed |= !array_push(&on->explanation->races, (struct listed_race){*race, memory, feeds});
            if (listed++ >= MAX_LISTED_RACES)
                continue;
            uint32_t other = timeline_step(timeline, race->earlier).thread;
            struct source_frame frame;
            own_frame_at(on->query, other, race->earlier, &frame);
            add_remark(
                on, REMARK_RACE,
                note_at(
                    on, timeline_step(timeline, race->later).thread, race->later, race->is_exact,
                    phrase(
                        "a race%s: this %s of %s is not ordered with a %s by thread %d at %s, position %ld",
                        feeds ? " that feeds the failure" : "", race->later_writes ? "write" : "read",
                        memory.text, race->earlier_writes ? "write" : "read", tid_of(on, other),
                        place_phrase(&frame).text, (long)race->earlier - timeline->step_count)));
        }
    }
    if (on->races.has_too_many_threads)
        add_remark(on, REMARK_LIMIT,
                   (struct note){0, on->step, true,
                                 .text = phrase("races are not sought among more than %d running threads",
                                                MAX_RACING_THREADS)});
}

/* Keeps the best finding for each place, and for deadlocks for each thread there. */
static void rank_findings(struct query_context *query, struct explanation *explanation)
{
    struct finding *findings = explanation->findings.items;
    struct phrase places[MAX_FINDINGS];
    size_t kept = 0, count = explanation->findings.count;
    for (size_t next = 0; next < count; next++) {
        size_t best = next;
        for (size_t i = next; i < count; i++)
            best = findings[i].rank > findings[best].rank ? i : best;
        struct finding chosen = findings[best];
        memmove(&findings[next + 1], &findings[next], (best - next) * sizeof chosen);
        bool is_new = kept < MAX_FINDINGS;
        struct phrase place = is_new ? note_place(query, &chosen.culprit) : (struct phrase){0};
        for (size_t i = 0; i < kept && is_new; i++)
            is_new =
                strcmp(places[i].text, place.text) != 0 ||
                findings[i].culprit.thread != chosen.culprit.thread ||
                (findings[i].culprit.step != chosen.culprit.step && strcmp(chosen.kind, "double-free") == 0);
        if (is_new) {
            places[kept] = place;
            findings[kept++] = chosen;
        } else {
            array_free(&chosen.steps);
        }
    }
    explanation->findings.count = kept;
}

static bool has_other_callers(struct query_context *query, const struct call *call)
{
    const struct timeline *timeline = query_timeline(query);
    const struct calls *calls = calls_of(query);
    array_for_each (other, &calls->list)
        if (call_callee(calls, other)->address == call_callee(calls, call)->address &&
            timeline_step(timeline, other->step).site != timeline_step(timeline, call->step).site)
            return true;
    return false;
}

/* A small function that only hands its argument to the allocator may serve many callers, each with bugs of
 * its own. */
static struct note past_wrappers(struct query_context *query, struct note note)
{
    enum {
        WRAPPER_LENGTH = 8
    };
    const struct calls *calls = calls_of(query);
    const struct call *call = note.is_older ? NULL : call_at(calls, note.step);
    if (!call || !is_heap_role(library_call(query, call)->role))
        return note;
    for (const struct call *caller;
         (caller = call_parent(calls, call)) && call->step - caller->entry <= WRAPPER_LENGTH; call = caller) {
        struct partial_value given = call_argument(query, caller, 1), passed = call_argument(query, call, 1);
        struct definition definition =
            definition_of(query, &(struct datum){call->thread, call->step, .reg = R_RDI, .mask = UINT64_MAX});
        bool passes_on =
            definition.step < caller->step || (partial_is_whole(given) && given.value == passed.value);
        if (!passes_on || !has_other_callers(query, caller))
            break;
        note.step = caller->step;
    }
    return note;
}

/* One bug may fail in several ways, so a cause is known by its place alone. A deadlock has several. */
static struct phrase bucket_of(struct query_context *query, const struct explanation *explanation)
{
    const struct finding *first = explanation->findings.items;
    if (!explanation->findings.count || first->rank <= RANK_ASIDE)
        return phrase("%s at %s", explanation->kind, note_place(query, &explanation->failure).text);
    if (first->rank == RANK_DAMAGE)
        return phrase("%s", first->kind);
    struct note culprit = past_wrappers(query, first->culprit);
    struct phrase lowest = note_place(query, &culprit), highest = lowest;
    array_for_each (finding, &explanation->findings) {
        struct phrase place = finding->rank == first->rank && strcmp(finding->kind, "deadlock") == 0
                                  ? note_place(query, &finding->culprit)
                                  : lowest;
        lowest = strcmp(place.text, lowest.text) < 0 ? place : lowest;
        highest = strcmp(place.text, highest.text) > 0 ? place : highest;
    }
    return strcmp(lowest.text, highest.text) == 0 ? lowest : phrase("%s and %s", lowest.text, highest.text);
}

bool explain(struct query_context *query, struct explanation *explanation)
{
    *explanation = (struct explanation){
        "none",
        {.is_older = true, .text = phrase("nothing that is seen: the dump has no threads")},
        .bucket = {"none"}};
    if (!query_timeline(query)->threads.count)
        return true;
    struct investigation on = {query, explanation, .index = query_thread(query, 0)->sites.count,
                               .step = query_last_step(query)};
    on.failed = !heap_check(query, &on.heap) || !races_find(query, &on.races);
    if (!on.failed) {
        investigate(&on);
        list_races(&on);
    }
    rank_findings(query, explanation);
    if (explanation->findings.count && explanation->findings.items->rank > RANK_ASIDE)
        explanation->kind = explanation->findings.items->kind;
    explanation->bucket = bucket_of(query, explanation);
    heap_free(&on.heap);
    races_free(&on.races);
    return !on.failed;
}

void explanation_free(struct explanation *explanation)
{
    array_for_each (finding, &explanation->findings)
        array_free(&finding->steps);
    array_free(&explanation->findings);
    array_free(&explanation->remarks);
    array_free(&explanation->races);
}
