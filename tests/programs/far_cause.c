/* Usage: far_cause KIND ROUNDS. Does something wrong, works for that many rounds, and only then fails of it.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct session {
    long id, flags;
    long *volatile counter;
};

static long counter;
static struct session *volatile session, *volatile other;

__attribute__((noinline)) long mix(long value)
{
    __asm__ volatile("" ::: "rbx");
    return value * 31 + 7;
}

__attribute__((noinline)) void prepare(long mark)
{
    printf("prepared %ld\n", mark);
    fflush(stdout);
}

__attribute__((noinline)) long work(long rounds, long *volatile *place)
{
    long sum = 0, *kept = *place; /* kept */
    for (long round = 0; round < rounds; round++) {
        sum = mix(sum);
        if (round % 4096 == 0)
            free(other = malloc(100));
    }
    other = malloc(sizeof *other);
    other->counter = NULL;
    return sum + *kept + *session->counter;
}

__attribute__((noinline)) long begin(long rounds, long *volatile *place)
{
    prepare(rounds + 1);
    return work(rounds, place);
}

int main(int count, char **arguments)
{
    static long *volatile pointer = &counter;
    session = malloc(sizeof *session);
    session->counter = &counter;
    if (strcmp(arguments[1], "free") == 0) {
        free(session); /* freed */
    } else if (strcmp(arguments[1], "store") == 0) {
        session->counter = NULL; /* stored */
    } else if (strcmp(arguments[1], "register") == 0) {
        pointer = NULL; /* passed */
    } else {
        pointer = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        munmap(pointer, 4096); /* unmapped */
    }
    return begin(atol(arguments[2]), &pointer) == count;
}
