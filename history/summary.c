/* What is kept of a segment once its analysis is gone. */
#include "base/util.h"
#include "history/segment.h"

enum {
    MOST_LISTED_CONTRADICTIONS = 256,
};

static bool add_contradictions(struct summary *summary, const struct analysis *analysis)
{
    const struct segment *segment = analysis->segment;
    size_t count;
    summary->contradiction_count = graph_contradictions(analysis->graph);
    for (const struct contradiction *found = inference_contradictions(analysis->inference, &count); count--;
         found++) {
        struct contradiction placed = *found;
        placed.first_step = global_step(analysis, found->first_step);
        placed.last_step = global_step(analysis, found->last_step);
        /* One in a margin is the neighbour's. */
        bool is_own = placed.last_step >= segment->first &&
                      (placed.last_step < segment->end || analysis->end == segment->end ||
                       (segment->is_chained && placed.first_step < segment[-1].lead_in));
        summary->contradiction_count -= !is_own;
        if (is_own && !array_push(&summary->contradictions, placed))
            return false;
    }
    return true;
}

struct summary *summarise(struct analysis *analysis, const struct analysis *certain)
{
    const struct segment *segment = analysis->segment;
    struct summary *summary = calloc(1, sizeof *summary);
    bool is_alone = analysis->history->segments->list.count == 1;
    if (summary && add_contradictions(summary, certain ?: analysis) &&
        (is_alone || (inference_summarise(analysis->inference, local_step(analysis, segment->first),
                                          local_step(analysis, segment->end), &summary->memory) &&
                      (!segment->is_chained ||
                       summarise_registers(summary, analysis, segment->first, segment->end, true)))) &&
        !analysis->history->work.has_failed)
        return summary;
    summary_free(summary);
    work_lacks_memory(&analysis->history->work);
    return NULL;
}

struct summary *summarise_outcome(struct analysis *analysis)
{
    step_id first = analysis->first, end = analysis->segment[-1].lead_in;
    struct summary *summary = calloc(1, sizeof *summary);
    if (summary &&
        inference_summarise(analysis->inference, local_step(analysis, first), local_step(analysis, end),
                            &summary->memory) &&
        summarise_registers(summary, analysis, first, end, false) && !analysis->history->work.has_failed)
        return summary;
    summary_free(summary);
    work_lacks_memory(&analysis->history->work);
    return NULL;
}

bool summary_keep(struct history *history, struct summary *summary)
{
    __auto_type words = &summary->memory.words;
    summary->is_kept = true;
    if (words->items &&
        !(words->items = spill_keep(&history->spill, words->items, words->count * sizeof *words->items))) {
        summary_free(summary);
        return work_lacks_memory(&history->work);
    }
    history->contradiction_count += summary->contradiction_count;
    size_t listed =
        MIN(summary->contradictions.count, MOST_LISTED_CONTRADICTIONS - history->contradictions.count);
    if (!array_append(&history->contradictions, summary->contradictions.items, listed))
        work_lacks_memory(&history->work);
    return true;
}

void summary_free(struct summary *summary)
{
    if (!summary)
        return;
    if (summary->is_kept)
        summary->memory.words.items = NULL;
    memory_summary_free(&summary->memory);
    array_free(&summary->registers);
    array_free(&summary->contradictions);
    free(summary);
}
