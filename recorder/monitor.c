#include "recorder/monitor.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/util.h"

struct monitor {
    int channel;
};

static void close_program_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (descriptor > STDERR_FILENO && !(fcntl(descriptor, F_GETFD) & FD_CLOEXEC))
            close(descriptor);
    }
    if (folder)
        closedir(folder);
    replace_with_nothing(STDIN_FILENO);
    replace_with_nothing(STDOUT_FILENO);
    if (fcntl(STDERR_FILENO, F_GETFD) < 0)
        replace_with_nothing(STDERR_FILENO);
}

void lift_soft_limit(int resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0)
        setrlimit(resource, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* A service manager signals every process of a unit, and the program may still crash as it shuts down. */
static void become_monitor(void)
{
    setsid();
    prctl(PR_SET_NAME, "reverse-monitor");
    static const int ignored[] = {SIGPIPE, SIGXFSZ, SIGTERM, SIGINT, SIGHUP,
                                  SIGQUIT, SIGUSR1, SIGUSR2, SIGABRT};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    lift_soft_limit(RLIMIT_NOFILE);
    lift_soft_limit(RLIMIT_FSIZE);
    lift_soft_limit(RLIMIT_AS);
    close_program_descriptors();
}

void monitor_ready(struct monitor *monitor)
{
    send(monitor->channel, "", 1, MSG_NOSIGNAL);
    close(monitor->channel);
    monitor->channel = -1;
}

/* Orphans would come back to a process that reaps them, so there the monitor is a child that sends no signal
 * when it ends, which wait() does not see. */
static pid_t fork_unseen(void)
{
    int reaps_orphans = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &reaps_orphans);
    bool stays_child = reaps_orphans || getpid() == 1;
    pid_t child = syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (!child && !stays_child && fork())
        _exit(0);
    if (child > 0 && !stays_child)
        waitpid(child, NULL, __WALL);
    return child;
}

static int above_standard(int descriptor)
{
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
    return moved;
}

static void restore_descriptor_limit(const struct rlimit *limit)
{
    setrlimit(RLIMIT_NOFILE, limit);
}

bool monitor_start(void (*run)(struct monitor *monitor, pid_t program, void *context, struct error *error),
                   void *context, struct error *error)
{
    CLEANUP(restore_descriptor_limit) struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    lift_soft_limit(RLIMIT_NOFILE);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return FAIL(error, "cannot start the monitor: %m");
    AUTO_CLOSE int channel = above_standard(ends[0]);
    struct monitor monitor = {above_standard(ends[1])};
    pid_t program = getpid(), monitor_pid = fork_unseen();
    if (!monitor_pid) {
        close(channel);
        become_monitor();
        monitor_pid = getpid();
        if (send(monitor.channel, &monitor_pid, sizeof monitor_pid, 0) > 0 &&
            recv(monitor.channel, &(char){0}, 1, 0) > 0)
            run(&monitor, program, context, error);
        send(monitor.channel, error->message, strlen(error->message) + 1, MSG_NOSIGNAL);
        _exit(0);
    }
    close(monitor.channel);
    if (monitor_pid < 0 || recv(channel, &monitor_pid, sizeof monitor_pid, 0) <= 0)
        return FAIL(error, "cannot start the monitor; check the limit on processes");
    /* Only Yama needs this, and it fails without. */
    prctl(PR_SET_PTRACER, monitor_pid);
    if (send(channel, "", 1, MSG_NOSIGNAL) < 0 ||
        recv(channel, error->message, sizeof error->message, 0) <= 0)
        return FAIL(error, "the monitor ended as it started");
    return !error->message[0];
}

void exec_program(char **command)
{
    execvp(command[0], command);
    int status = errno == ENOENT ? 127 : 126;
    recorder_say("cannot run %s: %m", command[0]);
    _exit(status);
}
