/* The monitor's main loop. */
#include "recorder/ptrace/tracer.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "base/util.h"
#include "recorder/confinement.h"
#include "recorder/monitor.h"

enum {
    STOPS_BETWEEN_POLLS = 256,
    LONGEST_SLEEP_MS = 1000,
};

#define PTRACE_REMEDY                                                                                        \
    "it may be traced already, or ptrace is forbidden (kernel.yama.ptrace_scope, or a container's seccomp "  \
    "profile)"

static void handle_group_stop(struct tracee *tracee)
{
    tracee->was_in_group_stop = WSTOPSIG(tracee->status) != SIGTRAP;
    if (!tracee->was_in_group_stop) {
        engine_of(tracee->process)->resume(tracee, 0);
        return;
    }
    tracee_resume(tracee, PTRACE_LISTEN, 0);
    tracee->state = TRACEE_LISTENING;
}

static void handle_stop(struct tracee *tracee)
{
    const struct engine *engine = engine_of(tracee->process);
    int event = stop_event(tracee->status);
    if (event == PTRACE_EVENT_VFORK_DONE)
        writers_after_vfork(tracee->process->writers, tracee->tid);
    if (event == PTRACE_EVENT_EXIT) {
        handle_exit(tracee);
    } else if (event == PTRACE_EVENT_STOP) {
        handle_group_stop(tracee);
    } else if (event == PTRACE_EVENT_CLONE || event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK) {
        handle_birth(tracee);
    } else if (tracee->process->is_released) {
        release_thread(tracee, is_signal_stop(tracee->status) ? WSTOPSIG(tracee->status) : 0);
    } else if (event || (engine->absorb && engine->absorb(tracee)) || !is_signal_stop(tracee->status)) {
        engine->resume(tracee, 0);
    } else {
        handle_signal(tracee, WSTOPSIG(tracee->status));
    }
}

/* A child may stop before its parent tells of it, and then waits in the list. */
static bool handle_next_stop(struct tracer *tracer)
{
    array_for_each (next, &tracer->stops) {
        struct stop stop = *next;
        struct tracee *tracee = tracee_of(tracer, stop.tid);
        if (!tracee && WIFSTOPPED(stop.status) && stop_event(stop.status) == PTRACE_EVENT_STOP)
            continue;
        take_stop(tracer, stop.tid, &stop.status);
        if (WIFSTOPPED(stop.status) && stop_event(stop.status) == PTRACE_EVENT_EXEC) {
            handle_exec(tracer, stop.tid);
        } else if (tracee && WIFSTOPPED(stop.status)) {
            go_native_if_due(tracee->process);
            tracee->state = TRACEE_STOPPED;
            tracee->status = stop.status;
            tracee->is_held = false;
            if (tracee->process->is_released && stop_event(stop.status) == PTRACE_EVENT_STOP)
                release_thread(tracee, 0);
            else
                handle_stop(tracee);
        } else if (tracee) {
            tracee->state = TRACEE_EXITED;
            tracee->exit_time = read_clock();
            tracee->process->unlisted_threads_until =
                MAX(tracee->process->unlisted_threads_until, tracee->exit_time);
            tracer->has_finished = true;
        } else if (WIFSTOPPED(stop.status)) {
            ptrace(PTRACE_DETACH, stop.tid, 0, 0);
        }
        return true;
    }
    return false;
}

static void wait_for_requests(struct tracer *tracer, int timeout_ms)
{
    enum {
        CHILDREN,
        ATTENTION,
        ENGINE,
        LEASH,
        SCRIBE,
        LISTENERS
    };
    size_t count = LISTENERS + (tracer->scribe.exists ? 0 : tracer->processes.count);
    AUTO_FREE struct pollfd *sources = calloc(count, sizeof *sources);
    if (!sources)
        return;
    sources[CHILDREN] = (struct pollfd){tracer->child_signals, POLLIN};
    sources[ATTENTION] = (struct pollfd){tracer->attention, POLLIN};
    sources[ENGINE] = (struct pollfd){tracer->engine_events, POLLIN};
    sources[LEASH] = (struct pollfd){tracer->leaving_since ? -1 : tracer->leash, POLLIN};
    sources[SCRIBE] = (struct pollfd){tracer->scribe.exists ? tracer->scribe.news : -1, POLLIN};
    for (size_t i = LISTENERS; i < count; i++)
        sources[i] = (struct pollfd){tracer->processes.items[i - LISTENERS]->snap_listener, POLLIN};
    poll(sources, count, timeout_ms);
    struct signalfd_siginfo ignored;
    for (size_t i = CHILDREN; i <= ATTENTION; i++)
        if (sources[i].revents && read(sources[i].fd, &ignored, sizeof ignored) < 0)
            continue;
    if (sources[LEASH].revents)
        begin_leaving(tracer);
    if (sources[SCRIBE].revents)
        end_scribe(&tracer->scribe);
    for (size_t i = LISTENERS; i < count && !tracer->scribe.exists; i++)
        if (sources[i].revents)
            answer_snap(tracer->processes.items[i - LISTENERS]);
}

