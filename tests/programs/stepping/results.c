/* Functions that take and return each class of the ABI, and bit-fields that share their bytes. */
#include <complex.h>
#include <stdlib.h>
#include <string.h>

#define CALLED __attribute__((noipa))

struct mixed {
    char tag;
    double share;
};

struct large {
    long parts[4];
};

struct flags {
    unsigned mode : 3;
    int level : 5;
    unsigned long wide : 40;
    _Bool done : 1;
} flags;

volatile double sum;

CALLED int whole(int seed)
{
    return seed * seed;
}

CALLED double twice(int seed)
{
    return seed * 1.5;
}

CALLED long double extended(int seed, long double factor, double offset)
{
    return seed * factor + offset;
}

CALLED double complex turned(int seed)
{
    return seed + 2.0 * I;
}

CALLED struct mixed mixed(int seed)
{
    return (struct mixed){'a' + seed, seed / 4.0};
}

CALLED struct large large(int seed)
{
    return (struct large){{seed, seed + 1, seed + 2, seed + 3}};
}

CALLED int factorial(int seed)
{
    return seed ? seed * factorial(seed - 1) : 1;
}

CALLED void set_level(struct flags *into, int level)
{
    into->level = level; /* level */
}

CALLED void set_others(struct flags *into, unsigned mode)
{
    into->mode = mode;          /* mode */
    into->wide = 0x1234567890u; /* wide */
    into->done = 1;             /* done */
}

int main(int argc, char **argv)
{
    int seed = atoi(argv[1]);
    sum = whole(seed) + twice(seed) + extended(seed, 2.5L, 0.25) + creal(turned(seed)) + mixed(seed).share +
          large(seed).parts[3] + factorial(seed);
    set_level(&flags, -seed);
    set_others(&flags, seed);
    set_level(&flags, -seed);
    set_others(&flags, 2); /* last */
    /* Without logged values, nothing now tells the seed. */
    sum = seed = 0;
    memset(argv[1], 0, 1);
    memset(&flags, 0, argc > 2 ? sizeof flags : 0);
    sum = whole(0) + twice(0) + extended(0, 0, 0) + creal(turned(0)) + mixed(0).share + large(0).parts[3];
    __builtin_trap();
}
