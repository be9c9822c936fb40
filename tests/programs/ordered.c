/* Threads that order their accesses in many ways. Only `raced` has a race, at the very start. */
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ROUNDS = 20,
    SLOTS = 4,
};

static volatile long raced, guarded[5], posted, piped, once_made, results[2], phases[2];
static pthread_mutex_t mutex;
static pthread_rwlock_t rwlock;
static pthread_spinlock_t spinlock;
static pthread_barrier_t barrier;
static pthread_once_t once;
static sem_t semaphore;
static int ends[2];

static struct {
    atomic_long head, tail;
    long *items[SLOTS];
} * queue;

static void pass_through_queue(long self)
{
    for (long i = 0; i < ROUNDS; i++) {
        atomic_long *own = self ? &queue->tail : &queue->head, *other = self ? &queue->head : &queue->tail;
        while (atomic_load_explicit(other, memory_order_acquire) <= (self ? i : i - SLOTS))
            sched_yield();
        if (self) {
            assert(*queue->items[i % SLOTS] == i);
            free(queue->items[i % SLOTS]);
        } else {
            *(queue->items[i % SLOTS] = malloc(sizeof i)) = i;
        }
        atomic_store_explicit(own, i + 1, memory_order_release);
    }
}

static void publish_with_builtins(long self)
{
    static struct {
        volatile char text, is_ready;
    } message;
    if (self) {
        message.text = 7;
        __atomic_store_n(&message.is_ready, 1, __ATOMIC_RELEASE);
    }
    while (!__atomic_load_n(&message.is_ready, __ATOMIC_ACQUIRE))
        sched_yield();
    assert(message.text == 7);
}

static void make_once(void)
{
    once_made = 1;
}

static void use_the_library(long self)
{
    pthread_once(&once, make_once);
    assert(once_made);
    pthread_mutex_lock(&mutex);
    guarded[0]++;
    pthread_mutex_unlock(&mutex);
    self ? pthread_rwlock_wrlock(&rwlock) : pthread_rwlock_rdlock(&rwlock);
    assert(self ? ++guarded[1] : guarded[1] <= 1);
    pthread_rwlock_unlock(&rwlock);
    pthread_spin_lock(&spinlock);
    guarded[2]++;
    pthread_spin_unlock(&spinlock);
    phases[self] = 1;
    pthread_barrier_wait(&barrier);
    assert(phases[!self]);
    assert(self ? ++posted && !sem_post(&semaphore) : !sem_wait(&semaphore) && posted);
    assert(self ? read(ends[0], &(char){0}, 1) == 1 && piped : ++piped && write(ends[1], "", 1) == 1);
}

static void *work(void *own)
{
    long self = (long)own;
    raced = self; /* the race */
    pthread_barrier_wait(&barrier);
    publish_with_builtins(self);
    pass_through_queue(self);
    use_the_library(self);
    volatile char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *page = 1;
    munmap((void *)page, 1);
    results[self] = 1;
    return NULL;
}

static void *count(void *unused)
{
    guarded[3]++;
    return unused;
}

/* The first argument is the number of short threads that come first, and the second of idle rounds at the
 * end. */
int main(int argc, char **argv)
{
    pthread_t threads[2];
    queue = calloc(1, sizeof *queue);
    assert(argc == 3 && !pipe(ends) && !sem_init(&semaphore, 0, 0) && !pthread_spin_init(&spinlock, 0) &&
           !pthread_barrier_init(&barrier, NULL, 2));
    for (long i = strtol(argv[1], NULL, 0); i--;)
        assert(!pthread_create(threads, NULL, count, NULL) && !pthread_join(*threads, NULL));
    for (long i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    for (long i = 0; i < 2; i++)
        assert(!pthread_join(threads[i], NULL) && results[i]);
    for (long i = strtol(argv[2], NULL, 0); i--;)
        guarded[4]++;
}
