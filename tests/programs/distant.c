/* Prints a state that depends on all that comes from outside, stores a bad pointer, and crashes on it much
 * later. The arguments are the rounds of work in between, and a library to load meanwhile. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/time.h>
#include <time.h>

struct state {
    long input, clock, random, ticks;
} state;
long sound, *volatile link_to = &sound;
volatile long ticks, sink;

void tick(int number)
{
    ticks++;
}

void work(long rounds)
{
    for (long i = 0; i < rounds; i++)
        sink = sink * 31 + i; /* work */
}

void aim(long at)
{
    link_to = (long *)at; /* bad store */
}

void use_library(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    ((int (*)(int, int (*)(const char *)))dlsym(library, "alpha_work"))(7, atoi);
    dlclose(library);
}

int main(int argc, char **argv)
{
    struct timespec now;
    signal(SIGALRM, tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    while (ticks < 3)
        work(100);
    if (scanf("%ld", &state.input) != 1 || getrandom(&state.random, 4, 0) != 4)
        return 1;
    clock_gettime(CLOCK_REALTIME, &now);
    state.clock = now.tv_nsec;
    state.ticks = ticks;
    printf("state: input = %ld, clock = %ld, random = %ld, ticks = %ld\n", state.input, state.clock,
           state.random, state.ticks);
    aim(state.input + state.random % 8);
    state = (struct state){0};
    use_library(argv[2]);
    for (int part = 0; part < 10; part++) {
        printf("part %d of 10\n", part);
        work(atol(argv[1]) / 10);
    }
    fprintf(stderr, "about to \x1b[2Jcrash\n");
    fflush(stdout);
    return *link_to; /* crash */
}
