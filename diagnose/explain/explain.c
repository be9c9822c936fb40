/* Finding the failure, and putting the findings in order. */
#include <signal.h>
#include <sys/syscall.h>

#include "diagnose/explain/investigation.h"
#include "linux/system_call.h"

enum {
    MAX_FINDINGS = 8,
    MAX_LISTED_RACES = 5,
    DEEPEST_HANDLER = 1 << 10, /* in frames. To walk an exhausted stack would visit all of the run. */
    FIRST_REACH = 1 << 18,
    /* To check a step of a replay one at a time costs several times what one of the ring does. */
    REPLAYED_NEAR_REACH = 1 << 14,
    GROWTH = 8,
    /* Checking every step takes memory in proportion. Following a value does not, and goes on to any age. */
    MOST_CHECKED_STEPS = 1 << 24,
    /* What is checked for misuses and races that nothing in the failure points to. */
    LEAST_CHECKED_STEPS = FIRST_REACH * GROWTH,
};

static bool is_fault(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL || signal == SIGTRAP;
}

/* A crash handler's own end is not the failure. Returns the signal that it was entered for, or 0. */
static int look_behind_handlers(struct investigation *on)
{
    int first = 0;
    const struct call *call = call_around(on->query, on->thread, on->step);
    for (unsigned depth = 0; call && depth < DEEPEST_HANDLER; depth++, call = call_parent(on->query, call)) {
        if (!call->is_signal)
            continue;
        int signal = timeline_step(query_timeline(on->query), call->step).site->value
                         ?: (int)call_argument(on->query, call, 1).value;
        if (is_fault(signal) || signal == SIGABRT) {
            first = signal;
            on->step = call->step;
            on->index = query_index(on->query, on->thread, call->step);
            on->fault_address = (struct partial_value){0};
        }
    }
    return first;
}

static bool ended_well(const struct query_context *query)
{
    const struct dump_summary *summary = dump_summary(query->history->dump);
    return summary->reason == DUMP_EXIT && !summary->exit_status;
}

static bool is_seen_violation(const struct finding *finding)
{
    static const char violations[] =
        " use-after-free double-free invalid-free heap-overflow use-after-return "
        "uninitialised return-address race missing-lock deadlock memory-damage ";
    return finding->rank >= RANK_MISUSE - RANK_STEP && finding->culprit.is_exact &&
           strstr(violations, phrase(" %s ", finding->kind).text);
}

/* Anything may follow from a branch on unwritten bytes, so it comes before all but a sure cause. */
static void investigate_unwritten(struct investigation *on)
{
    struct finding best = {"none"};
    array_for_each (finding, &on->explanation->findings)
        best = finding->rank > best.rank ? *finding : best;
    struct lead lead = {.rank = RANK_MISUSE - RANK_STEP};
    if (best.rank < lead.rank && !blame_first_unwritten(on, lead))
        blame_unwritten_before(on, lead, on->explanation->failure);
    else if (best.rank >= lead.rank && best.rank < RANK_DAMAGE - 1 &&
             (best.is_doubtful || !is_seen_violation(&best)))
        blame_first_unwritten(on, (struct lead){.rank = best.rank + 1 + (best.rank < RANK_DAMAGE - 2)});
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
    bool is_chosen = summary->noticer || signal == SIGABRT || signal == SIGTRAP || signal == SIGILL;
    if (is_chosen && investigate_noticed(on))
        signal = signal ?: SIGABRT;
    else if (summary->exit_status && !handled)
        investigate_exit(on, summary->exit_status);
    else if (is_fault(signal) && (is_kernels || handled))
        investigate_fault(on, signal);
    else if (signal && signal != SIGQUIT && (is_self_sent || handled))
        investigate_abort(on, signal);
    else if (summary->reason != DUMP_EXIT)
        investigate_hang(on);
    const struct call *allocator = signal ? allocator_call_around(on->query, on->thread, on->step) : NULL;
    on->explanation->wants_older_calls |= allocator != NULL;
    on->has_crashed = is_fault(signal) || signal == SIGABRT;
    investigate_heap(on, allocator);
    investigate_damage(on);
    investigate_plain_core(on, signal, allocator);
    if (on->has_crashed || summary->exit_status)
        investigate_unwritten(on);
    if (on->has_crashed || has_finding(on, RANK_NEARBY))
        investigate_locks(on);
}

