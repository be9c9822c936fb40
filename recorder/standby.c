/* Most faults that have a handler are survived, so the dump of a large process is not written at once. A
 * scribe (snapping.c) gets copies of all that it needs, and *stands by* until it is told to write or to go.
 */
#include <errno.h>
#include <sys/socket.h>

#include "base/util.h"
#include "recorder/log/log.h"
#include "recorder/ptrace/tracer.h"
#include "recorder/ptrace/usage.h"

enum {
    LEAST_RESIDENT = 24 << 20, /* a smaller process is written as quickly as it is copied */
};

/* What the scribe sends in the end, with the file's descriptor. */
struct report {
    struct pending_dump dump;
    char temporary_path[PATH_MAX];
};

union rights {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

static bool pass_byte(int channel, bool sends)
{
    char byte = 0;
    ssize_t size;
    while ((size = sends ? send(channel, &byte, 1, MSG_NOSIGNAL) : recv(channel, &byte, 1, 0)) < 0 &&
           errno == EINTR)
        continue;
    return size > 0;
}

/* The context is the channel until the order has come. */
static bool await_order(const struct snapshot *snapshot)
{
    int *channel = snapshot->let_go_context, own = *channel;
    *channel = -1;
    return pass_byte(own, true) && pass_byte(own, false);
}

static bool send_report(int channel, struct report *report)
{
    const struct staged_dump *staged = &report->dump.staged;
    union rights rights = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.header), &staged->descriptor, sizeof(int));
    if (staged->temporary_path)
        strncpy(report->temporary_path, staged->temporary_path, PATH_MAX - 1);
    struct msghdr message = {.msg_iov = &(struct iovec){report, sizeof *report},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = staged->exists ? sizeof rights : 0};
    return sendmsg(channel, &message, MSG_NOSIGNAL) > 0;
}

static bool receive_report(int channel, struct pending_dump *dump)
{
    struct report report;
    union rights rights = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&report, sizeof report},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};
    if (recvmsg(channel, &message, MSG_CMSG_CLOEXEC) != sizeof report ||
        (report.dump.staged.exists && !rights.header.cmsg_len))
        return false;
    *dump = report.dump;
    memcpy(&dump->staged.descriptor, CMSG_DATA(&rights.header), sizeof(int));
    dump->staged.temporary_path = *report.temporary_path ? strdup(report.temporary_path) : NULL;
    output_adopt(dump);
    return true;
}

static _Noreturn void stand_by(struct snapshot *snapshot, struct tracer *tracer, int channel)
{
    close_snap_listeners(tracer);
    int unused_channel = channel;
    snapshot->let_go = await_order;
    snapshot->let_go_context = &unused_channel;
    struct report report = {0};
    output_stage(tracer->options, snapshot, &report.dump);
    if ((unused_channel >= 0 && !await_order(snapshot)) || !send_report(channel, &report))
        output_discard(&report.dump);
    _exit(0);
}

/* A thread that forks gives its signal back to the kernel, and then stops for it anew. */
static struct frozen *freeze_at_signal(struct tracee *tracee, int signal)
{
    hold_process(tracee->process);
    tracee->owed_signal = signal;
    tracee->is_held = true;
    struct frozen *frozen = engine_of(tracee->process)->freeze(tracee->process);
    bool has_left_stop = !tracee->owed_signal, lives = tracee->is_held;
    tracee->owed_signal = 0;
    tracee->is_held = false;
    if (!has_left_stop || !lives || has_unhandled_stop(tracee))
        return frozen;
    tracee_resume(tracee, PTRACE_CONT, 0);
    if (tracee_wait(tracee) && !(is_signal_stop(tracee->status) && WSTOPSIG(tracee->status) == signal))
        put_back_stop(tracee);
    return frozen;
}

static bool start_scribe(struct tracee *tracee, struct description *description)
{
    struct process *process = tracee->process;
    struct snapshot *snapshot = &description->snapshot;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return false;
    pid_t scribe = engine_of(process)->fork_monitor(snapshot);
    close(ends[scribe ? 1 : 0]);
    if (!scribe)
        stand_by(snapshot, process->tracer, ends[1]);
    if (scribe < 0 || !pass_byte(ends[0], false)) {
        close(ends[0]);
        return false;
    }
    process->fault.standby = (struct scribe){true, ends[0], TAKE(snapshot->frozen), TAKE(snapshot->log)};
    process->fault.dump = (struct pending_dump){.pattern = process->tracer->options->output};
    return true;
}

/* A signal that was sent may have broken off a system call, whose state would not outlast ours. */
static bool suits_standby(struct tracee *tracee)
{
    const struct process *process = tracee->process;
    const struct user_regs_struct *registers = &tracee->registers;
    return engine_of(process)->freeze && process->tracer->options->output && !process->tracer->truth &&
           ((int64_t)registers->orig_rax < 0 || (int64_t)registers->rax >= 0) &&
           read_usage(process->pid).resident >= LEAST_RESIDENT;
}

bool stage_at_fault(struct tracee *tracee, int signal)
{
    CLEANUP(description_free) struct description description = {0};
    struct frozen *frozen = suits_standby(tracee) ? freeze_at_signal(tracee, signal) : NULL;
    bool is_at_signal = tracee->state == TRACEE_STOPPED && !has_unhandled_stop(tracee);
    bool is_described = is_at_signal && frozen && describe_process(tracee, DUMP_SIGNAL, &description);
    description.snapshot.frozen = frozen;
    if (is_at_signal && !(is_described && start_scribe(tracee, &description)))
        stage_dump(tracee, DUMP_SIGNAL, &tracee->process->fault.dump);
    return is_at_signal;
}

/* Later scribes have its channel open too, so closing that would tell it nothing. */
static void dismiss(struct scribe *scribe)
{
    if (!scribe->exists)
        return;
    shutdown(scribe->news, SHUT_RDWR);
    end_scribe(scribe);
}

bool complete_fault_dump(struct first_fault *fault)
{
    if (!fault->standby.exists)
        return true;
    fault->dump = (struct pending_dump){0};
    bool is_written =
        pass_byte(fault->standby.news, true) && receive_report(fault->standby.news, &fault->dump);
    dismiss(&fault->standby);
    return is_written;
}

void discard_fault_dump(struct first_fault *fault)
{
    dismiss(&fault->standby);
    output_discard(&fault->dump);
}
