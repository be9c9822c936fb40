/* The table against the running kernel. Each call gets poisoned buffers, and every byte that it changes must
 * lie in a range that the table gives. */
#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/futex.h>
#include <linux/keyctl.h>
#include <linux/sched.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/util.h"
#include "linux/ranges.h"
#include "tests/unit.h"

enum {
    ARENA_BYTES = 1 << 16,
    SLOT_BYTES = 2048,
    POISON = 0xa5,
};

static _Alignas(PAGE_BYTES) uint8_t arena[ARENA_BYTES];
static uint8_t before[ARENA_BYTES];
static bool is_claimed[ARENA_BYTES];
static size_t used;

/* A poisoned buffer that starts with `size` bytes of `contents`. Each has room to spare on both sides. */
static uintptr_t place(const void *contents, size_t size)
{
    uint8_t *slot = arena + used + SLOT_BYTES / 8;
    memset(arena + used, POISON, SLOT_BYTES);
    used += SLOT_BYTES;
    assert_true(used <= ARENA_BYTES);
    return (uintptr_t)memcpy(slot, contents, size);
}

#define OUT place("", 0)
#define WITH(type, ...) place(&(type){__VA_ARGS__}, sizeof(type))
#define TEXT(text) ((uintptr_t)(text))
#define IOVECS(first, second)                                                                                \
    place((struct iovec[]){{(void *)OUT, first}, {(void *)OUT, second}}, 2 * sizeof(struct iovec))

static bool read_before(void *context UNUSED, uint64_t address, void *into, size_t size)
{
    uint64_t offset = address - (uintptr_t)arena;
    memcpy(into, offset < ARENA_BYTES ? before + offset : (const void *)address, size);
    return true;
}

static void claim(void *context UNUSED, uint64_t start, uint64_t length, unsigned flags)
{
    uint64_t offset = start - (uintptr_t)arena;
    if (!(flags & BUFFER_READ) && offset < ARENA_BYTES)
        memset(is_claimed + offset, true, MIN(length, ARENA_BYTES - offset));
}

/* A call that this kernel lacks or refuses proves nothing, so those that `must_write` are the old and
 * harmless.
 */
static long check(struct made_call call, bool must_write, int line)
{
    const uint64_t *given = call.arguments;
    memcpy(before, arena, ARENA_BYTES);
    long result = syscall((long)call.number, given[1], given[2], given[3], given[4], given[5], given[6]);
    call.result = result < 0 ? -errno : result;
    size_t changed = 0, claimed = 0;
    for (int has_result = 0; has_result < 2; has_result++) {
        call.has_result = has_result;
        memset(is_claimed, false, sizeof is_claimed);
        if (!call_ranges(&call, &(struct call_memory){read_before, claim}))
            fail_msg("line %d: it is a barrier", line);
        for (size_t i = changed = claimed = 0; i < used; i++) {
            if (arena[i] != before[i] && !is_claimed[i])
                fail_msg("line %d: it wrote byte %zu of buffer %zu", line, i % SLOT_BYTES - SLOT_BYTES / 8,
                         i / SLOT_BYTES);
            changed += arena[i] != before[i];
            claimed += is_claimed[i];
        }
    }
    if (must_write && !changed)
        fail_msg("line %d: it wrote nothing, and gave %ld", line, (long)call.result);
    if (changed && claimed > changed + 128)
        fail_msg("line %d: it wrote %zu bytes, and the table claims %zu", line, changed, claimed);
    used = 0;
    return result;
}

#define CALL(name, ...) check((struct made_call){SYS_##name, {0, __VA_ARGS__}}, true, __LINE__)
#define TRY_NUMBER(number, ...) check((struct made_call){number, {0, __VA_ARGS__}}, false, __LINE__)
#define TRY(name, ...) TRY_NUMBER(SYS_##name, __VA_ARGS__)

static int file_with_text(void)
{
    int file = memfd_create("text", 0);
    assert_int_equal(pwrite(file, "some forty bytes of text for each to read", 40, 0), 40);
    return file;
}

