/* running CASE says "ready", and works until its input ends. It answers each line with the number of rounds
 * so far, once it has done some more. It prints "done" and crashes if all went as it does natively. */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <errno.h>
#include <iconv.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("failed: %s\n", #condition), exit(1)))

enum {
    PAGE = 4096,
    WAITERS = 5,
    WORKERS = 3,
};

uint64_t rounds, sum;
/* Each holds `rounds`, or one less. */
uint64_t *places[5] = {&sum, &sum, &sum, &sum, &sum};

static void step(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    sum += now.tv_nsec + sched_getcpu();
    rounds++;
}

static void serve(void (*work)(void))
{
    puts("ready");
    for (char byte;; fflush(stdout)) {
        work();
        if (poll(&(struct pollfd){0, POLLIN}, 1, 1) <= 0)
            continue;
        if (read(0, &byte, 1) != 1)
            return;
        for (int i = 0; i < 20; i++)
            work();
        printf("%lu\n", rounds);
    }
}

static uint64_t *map(size_t size, int flags, int advice)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED && madvise(memory, size, advice) == 0);
    return memory;
}

static void touch_places(void)
{
    step();
    for (size_t i = 0; i < sizeof places / sizeof *places; i++)
        CHECK(++*places[i] == rounds);
    *(char *)sbrk(PAGE) = 1;
    iconv_close(iconv_open("UTF-8", "UCS-2"));
}

static void memories(void)
{
    places[0] = map(PAGE, MAP_SHARED, MADV_NORMAL);
    places[1] = map(PAGE, MAP_PRIVATE, MADV_DONTFORK);
    places[2] = map(PAGE, MAP_PRIVATE, MADV_WIPEONFORK);
    places[3] = map(PAGE, MAP_PRIVATE, MADV_NORMAL);
    size_t size = getenv("MEBIBYTES") ? strtoul(getenv("MEBIBYTES"), NULL, 10) << 20 : PAGE;
    char *large = memset(map(size, MAP_PRIVATE, MADV_NORMAL), 1, size);
    places[4] = memset(large + size - 8, 0, 8);
    serve(touch_places);
}

static int ends[2];
static sem_t posted;

static void *await(void *how)
{
    struct epoll_event event = {EPOLLIN};
    int set = epoll_create1(0);
    epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &event);
    if (how == (void *)0)
        CHECK(read(ends[0], &(char){0}, 1) == 1);
    else if (how == (void *)1)
        CHECK(poll(&(struct pollfd){ends[0], POLLIN}, 1, 1000000) == 1);
    else if (how == (void *)2)
        CHECK(epoll_wait(set, &event, 1, 1000000) == 1);
    else if (how == (void *)3)
        CHECK(sem_timedwait(&posted, &(struct timespec){time(NULL) + 1000}) == 0);
    else
        CHECK(nanosleep(&(struct timespec){1000}, &(struct timespec){0}) == 0);
    return NULL;
}

static void waiting(void)
{
    pthread_t threads[WAITERS];
    CHECK(pipe(ends) == 0 && sem_init(&posted, 0, 0) == 0);
    for (intptr_t i = 0; i < WAITERS; i++)
        pthread_create(&threads[i], NULL, await, (void *)i);
    serve(step);
    CHECK(write(ends[1], "ab", 2) == 2 && sem_post(&posted) == 0);
    for (int i = 0; i < WAITERS - 1; i++)
        pthread_join(threads[i], NULL);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t left, right;
static atomic_int is_over, ticks;

static void *move_some(void *unused)
{
    for (int i = 0; i < 50; i++) {
        pthread_mutex_lock(&lock);
        CHECK(left++ == right++);
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static void *work(void *unused)
{
    while (!is_over) {
        move_some(NULL);
        usleep(500);
    }
    return NULL;
}

static void tick(int signal)
{
    ticks++;
}

static void pass_thread(void)
{
    pthread_t passing;
    step();
    CHECK(pthread_create(&passing, NULL, move_some, NULL) == 0 && pthread_join(passing, NULL) == 0);
}

static void busy(void)
{
    pthread_t threads[WORKERS];
    signal(SIGALRM, tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 3000}, {0, 3000}}, NULL);
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    serve(pass_thread);
    is_over = 1;
    for (int i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);
}

/* The child crashes. */
static void forking(void)
{
    serve(step);
    fflush(stdout);
    if (fork()) {
        wait(NULL);
        _exit(0);
    }
    step();
}

static void forbid(unsigned call)
{
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
}

int main(int argc, char **argv)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (strcmp(argv[1], "forbids") == 0)
        forbid(atoi(argv[2]));
    else if (strcmp(argv[1], "gs") == 0)
        CHECK(syscall(SYS_arch_prctl, ARCH_SET_GS, &sum) == 0);
    else if (strcmp(argv[1], "locked") == 0)
        CHECK(mlockall(MCL_FUTURE) == 0);
    if (strcmp(argv[1], "memories") == 0)
        memories();
    else if (strcmp(argv[1], "waiting") == 0)
        waiting();
    else if (strcmp(argv[1], "busy") == 0)
        busy();
    else if (strcmp(argv[1], "forking") == 0)
        forking();
    else
        serve(step);
    puts("done");
    fflush(stdout);
    __builtin_trap();
}
