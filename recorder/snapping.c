/* Answering `reverse snap`. The process is held only while it is forked, and while what a fork lacks is
 * copied. A *scribe*, which is a fork of the monitor, then writes the dump from those copies. There is one at
 * a time, so that each sees what the last has left of the quota. */
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>

#include "base/util.h"
#include "recorder/log/log.h"
#include "recorder/ptrace/tracer.h"
#include "recorder/snap.h"

enum {
    SCRIBE_NICENESS = 10,
};

static void finish(struct description *description, struct process *process, int request)
{
    struct pending_dump dump;
    output_stage(process->tracer->options, &description->snapshot, &dump);
    bool written = output_publish(&dump);
    snap_answer(request, &dump, written);
}

/* The process's own work comes first from now on. */
static bool let_go(const struct snapshot *snapshot)
{
    if (write(*(const int *)snapshot->let_go_context, "", 1) > 0)
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + SCRIBE_NICENESS);
    return true;
}

void close_snap_listeners(struct tracer *tracer)
{
    array_for_each (process, &tracer->processes)
        close_descriptor(&(*process)->snap_listener);
}

static _Noreturn void run_scribe(struct description *description, struct process *process, int request,
                                 int news)
{
    close_snap_listeners(process->tracer);
    description->snapshot.let_go = let_go;
    description->snapshot.let_go_context = &news;
    finish(description, process, request);
    _exit(0);
}

/* Returns once the process may go on. */
static bool start_scribe(struct description *description, struct process *process, int request)
{
    struct tracer *tracer = process->tracer;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return false;
    pid_t scribe = tracer->engine->fork_monitor(&description->snapshot);
    if (!scribe)
        run_scribe(description, process, request, ends[1]);
    close(ends[1]);
    if (scribe < 0) {
        close(ends[0]);
        return false;
    }
    close(request);
    tracer->scribe = (struct scribe){true, ends[0], description->snapshot.frozen, description->snapshot.log};
    description->snapshot.frozen = NULL;
    description->snapshot.log = NULL;
    while (read(ends[0], &(char){0}, 1) < 0 && errno == EINTR)
        continue;
    return true;
}

void end_scribe(struct scribe *scribe)
{
    close(scribe->news);
    frozen_release(scribe->frozen);
    log_free(scribe->log);
    *scribe = (struct scribe){0};
}

static void snap(struct process *process, int request)
{
    const struct tracer *tracer = process->tracer;
    CLEANUP(description_free) struct description description = {0};
    struct frozen *frozen =
        tracer->engine->freeze && process->own && !tracer->truth ? tracer->engine->freeze(process) : NULL;
    struct tracee *about = first_living(process);
    bool is_described = about && describe_process(about, DUMP_SNAP, &description);
    description.snapshot.frozen = frozen;
    if (!is_described)
        snap_refuse(request, about ? "out of memory" : "it has ended");
    else if (!frozen || !start_scribe(&description, process, request))
        finish(&description, process, request);
}

void answer_snap(struct process *process)
{
    int request = snap_accept(process->snap_listener);
    if (request < 0)
        return;
    if (process->is_released || !process->tracer->options->output)
        snap_refuse(request, "it is no longer recorded");
    else
        snap(process, request);
    resume_held(process);
}
