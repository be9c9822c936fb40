/* At `marker`, what main has stored is exact. The rest is inferred, since a store of unknown address follows.
 */
#include <unistd.h>

struct {
    char tag;
    long number;
} padded = {1, 2};
char text[16] = "abcdefghijklmno";
int untouched = 7;

void marker(const char *label)
{
}

int main(void)
{
    static char far[1 << 23];
    padded.tag = 5;
    padded.number = 6;
    text[0] = 'h';
    text[1] = 0;
    marker(text);
    *(char *)((unsigned long)far + getppid()) = 0;
    __asm__ volatile("xor %%eax, %%eax; xor %%edx, %%edx; xor %%ecx, %%ecx; ud2" : : : "rax", "rdx", "rcx");
}