static void list_races(struct investigation *on)
{
    const struct timeline *timeline = query_timeline(on->query);
    unsigned listed = 0;
    for (int feeds = 1; feeds >= 0; feeds--) {
        for (size_t i = on->races->list.count; i--;) {
            const struct race *race = &on->races->list.items[i];
            if ((race->address == on->races->feeding) != feeds)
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
    if (on->races->leaves_out_steps)
        add_remark(on, REMARK_LIMIT,
                   (struct note){
                       timeline_step(timeline, on->races->ordering.first_step).thread,
                       on->races->ordering.first_step, true,
                       .text = phrase("races are sought from here on; `reverse classify` lists them all")});
    if (on->races->has_too_many_threads)
        add_remark(on, REMARK_LIMIT,
                   (struct note){0, on->step, true,
                                 .text = phrase("races are not sought among more than %d running threads",
                                                MOST_COLUMNS)});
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

static void judge_certainty(struct explanation *explanation)
{
    const struct finding *first = explanation->findings.items;
    if (!explanation->findings.count || !first->is_cause)
        return;
    explanation->has_seen_violation = is_seen_violation(first);
    explanation->certainty =
        explanation->has_seen_violation && !first->is_doubtful ? CERTAINTY_SEEN : CERTAINTY_SUSPECT;
}

/* One bug may fail in several ways, so a cause is known by its place alone. A deadlock has several. */
static struct phrase bucket_of(struct query_context *query, const struct explanation *explanation)
{
    const struct finding *first = explanation->findings.items;
    if (!explanation->findings.count || first->rank <= RANK_ASIDE)
        return phrase("%s at %s", explanation->kind, note_place(query, &explanation->failure).text);
    if (first->rank == RANK_DAMAGE)
        return phrase("%s", first->kind);
    struct phrase lowest = note_place(query, &first->culprit), highest = lowest;
    /* Any of the accesses that the lock should have covered may be the one that raced. */
    const char *function = strstr(lowest.text, " in ");
    if (function && strcmp(first->kind, "missing-lock") == 0)
        return phrase("%s%s", first->kind, function);
    /* A block that is left unwritten and one that is too small have the same allocation for a culprit, and
     * one line may be the nearest to several missing ones. */
    if (strcmp(first->kind, "uninitialised") == 0)
        return first->field ? phrase("%s %+d bytes from %s", first->kind, first->field, lowest.text)
                            : phrase("%s at %s", first->kind, lowest.text);
    if (first->variable)
        return phrase("%s, through %s", lowest.text, first->variable);
    struct phrase partner = first->has_partner ? note_place(query, &first->partner) : lowest;
    if (strcmp(partner.text, lowest.text) != 0)
        return phrase("%s with %s", lowest.text, partner.text);
    array_for_each (finding, &explanation->findings) {
        struct phrase place = finding->rank == first->rank && strcmp(finding->kind, "deadlock") == 0
                                  ? note_place(query, &finding->culprit)
                                  : lowest;
        lowest = strcmp(place.text, lowest.text) < 0 ? place : lowest;
        highest = strcmp(place.text, highest.text) > 0 ? place : highest;
    }
    return strcmp(lowest.text, highest.text) == 0 ? lowest : phrase("%s and %s", lowest.text, highest.text);
}

/* Follows values back to the query's first step, and checks the last `checked` steps. */
static bool explain_steps(struct query_context *query, uint64_t checked, const struct replayed_heap *heap,
                          struct races *races, struct explanation *explanation)
{
    step_id end = query_last_step(query);
    struct investigation on = {query,
                               explanation,
                               MAX(query_first_step(query), end - MIN(end, checked)),
                               heap->is_checked,
                               heap,
                               .races = races,
                               .index = query_thread(query, 0)->step_count,
                               .step = end,
                               .first_misuse = end};
    on.failed = !(heap->is_checked ? replayed_heap_list(query, heap, &on.heap)
                                   : heap_check(query, on.first_checked, &on.heap)) ||
                !races_find(query, on.first_checked, races);
    query->has_met_start = false;
    if (!on.failed) {
        investigate(&on);
        list_races(&on);
    }
    if (on.first_checked > query_first_step(query) &&
        (!heap->is_checked || query_timeline(query)->threads.count > 1))
        add_remark(&on, REMARK_LIMIT,
                   (struct note){0, on.first_checked, true,
                                 .text = phrase("%slocks%s are checked from here on",
                                                heap->is_checked      ? ""
                                                : races->is_of_replay ? "the heap and "
                                                                      : "the heap, ",
                                                races->is_of_replay ? "" : " and races")});
    rank_findings(query, explanation);
    if (explanation->findings.count && explanation->findings.items->rank > RANK_ASIDE)
        explanation->kind = explanation->findings.items->kind;
    const struct note *culprit = explanation->findings.count ? &explanation->findings.items->culprit : NULL;
    explanation->wants_older_calls |= culprit && !culprit->is_older && culprit->step < on.first_checked &&
                                      end - culprit->step <= MOST_CHECKED_STEPS;
    /* A replay is searched for that one block. */
    explanation->wants_older_calls |= explanation->has_older_pointer && !history_is_replayed(query->history);
    judge_certainty(explanation);
    explanation->bucket = bucket_of(query, explanation);
    heap_free(&on.heap);
    return !on.failed;
}

static bool has_older_note(const struct finding *finding)
{
    bool has_older = finding->culprit.is_older;
    array_for_each (note, &finding->steps)
        has_older |= note->is_older;
    return has_older;
}

/* Whether the steps that were examined hold the whole story. */
static bool is_complete(const struct query_context *query, const struct explanation *explanation)
{
    const struct finding *first = explanation->findings.count ? explanation->findings.items : NULL;
    if (!first)
        return ended_well(query);
    return first->rank >= RANK_ORIGIN && !has_older_note(first) &&
           (first->rank >= RANK_MISUSE || !explanation->has_older_pointer);
}

/* Whether older steps could hardly change it. A misuse is wrong in itself. A value that was made within reach
 * may have come through a block that was freed before, and a trail that leads out of reach is followed to its
 * end. */
static bool is_settled(const struct query_context *query, const struct explanation *explanation)
{
    const struct finding *first = explanation->findings.count ? explanation->findings.items : NULL;
    uint64_t reach = query_last_step(query) - query_first_step(query);
    bool has_checked_all =
        reach >= (explanation->wants_older_calls || query->history->options.last ? MOST_CHECKED_STEPS
                                                                                 : LEAST_CHECKED_STEPS);
    if (!first)
        return ended_well(query) || (has_checked_all && !query->has_met_start);
    if (first->rank < RANK_ORIGIN)
        return has_checked_all && !query->has_met_start;
    if (history_is_replayed(query->history) && !is_complete(query, explanation))
        return false;
    return reach >= MOST_CHECKED_STEPS ||
           (!has_older_note(first) &&
            (first->rank >= RANK_MISUSE || !query->has_met_start || has_checked_all));
}

static bool explain_in_rounds(struct query_context *query, const struct replayed_heap *heap,
                              bool is_one_round, struct explanation *explanation)
{
    const struct timeline *timeline = query_timeline(query);
    const struct explanation empty = {
        "none",
        .failure = {.is_older = true, .text = phrase("nothing that is seen: the dump has no threads")},
        .bucket = {"none"}};
    uint64_t length = timeline->step_count - timeline->first_step;
    bool is_short = history_is_replayed(query->history)
                        ? length <= LEAST_CHECKED_STEPS
                        : history_is_near(query->history, timeline->step_count, timeline->first_step);
    uint64_t reach = !is_one_round && (is_short || heap->is_checked) ? length : FIRST_REACH;
    if (is_one_round && history_is_replayed(query->history))
        reach = REPLAYED_NEAR_REACH;
    while (is_one_round && reach > 1 &&
           !history_is_near(query->history, timeline->step_count, timeline->step_count - MIN(reach, length)))
        reach /= 2;
    uint64_t checked = is_short || query->history->options.last ? MOST_CHECKED_STEPS : LEAST_CHECKED_STEPS;
    uint64_t last_short_reach =
        history_is_replayed(query->history) ? LEAST_CHECKED_STEPS : MOST_CHECKED_STEPS;
    CLEANUP(races_free) struct races races = {0};
    for (*explanation = empty; timeline->threads.count; *explanation = empty) {
        query->first_step = timeline->step_count - MIN(reach, length);
        if (!explain_steps(query, checked, heap, &races, explanation) || query->history->work.has_failed)
            return false;
        bool checks_more =
            explanation->wants_older_calls && checked < MIN(MIN(reach, length), MOST_CHECKED_STEPS);
        if (is_one_round || (!checks_more && (reach >= length || is_settled(query, explanation))))
            break;
        checked = explanation->wants_older_calls ? MOST_CHECKED_STEPS : checked;
        explanation_free(explanation);
        calls_trim(query);
        if (!checks_more)
            reach = reach >= last_short_reach || reach * 2 * GROWTH > length ? length : GROWTH * reach;
    }
    explanation->wants_older_steps =
        timeline->threads.count && !is_complete(query, explanation) && !query_sees_start(query);
    return true;
}

bool explain(struct query_context *query, enum thoroughness thoroughness, struct explanation *explanation)
{
    struct replayed_heap heap = {0};
    bool is_done = (thoroughness < EXPLAIN_HEAP || replayed_heap_check(query, &heap)) &&
                   explain_in_rounds(query, &heap, thoroughness == EXPLAIN_NEAR_PAST, explanation);
    array_free(&heap.misuses);
    return is_done;
}

void explanation_free(struct explanation *explanation)
{
    array_for_each (finding, &explanation->findings)
        array_free(&finding->steps);
    array_free(&explanation->findings);
    array_free(&explanation->remarks);
    array_free(&explanation->races);
}
