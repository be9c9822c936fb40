/* Each case lets some writer that no trace shows change memory, and lists what the memory held at each call
 * of stop(). With a second argument it first runs for so long that the ring no longer holds its set-up. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    UNSUPPORTED = 77
};

struct {
    const volatile void *address;
    int truth, must_be_known;
} stops[16];
int stop_count;

/* The program never loads these, so only the core and the stores tell of them. */
volatile struct {
    int before, value, after;
} data = {7, 111, 9};
static int outlasts_ring, ends[2];

__attribute__((noinline)) void stop(const volatile void *address, int truth, int must_be_known)
{
    stops[stop_count].address = address;
    stops[stop_count].truth = truth;
    stops[stop_count++].must_be_known = must_be_known;
}

#define KNOWN(place, truth) stop(&(place), truth, 1)
#define NEVER_WRONG(place, truth) stop(&(place), truth, 0)

static void set_up_is_done(void)
{
    for (volatile int i = 0; i < outlasts_ring * 100000; i++)
        continue;
}

static void stop_with_neighbours(int truth)
{
    KNOWN(data.before, 7);
    NEVER_WRONG(data.value, truth);
    KNOWN(data.after, 9);
}

static void queue_size(void)
{
    stop_with_neighbours(111);
    ioctl(ends[0], TIOCOUTQ, &data.value);
    KNOWN(data.value, 0);
}

static void unknown_ioctl(void)
{
    data.before = 8;
    KNOWN(data.before, 8);
    NEVER_WRONG(data.value, 111);
    KNOWN(*(const int *)"text", 0x74786574);
    ioctl(-1, _IOWR('d', 0, long), &data.value);
    KNOWN(data.after, 9);
}

static void messages(void)
{
    for (int sent = 222; sent <= 333; sent += 111) {
        write(ends[1], &sent, sizeof sent);
        stop_with_neighbours(sent - 111);
        struct iovec parts[] = {{(void *)&data.value, 4}, {&sent, 0}};
        recvmsg(ends[0], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0);
    }
    KNOWN(data.value, 333);
}

static void many_messages(void)
{
    static int first;
    write(ends[1], &(int){1}, 4);
    write(ends[1], &(int){222}, 4);
    struct iovec parts[] = {{&first, 4}, {(void *)&data.value, 4}};
    struct mmsghdr headers[] = {{{.msg_iov = parts, .msg_iovlen = 1}},
                                {{.msg_iov = parts + 1, .msg_iovlen = 1}}};
    stop_with_neighbours(111);
    NEVER_WRONG(headers[1].msg_len, 0);
    recvmmsg(ends[0], headers, 2, 0, NULL);
}

static void socket_option(void)
{
    socklen_t size = sizeof data.value;
    stop_with_neighbours(111);
    getsockopt(ends[0], SOL_SOCKET, SO_TYPE, (void *)&data.value, &size);
}

static void own_process(void)
{
    stop_with_neighbours(111);
    if (process_vm_writev(getpid(), &(struct iovec){&(int){222}, 4}, 1,
                          &(struct iovec){(void *)&data.value, 4}, 1, 0) < 0)
        exit(UNSUPPORTED);
}

static void memory_file(void)
{
    int file = open("/proc/self/mem", O_RDWR);
    set_up_is_done();
    stop_with_neighbours(111);
    pwrite(file, &(int){222}, 4, (off_t)&data.value);
    KNOWN(data.value, 222);
}

static void memory_file_sought(void)
{
    static const int constant = 111;
    int file = open("/proc/self/mem", O_RDWR);
    lseek(file, (off_t)&constant, SEEK_SET);
    set_up_is_done();
    NEVER_WRONG(constant, 111);
    KNOWN(data.before, 7);
    write(file, &(int){222}, 4);
    close(file);
}

static int file;

static int *map_file(void)
{
    file = open("data", O_RDWR | O_CREAT | O_TRUNC, 0600);
    write(file, &(int[]){111, 112}, 8);
    int *view = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, file, 0);
    set_up_is_done();
    NEVER_WRONG(view[1], 112);
    KNOWN(data.before, 7);
    return view;
}

static void file_written(void)
{
    map_file();
    pwrite(file, &(int){222}, 4, 4);
}

static void file_cut(void)
{
    map_file();
    ftruncate(file, 4);
}

static void file_written_by_another(void)
{
    int *view = map_file();
    if (!fork())
        _exit(pwrite(file, &(int){222}, 4, 4) < 0);
    wait(NULL);
    NEVER_WRONG(view[1], 222);
    if (*(volatile int *)&view[1] == 222)
        munmap(view, 4096);
}

static void log_written(void)
{
    int *view = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, open("/bin/sh", O_RDONLY), 0);
    int log = open("log", O_WRONLY | O_CREAT, 0600);
    KNOWN(*view, 0x464c457f);
    KNOWN(data.value, 111);
    write(log, "text\n", 5);
}

static void share_with_child(volatile int *shared)
{
    set_up_is_done();
    *shared = 111;
    if (!fork())
        _exit(*shared = 222);
    wait(NULL);
    NEVER_WRONG(*shared, 222);
    KNOWN(data.value, 111);
}

