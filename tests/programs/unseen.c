/* Threads whose history is missing from the dump. Each case passes stop() and then crashes. */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int state = 111;
static const int constant = 7;
static sem_t go, done;

__attribute__((noinline)) static void stop(void)
{
    __asm__ volatile("");
}

static void outlast_the_ring(void)
{
    for (volatile int i = 0; i < 100000; i++)
        continue;
}

static void crash(void)
{
    *(volatile int *)8 = 0;
}

struct job {
    int input, output;
};

static void *change(void *job)
{
    sem_wait(&go);
    state = 222;
    ((struct job *)job)->output = 222;
    outlast_the_ring();
    return NULL;
}

static void inner(int argument)
{
    struct job job = {1, 111};
    int own = argument + 1;
    pthread_t worker;
    state = 112;
    stop();
    pthread_create(&worker, NULL, change, &job);
    stop();
    sem_post(&go);
    pthread_join(worker, NULL);
    stop();
    state = job.output + own + constant;
}

static void wrapped(void)
{
    int outer = 40;
    inner(outer + 1);
    crash();
}

/* The stack was zeros when the main thread mapped it. */
static void *set_early(void *unused)
{
    int request = 4711;
    outlast_the_ring();
    sched_yield();
    stop();
    request = -1;
    crash();
    return unused;
}

static void own_past(void)
{
    pthread_t worker;
    pthread_create(&worker, NULL, set_early, NULL);
    pthread_join(worker, NULL);
}

static void *count(void *unused)
{
    state++;
    return unused;
}

static void run_short_threads(int number)
{
    for (pthread_t worker; number--; pthread_join(worker, NULL))
        pthread_create(&worker, NULL, count, NULL);
}

static void short_threads(int number)
{
    run_short_threads(1);
    stop();
    run_short_threads(number);
    crash();
}

/* Every block is allocated once and freed once, but only the freeing is seen. */
static char *volatile slots[20];

static void *produce(void *unused)
{
    for (;; sem_post(&done)) {
        sem_wait(&go);
        outlast_the_ring();
        for (int i = 0; i < 20; i++)
            slots[i] = malloc(200);
    }
    return unused;
}

static void consume(void)
{
    pthread_t worker;
    pthread_create(&worker, NULL, produce, NULL);
    for (int round = 0; round < 5; round++) {
        sem_post(&go);
        sem_wait(&done);
        for (int i = 0; i < 20; i++) {
            slots[i][100] = 1;
            free(slots[i]);
        }
    }
    crash();
}

int main(int count, char **arguments)
{
    sem_init(&go, 0, 0);
    sem_init(&done, 0, 0);
    if (strcmp(arguments[1], "wrapped") == 0)
        wrapped();
    else if (strcmp(arguments[1], "own") == 0)
        own_past();
    else if (strcmp(arguments[1], "short") == 0 && count > 2)
        short_threads(atoi(arguments[2]));
    else
        consume();
}