void tracer_follow(struct tracer *tracer)
{
    double deadline = tracer->options->timeout ? read_seconds() + tracer->options->timeout : 0;
    double leave_time = 0;
    for (unsigned handled = 0; tracer->processes.count || tracer->scribe.exists; drop_finished(tracer)) {
        bool is_busy = handle_next_stop(tracer) || collect_stop(tracer);
        if (tracer->engine->attend)
            tracer->engine->attend(tracer);
        if (is_busy && ++handled % STOPS_BETWEEN_POLLS)
            continue;
        forget_survived_faults(tracer);
        double now = read_seconds(),
               wake = tracer->wake_time > now ? tracer->wake_time : now + LONGEST_SLEEP_MS / 1e3;
        wake = MIN(wake, tracer->look_time ?: wake);
        if (deadline && now >= deadline && !tracer->leaving_since) {
            dump_and_end_all(tracer);
            deadline = 0;
        }
        if (tracer->leaving_since && now >= leave_time)
            leave_time = go_on_leaving(tracer);
        wake = MIN(wake, leave_time ?: wake);
        /* Attending may have collected stops, or taken the signal that tells of one. */
        if (!is_busy && !handle_next_stop(tracer) && !collect_stop(tracer))
            wait_for_requests(tracer, 1 + 1000 * MAX(MIN(deadline ?: wake, wake) - now, 0));
        else
            wait_for_requests(tracer, 0);
    }
    if (tracer->engine->conclude)
        tracer->engine->conclude(tracer);
}

bool tracer_seize(struct tracer *tracer, int pid, int tid, long options, struct error *error)
{
    if (ptrace(PTRACE_SEIZE, tid, 0, options))
        return FAIL(error, "cannot trace process %d: %m; " PTRACE_REMEDY, pid);
    struct tracee *tracee = add_tracee(tracer, pid, tid);
    if (!tracee)
        return FAIL_NO_MEMORY(error);
    tracee->process->is_first = true;
    if (tracer->options->on_failure && !tracer->family && !(tracer->family = family_create(pid)))
        return FAIL_NO_MEMORY(error);
    return true;
}

bool tracer_open(struct tracer *tracer, struct error *error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    tracer->child_signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    tracer->attention = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (tracer->child_signals < 0 || tracer->attention < 0)
        return FAIL(error, "cannot start the monitor: %m");
    if (!(tracer->noticers = noticers_create(tracer->options)))
        return FAIL_NO_MEMORY(error);
    if (tracer->options->truth_path && !(tracer->truth = truth_open(tracer->options->truth_path, error)))
        return false;
    return !tracer->engine->prepare || tracer->engine->prepare(tracer, error);
}

static int pid_at(void *context, size_t index)
{
    const struct tracer *tracer = context;
    return index < tracer->processes.count ? tracer->processes.items[index]->pid : 0;
}

static void run_monitor(struct monitor *monitor, pid_t program, void *context, struct error *error)
{
    struct tracer *tracer = context;
    if (!tracer_open(tracer, error) || !tracer_seize(tracer, program, program, TRACING_OPTIONS, error))
        return;
    let_go_of_standard_error(pid_at, tracer);
    /* Until it has executed the program, it is still `reverse`. */
    monitor_ready(monitor);
    for (int status; waitpid(program, &status, __WALL) > 0 && WIFSTOPPED(status);) {
        if (stop_event(status) == PTRACE_EVENT_EXEC) {
            handle_exec(tracer, program);
            tracer_follow(tracer);
            break;
        }
        ptrace(PTRACE_CONT, program, 0, (long)(is_signal_stop(status) ? WSTOPSIG(status) : 0));
    }
}

bool tracer_record(const struct engine *engine, const struct record_options *options, struct error *error)
{
    struct tracer tracer = {options, engine, .engine_events = -1, .leash = -1, .start = read_both_clocks()};
    if (options->attach_pid)
        return tracer_attach(&tracer, error);
    if (!monitor_start(run_monitor, &tracer, error))
        recorder_say("%s runs WITHOUT BEING RECORDED: %s", options->command[0], error->message);
    if (options->confined_to && !confine_self(options->confined_to, error))
        return false;
    exec_program(options->command);
}

bool tracer_probe(struct error *error)
{
    pid_t child = fork();
    if (!child)
        for (;;)
            pause();
    bool works = child > 0 && ptrace(PTRACE_SEIZE, child, 0, 0) == 0;
    if (!works)
        error_set(error, "cannot trace a child process: %m; " PTRACE_REMEDY);
    if (child > 0 && kill(child, SIGKILL) == 0)
        waitpid(child, NULL, __WALL);
    return works;
}
