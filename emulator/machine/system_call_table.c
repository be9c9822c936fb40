#include "emulator/machine/system_call_table.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/util.h"

/* The sizes are those of the kernel's structures, which are not always libc's. */
enum {
    STAT = 144,
    STATFS = 120,
    TIME = 16,
    TIMER = 32,
    RUSAGE = 144,
    SOCKET_ADDRESS = 128,
};

/* clang-format off */
#define CALL(name, ...) [SYS_##name] = {true, {__VA_ARGS__}}
#define PURE(name) [SYS_##name] = {true}
#define OUT(argument, bytes) {argument, .size = (bytes)}
#define OUT_EACH(argument, count, bytes) {argument, count, .size = (bytes)}
#define FILLS(argument, count, bytes) {argument, count, .result_counts = true, .size = (bytes)}
#define SENDS(argument, count) {argument, count, .is_read = true, .result_counts = true, .size = 1}

static const struct system_call_rule rules[] = {
    CALL(read, FILLS(2, 3, 1)), CALL(pread64, FILLS(2, 3, 1)), CALL(getdents, FILLS(2, 3, 1)),
    CALL(getdents64, FILLS(2, 3, 1)), CALL(getrandom, FILLS(1, 2, 1)), CALL(getcwd, FILLS(1, 2, 1)),
    CALL(readlink, FILLS(2, 3, 1)), CALL(readlinkat, FILLS(3, 4, 1)), CALL(getgroups, FILLS(2, 1, 4)),
    CALL(getxattr, FILLS(3, 4, 1)), CALL(lgetxattr, FILLS(3, 4, 1)), CALL(fgetxattr, FILLS(3, 4, 1)),
    CALL(sched_getaffinity, FILLS(3, 2, 1)),
    CALL(write, SENDS(2, 3)), CALL(pwrite64, SENDS(2, 3)), CALL(sendto, SENDS(2, 3)),
    CALL(stat, OUT(2, STAT)), CALL(fstat, OUT(2, STAT)), CALL(lstat, OUT(2, STAT)),
    CALL(newfstatat, OUT(3, STAT)), CALL(statx, OUT(5, 256)), CALL(statfs, OUT(2, STATFS)),
    CALL(fstatfs, OUT(2, STATFS)), CALL(pipe, OUT(1, 8)), CALL(pipe2, OUT(1, 8)), CALL(socketpair, OUT(4, 8)),
    CALL(sendfile, OUT(3, 8)), CALL(copy_file_range, OUT(2, 8), OUT(4, 8)), CALL(splice, OUT(2, 8), OUT(4, 8)),

    CALL(poll, OUT_EACH(1, 2, 8)), CALL(ppoll, OUT_EACH(1, 2, 8), OUT(3, TIME)),
    CALL(epoll_wait, FILLS(2, 3, 12)), CALL(epoll_pwait, FILLS(2, 3, 12)), CALL(epoll_pwait2, FILLS(2, 3, 12)),
    CALL(accept, OUT(2, SOCKET_ADDRESS), OUT(3, 4)), CALL(accept4, OUT(2, SOCKET_ADDRESS), OUT(3, 4)),
    CALL(getsockname, OUT(2, SOCKET_ADDRESS), OUT(3, 4)), CALL(getpeername, OUT(2, SOCKET_ADDRESS), OUT(3, 4)),
    CALL(recvfrom, FILLS(2, 3, 1), OUT(5, SOCKET_ADDRESS), OUT(6, 4)),

    CALL(rt_sigaction, OUT(3, 32)), CALL(rt_sigprocmask, OUT(3, 8)), CALL(rt_sigpending, OUT(1, 8)),
    CALL(rt_sigtimedwait, OUT(2, 128)), CALL(sigaltstack, OUT(2, 24)),
    CALL(wait4, OUT(2, 4), OUT(4, RUSAGE)), CALL(waitid, OUT(3, 128), OUT(5, RUSAGE)),

    CALL(time, OUT(1, 8)), CALL(gettimeofday, OUT(1, TIME), OUT(2, 8)), CALL(clock_gettime, OUT(2, TIME)),
    CALL(clock_getres, OUT(2, TIME)), CALL(nanosleep, OUT(2, TIME)), CALL(clock_nanosleep, OUT(4, TIME)),
    CALL(getitimer, OUT(2, TIMER)), CALL(setitimer, OUT(3, TIMER)), CALL(timer_create, OUT(3, 4)),
    CALL(timer_settime, OUT(4, TIMER)), CALL(timer_gettime, OUT(2, TIMER)),
    CALL(timerfd_settime, OUT(4, TIMER)), CALL(timerfd_gettime, OUT(2, TIMER)), CALL(times, OUT(1, 32)),

    CALL(uname, OUT(1, 390)), CALL(sysinfo, OUT(1, 112)), CALL(getrusage, OUT(2, RUSAGE)),
    CALL(getrlimit, OUT(2, 16)), CALL(prlimit64, OUT(4, 16)), CALL(getcpu, OUT(1, 4), OUT(2, 4)),
    CALL(getresuid, OUT(1, 4), OUT(2, 4), OUT(3, 4)), CALL(getresgid, OUT(1, 4), OUT(2, 4), OUT(3, 4)),
    CALL(sched_getparam, OUT(2, 4)), CALL(rseq, OUT_EACH(1, 2, 1)),

    PURE(open), PURE(openat), PURE(openat2), PURE(creat), PURE(close), PURE(close_range), PURE(lseek),
    PURE(writev), PURE(pwritev), PURE(access), PURE(faccessat), PURE(faccessat2), PURE(dup), PURE(dup2),
    PURE(dup3), PURE(flock), PURE(fsync), PURE(fdatasync), PURE(fadvise64), PURE(fallocate), PURE(truncate),
    PURE(ftruncate), PURE(chdir), PURE(fchdir), PURE(rename), PURE(renameat), PURE(renameat2), PURE(mkdir),
    PURE(mkdirat), PURE(rmdir), PURE(link), PURE(linkat), PURE(unlink), PURE(unlinkat), PURE(symlink),
    PURE(symlinkat), PURE(chmod), PURE(fchmod), PURE(fchmodat), PURE(chown), PURE(fchown), PURE(lchown),
    PURE(fchownat), PURE(umask), PURE(utimensat), PURE(msync), PURE(mlock), PURE(munlock), PURE(memfd_create),
    PURE(socket), PURE(connect), PURE(bind), PURE(listen), PURE(shutdown), PURE(sendmsg), PURE(setsockopt),
    PURE(epoll_create), PURE(epoll_create1), PURE(epoll_ctl), PURE(eventfd2), PURE(timerfd_create),
    PURE(signalfd4), PURE(inotify_init1), PURE(inotify_add_watch), PURE(getpid), PURE(gettid), PURE(getppid),
    PURE(getuid), PURE(geteuid), PURE(getgid), PURE(getegid), PURE(getpgrp), PURE(getpgid), PURE(getsid),
    PURE(setuid), PURE(setgid), PURE(setpgid), PURE(setsid), PURE(setresuid), PURE(setresgid), PURE(setgroups),
    PURE(getpriority), PURE(setpriority), PURE(setrlimit), PURE(kill), PURE(tkill), PURE(tgkill), PURE(alarm),
    PURE(pause), PURE(rt_sigsuspend), PURE(rt_sigqueueinfo), PURE(timer_delete), PURE(sched_yield),
    PURE(sched_setaffinity), PURE(sched_getscheduler), PURE(membarrier), PURE(set_tid_address),
    PURE(set_robust_list), PURE(exit), PURE(exit_group), PURE(fork),
    /* Only a failed one returns. */
    PURE(execve), PURE(execveat),
};

