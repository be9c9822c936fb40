/* At `marker`, a system call that is not known has hidden the stack, and nothing tells what `seed` was. */
#include <unistd.h>

#define CALLED __attribute__((noipa))

volatile long sink;

CALLED void marker(void)
{
}

CALLED void hide(void)
{
    syscall(1000);
    marker();
    syscall(1000);
    sink = 0;
}

CALLED void keep(long seed)
{
    hide();
    sink = seed;
    sink = 0;
}

int main(void)
{
    keep(getppid());
    for (volatile char *byte = (char *)__builtin_frame_address(0) - 512, *end = byte + 500; byte < end;)
        *byte++ = 0;
    __builtin_trap();
}
