/* System calls that write memory. One that this kernel refuses does no harm. */
#include "random.h"

#include <asm/prctl.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>

#define OUT(size) aligned_place(size, 8)
#define CALL(name, ...)                                                                                      \
    ACTION(call, name)                                                                                       \
    {                                                                                                        \
        syscall(SYS_##name, __VA_ARGS__);                                                                    \
    }

/* The statement finds noise waiting in ends[0]. */
#define WITH_SOCKETS(name, ...)                                                                              \
    ACTION(call, name)                                                                                       \
    {                                                                                                        \
        int ends[2], on = 1;                                                                                 \
        socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends);                                            \
        setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &on, sizeof on);                                        \
        write(ends[1], noise(), 1 + below(64));                                                              \
        __VA_ARGS__;                                                                                         \
        close(ends[0]);                                                                                      \
        close(ends[1]);                                                                                      \
    }

static struct iovec *two_places(void)
{
    static struct iovec places[2];
    for (int i = 0; i < 2; i++)
        places[i] = (struct iovec){place(40), below(40)};
    return places;
}

static void *holding(const void *bytes, size_t size)
{
    return memcpy(OUT(size), bytes, size);
}

#define HOLDING(type, ...) ((type *)holding(&(type){__VA_ARGS__}, sizeof(type)))

static struct msghdr message(void)
{
    return (struct msghdr){place(32), 32, two_places(), 2, OUT(64), 64};
}

CALL(getrandom, place(64), below(64), 0)
CALL(pread64, file, place(64), 64, below(SLOTS) * PAGE)
CALL(preadv, file, two_places(), 2, below(SLOTS) * PAGE, 0)
CALL(fstat, file, OUT(144))
CALL(statx, AT_FDCWD, ".", 0, 0xfff, OUT(256))
CALL(fstatfs, file, OUT(120))
CALL(readlink, "/proc/self/exe", place(64), below(64))
CALL(getcwd, place(300), 300)
CALL(uname, place(390))
CALL(sysinfo, OUT(112))
CALL(times, OUT(32))
CALL(getrusage, 0, OUT(144))
CALL(prlimit64, 0, 3, NULL, OUT(16))
CALL(clock_gettime, CLOCK_MONOTONIC, OUT(16))
CALL(getitimer, 0, OUT(32))
CALL(getresuid, OUT(4), OUT(4), OUT(4))
CALL(getcpu, OUT(4), OUT(4), NULL)
CALL(get_robust_list, 0, OUT(8), OUT(8))
CALL(sched_getaffinity, 0, 128, OUT(128))
CALL(sched_getattr, 0, OUT(56), 56, 0)
CALL(rt_sigprocmask, SIG_BLOCK, NULL, OUT(8), 8)
CALL(rt_sigaction, SIGUSR1, NULL, OUT(32), 8)
CALL(sigaltstack, NULL, OUT(24))
CALL(prctl, PR_GET_NAME, place(16))
CALL(arch_prctl, ARCH_GET_FS, OUT(8))
CALL(fcntl, file, F_GETLK, HOLDING(struct flock, F_WRLCK))
CALL(mincore, slots[0], SLOTS *PAGE, place(SLOTS))
CALL(futex, &file, FUTEX_WAKE_OP_PRIVATE, 0, 0, OUT(4), FUTEX_OP(FUTEX_OP_ADD, 7, 0, 0))
CALL(process_vm_readv, getpid(), two_places(), 2, &(struct iovec){noise(), 64}, 1, 0)
CALL(process_vm_writev, getpid(), &(struct iovec){noise(), 64}, 1, two_places(), 2, 0)

