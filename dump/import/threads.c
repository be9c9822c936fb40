/* From a capture's bursts to the chunks of one process's threads. */
#include <stdio.h>

#include "base/util.h"
#include "dump/import/importing.h"

static bool is_exec(const struct perf_record *record)
{
    return record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC;
}

static const char *name_of(const struct capture *capture, int pid)
{
    const char *name = NULL;
    array_for_each (record, &capture->records)
        if (record->type == PERF_RECORD_COMM && record->tid == pid && (!name || is_exec(record)))
            name = record->name;
    array_for_each (module, &capture->modules)
        if (module->pid == pid && !name)
            name = basename(module->path);
    return name;
}

static bool is_in_core(const struct import *import, int tid)
{
    return map_get(&import->dump->thread_of_tid, tid);
}

/* A bundle may have the packets of processes that it does not describe. */
static bool is_described(const struct capture *capture, int pid)
{
    array_for_each (module, &capture->modules)
        if (module->pid == pid)
            return true;
    return !capture->modules.count;
}

bool choose_process(struct import *import)
{
    const struct import_options *options = import->options;
    int wanted = options->pid ?: import->dump->summary.pid;
    CLEANUP(map_free) struct map seen = {0};
    char list[400] = "";
    size_t count = 0;
    array_for_each (turn, &import->attribution.turns) {
        if (turn->is_missing)
            continue;
        if ((wanted && turn->pid == wanted) || (!options->pid && is_in_core(import, turn->tid))) {
            import->pid = turn->pid;
            return true;
        }
        if (map_get(&seen, turn->pid) || strlen(list) + 1 == sizeof list)
            continue;
        if (!map_put(&seen, turn->pid, 1))
            return FAIL_NO_MEMORY(import->error);
        if (!is_described(&import->capture, turn->pid))
            continue;
        import->pid = turn->pid;
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%d (%s)", count++ ? ", " : "", turn->pid,
                 name_of(&import->capture, turn->pid) ?: "no name");
    }
    if (!count && import->attribution.unplaced_count)
        return FAIL(import->error, "its timestamps are too few to tell the threads apart; record with "
                                   "--per-thread, or with the options tsc and mtc");
    if (!count)
        return FAIL(import->error, "its traces have nothing of user mode after a sync point (PSB packet); "
                                   "timing packets may have filled the buffer, so record with `-e "
                                   "intel_pt/mtc=0/u`, and a larger one if need be");
    if (wanted || options->core)
        return FAIL(import->error, "it has no trace of %sprocess %d, only of %s; give %s",
                    options->pid ? "" : "the core's ", wanted, list,
                    options->pid ? "one of these as --pid" : "the core of the same run");
    return count == 1 ||
           FAIL(import->error, "it has traces of several processes: %s; choose one with --pid", list);
}

/* What is being added to a thread. */
struct growth {
    int tid;
    size_t trace; /* the last chunk's, in `import->traces` */
    uint64_t time;
    enum burst_kind missing; /* BURST_RUN if nothing is missing since then */
};

struct dealing {
    struct import *import;
    ARRAY(struct growth) threads;
    struct map thread_of_tid;
    uint64_t anyone_until; /* any thread may have run unseen until then */
};

static void dealing_free(struct dealing *dealing)
{
    array_free(&dealing->threads);
    map_free(&dealing->thread_of_tid);
}

static bool has_missed(const struct dealing *dealing, const struct growth *thread)
{
    return thread->missing != BURST_RUN || (dealing->anyone_until && thread->time <= dealing->anyone_until);
}

static bool add_run(struct dealing *dealing, const struct turn *turn)
{
    struct import *import = dealing->import;
    const struct bursts *bursts = &import->attribution.bursts;
    if (!map_get(&dealing->thread_of_tid, turn->tid) &&
        !(array_push(&dealing->threads, (struct growth){turn->tid, .missing = BURST_LOST}) &&
          map_put(&dealing->thread_of_tid, turn->tid, dealing->threads.count)))
        return FAIL_NO_MEMORY(import->error);
    struct growth *thread = &dealing->threads.items[map_get(&dealing->thread_of_tid, turn->tid) - 1];
    size_t index = thread_index(import->dump, turn->tid, import->error);
    if (index == SIZE_MAX)
        return false;
    struct thread_trace *trace = &import->dump->traces.items[index];
    import->dump->threads.items[index].has_trace = true;
    if (has_missed(dealing, thread)) {
        struct chunk chunk = {
            {.tid = turn->tid, .flags = thread->missing == BURST_OVERFLOW ? CHUNK_AFTER_OVERFLOW : 0}};
        thread->trace = import->traces.count;
        if (!array_push(&import->traces, (byte_array){0}) || !array_push(&trace->chunks, chunk))
            return FAIL_NO_MEMORY(import->error);
    }
    *thread = (struct growth){turn->tid, thread->trace, turn->time};
    byte_array *bytes = &import->traces.items[thread->trace];
    if (!append_burst(bursts, &bursts->list.items[turn->burst], turn->time, bytes))
        return FAIL_NO_MEMORY(import->error);
    array_last(&trace->chunks).trace = bytes->items;
    array_last(&trace->chunks).note.trace_size = bytes->count;
    return true;
}

