/* The memory accesses of steps. A search analyses only the segments that may hold what it wants. */
#include "base/util.h"
#include "history/footprint.h"
#include "history/replayed/replayed.h"

static void publish_access(const struct segment *segment, struct access_report *report)
{
    report->step = global_step(segment->analysis, report->step);
    report->value = publish(segment->analysis, report->value);
    if (segment->certain)
        weaken_access(segment->certain, report);
}

static bool report_access(struct history *history, step_id step, size_t index, bool wants_value,
                          struct access_report *report)
{
    if (step < history->timeline.first_step || step >= history->timeline.step_count)
        return false;
    if (history->replayed)
        return replayed_access(history, step, index, wants_value, report);
    struct segment *segment = segment_at(history, step);
    const struct analysis *analysis = segment_analysis(history, segment);
    if (!analysis || !memory_access_of_step(analysis->memory, local_step(analysis, step), index, report))
        return false;
    publish_access(segment, report);
    return true;
}

bool history_access(struct history *history, step_id step, size_t index, struct access_report *report)
{
    return report_access(history, step, index, true, report);
}

bool history_place_access(struct history *history, step_id step, size_t index, struct access_report *report)
{
    return report_access(history, step, index, false, report);
}

/* A walk over the segments from one step to another. */
struct sweep {
    struct history *history;
    step_id from, to;
    struct task task;
    struct segment *segment;
    step_id near, far; /* the part of it that lies on the way */
    int64_t reach;     /* as for history_outline */
};

static struct sweep sweep_begin(struct history *history, step_id from, step_id to)
{
    step_id first = history->timeline.first_step;
    from = MAX(from, first);
    to = MAX(to, first);
    return (struct sweep){history, from, to, task_begin(&history->work, MAX(from, to) - MIN(from, to)),
                          .far = from};
}

static void sweep_end(struct sweep *sweep)
{
    task_end(&sweep->task);
}

static bool sweep_on(struct sweep *sweep)
{
    if (sweep->far == sweep->to)
        return false;
    bool is_forward = sweep->to > sweep->from;
    sweep->near = sweep->far;
    struct segment *segment = sweep->segment = segment_at(sweep->history, sweep->near - !is_forward);
    sweep->far = is_forward ? MIN(sweep->to, segment->end) : MAX(sweep->to, segment->first);
    /* It will probably go as far again. */
    int64_t done = labs((int64_t)(sweep->near - sweep->from)),
            reach = MIN(done, labs((int64_t)(sweep->to - sweep->far)));
    sweep->reach = is_forward ? reach : -reach;
    return segment->summary ? !sweep->history->work.has_failed : task_report(&sweep->task, done);
}

static bool covers_segment(const struct sweep *sweep)
{
    return MAX(sweep->near, sweep->far) - MIN(sweep->near, sweep->far) ==
               sweep->segment->end - sweep->segment->first &&
           sweep->history->segments->list.count > 1;
}

static bool may_find(struct sweep *sweep, const struct access_search *search)
{
    struct segment *segment = sweep->segment;
    if (segment->analysis && !covers_segment(sweep))
        return true;
    struct addresses wanted = {search->start, search->end, search->reads, search->writes,
                               .checks_filter = true};
    if (!segment->summary && footprints_miss(sweep->history, segment, &wanted, sweep->reach))
        return false;
    const struct summary *summary = segment_summary(sweep->history, segment, 0);
    return summary &&
           (sweep->history->segments->list.count == 1 || summary_may_find(&summary->memory, search));
}

bool history_find_access(struct history *history, const struct access_search *search,
                         struct access_report *report)
{
    if (history->replayed)
        return replayed_find_access(history, search, report);
    for (CLEANUP(sweep_end) struct sweep sweep = sweep_begin(history, search->from, search->to);
         search->start < search->end && sweep_on(&sweep);) {
        const struct segment *segment = sweep.segment;
        const struct analysis *analysis =
            may_find(&sweep, search) ? segment_analysis(history, sweep.segment) : NULL;
        if (!analysis)
            continue;
        analysis = search->exact_only && segment->certain ? segment->certain : analysis;
        struct access_search local = *search;
        local.from = local_step(analysis, MAX(sweep.near, analysis->first));
        local.to = local_step(analysis, MAX(sweep.far, analysis->first));
        if (memory_find_access(analysis->memory, &local, report)) {
            report->step = local_step(segment->analysis, global_step(analysis, report->step));
            if (analysis == segment->certain)
                report->value = (struct partial_value){0};
            publish_access(segment, report);
            return true;
        }
    }
    return false;
}

uint64_t history_count_unplaced(struct history *history, step_id first, step_id end, bool exact_only)
{
    if (history->replayed)
        return 0;
    uint64_t count = 0;
    /* From the newest, which is the order in which chained segments are made. */
    for (CLEANUP(sweep_end) struct sweep sweep = sweep_begin(history, MAX(first, end), first);
         sweep_on(&sweep);) {
        if (!sweep.segment->summary &&
            footprints_miss(history, sweep.segment, &(struct addresses){0}, sweep.reach))
            continue;
        const struct summary *summary =
            covers_segment(&sweep) ? segment_summary(history, sweep.segment, 0) : NULL;
        const struct analysis *analysis = summary ? NULL : segment_analysis(history, sweep.segment);
        if (summary)
            count += exact_only ? summary->memory.inexactly_placed : summary->memory.unplaced;
        else if (analysis)
            count += memory_count_unplaced(analysis->memory, local_step(analysis, sweep.far),
                                           local_step(analysis, sweep.near), exact_only);
    }
    return count;
}