TEST(files)
{
    AUTO_CLOSE int file = file_with_text(), other = file_with_text(), folder = open("/", O_DIRECTORY);
    CALL(read, file, OUT, 7);
    CALL(pread64, file, OUT, 1000, 0);
    CALL(readv, file, IOVECS(3, 1000), 2);
    CALL(preadv, file, IOVECS(3, 9), 2, 0, 0);
    CALL(preadv2, file, IOVECS(0, 900), 2, 0, 0, 0);
    CALL(sendfile, other, file, WITH(off_t, 0), 5);
    TRY(copy_file_range, file, WITH(off_t, 0), other, WITH(off_t, 1), 5, 0);
    CALL(stat, TEXT("/"), OUT);
    CALL(lstat, TEXT("/"), OUT);
    CALL(fstat, file, OUT);
    CALL(newfstatat, folder, TEXT("."), OUT, 0);
    TRY(statx, folder, TEXT("."), 0, 0xfff, OUT);
    CALL(statfs, TEXT("/"), OUT);
    CALL(fstatfs, file, OUT);
    CALL(getdents64, folder, OUT, 100);
    TRY(getdents, folder, OUT, 100);
    CALL(getcwd, OUT, 1500);
    CALL(readlink, TEXT("/proc/self/exe"), OUT, 1000);
    CALL(readlinkat, folder, TEXT("proc/self/exe"), OUT, 5);
    TRY(name_to_handle_at, folder, TEXT("."), WITH(uint32_t, 64), OUT, 0);
    TRY(fsetxattr, file, TEXT("user.name"), TEXT("value"), 5, 0);
    TRY(fgetxattr, file, TEXT("user.name"), OUT, 1000);
    TRY(flistxattr, file, OUT, 1000);
    TRY_NUMBER(451 /* cachestat */, file, place((uint64_t[2]){0}, 16), OUT, 0);
    TRY_NUMBER(464 /* getxattrat */, file, TEXT(""), AT_EMPTY_PATH, TEXT("user.name"),
               place((uint64_t[]){OUT, 50}, 16), 16);
    TRY_NUMBER(465 /* listxattrat */, file, TEXT(""), AT_EMPTY_PATH, OUT, 1000);
    TRY_NUMBER(458 /* listmount */, place((uint64_t[]){24, UINT64_MAX, 0}, 24), OUT, 5, 0);
    TRY_NUMBER(468 /* file_getattr */, folder, TEXT("."), OUT, 24, 0);
    CALL(fcntl, file, F_GETLK, WITH(struct flock, F_WRLCK));
    CALL(fcntl, file, F_OFD_GETLK, WITH(struct flock, F_WRLCK));
    CALL(fcntl, file, F_GETOWN_EX, OUT);
    TRY(fcntl, file, F_GET_RW_HINT, OUT);
    CALL(ioctl, file, FIONREAD, OUT);
    TRY(ioctl, folder, FIOQSIZE, OUT);
    TRY(ioctl, folder, FIGETBSZ, OUT);
    TRY(ioctl, folder, FS_IOC_GETFLAGS, OUT);
    TRY(ioctl, folder, FS_IOC_FSGETXATTR, OUT);
}

static uintptr_t message(void)
{
    return WITH(struct msghdr, (void *)OUT, 20, (void *)IOVECS(2, 50), 2, (void *)OUT, 40);
}

TEST(sockets)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends), 0);
    AUTO_CLOSE int in = ends[0], out = ends[1], watcher = epoll_create1(0);
    setsockopt(in, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    assert_int_equal(bind(out, &(struct sockaddr){AF_UNIX}, sizeof(sa_family_t)), 0);
    struct iovec text = {"some text", 9};
    for (int i = 0; i < 3; i++)
        CALL(sendmmsg, out, place((struct mmsghdr[]){{{.msg_iov = &text, 1}}, {{.msg_iov = &text, 1}}}, 128),
             2, 0);
    CALL(ioctl, out, TIOCOUTQ, OUT);
    CALL(poll, WITH(struct pollfd, in, POLLIN), 1, 0);
    CALL(ppoll, WITH(struct pollfd, in, POLLIN), 1, WITH(struct timespec, 1), 0, 8);
    CALL(select, out + 1, WITH(uint64_t, 1UL << in | 1UL << out), 0, 0, WITH(struct timeval, 1));
    CALL(pselect6, out + 1, 0, 0, WITH(uint64_t, 1UL << in), WITH(struct timespec, 0), 0);
    epoll_ctl(watcher, EPOLL_CTL_ADD, in, &(struct epoll_event){EPOLLIN});
    CALL(epoll_wait, watcher, OUT, 100, 0);
    CALL(epoll_pwait, watcher, OUT, 100, 0, 0, 8);
    CALL(recvfrom, in, OUT, 3, MSG_TRUNC, OUT, WITH(socklen_t, 4));
    CALL(recvmsg, in, message(), 0);
    struct mmsghdr many[3] = {0};
    for (size_t i = 0; i < COUNT_OF(many); i++)
        many[i].msg_hdr = (struct msghdr){.msg_iov = (void *)IOVECS(2, 8), 2};
    CALL(recvmmsg, in, place(many, sizeof many), 3, 0, WITH(struct timespec, 1));
    CALL(getsockname, out, OUT, WITH(socklen_t, 3));
    CALL(getpeername, in, OUT, WITH(socklen_t, 100));
    CALL(getsockopt, in, SOL_SOCKET, SO_PEERCRED, OUT, WITH(socklen_t, 100));
    TRY(ioctl, in, SIOCGIFCONF, WITH(struct ifconf, 40, {(void *)OUT}));
    TRY(ioctl, in, SIOCGIFINDEX, WITH(struct ifreq, {"lo"}));
    TRY(ioctl, in, SIOCGIFHWADDR, WITH(struct ifreq, {"lo"}));
    CALL(socketpair, AF_UNIX, SOCK_STREAM, 0, OUT);
    CALL(pipe2, OUT, 0);

    struct sockaddr_un name;
    socklen_t size = sizeof name;
    AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_false(bind(listener, &(struct sockaddr){AF_UNIX}, sizeof(sa_family_t)) || listen(listener, 1) ||
                 getsockname(listener, (struct sockaddr *)&name, &size) ||
                 connect(client, (struct sockaddr *)&name, size));
    close((int)CALL(accept4, listener, OUT, WITH(socklen_t, 50), 0));
}

