/* Taking hold of a running process, and letting it go again.
 *
 * The monitor is a second process here too, so that `reverse` can be suspended or killed at any time without
 * harm. It lets go as soon as the *leash*, a socket to `reverse`, is shut. */
#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/util.h"
#include "recorder/monitor.h"
#include "recorder/ptrace/tracer.h"
#include "recorder/secrets.h"

/* In seconds: between tries to let go without a trace, and after which that is given up. */
static const double retry_period = 0.01, longest_leaving = 5;

static bool is_gone(int tid)
{
    char state = proc_state(tid);
    return state == 'Z' || state == 'X';
}

/* Returns the process that the id belongs to, or 0. */
static int find_process(const struct record_options *options, struct error *error)
{
    CLEANUP(free_bytes) byte_array status = {0};
    if (!proc_read(options->attach_pid, "status", &status))
        return FAIL(error, "there is no process %d", options->attach_pid);
    int pid = (int)proc_status_number(&status, "Tgid", 10),
        tracer = (int)proc_status_number(&status, "TracerPid", 10);
    if (pid == getpid())
        return FAIL(error, "process %d is `reverse` itself", pid);
    if (tracer)
        return FAIL(error, "process %d is traced or recorded already, by process %d", pid, tracer);
    if (is_gone(pid))
        return FAIL(error, "process %d has ended, or at least its main thread", pid);
    if (!options->allows_secrets && !is_dumpable(pid))
        return FAIL(error,
                    "process %d is undumpable, by PR_SET_DUMPABLE or a change of user, so the kernel too "
                    "would write no core; root can pass --allow-secrets",
                    pid);
    return pid;
}

/* Sets `found` if there was a thread that we did not have. */
static bool seize_new_threads(struct tracer *tracer, int pid, bool *found, struct error *error)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *folder = opendir(path);
    bool is_fine = true;
    for (struct dirent *entry; is_fine && folder && (entry = readdir(folder));) {
        int tid = (int)strtol(entry->d_name, NULL, 10);
        if (!tid || tracee_of(tracer, tid))
            continue;
        *found = true;
        is_fine = tracer_seize(tracer, pid, tid, PTRACE_O_TRACEEXEC, error) || (tid != pid && is_gone(tid));
    }
    if (folder)
        closedir(folder);
    return is_fine;
}

/* Signals that come first are passed on. False if it has executed another program. */
static bool stop_thread(struct tracee *tracee)
{
    for (bool lives; tracee->state == TRACEE_RUNNING;) {
        if (!(lives = tracee_wait(tracee)) || !is_signal_stop(tracee->status)) {
            take_stop(tracee->process->tracer, tracee->tid, &tracee->status);
            tracee->state = lives ? TRACEE_STOPPED : TRACEE_EXITED;
            break;
        }
        ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
        tracee_resume(tracee, PTRACE_CONT, WSTOPSIG(tracee->status));
    }
    if (tracee->state == TRACEE_EXITED || tracee->is_held)
        return true;
    tracee->is_held = true;
    tracee->was_in_group_stop = WSTOPSIG(tracee->status) != SIGTRAP;
    tracee_undo_waking(tracee);
    return stop_event(tracee->status) == PTRACE_EVENT_STOP;
}

/* Births are not traced yet, so none is half done at the end. A thread that stands still makes no more. */
static struct process *hold_all(struct tracer *tracer, int pid, struct error *error)
{
    if (!tracer_seize(tracer, pid, pid, PTRACE_O_TRACEEXEC, error))
        return NULL;
    struct process *process = tracer->processes.items[0];
    for (bool found = true; found;) {
        array_for_each (thread, &process->threads)
            if ((*thread)->state == TRACEE_RUNNING)
                ptrace(PTRACE_INTERRUPT, (*thread)->tid, 0, 0);
        array_for_each (thread, &process->threads) {
            if (!stop_thread(*thread) || process->threads.items[0]->state == TRACEE_EXITED) {
                error_set(error, "process %d ended or executed another program as it was attached to", pid);
                return NULL;
            }
        }
        found = false;
        if (!seize_new_threads(tracer, pid, &found, error))
            return NULL;
    }
    array_for_each (thread, &process->threads)
        if ((*thread)->is_held)
            ptrace(PTRACE_SETOPTIONS, (*thread)->tid, 0, TRACING_OPTIONS);
    process->unlisted_threads_until = read_clock();
    return process;
}