WITH_SOCKETS(read, read(ends[0], place(64), 64))
WITH_SOCKETS(readv, readv(ends[0], two_places(), 2))
WITH_SOCKETS(recvfrom, recvfrom(ends[0], place(16), 16, MSG_TRUNC, place(32), &(socklen_t){32}))
WITH_SOCKETS(recvmsg, struct msghdr header = message(); recvmsg(ends[0], &header, 0))
WITH_SOCKETS(recvmmsg, struct mmsghdr header = {message()}; recvmmsg(ends[0], &header, 1, 0, NULL))
WITH_SOCKETS(sendmmsg, sendmmsg(ends[0], HOLDING(struct mmsghdr, {NULL, 0, two_places(), 2}), 1, 0))
WITH_SOCKETS(getsockname, getsockname(ends[1], place(32), HOLDING(socklen_t, 32)))
WITH_SOCKETS(getsockopt, getsockopt(ends[0], SOL_SOCKET, SO_PEERCRED, place(32), HOLDING(socklen_t, 32)))
WITH_SOCKETS(ioctl, ioctl(ends[0], FIONREAD, OUT(4)))
WITH_SOCKETS(poll, poll(HOLDING(struct pollfd, ends[0], POLLIN), 1, 0))
WITH_SOCKETS(select, syscall(SYS_select, 64, HOLDING(long, 1L << ends[0] | 1L << ends[1]), NULL, NULL,
                             &(struct timeval){0}))
WITH_SOCKETS(sendfile, syscall(SYS_sendfile, ends[0], file, HOLDING(off_t, 3), 20))
WITH_SOCKETS(epoll_wait, int set = epoll_create1(0);
             epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){EPOLLIN, {.u64 = any()}});
             epoll_wait(set, place(24), 2, 0); close(set))

ACTION(call, vdso)
{
    clock_gettime(CLOCK_REALTIME, OUT(16));
}

ACTION(call, vmsplice)
{
    int *ends = OUT(8);
    pipe2(ends, O_NONBLOCK);
    int in = ends[0], out = ends[1];
    write(out, noise(), 64);
    vmsplice(in, two_places(), 2, 0);
    close(in);
    close(out);
}

ACTION(call, getdents)
{
    int folder = open(".", O_RDONLY);
    syscall(SYS_getdents64, folder, OUT(200), 200);
    close(folder);
}

ACTION(call, terminal)
{
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    ioctl(terminal, below(2) ? TCGETS : TIOCGPTN, OUT(64));
    close(terminal);
}

ACTION(call, waitid)
{
    pid_t child = fork();
    if (!child)
        _exit(7);
    syscall(SYS_waitid, P_PID, child, OUT(128), WEXITED, OUT(144));
}

ACTION(call, pi_futex)
{
    int *word = HOLDING(int, 0);
    syscall(SYS_futex, word, FUTEX_LOCK_PI_PRIVATE, 0, NULL);
    save_truth("locked");
    syscall(SYS_futex, word, FUTEX_UNLOCK_PI_PRIVATE);
}

/* It fails after it has written some bytes. */
ACTION(call, faulting_read)
{
    int zeros = open("/dev/zero", O_RDONLY);
    readv(zeros, (struct iovec[]){{place(20), 20}, {NULL, 20}}, 2);
    close(zeros);
}

ACTION(call, own_memory)
{
    int memory = open("/proc/self/mem", O_RDWR);
    pwrite(memory, noise(), 32, (off_t)(below(2) ? place(32) : slots[below(SLOTS)]));
    close(memory);
}

ACTION(call, aio)
{
    static aio_context_t context;
    struct iocb request = {.aio_fildes = file, .aio_buf = (uintptr_t)place(64), .aio_nbytes = 64};
    if (!context)
        syscall(SYS_io_setup, 1, &context);
    if (syscall(SYS_io_submit, context, 1, &(struct iocb *){&request}) == 1)
        syscall(SYS_io_getevents, context, 1, 1, OUT(32), NULL);
}

/* The read is asked for first, and happens when its pipe is written. */
ACTION(call, io_uring)
{
    struct io_uring_params layout = {0};
    int ends[2], ring = syscall(SYS_io_uring_setup, 1, &layout);
    if (ring < 0 || pipe(ends))
        return;
    char *queues = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    *request = (struct io_uring_sqe){IORING_OP_READ, .fd = ends[0], .addr = (uintptr_t)place(64), .len = 64};
    ++*(volatile unsigned *)(queues + layout.sq_off.tail);
    syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0);
    save_truth("submitted");
    write(ends[1], noise(), 64);
    while (!*(volatile unsigned *)(queues + layout.cq_off.tail))
        ;
    save_truth("completed");
    munmap(queues, PAGE);
    munmap(request, PAGE);
    close(ends[0]);
    close(ends[1]);
    close(ring);
}