TEST(terminals)
{
    AUTO_CLOSE int terminal = open("/dev/ptmx", O_RDWR | O_NOCTTY);
    if (terminal < 0)
        skip();
    CALL(ioctl, terminal, TCGETS, OUT);
    CALL(ioctl, terminal, TIOCGPTN, OUT);
    static const uint32_t questions[] = {TCGETA,       TIOCGLCKTRMIOS, TIOCGPGRP, TIOCOUTQ, TIOCGWINSZ,
                                         TIOCGSOFTCAR, FIONREAD,       TIOCGETD,  TIOCGPKT, TIOCGPTLCK,
                                         TIOCGEXCL,    TIOCGDEV,       0x802c542a /* TCGETS2 */};
    for (size_t i = 0; i < COUNT_OF(questions); i++)
        TRY(ioctl, terminal, questions[i], OUT);
}

TEST(the_process_itself)
{
    CALL(uname, OUT);
    CALL(sysinfo, OUT);
    CALL(getrusage, 0, OUT);
    CALL(getrlimit, 0, OUT);
    CALL(prlimit64, 0, 0, 0, OUT);
    CALL(getresuid, OUT, OUT, OUT);
    CALL(getresgid, OUT, OUT, OUT);
    TRY(getgroups, 400, OUT);
    CALL(capget, WITH(uint64_t, 0x20080522), OUT);
    CALL(capget, WITH(uint64_t, 1), 0);
    CALL(getcpu, OUT, OUT);
    CALL(getrandom, OUT, 33, 0);
    CALL(sched_getaffinity, 0, 1024, OUT);
    CALL(sched_getparam, 0, OUT);
    CALL(sched_rr_get_interval, 0, OUT);
    TRY(sched_getattr, 0, OUT, 100, 0);
    TRY(get_robust_list, 0, OUT, OUT);
    TRY(get_mempolicy, OUT, OUT, 1024, 0, 0);
    TRY(move_pages, 0, 1, WITH(uintptr_t, (uintptr_t)arena), 0, OUT, 0);
    CALL(mincore, (uintptr_t)arena, 3 * PAGE_BYTES + 1, OUT);
    TRY(process_vm_readv, getpid(), IOVECS(5, 700), 2, WITH(struct iovec, "some more text", 14), 1, 0);
    TRY(process_vm_writev, getpid(), WITH(struct iovec, "some more text", 14), 1, IOVECS(5, 700), 2, 0);
    CALL(arch_prctl, ARCH_GET_FS, OUT);
    TRY(arch_prctl, ARCH_GET_XCOMP_SUPP, OUT);
    static const int questions[] = {PR_GET_NAME, PR_GET_PDEATHSIG, PR_GET_TSC, PR_GET_CHILD_SUBREAPER,
                                    PR_GET_TID_ADDRESS};
    for (size_t i = 0; i < COUNT_OF(questions); i++)
        TRY(prctl, questions[i], OUT);
    TRY(prctl, 0x41555856 /* PR_GET_AUXV */, OUT, 100);
    TRY(seccomp, 3 /* SECCOMP_GET_NOTIF_SIZES */, 0, OUT);
    TRY(keyctl, KEYCTL_CAPABILITIES, OUT, 50);
    TRY(modify_ldt, 2, OUT, 100);
    TRY_NUMBER(461 /* lsm_list_modules */, OUT, WITH(uint32_t, 120), 0);
    close((int)TRY(io_uring_setup, 4, place((uint8_t[120]){0}, 120)));
    TRY(io_setup, 1, WITH(uint64_t, 0));
    CALL(futex, WITH(int, 0), FUTEX_WAKE_OP_PRIVATE, 1, 1, WITH(int, 0), FUTEX_OP(FUTEX_OP_SET, 5, 0, 0));
    TRY(futex, WITH(int, 0), FUTEX_LOCK_PI_PRIVATE);
    TRY(futex, WITH(int, 0), FUTEX_TRYLOCK_PI);
    TRY(futex, WITH(int, gettid()), FUTEX_UNLOCK_PI);
}

