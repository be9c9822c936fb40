/* Letting knowledge flow forwards across cuts. Drafts of a group's segments are made from the newest to the
 * oldest, each from the summary of the one before, and then back again, each leaving its outcome to the next.
 * Only the outcomes are kept, so the analyses that follow give the same result whenever they are made. */
#include "base/util.h"
#include "history/segment.h"

static void draft(struct history *history, struct segment *segment, bool for_outcome)
{
    struct analysis *analysis = analysis_create(history, segment, segment->first);
    if (analysis && for_outcome) {
        struct summary *outcome = summarise_outcome(analysis);
        segment->outcome = outcome && summary_keep(history, outcome) ? outcome : NULL;
    } else if (analysis) {
        segment->summary = summarise(analysis, NULL);
    }
    analysis_free(analysis);
}

bool draft_group(struct history *history, struct segment *first)
{
    struct segment *horizon = first->horizon;
    uint64_t length = first->end - horizon->first;
    CLEANUP(task_end) struct task task = task_begin(&history->work, 2 * length);
    for (struct segment *segment = first; segment < horizon && task_report(&task, first->end - segment->end);
         segment++)
        draft(history, segment, false);
    for (struct segment *segment = horizon;
         segment > first && task_report(&task, length + segment->first - horizon->first); segment--)
        draft(history, segment, true);
    for (struct segment *segment = first; segment < horizon; segment++) {
        summary_free(TAKE(segment->summary));
        if (history->work.has_failed)
            summary_free(TAKE(segment[1].outcome));
    }
    return !history->work.has_failed;
}

/* Among threads a lead-in is no one moment. An import's path may still change: see rewritten.c. */
bool outcomes_may_be_exact(const struct history *history)
{
    return history->timeline.threads.count == 1 &&
           strcmp(dump_summary(history->dump)->backend, "import") != 0;
}
