/* Ten bugs that need a rare order of threads, for chaos.py. The argument names one. */
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ROUNDS = 10,
    HANG_SECONDS = 3,
};

static pthread_mutex_t locks[2];
static pthread_cond_t condition;
static volatile long count, other;
static long *volatile pointer = &(long){1};
static atomic_long finished;

static void lost_update(long self __attribute__((unused)))
{
    for (int i = 0; i < ROUNDS; i++)
        count = count + 1;
    assert(++finished < 3 || count == 3L * ROUNDS);
}

static void check_then_use(long self)
{
    for (int i = 0; i < ROUNDS; i++) {
        if (self)
            pointer = NULL, pointer = (long *)&other;
        else if (pointer)
            count += *pointer;
    }
}

static void lock_order(long self)
{
    pthread_mutex_lock(&locks[!self]);
    pthread_mutex_lock(&locks[!!self]);
    pthread_mutex_unlock(&locks[0]);
    pthread_mutex_unlock(&locks[1]);
}

static void lost_wakeup(long self)
{
    if (!self) {
        count = 1;
        pthread_cond_broadcast(&condition);
        return;
    }
    pthread_mutex_lock(locks);
    while (!count)
        pthread_cond_wait(&condition, locks);
    pthread_mutex_unlock(locks);
}

static void sleep_as_order(long self)
{
    if (self == 2)
        count = 1;
    else
        assert(usleep(10000) == 0 && count);
}

static void lazy_start(long self __attribute__((unused)))
{
    if (!count) {
        pthread_mutex_lock(locks);
        assert(++count == 1);
        pthread_mutex_unlock(locks);
    }
}

static void early_publication(long self)
{
    if (self) {
        assert(*pointer);
        return;
    }
    volatile long *made = pointer = calloc(1, sizeof *made);
    *made = 1;
}

static void reference_count(long self __attribute__((unused)))
{
    finished++;
    if (finished == 3)
        assert(++count == 1);
}

static void split_section(long self __attribute__((unused)))
{
    pthread_mutex_lock(locks);
    int is_free = count < 2;
    pthread_mutex_unlock(locks);
    pthread_mutex_lock(locks);
    assert((count += is_free) <= 2);
    pthread_mutex_unlock(locks);
}

static void torn_pair(long self)
{
    for (long i = 0; i < ROUNDS; i++) {
        if (self)
            assert(count == other);
        else
            count = i, other = i;
    }
}

#define BUG(name)                                                                                            \
    {                                                                                                        \
#name, name                                                                                          \
    }

static const struct bug {
    const char *name;
    void (*act)(long self);
} bugs[] = {BUG(lost_update),    BUG(check_then_use), BUG(lock_order),        BUG(lost_wakeup),
            BUG(sleep_as_order), BUG(lazy_start),     BUG(early_publication), BUG(reference_count),
            BUG(split_section),  BUG(torn_pair)},
  *bug = bugs;

static void *run(void *self)
{
    bug->act((long)self);
    return NULL;
}

int main(int argc, char **argv)
{
    while (argc > 1 && strcmp(bug->name, argv[1]) != 0)
        assert(++bug < bugs + sizeof bugs / sizeof *bugs);
    alarm(HANG_SECONDS);
    pthread_t threads[3];
    for (long i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, run, (void *)i);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}
