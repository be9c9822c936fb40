/* Choosing the steps that an analysis plays, and numbering them. */
#include "base/util.h"
#include "history/play.h"
#include "history/segment.h"

struct choice {
    struct analysis *analysis;
    const struct timeline *timeline;
    ARRAY(struct played_run) runs;
    uint64_t room; /* for steps outside the stretch */
    /* A run that is left out may be a rival of those that overlap these times. */
    uint64_t older_until, newer_since;
    bool failed;
};

static void add_steps(struct choice *choice, uint32_t number, step_index first, step_index end)
{
    const struct thread *thread = &choice->timeline->threads.items[number];
    struct played_thread *played = &choice->analysis->threads[number];
    if (first >= end)
        return;
    played->first = played->end ? MIN(played->first, first) : first;
    played->end = MAX(played->end, end);
    while (first < end && !choice->failed) {
        step_id step = timeline_step_of(choice->timeline, thread, first);
        const struct run *run = timeline_run(choice->timeline, step);
        uint32_t count = MIN(end, run->first_index + run->count) - first;
        choice->failed = !array_push(&choice->runs, (struct played_run){step, first, count, run->overlaps});
        first += count;
    }
}

static const struct run *run_at_index(const struct choice *choice, const struct thread *thread,
                                      step_index index)
{
    return timeline_run(choice->timeline, timeline_step_of(choice->timeline, thread, index));
}

static void add_lead_in(struct choice *choice, uint32_t number, step_index index)
{
    const struct timeline *timeline = choice->timeline;
    const struct thread *thread = &timeline->threads.items[number];
    step_index floor = MAX(timeline_index_at(timeline, thread, timeline->first_step),
                           index - MIN(index, MIN(CHECKPOINT_REACH, choice->room)));
    step_index first = floor < index && segments_have_values(choice->analysis->history)
                           ? last_checkpoint(timeline, thread, floor, index)
                           : index;
    add_steps(choice, number, first, index);
    choice->room -= index - first;
}

/* `until` is when the last of the stretch's runs that have rivals ended. */
static void add_newer_rivals(struct choice *choice, uint32_t number, uint64_t until)
{
    const struct thread *thread = &choice->timeline->threads.items[number];
    for (step_index index = timeline_index_at(choice->timeline, thread, choice->analysis->end);
         index < thread->step_count;) {
        const struct run *run = run_at_index(choice, thread, index);
        step_index end = run->first_index + run->count;
        if (!run->overlaps || run->piece.begin > until)
            return;
        if (end - index > choice->room) {
            choice->newer_since = MIN(choice->newer_since, run->piece.begin);
            return;
        }
        choice->room -= end - index;
        if (!choice->analysis->threads[number].end)
            add_lead_in(choice, number, index);
        add_steps(choice, number, index, end);
        index = end;
    }
}

static void add_other_runs(struct choice *choice)
{
    const struct timeline *timeline = choice->timeline;
    struct analysis *analysis = choice->analysis;
    uint64_t until = 0;
    array_for_each (played, &choice->runs)
        until = played->overlaps ? MAX(until, timeline_run(timeline, played->first)->piece.end) : until;
    for (uint32_t i = 0; i < timeline->threads.count; i++)
        if (analysis->threads[i].end)
            add_lead_in(choice, i, analysis->threads[i].first);
    for (uint32_t i = 0; i < timeline->threads.count; i++) {
        const struct thread *thread = &timeline->threads.items[i];
        if (until)
            add_newer_rivals(choice, i, until);
        step_index first = analysis->threads[i].end ? analysis->threads[i].first
                                                    : timeline_index_at(timeline, thread, analysis->first);
        if (first && run_at_index(choice, thread, first - 1)->overlaps)
            choice->older_until =
                MAX(choice->older_until, run_at_index(choice, thread, first - 1)->piece.end);
    }
}

static bool number_steps(struct choice *choice)
{
    struct analysis *analysis = choice->analysis;
    array_sort(&choice->runs, compare_leading_numbers);
    array_for_each (played, &choice->runs) {
        struct piece piece = timeline_run(choice->timeline, played->first)->piece;
        piece.first_step = analysis->step_count;
        if (played->first < analysis->first || played->first >= analysis->end ||
            (played->overlaps && (piece.begin < choice->older_until || piece.end >= choice->newer_since))) {
            piece.disturbed = true;
            piece.quiet_until = 0;
        }
        analysis->step_count += played->count;
        analysis->offset = played->first < analysis->first ? analysis->step_count : analysis->offset;
        if (!array_push(&analysis->runs, *played) || !array_push(&analysis->pieces, piece))
            return false;
    }
    return true;
}

bool choose_runs(struct analysis *analysis, step_id first)
{
    const struct timeline *timeline = &analysis->history->timeline;
    const struct segment *segment = analysis->segment;
    uint64_t margin = segments_margin(analysis->history);
    analysis->first = first == segment->first ? segment->lead_in : first;
    if (timeline->threads.count == 1 && first == segment->first && segments_have_values(analysis->history))
        analysis->first =
            MIN(analysis->first,
                last_checkpoint(timeline, timeline->threads.items,
                                MAX(timeline->first_step, first - MIN(first, CHECKPOINT_REACH)), first));
    analysis->end = segment->lead_out;
    struct choice choice = {analysis, timeline, .room = MAX(16 * margin, 4 * (uint64_t)CHECKPOINT_REACH),
                            .newer_since = UINT64_MAX};
    for (uint32_t i = 0; i < timeline->threads.count; i++) {
        const struct thread *thread = &timeline->threads.items[i];
        add_steps(&choice, i, timeline_index_at(timeline, thread, analysis->first),
                  timeline_index_at(timeline, thread, analysis->end));
    }
    if (timeline->threads.count > 1)
        add_other_runs(&choice);
    bool is_chosen = !choice.failed && number_steps(&choice);
    array_free(&choice.runs);
    return is_chosen;
}

uint32_t local_step_of(const struct analysis *analysis, uint32_t thread, step_index index)
{
    const struct timeline *timeline = &analysis->history->timeline;
    if (index >= analysis->threads[thread].end)
        return analysis->step_count;
    step_id step = timeline_step_of(timeline, &timeline->threads.items[thread], index);
    if (step >= analysis->first && step < analysis->end)
        return local_step(analysis, step);
    size_t run = FIRST_WHERE(i, analysis->runs.count - 1, analysis->runs.items[i + 1].first > step);
    return analysis->pieces.items[run].first_step + (step - analysis->runs.items[run].first);
}

step_id global_step(const struct analysis *analysis, uint64_t local)
{
    if (local >= analysis->step_count)
        return analysis->end;
    size_t run = FIRST_WHERE(i, analysis->pieces.count - 1, analysis->pieces.items[i + 1].first_step > local);
    return analysis->runs.items[run].first + (local - analysis->pieces.items[run].first_step);
}