static void shared_then_unmapped(void)
{
    int *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    share_with_child(shared);
    munmap(shared, 4096);
    int *own = mmap(shared, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    *own = 333;
    KNOWN(*own, 333);
    munmap(own, 4096);
}

static void shared_then_detached(void)
{
    int segment = shmget(IPC_PRIVATE, 4096, 0600), *shared = shmat(segment, NULL, 0);
    if (shmctl(segment, IPC_RMID, NULL))
        exit(UNSUPPORTED);
    share_with_child(shared);
    shmdt(shared);
}

static void vfork_child(void)
{
    stop_with_neighbours(111);
    if (!vfork()) {
        data.value = 222;
        _exit(0);
    }
    KNOWN(data.value, 222);
}

static int write_value(void *unused)
{
    data.value = 222;
    return 0;
}

static void clone_child(void)
{
    static char stack[8192];
    stop_with_neighbours(111);
    clone(write_value, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
}

static void child_that_stays(void)
{
    static char stack[8192];
    NEVER_WRONG(data.value, 111);
    waitpid(clone(write_value, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL), NULL, 0);
}

/* Another process takes the place of a shortage of memory. Without the right to, it changes nothing. */
static void lazily_freed(void)
{
    int *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int go[2];
    pipe(go);
    if (!fork()) {
        long parent = syscall(SYS_pidfd_open, getppid(), 0);
        read(go[0], &(char){0}, 1);
        _exit(syscall(SYS_process_madvise, parent, &(struct iovec){page, 4096}, 1, MADV_PAGEOUT, 0) < 0);
    }
    *page = 111;
    madvise(page, 4096, MADV_FREE);
    NEVER_WRONG(*page, 111);
    write(go[1], "", 1);
    wait(NULL);
}

static void shell(void)
{
    int local = 5;
    KNOWN(data.value, 111);
    system("exit");
    KNOWN(local, 5);
}

static pthread_mutex_t lock;

static void *take_lock(void *unused)
{
    write(ends[1], &(int){gettid()}, 4);
    pthread_mutex_lock(&lock);
    return NULL;
}

static int start_taking_lock(pthread_t *thread)
{
    int tid;
    pthread_create(thread, NULL, take_lock, NULL);
    read(ends[0], &tid, sizeof tid);
    return tid;
}

/* Unlike a load, this shows nothing to the analysis. */
static int peek(const volatile void *address)
{
    int value;
    write(ends[1], (const void *)address, sizeof value);
    read(ends[0], &value, sizeof value);
    return value;
}

static void inherited_priority(void)
{
    pthread_mutexattr_t attributes = {0};
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    if (pthread_mutex_init(&lock, &attributes))
        exit(UNSUPPORTED);
    pthread_mutex_lock(&lock);
    start_taking_lock(&(pthread_t){0});
    while (peek(&lock) > 0)
        usleep(1000);
    NEVER_WRONG(lock, gettid() | INT32_MIN);
    KNOWN(data.value, 111);
}

static void robust_mutex(void)
{
    pthread_mutexattr_t attributes = {0};
    pthread_t thread;
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&lock, &attributes);
    NEVER_WRONG(lock, 0);
    start_taking_lock(&thread);
    pthread_join(thread, NULL);
    NEVER_WRONG(lock, 0x40000000);
    KNOWN(data.value, 111);
    *(volatile int *)&lock = 0;
}

static void *clear_value_on_exit(void *unused)
{
    syscall(SYS_set_tid_address, &data.value);
    return NULL;
}

static void cleared_tid(void)
{
    stop_with_neighbours(111);
    pthread_create(&(pthread_t){0}, NULL, clear_value_on_exit, NULL);
    while (peek(&data.value))
        usleep(1000);
}

static void uring(void)
{
    struct io_uring_params setup = {0};
    int ring = (int)syscall(SYS_io_uring_setup, 4, &setup);
    if (ring < 0)
        exit(UNSUPPORTED);
    char *queues = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    *request = (struct io_uring_sqe){IORING_OP_READ, .fd = ends[0], .off = -1, .addr = (uintptr_t)&data.value,
                                     .len = 4};
    *(volatile unsigned *)(queues + setup.sq_off.tail) = 1;
    syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0);
    set_up_is_done();
    stop_with_neighbours(111);
    write(ends[1], &(int){222}, 4);
    while (!*(volatile unsigned *)(queues + setup.cq_off.tail))
        sched_yield();
    NEVER_WRONG(data.value, 222);
    syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0);
    data.value = 333;
    KNOWN(data.value, 333);
}

static void aio(void)
{
    aio_context_t context = 0;
    file = open("data", O_RDWR | O_CREAT | O_TRUNC, 0600);
    write(file, &(int){222}, 4);
    if (syscall(SYS_io_setup, 1, &context))
        exit(UNSUPPORTED);
    set_up_is_done();
    struct iocb request = {.aio_fildes = file, .aio_buf = (uintptr_t)&data.value, .aio_nbytes = 4};
    stop_with_neighbours(111);
    syscall(SYS_io_submit, context, 1, &(struct iocb *){&request});
    syscall(SYS_io_getevents, context, 1, 1, &(struct io_event){0}, NULL);
}

#define CASE(name)                                                                                           \
    {                                                                                                        \
#name, name                                                                                          \
    }

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(queue_size),
    CASE(unknown_ioctl),
    CASE(messages),
    CASE(many_messages),
    CASE(socket_option),
    CASE(own_process),
    CASE(memory_file),
    CASE(memory_file_sought),
    CASE(file_written),
    CASE(file_cut),
    CASE(file_written_by_another),
    CASE(log_written),
    CASE(shared_then_unmapped),
    CASE(shared_then_detached),
    CASE(vfork_child),
    CASE(clone_child),
    CASE(child_that_stays),
    CASE(shell),
    CASE(lazily_freed),
    CASE(inherited_priority),
    CASE(robust_mutex),
    CASE(cleared_tid),
    CASE(uring),
    CASE(aio),
};

int main(int argc, char **argv)
{
    outlasts_ring = argc > 2;
    socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].run();
    __builtin_trap();
}