static bool start_threads(struct process *process, struct error *error)
{
    array_for_each (thread, &process->threads)
        if ((*thread)->is_held && !process->tracer->engine->start(*thread, ORIGIN_ATTACH, NULL, error))
            return false;
    return true;
}

void begin_leaving(struct tracer *tracer)
{
    tracer->leaving_since = tracer->leaving_since ?: read_seconds();
}

double go_on_leaving(struct tracer *tracer)
{
    const struct engine *engine = tracer->engine;
    double now = read_seconds();
    /* Its copy of a process is yet to be reaped by that. */
    if (tracer->scribe.exists)
        return (tracer->leaving_since = now) + retry_period;
    array_for_each (place, &tracer->processes) {
        struct process *process = *place;
        if (process->is_released)
            continue;
        if (!engine->withdraw || !process->own || engine->withdraw(process) ||
            now > tracer->leaving_since + longest_leaving)
            release_process(process, NULL);
        else
            resume_held(process);
    }
    return read_seconds() + retry_period;
}

struct attaching {
    struct tracer *tracer;
    int pid;
    int leash[2]; /* the end of `reverse`, and the monitor's */
};

static void run_monitor(struct monitor *monitor, pid_t front UNUSED, void *context, struct error *error)
{
    const struct attaching *attaching = context;
    struct tracer *tracer = attaching->tracer;
    close(attaching->leash[0]);
    tracer->leash = attaching->leash[1];
    struct process *process = tracer_open(tracer, error) ? hold_all(tracer, attaching->pid, error) : NULL;
    if (!process)
        return;
    struct error cause;
    if ((tracer->engine->attach ?: start_threads)(process, &cause)) {
        resume_held(process);
        monitor_ready(monitor);
    } else {
        error_set(error, "cannot record process %d: %s", attaching->pid, cause.message);
        begin_leaving(tracer);
        go_on_leaving(tracer);
    }
    tracer_follow(tracer);
    send(tracer->leash, "", 1, MSG_NOSIGNAL);
}

/* Those that the caller ignores, as under nohup, stay ignored. */
static int catch_requests_to_stop(void)
{
    static const int requests[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t signals;
    sigemptyset(&signals);
    struct sigaction action;
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        if (sigaction(requests[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, requests[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

bool tracer_attach(struct tracer *tracer, struct error *error)
{
    struct attaching attaching = {tracer, find_process(tracer->options, error)};
    if (!attaching.pid)
        return false;
    char program[PATH_MAX];
    proc_program(attaching.pid, program, sizeof program);
    AUTO_CLOSE int requests = catch_requests_to_stop();
    if (requests < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, attaching.leash))
        return FAIL(error, "cannot start the monitor: %m");
    AUTO_CLOSE int leash = attaching.leash[0];
    bool has_started = monitor_start(run_monitor, &attaching, error);
    close(attaching.leash[1]);
    if (!has_started && is_gone(attaching.pid))
        error_set(error, "process %d ended as it was attached to", attaching.pid);
    if (has_started) {
        recorder_say("recording %s (pid %d); stop `reverse` to let it go on natively", basename(program),
                     attaching.pid);
        while (poll((struct pollfd[]){{leash, POLLIN}, {requests, POLLIN}}, 2, -1) < 0 && errno == EINTR)
            continue;
    }
    shutdown(leash, SHUT_WR);
    bool has_said_farewell = recv(leash, &(char){0}, 1, 0) > 0;
    /* The kernel lets go of what is left only as the monitor ends. */
    recv(leash, &(char){0}, 1, 0);
    return has_started && (has_said_farewell ||
                           FAIL(error, "the monitor was killed; process %d goes on natively", attaching.pid));
}