TEST(time_and_signals)
{
    CALL(time, OUT);
    CALL(times, OUT);
    CALL(gettimeofday, OUT, OUT);
    CALL(clock_gettime, CLOCK_MONOTONIC, OUT);
    CALL(clock_getres, CLOCK_MONOTONIC, OUT);
    TRY(adjtimex, WITH(int, 0));
    CALL(getitimer, 0, OUT);
    CALL(setitimer, 0, place((long[4]){0}, 32), OUT);
    uintptr_t timer = OUT;
    CALL(timer_create, CLOCK_MONOTONIC, 0, timer);
    int id = *(int *)timer;
    CALL(timer_settime, id, 0, place((long[4]){0}, 32), OUT);
    CALL(timer_gettime, id, OUT);
    AUTO_CLOSE int clock = timerfd_create(CLOCK_MONOTONIC, 0);
    CALL(timerfd_settime, clock, 0, place((long[4]){0}, 32), OUT);
    CALL(timerfd_gettime, clock, OUT);
    CALL(rt_sigaction, SIGUSR1, 0, OUT, 8);
    CALL(rt_sigprocmask, SIG_BLOCK, WITH(uint64_t, 1 << (SIGUSR1 - 1)), OUT, 8);
    raise(SIGUSR1);
    CALL(rt_sigpending, OUT, 8);
    CALL(rt_sigtimedwait, WITH(uint64_t, 1 << (SIGUSR1 - 1)), OUT, 0, 8);
    CALL(sigaltstack, 0, OUT);
}

TEST(children)
{
    long child =
        check((struct made_call){SYS_clone, {0, SIGCHLD | CLONE_PARENT_SETTID, 0, OUT}}, false, __LINE__);
    if (!child)
        _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) || kill(getpid(), SIGSTOP));
    CALL(waitid, P_PID, child, OUT, WEXITED | WSTOPPED | WNOWAIT, OUT);
    CALL(wait4, child, OUT, 0, OUT);
    TRY(ptrace, PTRACE_PEEKDATA, child, (uintptr_t)arena, OUT);
    TRY(ptrace, PTRACE_GETREGS, child, 0, OUT);
    TRY(ptrace, PTRACE_GETFPREGS, child, 0, OUT);
    TRY(ptrace, PTRACE_GETSIGINFO, child, 0, OUT);
    TRY(ptrace, PTRACE_GETEVENTMSG, child, 0, OUT);
    TRY(ptrace, PTRACE_GETSIGMASK, child, 8, OUT);
    TRY(ptrace, PTRACE_GETREGSET, child, 1, WITH(struct iovec, (void *)OUT, 240));
    TRY(ptrace, PTRACE_GET_SYSCALL_INFO, child, 88, OUT);
    if (ptrace(PTRACE_KILL, child, 0, 0) == 0)
        waitpid((pid_t)child, NULL, 0);
    child =
        TRY(clone3, WITH(struct clone_args, CLONE_PIDFD | CLONE_PARENT_SETTID, OUT, OUT, OUT, SIGCHLD), 64);
    if (!child)
        _exit(0);
    waitpid((pid_t)child, NULL, 0);
}

TEST(ipc)
{
    int segment = shmget(IPC_PRIVATE, PAGE_BYTES, 0600), set = semget(IPC_PRIVATE, 3, 0600),
        queue = msgget(IPC_PRIVATE, 0600);
    static const int shm[] = {IPC_STAT, IPC_INFO, SHM_INFO, IPC_RMID},
                     sem[] = {IPC_STAT, IPC_INFO, SEM_INFO, IPC_RMID},
                     msg[] = {IPC_STAT, IPC_INFO, MSG_INFO, IPC_RMID};
    TRY(msgsnd, queue, place((long[]){1, 2}, 16), 5, 0);
    TRY(msgrcv, queue, OUT, 1000, 0, IPC_NOWAIT);
    for (size_t i = 0; i < COUNT_OF(shm); i++) {
        TRY(shmctl, segment, shm[i], OUT);
        TRY(semctl, set, 0, sem[i], OUT);
        TRY(msgctl, queue, msg[i], OUT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files),
        cmocka_unit_test(sockets),
        cmocka_unit_test(terminals),
        cmocka_unit_test(the_process_itself),
        cmocka_unit_test(time_and_signals),
        cmocka_unit_test(children),
        cmocka_unit_test(ipc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
