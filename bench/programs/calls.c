/* Calls one function as often as its argument says, and crashes. */
#include <stdlib.h>

volatile long total;

static void add(long left)
{
    total += left;
}

int main(int argc, char **argv)
{
    for (long left = atol(argv[argc - 1]); left > 0; left--)
        add(left);
    __builtin_trap();
}
