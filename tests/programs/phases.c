/* Works in phases, each for as many rounds as its argument says, and then uses a pointer that it spoiled at
 * the start. What each variable holds in each phase follows from the phase's number. */
#include <setjmp.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PHASES = 8
};

long limit = 1;
long *volatile setting = &limit;
volatile long early = 1, late = 2, marks[PHASES], piped, sink;
static jmp_buf way_out;
static long rounds;

__attribute__((noipa)) static long mix(long value)
{
    return value * 31 + sink;
}

__attribute__((noipa)) static void churn(long phase)
{
    for (long round = 0; round < rounds; round++)
        sink = mix(round + phase);
    if (phase == 2)
        longjmp(way_out, 1);
}

__attribute__((noipa)) static long run_phase(long phase)
{
    volatile long on_stack = 50 + phase;
    marks[phase] = 100 + phase;
    if (!setjmp(way_out))
        churn(phase);
    return on_stack;
}

__attribute__((noipa)) static void spoil(void)
{
    setting = NULL; /* spoiled */
}

int main(int count, char **arguments)
{
    int ends[2];
    rounds = count > 1 ? atol(arguments[1]) : 0;
    spoil();
    early = 11;
    for (long phase = 0; phase < PHASES; phase++) {
        run_phase(phase);
        /* The kernel's write is all that touches it. */
        if (phase == 3 && !pipe(ends) && write(ends[1], &(long){77}, 8) == 8)
            sink = read(ends[0], (long *)&piped, 8);
    }
    late = 22;
    return (int)*setting;
}
