/* The pt back end lets the program run natively, while the processor writes each thread's path into a ring.
 * The monitor is woken only by births, ends, signals and new code. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "base/util.h"
#include "recorder/monitor.h"
#include "recorder/pt/ring.h"
#include "recorder/pt/sideband.h"
#include "recorder/ptrace/tracer.h"

enum {
    DEFAULT_RING_SIZE = 256 << 10,
    SMALLEST_SHRUNK_RING = 16 << 10,
};

struct hardware {
    struct pmu pmu;
    size_t wanted_size, smallest_size; /* of a ring: as the user asked, and as the user has been told */
};

struct traced_thread {
    struct ring ring;
    bool has_sideband;
    uint32_t start_flags;
    struct trace trace; /* as last read */
    struct chunk chunk;
};

static bool prepare(struct tracer *tracer, struct error *error)
{
    struct hardware *hardware = tracer->own = calloc(1, sizeof *hardware);
    if (!hardware)
        return FAIL_NO_MEMORY(error);
    size_t size = tracer->options->buffer_size ?: DEFAULT_RING_SIZE;
    hardware->wanted_size = hardware->smallest_size = (size_t)1 << (63 - __builtin_clzll(size));
    lift_soft_limit(RLIMIT_MEMLOCK);
    lift_soft_limit(RLIMIT_NOFILE);
    if ((tracer->engine_events = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return FAIL(error, "cannot wait for perf events: %m");
    return pmu_read(PMU_FOLDER, &hardware->pmu, error);
}

/* Gives one thread that has a larger ring a new one of this size. */
static bool shrink_another(struct tracer *tracer, size_t size)
{
    const struct hardware *hardware = tracer->own;
    array_for_each (process, &tracer->processes) {
        array_for_each (tracee, &(*process)->threads) {
            struct traced_thread *thread = (*tracee)->own;
            if (!thread || thread->ring.size <= size)
                continue;
            ring_close(&thread->ring);
            thread->start_flags = 0;
            thread->trace.bytes.count = 0;
            struct error error;
            if (!ring_open(&thread->ring, &hardware->pmu, (*tracee)->tid, size, &error) && errno != ESRCH)
                recorder_say("thread %d goes on WITHOUT BEING RECORDED: %s", (*tracee)->tid, error.message);
            return true;
        }
    }
    return false;
}

static bool open_events(struct tracee *tracee, size_t size, struct error *error)
{
    struct tracer *tracer = tracee->process->tracer;
    const struct hardware *hardware = tracer->own;
    struct traced_thread *thread = tracee->own;
    thread->has_sideband =
        thread->has_sideband || sideband_add(tracee->process->own, tracee->tid, tracer->engine_events, error);
    return thread->has_sideband && ring_open(&thread->ring, &hardware->pmu, tracee->tid, size, error);
}

/* Rings are locked memory. When that runs out, all threads share what there is. */
static bool open_events_that_fit(struct tracee *tracee, struct error *error)
{
    struct tracer *tracer = tracee->process->tracer;
    struct hardware *hardware = tracer->own;
    size_t size = hardware->wanted_size;
    while (!open_events(tracee, size, error)) {
        if (errno != ENOMEM)
            return false;
        if (!shrink_another(tracer, size) && (size /= 2) < SMALLEST_SHRUNK_RING)
            return false;
    }
    if (size < hardware->smallest_size)
        recorder_say("locked memory is short, so some threads keep only %zu KiB of trace; " LOCKING_REMEDY,
                     (hardware->smallest_size = size) >> 10);
    return true;
}

static bool start(struct tracee *tracee, enum origin origin, struct tracee *parent UNUSED,
                  struct error *error)
{
    struct process *process = tracee->process;
    process->own = process->own ?: calloc(1, sizeof(struct sideband));
    struct traced_thread *thread = tracee->own = process->own ? calloc(1, sizeof *thread) : NULL;
    if (!thread)
        return FAIL_NO_MEMORY(error);
    if (origin != ORIGIN_ATTACH)
        thread->start_flags = CHUNK_THREAD_START | (origin == ORIGIN_EXEC ? CHUNK_PROCESS_START : 0);
    /* One that ended as we attached needs no ring. */
    return open_events_that_fit(tracee, error) || (origin == ORIGIN_ATTACH && errno == ESRCH);
}

static void resume(struct tracee *tracee, int signal)
{
    tracee_resume(tracee, PTRACE_CONT, signal);
}

static uint64_t deliver(struct tracee *tracee, int signal)
{
    uint64_t resume_address;
    if (!tracee_enter_handler(tracee, signal, &resume_address))
        return 0;
    resume(tracee, 0);
    return tracee->registers.rsp;
}

static void attend(struct tracer *tracer)
{
    struct epoll_event ready;
    while (epoll_wait(tracer->engine_events, &ready, 1, 0) > 0)
        continue;
    array_for_each (process, &tracer->processes)
        if ((*process)->own)
            sideband_drain((*process)->own);
}

static void view(struct tracee *tracee, struct snapshot_thread *view)
{
    view->registers = tracee->registers;
}

static void read_trace(struct tracee *tracee)
{
    struct traced_thread *thread = tracee->own;
    struct error error;
    if (thread->ring.size && !ring_read(&thread->ring, &thread->trace, &error)) {
        recorder_say("the trace of thread %d is lost: %s", tracee->tid, error.message);
        thread->trace.bytes.count = 0;
    }
}

static void close_events(struct tracee *tracee)
{
    struct traced_thread *thread = tracee->own;
    ring_close(&thread->ring);
    if (thread->has_sideband)
        sideband_remove(tracee->process->own, tracee->tid);
    thread->has_sideband = false;
}

static void finish(struct tracee *tracee)
{
    read_trace(tracee);
    close_events(tracee);
}

static void describe(struct process *process, struct tracee **threads, struct snapshot *snapshot)
{
    struct hardware *hardware = process->tracer->own;
    struct sideband *sideband = process->own;
    sideband_drain(sideband);
    snapshot->mappings = &sideband->log;
    snapshot->cpu = &hardware->pmu.cpu;
    for (size_t i = 0; i < snapshot->threads.count; i++) {
        struct traced_thread *thread = threads[i]->own;
        struct trace *trace = &thread->trace;
        read_trace(threads[i]);
        ring_read_clock(&thread->ring, &hardware->pmu.cpu);
        /* What ran before that would be decoded with code that may not be its own. */
        trace_drop_before(trace, sideband->complete_since);
        thread->chunk = (struct chunk){{.tid = threads[i]->tid,
                                        .flags = trace->is_whole ? thread->start_flags : 0,
                                        .trace_size = trace->bytes.count},
                                       trace->bytes.items};
        snapshot->threads.items[i].chunks = &thread->chunk;
        snapshot->threads.items[i].chunk_count = trace->bytes.count != 0;
    }
}

static size_t retire(struct tracee *tracee, size_t most UNUSED)
{
    return ((struct traced_thread *)tracee->own)->trace.bytes.capacity;
}

static void free_thread(struct tracee *tracee)
{
    struct traced_thread *thread = tracee->own;
    close_events(tracee);
    array_free(&thread->trace.bytes);
    free(thread);
}

static void free_process(struct process *process)
{
    sideband_free(process->own);
    free(process->own);
}

static const struct engine engine = {
    .name = "pt",
    .prepare = prepare,
    .start = start,
    .resume = resume,
    .attend = attend,
    .deliver = deliver,
    .view = view,
    .finish = finish,
    .describe = describe,
    .free_thread = free_thread,
    .free_process = free_process,
    .retire = retire,
};

static bool probe(struct error *error)
{
    struct pmu pmu;
    struct ring ring;
    if (!pmu_read(PMU_FOLDER, &pmu, error) || !ring_open(&ring, &pmu, gettid(), SMALLEST_SHRUNK_RING, error))
        return false;
    ring_close(&ring);
    return tracer_probe(error);
}

static bool record(const struct record_options *options, struct error *error)
{
    if (records_values(options))
        return FAIL(error, "the pt back end records no values; use --backend translate");
    struct pmu pmu;
    return pmu_read(PMU_FOLDER, &pmu, error) && tracer_record(&engine, options, error);
}

const struct backend pt_backend = {"pt", "the path alone, at almost full speed", probe, record};
