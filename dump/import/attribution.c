#include "dump/import/attribution.h"

#include "base/util.h"

/* A time for which one thread had a CPU. */
struct slice {
    uint64_t in, out;
    int pid, tid;
};

typedef ARRAY(struct slice) slice_array;

static void slices_free(slice_array *slices)
{
    array_free(slices);
}

static int by_cpu_and_time(const void *left, const void *right)
{
    const struct context_switch *a = left, *b = right;
    return a->cpu != b->cpu ? a->cpu - b->cpu : compare_leading_numbers(a, b) ?: (int)(a->order - b->order);
}

/* The idle task, whose id is 0, never enters user mode. */
static bool add_slice(slice_array *slices, struct slice slice)
{
    return !slice.tid || array_push(slices, slice);
}

static bool find_slices(const struct capture *capture, int cpu, slice_array *slices)
{
    const struct context_switch *switches = capture->switches.items;
    struct slice open = {0};
    for (size_t i = FIRST_WHERE(j, capture->switches.count, switches[j].cpu >= cpu);
         i < capture->switches.count && switches[i].cpu == cpu; i++) {
        const struct context_switch *next = &switches[i];
        bool is_thread = next->tid > 0;
        if (next->kind == SWITCH_IN && is_thread && next->tid == open.tid)
            continue;
        open.out = MAX(open.in, perf_time_to_tsc(&capture->cpu, next->time));
        struct slice ended = open;
        if (next->kind == SWITCH_LOST ||
            (next->kind == SWITCH_OUT && open.tid > 0 && is_thread && next->tid != open.tid))
            ended.pid = ended.tid = ANY_THREAD;
        else if (next->kind == SWITCH_OUT && is_thread && open.tid != ANY_THREAD)
            ended = (struct slice){open.in, open.out, next->pid, next->tid};
        if (!add_slice(slices, ended))
            return false;
        open = next->kind == SWITCH_LOST              ? (struct slice){open.out, 0, ANY_THREAD, ANY_THREAD}
               : next->kind == SWITCH_IN && is_thread ? (struct slice){open.out, 0, next->pid, next->tid}
                                                      : (struct slice){open.out};
    }
    open.out = UINT64_MAX;
    return add_slice(slices, open);
}

struct span {
    size_t first, end;
};

/* The slices in which a burst may lie. */
static struct span candidates_for(const struct burst *burst, const slice_array *slices)
{
    const struct slice *all = slices->items;
    struct span span = {FIRST_WHERE(i, slices->count, all[i].out > burst->earliest),
                        FIRST_WHERE(i, slices->count, all[i].in > burst->latest)};
    bool is_run = burst->kind == BURST_RUN;
    /* The kernel starts tracing just before it records the switch. */
    if (is_run && span.end <= span.first)
        span.end = MIN(span.first + 1, slices->count);
    /* Nothing of a slice comes before tracing is started for it. */
    bool precedes_start = is_run ? burst->precedes_start : burst->kind == BURST_BEFORE;
    if (precedes_start && span.end > span.first + is_run && all[span.end - 1].out > burst->latest)
        span.end--;
    return span;
}

static bool add_turn(struct attribution *attribution, size_t burst, struct slice slice, bool is_missing)
{
    uint64_t time = MAX(attribution->bursts.list.items[burst].start, slice.in);
    return array_push(&attribution->turns, (struct turn){time, burst, slice.pid, slice.tid, is_missing});
}

