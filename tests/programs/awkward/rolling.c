/* rolling CASE reads so much that its log must roll, in the company of what a snapshot could get wrong. It
 * prints "done" and crashes if all went as it does natively. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("failed: %s\n", #condition), exit(1)))

enum {
    PAGE = 4096,
    ROUNDS = 160, /* of 32 KiB */
};

static int source;
static volatile uint64_t sum;

static uint64_t take_input(void)
{
    uint64_t words[4096];
    CHECK(read(source, words, sizeof words) > 0);
    return words[0];
}

static void roll(void)
{
    for (int i = 0; i < ROUNDS; i++)
        sum += take_input();
}

static uint64_t *map(size_t size, int flags, int file)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static uint64_t *advised(int advice)
{
    uint64_t *memory = map(PAGE, MAP_PRIVATE, -1);
    CHECK(madvise(memory, PAGE, advice) == 0);
    return memory;
}

static int data_file(size_t size)
{
    unlink("data");
    int file = open("data", O_WRONLY | O_CREAT, 0600);
    for (size_t done = 0; done < size; done += PAGE) {
        uint64_t words[PAGE / 8] = {sum + done + 1};
        CHECK(write(file, words, PAGE) == PAGE);
    }
    close(file);
    return open("data", O_RDONLY);
}

static void memories(void)
{
    uint64_t *zeroed = map(2 * PAGE, MAP_PRIVATE, data_file(2 * PAGE)), *hidden = map(PAGE, MAP_PRIVATE, -1);
    uint64_t *places[] = {map(PAGE, MAP_SHARED, -1),
                          map(32 << 20, MAP_SHARED, -1),
                          advised(MADV_DONTFORK),
                          advised(MADV_WIPEONFORK),
                          map(PAGE, MAP_PRIVATE, data_file(PAGE)),
                          map(64 << 20, MAP_PRIVATE, -1) + (5 << 20),
                          hidden};
    *zeroed = 0;
    for (int i = 0; i < ROUNDS; i++) {
        mprotect(hidden, PAGE, PROT_READ | PROT_WRITE);
        for (size_t j = 0; j < sizeof places / sizeof *places; j++)
            *places[j] += sum = sum * 3 + *places[j] + zeroed[0] + zeroed[PAGE / 8];
        mprotect(hidden, PAGE, PROT_NONE);
        sum += take_input();
    }
}

static void files(void)
{
    for (int i = 0; i < ROUNDS; i++) {
        int file = data_file(8 * PAGE);
        uint64_t *data = map(8 * PAGE, MAP_PRIVATE, file);
        close(file);
        sum += data[PAGE / 8];
        munmap(data, 8 * PAGE);
    }
}

static void tick(int signal)
{
    sum += signal;
}

static void clocks(void)
{
    signal(SIGALRM, tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 3000}, {0, 3000}}, NULL);
    for (int i = 0; i < 60000; i++) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        sum += now.tv_nsec + (i % 400 ? 0 : take_input());
    }
    signal(SIGALRM, SIG_IGN);
}

static int ends[2];

static void *await_byte(void *how)
{
    char byte;
    if (how)
        CHECK(poll(&(struct pollfd){ends[0], POLLIN}, 1, 1000000) == 1);
    else
        CHECK(read(ends[0], &byte, 1) == 1);
    return NULL;
}

static void *take_some(void *unused)
{
    __atomic_add_fetch(&sum, take_input() + take_input() + take_input(), __ATOMIC_SEQ_CST);
    return NULL;
}

static void *tell_time(void *is_over)
{
    struct timespec now;
    uint64_t total = 0;
    while (!__atomic_load_n((int *)is_over, __ATOMIC_SEQ_CST)) {
        clock_gettime(CLOCK_MONOTONIC, &now);
        total += now.tv_nsec;
        usleep(100);
    }
    return (void *)total;
}

static void threads(void)
{
    pthread_t reader, poller, teller, passing;
    int is_over = 0;
    CHECK(pipe(ends) == 0);
    pthread_create(&reader, NULL, await_byte, NULL);
    pthread_create(&poller, NULL, await_byte, "poll");
    pthread_create(&teller, NULL, tell_time, &is_over);
    for (int i = 0; i < ROUNDS / 3; i++) {
        pthread_create(&passing, NULL, take_some, NULL);
        pthread_join(passing, NULL);
    }
    __atomic_store_n(&is_over, 1, __ATOMIC_SEQ_CST);
    CHECK(write(ends[1], "ab", 2) == 2);
    pthread_join(reader, NULL);
    pthread_join(poller, NULL);
    pthread_join(teller, NULL);
}

/* The child crashes with a history that begins at its parent's snapshot. */
static void forking(void)
{
    roll();
    if (fork()) {
        wait(NULL);
        _exit(0);
    }
    sum += take_input();
}

static void on_child(int signal)
{
    CHECK(!"SIGCHLD");
}

static void unseen(void)
{
    int locked = data_file(PAGE);
    void *data = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, locked, 0);
    CHECK(pipe2(ends, O_NONBLOCK) == 0 && flock(locked, LOCK_EX) == 0);
    signal(SIGCHLD, on_child);
    roll();
    CHECK(wait(NULL) < 0 && errno == ECHILD);
    close(ends[1]);
    CHECK(read(ends[0], &(char){0}, 1) == 0);
    munmap(data, PAGE);
    close(locked);
    CHECK(flock(open("data", O_RDONLY), LOCK_EX | LOCK_NB) == 0);
    char children[256] = "";
    CHECK(read(open("/proc/thread-self/children", O_RDONLY), children, sizeof children) < 60);
}

/* The secret is made here, so it is in no file, and is no input. Snapshots have it from before it is marked.
 */
static void secret(void)
{
    volatile char *secret = (char *)map(PAGE, MAP_PRIVATE, -1);
    for (int i = 0; i < 64; i++)
        secret[i] = 'A' + i % 26;
    roll();
    madvise((void *)secret, PAGE, MADV_DONTDUMP);
}

/* It has too much memory to compare around the call. */
static void unknown_call(void)
{
    memset(map(80 << 20, MAP_PRIVATE, -1), 0, 80 << 20);
    ioctl(source, 0x7777, &(int){0});
    sum += take_input();
}

static char block[1 << 20];

static void *write_block(void *unused)
{
    CHECK(write(ends[1], block, sizeof block) == sizeof block);
    return NULL;
}

/* It works for so long that a snapshot is due, while a write is half done. */
static void writing(void)
{
    pthread_t writer;
    CHECK(pipe(ends) == 0);
    pthread_create(&writer, NULL, write_block, NULL);
    while (clock() < 7 * CLOCKS_PER_SEC)
        for (int i = 0; i < 1000000; i++)
            sum++;
    for (size_t done = 0; done < sizeof block;)
        done += read(ends[0], (char[PAGE]){0}, PAGE);
    pthread_join(writer, NULL);
}

int main(int argc, char **argv)
{
#define CASE(name)                                                                                           \
    {                                                                                                        \
#name, name                                                                                          \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(memories), CASE(files),  CASE(clocks),       CASE(threads), CASE(forking),
                 CASE(unseen),   CASE(secret), CASE(unknown_call), CASE(writing)};
    source = open("/dev/urandom", O_RDONLY);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].run();
    puts("done");
    fflush(stdout);
    __builtin_trap();
}