static const struct command_rule {
    uint16_t number;
    uint32_t command;
    struct system_call_rule rule;
} command_rules[] = {
    {SYS_ioctl, TCGETS, {true, {OUT(3, 36)}}}, {SYS_ioctl, TIOCGWINSZ, {true, {OUT(3, 8)}}},
    {SYS_ioctl, FIONREAD, {true, {OUT(3, 4)}}}, {SYS_ioctl, TIOCGPGRP, {true, {OUT(3, 4)}}},
    {SYS_ioctl, FIONBIO, {true}}, {SYS_ioctl, FIOCLEX, {true}}, {SYS_ioctl, FIONCLEX, {true}},
    {SYS_ioctl, TCSETS, {true}}, {SYS_ioctl, TCSETSW, {true}},
    {SYS_fcntl, F_DUPFD, {true}}, {SYS_fcntl, F_DUPFD_CLOEXEC, {true}}, {SYS_fcntl, F_GETFD, {true}},
    {SYS_fcntl, F_SETFD, {true}}, {SYS_fcntl, F_GETFL, {true}}, {SYS_fcntl, F_SETFL, {true}},
    {SYS_fcntl, F_SETLK, {true}}, {SYS_fcntl, F_SETLKW, {true}}, {SYS_fcntl, F_GETLK, {true, {OUT(3, 32)}}},
    {SYS_futex, FUTEX_WAIT, {true}}, {SYS_futex, FUTEX_WAKE, {true}}, {SYS_futex, FUTEX_WAIT_BITSET, {true}},
    {SYS_futex, FUTEX_WAKE_BITSET, {true}}, {SYS_futex, FUTEX_REQUEUE, {true}},
    {SYS_futex, FUTEX_CMP_REQUEUE, {true}}, {SYS_futex, FUTEX_WAKE_OP, {true, {OUT(5, 4)}}},
    {SYS_futex, FUTEX_LOCK_PI, {true, {OUT(1, 4)}}}, {SYS_futex, FUTEX_UNLOCK_PI, {true, {OUT(1, 4)}}},
};
/* clang-format on */

const struct system_call_rule *system_call_rule(uint64_t number, const uint32_t *command)
{
    if (number < COUNT_OF(rules) && rules[number].is_listed)
        return &rules[number];
    uint32_t mask = number == SYS_futex ? (uint32_t)FUTEX_CMD_MASK : UINT32_MAX;
    for (size_t i = 0; command && i < COUNT_OF(command_rules); i++)
        if (command_rules[i].number == number && command_rules[i].command == (*command & mask))
            return &command_rules[i].rule;
    return NULL;
}
