/* What bench/variables.py asks of a program: set up, call observe_from_here(), work, and call crash(). */
#pragma once

#include <stdlib.h>

/* Runs for about eight instructions a round, to wrap a ring or to push the work back from the crash. */
static __attribute__((noipa)) void idle(long rounds)
{
    for (volatile long i = 0; i < rounds; i++)
        ;
}

static __attribute__((noipa)) void observe_from_here(void)
{
}

static __attribute__((noipa, noreturn)) void crash(long rounds_before)
{
    idle(rounds_before);
    __builtin_trap();
}