static bool deal_stream(struct attribution *attribution, const struct stream *stream,
                        const struct note_cpu *cpu, const slice_array *slices)
{
    size_t index = attribution->bursts.list.count;
    if (!find_bursts(stream, cpu, &attribution->bursts))
        return false;
    size_t ran_end = 0, missed_end = 0; /* among the slices */
    for (; index < attribution->bursts.list.count; index++) {
        const struct burst *burst = &attribution->bursts.list.items[index];
        struct span span = candidates_for(burst, slices);
        if (burst->kind == BURST_RUN && span.end == span.first + 1 &&
            slices->items[span.first].tid != ANY_THREAD) {
            if (!add_turn(attribution, index, slices->items[span.first], false))
                return false;
            ran_end = span.end;
            missed_end = MIN(missed_end, span.first);
            continue;
        }
        attribution->unplaced_count += burst->kind == BURST_RUN;
        if (burst->kind == BURST_RUN && span.end <= span.first &&
            !add_turn(attribution, index, (struct slice){.pid = ANY_THREAD, .tid = ANY_THREAD}, true))
            return false;
        if (burst->kind == BURST_AFTER)
            span.first = MAX(span.first, ran_end);
        for (missed_end = MAX(missed_end, span.first); missed_end < span.end; missed_end++)
            if (!add_turn(attribution, index, slices->items[missed_end], true))
                return false;
    }
    return true;
}

static bool deal(struct attribution *attribution, const struct capture *capture, struct stream *stream)
{
    CLEANUP(slices_free) slice_array slices = {0};
    bool is_dealt =
        (stream->cpu >= 0 ? find_slices(capture, stream->cpu, &slices)
                          : add_slice(&slices, (struct slice){0, UINT64_MAX, stream->pid, stream->tid})) &&
        deal_stream(attribution, stream, &capture->cpu, &slices);
    array_free(&stream->bytes);
    return is_dealt;
}

static int by_owner(const void *left, const void *right)
{
    const struct stream *a = left, *b = right;
    return a->cpu != b->cpu ? (a->cpu > b->cpu) - (a->cpu < b->cpu)
           : a->cpu >= 0    ? 0
                            : (a->tid > b->tid) - (a->tid < b->tid);
}

static int by_time(const void *left, const void *right)
{
    const struct turn *a = left, *b = right;
    return compare_leading_numbers(a, b) ?: (a->burst > b->burst) - (a->burst < b->burst);
}

static bool check_streams(const struct capture *capture, struct error *error)
{
    array_for_each (stream, &capture->streams) {
        if (stream != capture->streams.items && by_owner(stream - 1, stream) == 0)
            return FAIL(error, "%s %d has two traces; give one for each", stream->cpu < 0 ? "thread" : "CPU",
                        stream->cpu < 0 ? stream->tid : stream->cpu);
        if (stream->cpu >= 0 && !capture->cpu.time_mult)
            return FAIL(error, "its traces are of CPUs, and have no clock to tell the threads apart; record "
                               "with timestamps, or with --per-thread");
        if (stream->cpu >= 0 && !capture->has_switches &&
            (capture->streams.count > 1 || !capture->switches.count))
            return FAIL(error, "its traces are of CPUs, and it has no context switches to tell the threads "
                               "apart; record with --switch-events, or with --per-thread");
    }
    return true;
}

bool attribution_build(struct attribution *attribution, struct capture *capture, struct error *error)
{
    array_sort(&capture->streams, by_owner);
    array_sort(&capture->switches, by_cpu_and_time);
    if (!check_streams(capture, error))
        return false;
    array_for_each (stream, &capture->streams)
        if (!deal(attribution, capture, stream))
            return FAIL_NO_MEMORY(error);
    /* What ran on a CPU that has no trace is missing. */
    bool is_per_cpu = capture->streams.count && array_last(&capture->streams).cpu >= 0;
    array_for_each (next, &capture->switches) {
        struct stream none = {next->cpu};
        if (is_per_cpu && (next == capture->switches.items || next[-1].cpu != next->cpu) &&
            !bsearch(&none, capture->streams.items, capture->streams.count, sizeof none, by_owner) &&
            !deal(attribution, capture, &none))
            return FAIL_NO_MEMORY(error);
    }
    array_sort(&attribution->turns, by_time);
    return true;
}

void attribution_free(struct attribution *attribution)
{
    bursts_free(&attribution->bursts);
    array_free(&attribution->turns);
}
