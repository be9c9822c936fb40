/* service REQUESTS PER_SECOND DELAY [THREADS] reads requests of 64 KiB, at that rate or with 0 at full speed.
 * So many requests before its last it drops a pointer, and prints the truth about that. Then it crashes.
 *
 * With WAIT set, it first serves until its input has a line. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum {
    WORDS = 8192,
    BUCKETS = 1 << 15,
};

struct session {
    uint64_t token;
};

struct session *volatile session;
uint64_t served, checksum, buckets[BUCKETS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long requests, rate, delay;
static int source;
static double start;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noinline)) static void expire(uint64_t token)
{
    printf("%p %lu %lu %lu\n", (void *)session, served, token, checksum);
    fflush(stdout);
    session = NULL; /* drop */
}

static void serve(int counts)
{
    uint64_t request[WORDS], sum = 0;
    for (ssize_t done = 0, got; done < (ssize_t)sizeof request; done += got)
        if ((got = read(source, (char *)request + done, sizeof request - done)) <= 0)
            exit(1);
    for (int i = 0; i < WORDS; i += 16)
        sum = sum * 31 + request[i];
    pthread_mutex_lock(&lock);
    buckets[sum % BUCKETS] += checksum ^= sum;
    served += counts;
    if (counts && (long)served == requests - delay)
        expire(request[0]);
    if ((long)served == requests)
        session->token = sum;
    double early = rate && counts ? start + (double)served / rate - now() : 0;
    pthread_mutex_unlock(&lock);
    if (early > 0)
        usleep(early * 1e6);
}

static void *work(void *unused)
{
    for (;;)
        serve(1);
}

static void *warm_up(void *unused)
{
    while (!poll(&(struct pollfd){0, POLLIN}, 1, 5))
        serve(0);
    start = start ?: now();
    return work(NULL);
}

int main(int argc, char **argv)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    requests = atol(argv[1]);
    rate = atol(argv[2]);
    delay = atol(argv[3]);
    session = calloc(1, sizeof *session);
    source = open("/dev/urandom", O_RDONLY);
    void *(*first)(void *) = getenv("WAIT") ? warm_up : work;
    start = getenv("WAIT") ? 0 : now();
    pthread_t thread;
    for (int i = 1; i < (argc > 4 ? atoi(argv[4]) : 1); i++)
        pthread_create(&thread, NULL, first, NULL);
    puts("ready");
    fflush(stdout);
    first(NULL);
}
