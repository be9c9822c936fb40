/* The table of system calls, up to Linux 6.19. commands.c and ioctl.c have the rules that a command chooses.
 */
#include <errno.h>
#include <linux/sched.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "linux/notation.h"

/* clang-format off */
#define ROW(name, traits, ...) [SYS_##name] = {#name, traits, __VA_ARGS__}
#define CALL(name, ...) [SYS_##name] = {#name, 0, {BUFFERS(__VA_ARGS__)}}
#define PURE(name) [SYS_##name] = {#name, 0, {NO_BUFFERS}}
#define MAPS(name, how) [SYS_##name] = {#name, 0, {NO_BUFFERS, how}}
#define BY_COMMAND(name, ...) [SYS_##name] = {#name, .command = __VA_ARGS__}
#define BARRIER(name) [SYS_##name] = {#name}
/* Those that are newer than the oldest headers that we build with. */
#define NEWER(number, name, ...) [number] = {#name, 0, {BUFFERS(__VA_ARGS__)}}

#define INPUT(name, ...) [SYS_##name] = {#name, CALL_READS_INPUT, {BUFFERS(__VA_ARGS__)}}
#define OUTPUT(name, ...) [SYS_##name] = {#name, CALL_WRITES_FILE, {BUFFERS(__VA_ARGS__)}}
#define SILENT(name, ...) [SYS_##name] = {#name, CALL_IS_SILENT, {BUFFERS(__VA_ARGS__)}}
#define NOTHING {{0}}

#define READS_FILE {LONG(2), LONG(3), 1, .flags = BUFFER_COUNTED | BUFFER_DIRECT}
/* A msghdr: its address, control data and iovecs, and the lengths and flags that are updated. */
#define RECEIVES(counted) OUT_THROUGH(2, 0, 8), {LONG_AT(2, 32), LONG_AT(2, 40), 1}, \
    {LONG_AT(2, 16), LONG_AT(2, 24), 1, .flags = BUFFER_IOVECS | (counted)}, OUT_INSIDE(2, 8, 4), OUT_INSIDE(2, 40, 12)
#define SENDS_MESSAGE(counted) IN(2, 56), {LONG_AT(2, 0), INT_AT(2, 8), 1, .flags = BUFFER_READ}, \
    {LONG_AT(2, 32), LONG_AT(2, 40), 1, .flags = BUFFER_READ}, \
    {LONG_AT(2, 16), LONG_AT(2, 24), 1, .flags = BUFFER_READ | BUFFER_IOVECS | (counted)}
#define MESSAGE_LENGTH OUT_INSIDE(2, 56, 4)
#define TID(pointer, flags) {pointer, .extra = 4, .needed_flags = (flags)}

