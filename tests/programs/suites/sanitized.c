/* Bugs for the sanitizers to find. */
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *volatile block;
static volatile int shared;

static __attribute__((noinline)) void drop(void)
{
    free(block); /* free */
}

static void *race(void *unused)
{
    shared++;
    return unused;
}

int main(int count, char **arguments)
{
    const char *bug = arguments[1];
    block = calloc(1, 8);
    if (strcmp(bug, "stale") == 0) {
        drop();
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc) */
        return block[1]; /* use */
    }
    if (strcmp(bug, "beyond") == 0)
        block[count + 6] = 1; /* beyond */
    if (strcmp(bug, "copy") == 0)
        memcpy(block, "more than fits", count + 8); /* copy */
    if (strcmp(bug, "overflow") == 0) {
        shared = INT_MAX - 1; /* large */
        shared += count;      /* overflow */
    }
    if (strcmp(bug, "race") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, race, NULL);
        while (!shared)
            usleep(1000);
        pthread_join(thread, NULL);
    }
    return strcmp(bug, "fail") == 0;
}
