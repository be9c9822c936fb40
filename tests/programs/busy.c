/* `busy THREADS ROUNDS`: each thread fills its ring with a count that a reader can check, and stays. Then it
 * prints how many KiB of shared memory it holds, counts too, and crashes. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static long rounds;
static sem_t done;

static void count_up(long *counter)
{
    __asm__ volatile("1: mov %0, %%rax; inc %%rax; mov %%rax, %0; dec %1; jnz 1b"
                     : "+m"(*counter), "+c"((long){rounds})
                     :
                     : "rax");
}

static void *work(void *counter)
{
    count_up(counter);
    sem_post(&done);
    pause();
    return NULL;
}

static long shared_kib(void)
{
    char line[256];
    long size = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        sscanf(line, "RssShmem: %ld", &size);
    fclose(status);
    return size;
}

int main(int count, char **arguments)
{
    rounds = count > 2 ? atol(arguments[2]) : 0;
    sem_init(&done, 0, 0);
    for (int left = atoi(arguments[1]); left--; usleep(2000)) {
        pthread_t thread;
        pthread_create(&thread, NULL, work, calloc(1, 64));
    }
    for (int left = atoi(arguments[1]); left--;)
        sem_wait(&done);
    printf("%ld\n", shared_kib());
    fflush(stdout);
    count_up(calloc(1, 64));
    *(volatile int *)8 = 0;
}
