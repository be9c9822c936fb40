/* Many hits of one breakpoint, and long loops that a step must cross. The argument is their length. */
#include <stdlib.h>

struct item {
    short small;
    unsigned flag : 1, kind : 5;
    long number;
} item;
int *volatile nowhere;
volatile long total;

__attribute__((noipa)) void add(long i, const struct item *given)
{
    total += i + given->small; /* add */
}

__attribute__((noipa)) long twice(long number)
{
    return 2 * number;
}

/* The line table has nothing on this one. */
void spin(long count);
__asm__(".pushsection .text.spin, \"ax\"\n"
        ".type spin, @function\n"
        "spin: .cfi_startproc\n"
        "1: dec %rdi\n"
        "jnz 1b\n"
        "ret\n"
        ".cfi_endproc\n"
        ".size spin, . - spin\n"
        ".popsection");

int main(int argc, char **argv)
{
    long count = atol(argv[argc - 1]);
    for (long i = 0; i < count; i++) {
        item = (struct item){-i % 1000, i & 1, i % 32, i * i};
        add(i, &item);
    }
    total = 0; /* before */
    /* clang-format off */
    for (long i = 0; i < count; i++) total += i == count / 2 ? twice(i) : 1; /* loop */
    /* clang-format on */
    spin(count);     /* spin */
    return *nowhere; /* crash */
}
