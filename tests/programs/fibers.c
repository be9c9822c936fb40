/* Two coroutines that run the same function, and switch inside a helper. */
#include <ucontext.h>

static ucontext_t home, fibers[2];
int *volatile nowhere, shared;

void pass(ucontext_t *from, ucontext_t *to)
{
    swapcontext(from, to);
}

void body(int which)
{
    for (;;) {
        shared += which + 1;
        pass(&fibers[which], &home); /* yield */
        shared++;                    /* resumed */
    }
}

int main(void)
{
    static char far[65536];
    char near[65536];
    for (int which = 0; which < 2; which++) {
        getcontext(&fibers[which]);
        fibers[which].uc_stack = (stack_t){which ? near : far, 0, sizeof far};
        makecontext(&fibers[which], (void (*)(void))body, 1, which);
    }
    swapcontext(&home, &fibers[0]); /* first */
    pass(&home, &fibers[1]);        /* second */
    pass(&home, &fibers[0]);        /* third */
    pass(&home, &fibers[1]);        /* fourth */
    return *nowhere;                /* crash */
}