static const struct system_call calls[] = {
    /* Reading and writing. */
    INPUT(read, READS_FILE), INPUT(pread64, READS_FILE), INPUT(readv, SCATTERS(2, 3)), INPUT(preadv, SCATTERS(2, 3)),
    INPUT(preadv2, SCATTERS(2, 3)), CALL(getrandom, FILLS(1, LONG(2), 1)),
    OUTPUT(write, SENDS(2, 3)), OUTPUT(pwrite64, SENDS(2, 3)), OUTPUT(writev, GATHERS(2, 3)),
    OUTPUT(pwritev, GATHERS(2, 3)), OUTPUT(pwritev2, GATHERS(2, 3)), OUTPUT(sendfile, OUT(3, 8)),
    OUTPUT(copy_file_range, OUT(2, 8), OUT(4, 8)), OUTPUT(splice, OUT(2, 8), OUT(4, 8)), OUTPUT(truncate, TEXT(1)),
    OUTPUT(ftruncate, NOTHING), OUTPUT(fallocate, NOTHING), CALL(vmsplice, SCATTERS(2, 3)), PURE(tee), PURE(lseek),
    PURE(fsync), PURE(fdatasync), PURE(sync), PURE(syncfs), PURE(sync_file_range), PURE(readahead), PURE(fadvise64),
    BY_COMMAND(ioctl, INT(2)), BY_COMMAND(fcntl, INT(2)), PURE(flock),
    NEWER(451, cachestat, IN(2, 16), OUT(3, 40)),

    /* Descriptors. */
    ROW(open, CALL_OPENS, {BUFFERS(TEXT(1))}, .flags = INT(2)), ROW(creat, CALL_OPENS, {BUFFERS(TEXT(1))}),
    ROW(openat, CALL_OPENS, {BUFFERS(TEXT(2))}, .flags = INT(3)),
    ROW(openat2, CALL_OPENS, {BUFFERS(TEXT(2), IN_EACH(3, LONG(4), 1))}, .flags = INT_AT(3, 0)),
    CALL(name_to_handle_at, TEXT(2), {LONG(3), INT_AT(3, 0), 1, 8}, OUT(4, 8)),
    CALL(open_by_handle_at, {LONG(2), INT_AT(2, 0), 1, 8, BUFFER_READ}),
    PURE(close), PURE(close_range), PURE(dup), PURE(dup2), PURE(dup3), CALL(pipe, OUT(1, 8)), CALL(pipe2, OUT(1, 8)),
    PURE(eventfd), PURE(eventfd2), CALL(signalfd, IN(2, 8)), CALL(signalfd4, IN(2, 8)), CALL(memfd_create, TEXT(1)),
    PURE(memfd_secret), PURE(userfaultfd), PURE(inotify_init), PURE(inotify_init1), CALL(inotify_add_watch, TEXT(2)),
    PURE(inotify_rm_watch), PURE(fanotify_init), CALL(fanotify_mark, TEXT(5)), PURE(pidfd_open), PURE(pidfd_getfd),

    /* Files and folders. */
    CALL(stat, TEXT(1), OUT(2, SIZEOF_STAT)), CALL(lstat, TEXT(1), OUT(2, SIZEOF_STAT)),
    CALL(fstat, OUT(2, SIZEOF_STAT)), CALL(newfstatat, TEXT(2), OUT(3, SIZEOF_STAT)), CALL(statx, TEXT(2), OUT(5, 256)),
    CALL(statfs, TEXT(1), OUT(2, SIZEOF_STATFS)), CALL(fstatfs, OUT(2, SIZEOF_STATFS)), CALL(ustat, OUT(2, 32)),
    CALL(getdents, FILLS(2, INT(3), 1)), INPUT(getdents64, FILLS(2, INT(3), 1)), CALL(getcwd, FILLS(1, LONG(2), 1)),
    INPUT(readlink, TEXT(1), FILLS(2, INT(3), 1)), CALL(readlinkat, TEXT(2), FILLS(3, INT(4), 1)),
    CALL(access, TEXT(1)), CALL(faccessat, TEXT(2)), CALL(faccessat2, TEXT(2)), CALL(chdir, TEXT(1)), PURE(fchdir),
    CALL(chroot, TEXT(1)), CALL(rename, TEXT(1), TEXT(2)), CALL(renameat, TEXT(2), TEXT(4)),
    CALL(renameat2, TEXT(2), TEXT(4)), CALL(mkdir, TEXT(1)), CALL(mkdirat, TEXT(2)), CALL(rmdir, TEXT(1)),
    CALL(mknod, TEXT(1)), CALL(mknodat, TEXT(2)), CALL(link, TEXT(1), TEXT(2)), CALL(linkat, TEXT(2), TEXT(4)),
    CALL(unlink, TEXT(1)), CALL(unlinkat, TEXT(2)), CALL(symlink, TEXT(1), TEXT(2)), CALL(symlinkat, TEXT(1), TEXT(3)),
    CALL(chmod, TEXT(1)), PURE(fchmod), CALL(fchmodat, TEXT(2)), NEWER(452, fchmodat2, TEXT(2)), CALL(chown, TEXT(1)),
    PURE(fchown), CALL(lchown, TEXT(1)), CALL(fchownat, TEXT(2)), PURE(umask), CALL(utime, TEXT(1), IN(2, 16)),
    CALL(utimes, TEXT(1), IN(2, 32)), CALL(futimesat, TEXT(2), IN(3, 32)), CALL(utimensat, TEXT(2), IN(3, 32)),
    NEWER(468, file_getattr, TEXT(2), OUT_EACH(3, LONG(4), 1)), NEWER(469, file_setattr, TEXT(2), IN_EACH(3, LONG(4), 1)),

    /* Extended attributes. */
    CALL(getxattr, TEXT(1), TEXT(2), FILLS(3, LONG(4), 1)), CALL(lgetxattr, TEXT(1), TEXT(2), FILLS(3, LONG(4), 1)),
    CALL(fgetxattr, TEXT(2), FILLS(3, LONG(4), 1)), CALL(listxattr, TEXT(1), FILLS(2, LONG(3), 1)),
    CALL(llistxattr, TEXT(1), FILLS(2, LONG(3), 1)), CALL(flistxattr, FILLS(2, LONG(3), 1)),
    CALL(setxattr, TEXT(1), TEXT(2), IN_EACH(3, LONG(4), 1)), CALL(lsetxattr, TEXT(1), TEXT(2), IN_EACH(3, LONG(4), 1)),
    CALL(fsetxattr, TEXT(2), IN_EACH(3, LONG(4), 1)), CALL(removexattr, TEXT(1), TEXT(2)),
    CALL(lremovexattr, TEXT(1), TEXT(2)), CALL(fremovexattr, TEXT(2)),
    NEWER(463, setxattrat, TEXT(2), TEXT(4), {LONG_AT(5, 0), INT_AT(5, 8), 1, .flags = BUFFER_READ}),
    NEWER(464, getxattrat, TEXT(2), TEXT(4), OUT_THROUGH(5, 0, 8)),
    NEWER(465, listxattrat, TEXT(2), FILLS(4, LONG(5), 1)), NEWER(466, removexattrat, TEXT(2), TEXT(4)),

    /* Waiting for descriptors. */
    CALL(poll, OUT_EACH(1, INT(2), 8)), CALL(ppoll, OUT_EACH(1, INT(2), 8), OUT(3, SIZEOF_TIME), IN(4, 8)),
    CALL(select, OUT_BITS(2, 1), OUT_BITS(3, 1), OUT_BITS(4, 1), OUT(5, SIZEOF_TIME)),
    CALL(pselect6, OUT_BITS(2, 1), OUT_BITS(3, 1), OUT_BITS(4, 1), OUT(5, SIZEOF_TIME), IN(6, 16)),
    PURE(epoll_create), PURE(epoll_create1), CALL(epoll_ctl, IN(4, 12)), CALL(epoll_wait, FILLS(2, INT(3), 12)),
    CALL(epoll_pwait, FILLS(2, INT(3), 12), IN(5, 8)), CALL(epoll_pwait2, FILLS(2, INT(3), 12), IN(4, SIZEOF_TIME), IN(5, 8)),

    /* Sockets. */
    PURE(socket), CALL(socketpair, OUT(4, 8)), CALL(connect, IN_EACH(2, INT(3), 1)), CALL(bind, IN_EACH(2, INT(3), 1)),
    PURE(listen), PURE(shutdown), CALL(accept, OUT_SIZED(2, 3)), CALL(accept4, OUT_SIZED(2, 3)),
    CALL(getsockname, OUT_SIZED(2, 3)), CALL(getpeername, OUT_SIZED(2, 3)), CALL(setsockopt, IN_EACH(4, INT(5), 1)),
    BY_COMMAND(getsockopt, INT(3)),
    INPUT(recvfrom, FILLS(2, LONG(3), 1), OUT_SIZED(5, 6)), INPUT(recvmsg, RECEIVES(BUFFER_COUNTED)),
    ROW(recvmmsg, CALL_READS_INPUT, {BUFFERS(RECEIVES(0), MESSAGE_LENGTH, OUT(5, SIZEOF_TIME)), .messages = 3}),
    CALL(sendto, SENDS(2, 3), IN_EACH(5, INT(6), 1)), CALL(sendmsg, SENDS_MESSAGE(BUFFER_COUNTED)),
    ROW(sendmmsg, 0, {BUFFERS(SENDS_MESSAGE(0), MESSAGE_LENGTH), .messages = 3}),

    /* Asynchronous I/O. What the requests write is in requests.h. */
    ROW(io_setup, 0, {BUFFERS(OUT(2, 8)), MAPPING_ATTACH}), MAPS(io_destroy, MAPPING_DETACH),
    ROW(io_submit, CALL_STARTS_IO, {BUFFERS(IN_EACH(3, LONG(2), 8))}), CALL(io_cancel, IN(2, 64), OUT(3, 32)),
    CALL(io_getevents, FILLS(4, LONG(3), 32), IN(5, SIZEOF_TIME)),
    CALL(io_pgetevents, FILLS(4, LONG(3), 32), IN(5, SIZEOF_TIME), IN(6, 16)),
    CALL(io_uring_setup, OUT(2, 120)), ROW(io_uring_enter, CALL_STARTS_IO, {NO_BUFFERS}),
    BY_COMMAND(io_uring_register, {2, 31}),

    /* Memory. */
    MAPS(mmap, MAPPING_MAP), MAPS(munmap, MAPPING_UNMAP), MAPS(mremap, MAPPING_MOVE), MAPS(brk, MAPPING_BREAK),
    MAPS(mprotect, MAPPING_PROTECT), MAPS(pkey_mprotect, MAPPING_PROTECT), MAPS(remap_file_pages, MAPPING_DISCARD),
    ROW(madvise, CALL_IS_SILENT, .command = INT(3)), BY_COMMAND(process_madvise, INT(4)),
    [453] = {"map_shadow_stack", 0, {NO_BUFFERS, MAPPING_ATTACH}}, NEWER(462, mseal, NOTHING),
    PURE(msync), PURE(mlock), PURE(mlock2), PURE(munlock), PURE(mlockall), PURE(munlockall), PURE(pkey_alloc),
    PURE(pkey_free), PURE(membarrier), PURE(process_mrelease), CALL(mincore, {LONG(3), LONG(2), 1, .group_shift = 12}),
    PURE(mbind), PURE(set_mempolicy), PURE(set_mempolicy_home_node), PURE(migrate_pages),
    CALL(get_mempolicy, OUT(1, 4), OUT_BITS(2, 3)), CALL(move_pages, IN_EACH(3, LONG(2), 8), OUT_EACH(5, LONG(2), 4)),
    /* The other process may be this one. */
    CALL(process_vm_readv, SCATTERS(2, 3)), CALL(process_vm_writev, GATHERS(2, 3), SCATTERS(4, 5)),

    /* Threads and processes. Only a failed execve returns. */
    ROW(clone, CALL_SPAWNS, {BUFFERS(TID(LONG(3), CLONE_PARENT_SETTID | CLONE_PIDFD), TID(LONG(4), CLONE_CHILD_SETTID))},
        .flags = INT(1)),
    ROW(clone3, CALL_SPAWNS, {BUFFERS(IN_EACH(1, LONG(2), 1), TID(LONG_AT(1, 8), CLONE_PIDFD),
                                      TID(LONG_AT(1, 16), CLONE_CHILD_SETTID), TID(LONG_AT(1, 24), CLONE_PARENT_SETTID))},
        .flags = INT_AT(1, 0)),
    ROW(fork, CALL_SPAWNS, {NO_BUFFERS}), ROW(vfork, CALL_SPAWNS, {NO_BUFFERS}),
    ROW(execve, CALL_EXECUTES, {BUFFERS(TEXT(1))}), ROW(execveat, CALL_EXECUTES, {BUFFERS(TEXT(2))}),
    SILENT(exit, NOTHING), PURE(exit_group), CALL(wait4, OUT(2, 4), OUT(4, SIZEOF_RUSAGE)),
    CALL(waitid, OUT(3, SIZEOF_SIGINFO), OUT(5, SIZEOF_RUSAGE)), PURE(set_tid_address), SILENT(set_robust_list, NOTHING),
    CALL(get_robust_list, OUT(2, 8), OUT(3, 8)), SILENT(rseq, OUT_EACH(1, INT(2), 1)), BY_COMMAND(futex, {2, 7}),
    CALL(futex_waitv, IN_EACH(1, INT(2), 24), IN(4, SIZEOF_TIME)), NEWER(454, futex_wake, NOTHING),
    NEWER(455, futex_wait, IN(1, 4), IN(5, SIZEOF_TIME)), NEWER(456, futex_requeue, IN(1, 48)),
    BY_COMMAND(prctl, INT(1)), BY_COMMAND(arch_prctl, INT(1)), BY_COMMAND(ptrace, INT(1)), BY_COMMAND(seccomp, INT(1)),
    BY_COMMAND(modify_ldt, INT(1)), CALL(set_thread_area, OUT(1, 16)), CALL(get_thread_area, OUT(1, 16)),
    PURE(unshare), PURE(setns), NEWER(470, listns, FILLS(2, LONG(3), 8)), PURE(kcmp), PURE(personality),
    SILENT(getpid, NOTHING), SILENT(gettid, NOTHING), PURE(getppid), PURE(getpgrp), PURE(getpgid), PURE(setpgid),
    PURE(getsid), PURE(setsid), CALL(getrusage, OUT(2, SIZEOF_RUSAGE)), CALL(getrlimit, OUT(2, 16)),
    CALL(setrlimit, IN(2, 16)), CALL(prlimit64, IN(3, 16), OUT(4, 16)),

    /* Scheduling. */
    SILENT(sched_yield, NOTHING), CALL(getcpu, OUT(1, 4), OUT(2, 4)), PURE(getpriority), PURE(setpriority),
    CALL(sched_getaffinity, FILLS(3, INT(2), 1)), CALL(sched_setaffinity, IN_EACH(3, INT(2), 1)),
    CALL(sched_getparam, OUT(2, 4)), CALL(sched_setparam, IN(2, 4)), PURE(sched_getscheduler),
    CALL(sched_setscheduler, IN(3, 4)), PURE(sched_get_priority_max), PURE(sched_get_priority_min),
    CALL(sched_rr_get_interval, OUT(2, SIZEOF_TIME)), CALL(sched_getattr, OUT_EACH(2, INT(3), 1)),
    CALL(sched_setattr, OUT(2, 4)), PURE(ioprio_get), PURE(ioprio_set),

    /* Signals. rt_sigreturn reads a frame: see signal_frame.h. */
    CALL(rt_sigaction, IN(2, 32), OUT(3, 32)), SILENT(rt_sigprocmask, IN(2, 8), OUT(3, 8)), CALL(rt_sigpending, OUT(1, 8)),
    CALL(rt_sigtimedwait, IN(1, 8), OUT(2, SIZEOF_SIGINFO), IN(3, SIZEOF_TIME)), CALL(rt_sigsuspend, IN(1, 8)),
    CALL(sigaltstack, IN(1, 24), OUT(2, 24)), PURE(rt_sigreturn), PURE(pause), PURE(alarm),
    ROW(kill, CALL_SENDS_SIGNAL, {NO_BUFFERS}), ROW(tkill, CALL_SENDS_SIGNAL, {NO_BUFFERS}),
    ROW(tgkill, CALL_SENDS_SIGNAL, {NO_BUFFERS}), CALL(rt_sigqueueinfo, IN(3, SIZEOF_SIGINFO)),
    CALL(rt_tgsigqueueinfo, IN(4, SIZEOF_SIGINFO)), CALL(pidfd_send_signal, IN(3, SIZEOF_SIGINFO)),
    /* It goes on with poll, nanosleep, clock_nanosleep or futex, whose arguments are still in place. */
    CALL(restart_syscall, {LONG(1), {2, 20}, 8}, OUT(2, SIZEOF_TIME), OUT(4, SIZEOF_TIME)),

    /* Time. */
    CALL(time, OUT(1, 8)), CALL(gettimeofday, OUT(1, SIZEOF_TIME), OUT(2, 8)), CALL(settimeofday, IN(1, SIZEOF_TIME), IN(2, 8)),
    CALL(clock_gettime, OUT(2, SIZEOF_TIME)), CALL(clock_settime, IN(2, SIZEOF_TIME)), CALL(clock_getres, OUT(2, SIZEOF_TIME)),
    CALL(adjtimex, OUT(1, SIZEOF_TIMEX)), CALL(clock_adjtime, OUT(2, SIZEOF_TIMEX)), CALL(times, OUT(1, 32)),
    SILENT(nanosleep, IN(1, SIZEOF_TIME), OUT(2, SIZEOF_TIME)), SILENT(clock_nanosleep, IN(3, SIZEOF_TIME), OUT(4, SIZEOF_TIME)),
    CALL(getitimer, OUT(2, SIZEOF_TIMER)), CALL(setitimer, IN(2, SIZEOF_TIMER), OUT(3, SIZEOF_TIMER)),
    CALL(timer_create, IN(2, 64), OUT(3, 4)), CALL(timer_settime, IN(3, SIZEOF_TIMER), OUT(4, SIZEOF_TIMER)),
    CALL(timer_gettime, OUT(2, SIZEOF_TIMER)), PURE(timer_getoverrun), PURE(timer_delete), PURE(timerfd_create),
    CALL(timerfd_settime, IN(3, SIZEOF_TIMER), OUT(4, SIZEOF_TIMER)), CALL(timerfd_gettime, OUT(2, SIZEOF_TIMER)),

    /* System V and POSIX IPC. */
    PURE(shmget), MAPS(shmat, MAPPING_ATTACH), MAPS(shmdt, MAPPING_DETACH), BY_COMMAND(shmctl, {2, 8}),
    PURE(semget), CALL(semop, IN_EACH(2, INT(3), 6)), CALL(semtimedop, IN_EACH(2, INT(3), 6), IN(4, SIZEOF_TIME)),
    BY_COMMAND(semctl, {3, 8}), PURE(msgget), CALL(msgsnd, {LONG(2), LONG(3), 1, 8, BUFFER_READ}),
    INPUT(msgrcv, {LONG(2), LONG(3), 1, 8, BUFFER_COUNTED}), BY_COMMAND(msgctl, {2, 8}),
    CALL(mq_open, TEXT(1), IN(4, 64)), CALL(mq_unlink, TEXT(1)), CALL(mq_timedsend, IN_EACH(2, LONG(3), 1), IN(5, SIZEOF_TIME)),
    INPUT(mq_timedreceive, FILLS(2, LONG(3), 1), OUT(4, 4), IN(5, SIZEOF_TIME)), CALL(mq_notify, IN(2, 64)),
    CALL(mq_getsetattr, IN(2, 64), OUT(3, 64)),

    /* Credentials and security. */
    PURE(getuid), PURE(geteuid), PURE(getgid), PURE(getegid), PURE(setuid), PURE(setgid), PURE(setreuid), PURE(setregid),
    PURE(setresuid), PURE(setresgid), PURE(setfsuid), PURE(setfsgid), CALL(getresuid, OUT(1, 4), OUT(2, 4), OUT(3, 4)),
    CALL(getresgid, OUT(1, 4), OUT(2, 4), OUT(3, 4)), CALL(getgroups, FILLS(2, INT(1), 4)),
    CALL(setgroups, IN_EACH(2, INT(1), 4)), CALL(capget, OUT(1, 4), OUT(2, 24)), CALL(capset, OUT(1, 4), IN(2, 24)),
    CALL(add_key, TEXT(1), TEXT(2), IN_EACH(3, LONG(4), 1)), CALL(request_key, TEXT(1), TEXT(2), TEXT(3)),
    BY_COMMAND(keyctl, INT(1)), CALL(landlock_create_ruleset, IN_EACH(1, LONG(2), 1)), CALL(landlock_add_rule, IN(3, 16)),
    PURE(landlock_restrict_self), NEWER(459, lsm_get_self_attr, OUT_SIZED(2, 3)),
    NEWER(460, lsm_set_self_attr, IN_EACH(2, INT(3), 1)), NEWER(461, lsm_list_modules, OUT_SIZED(1, 2)),

    /* Mounts. */
    CALL(mount, TEXT(1), TEXT(2), TEXT(3), TEXT(5)), CALL(umount2, TEXT(1)), CALL(pivot_root, TEXT(1), TEXT(2)),
    CALL(open_tree, TEXT(2)), NEWER(467, open_tree_attr, TEXT(2), IN_EACH(4, LONG(5), 1)), CALL(move_mount, TEXT(2), TEXT(4)),
    CALL(fsopen, TEXT(1)), CALL(fsconfig, TEXT(3), TEXT(4)), PURE(fsmount), CALL(fspick, TEXT(2)),
    CALL(mount_setattr, TEXT(2), IN_EACH(4, LONG(5), 1)), NEWER(457, statmount, OUT_EACH(2, LONG(3), 1)),
    NEWER(458, listmount, FILLS(2, LONG(3), 8)), BY_COMMAND(quotactl, {1, 24, 8}), BY_COMMAND(quotactl_fd, {2, 24, 8}),
    CALL(swapon, TEXT(1)), CALL(swapoff, TEXT(1)), BY_COMMAND(sysfs, INT(1)),

    /* The system. */
    CALL(uname, OUT(1, 390)), CALL(sysinfo, OUT(1, 112)), BY_COMMAND(syslog, INT(1)), BY_COMMAND(bpf, INT(1)),
    CALL(perf_event_open, OUT_INSIDE(1, 4, 4)), CALL(sethostname, IN_EACH(1, INT(2), 1)),
    CALL(setdomainname, IN_EACH(1, INT(2), 1)), CALL(acct, TEXT(1)), PURE(reboot), PURE(vhangup), PURE(iopl), PURE(ioperm),
    CALL(init_module, IN_EACH(1, LONG(2), 1), TEXT(3)), CALL(finit_module, TEXT(2)), CALL(delete_module, TEXT(1)),
    PURE(kexec_load), CALL(kexec_file_load, IN_EACH(4, LONG(3), 1)), CALL(lookup_dcookie, FILLS(2, LONG(3), 1)),

    /* Linux 6 has none of these on x86-64, and fails them. */
    BARRIER(uselib), BARRIER(_sysctl), BARRIER(create_module), BARRIER(get_kernel_syms), BARRIER(query_module),
    BARRIER(nfsservctl), BARRIER(getpmsg), BARRIER(putpmsg), BARRIER(afs_syscall), BARRIER(tuxcall), BARRIER(security),
    BARRIER(epoll_ctl_old), BARRIER(epoll_wait_old), BARRIER(vserver),
    /* Only the kernel's own trampolines may make these. */
    [335] = {"uretprobe"}, [336] = {"uprobe"},
};
/* clang-format on */

const struct system_call *system_call_of(uint64_t number)
{
    return number < COUNT_OF(calls) && calls[number].name ? &calls[number] : NULL;
}

const struct call_rule *system_call_rule(uint64_t number, uint32_t command)
{
    const struct system_call *call = system_call_of(number);
    if (call && call->command.argument)
        return number == SYS_ioctl ? ioctl_rule(command) : command_rule(number, command);
    return call && call->rule.buffers ? &call->rule : NULL;
}

bool is_plain_write(uint64_t number)
{
    return number == SYS_write || number == SYS_writev || number == SYS_pwrite64 || number == SYS_pwritev ||
           number == SYS_pwritev2;
}

bool is_refusal(uint64_t result)
{
    return result == (uint64_t)-ENOSYS || result == (uint64_t)-ENOTTY;
}