static void add_missing(struct dealing *dealing, const struct turn *turn)
{
    const struct burst *burst = &dealing->import->attribution.bursts.list.items[turn->burst];
    uint32_t number = map_get(&dealing->thread_of_tid, turn->tid);
    if (turn->tid == ANY_THREAD && burst->kind != BURST_AFTER)
        dealing->anyone_until = MAX(dealing->anyone_until, burst->latest);
    else if (number &&
             (dealing->threads.items[number - 1].missing == BURST_RUN || burst->kind != BURST_AFTER))
        dealing->threads.items[number - 1].missing = burst->kind == BURST_RUN ? BURST_LOST : burst->kind;
}

/* The index of the first turn of the process's last program. Where the clock leaves it open whether a burst
 * came before the execve, it is kept only if tracing can have begun there. */
static size_t first_turn(const struct import *import)
{
    const struct attribution *attribution = &import->attribution;
    uint64_t time = 0;
    size_t lives = 0, first = 0;
    array_for_each (record, &import->capture.records) {
        if (record->pid == import->pid && (is_exec(record) || (record->type == PERF_RECORD_FORK &&
                                                               record->tid == record->pid && record->time))) {
            lives++;
            time = is_exec(record) ? perf_time_to_tsc(&import->capture.cpu, record->time) : 0;
        }
    }
    for (size_t i = 0; i < attribution->turns.count && attribution->turns.items[i].time < time; i++) {
        const struct turn *turn = &attribution->turns.items[i];
        const struct burst *burst = &attribution->bursts.list.items[turn->burst];
        if (turn->pid == import->pid && !turn->is_missing && burst->earliest < time &&
            (burst->latest < time || lives > 1 || first))
            first = i + 1;
    }
    return first;
}

/* Threads with no trace may have written memory. Only the records of a whole life name them all. */
static void note_other_threads(struct import *import)
{
    struct dump *dump = import->dump;
    bool saw_start = false;
    uint64_t until = 0;
    int64_t alive = 0;
    array_for_each (record, &import->capture.records) {
        if (record->pid != import->pid)
            continue;
        saw_start |= is_exec(record);
        uint32_t number = map_get(&dump->thread_of_tid, record->tid);
        if (!number && record->type == PERF_RECORD_FORK)
            alive++;
        if (!number && record->type == PERF_RECORD_EXIT) {
            alive--;
            until = MAX(until, perf_time_to_tsc(&import->capture.cpu, record->time) ?: UINT64_MAX);
        }
    }
    bool may_be_more = alive > 0 || (!import->options->core && !saw_start);
    dump->summary.unlisted_threads_until = may_be_more ? UINT64_MAX : until;
}

bool add_traces(struct import *import)
{
    CLEANUP(dealing_free) struct dealing dealing = {import};
    struct dump *dump = import->dump;
    const struct turn *turns = import->attribution.turns.items;
    size_t first = first_turn(import), core_threads = dump->threads.count;
    /* With no core, the dump is about the thread that ran last. */
    for (size_t i = import->attribution.turns.count; i-- > first && !dump->threads.count;)
        if (turns[i].pid == import->pid && !turns[i].is_missing &&
            thread_index(dump, turns[i].tid, import->error) == SIZE_MAX)
            return false;
    for (size_t i = first; i < import->attribution.turns.count; i++) {
        if (turns[i].is_missing)
            add_missing(&dealing, &turns[i]);
        else if (turns[i].pid == import->pid && !add_run(&dealing, &turns[i]))
            return false;
    }
    if (!dealing.threads.count)
        return FAIL(import->error, "it has no trace of process %d after its last execve", import->pid);
    bool meets_core = false;
    for (size_t i = 0; i < core_threads; i++)
        meets_core |= dump->threads.items[i].has_trace;
    if (core_threads && !meets_core)
        return FAIL(import->error,
                    "it has no trace of the core's threads, such as %d; give the core of the same run, from "
                    "the same PID namespace",
                    dump->threads.items[0].tid);
    array_for_each (thread, &dealing.threads) {
        size_t index = map_get(&dump->thread_of_tid, thread->tid) - 1;
        /* A thread stays in the kernel while its core is written, and a snapshot is often taken then. */
        thread->missing = thread->missing == BURST_AFTER ? BURST_RUN : thread->missing;
        dump->threads.items[index].exited = import->options->core && index >= core_threads;
        dump->traces.items[index].note.flags = (has_missed(&dealing, thread) ? THREAD_RAN_ON : 0) |
                                               (dump->threads.items[index].exited ? THREAD_EXITED : 0);
    }
    note_other_threads(import);
    if (!import->options->core) {
        dump->summary.pid = import->pid;
        dump->summary.command_line = name_of(&import->capture, import->pid) ?: "";
    }
    return true;
}
