/* Each case calls stop() with values that only floating-point or vector code gave, wipes them, and crashes.
 */
#include <fenv.h>
#include <immintrin.h>
#include <math.h>
#include <signal.h>
#include <string.h>

volatile double one = 1, three = 3, tiny = 1e-310;
struct {
    double third, flushed, sum;
    long double long_third, power;
    int table[16];
    unsigned long mixed;
} seen;
__thread unsigned long own = 5;

__attribute__((noipa)) static void stop(void)
{
}

static void outlast_the_ring(void)
{
    for (volatile int i = 0; i < 100000; i++)
        continue;
}

static void rounding(void)
{
    fesetround(FE_UPWARD);
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
    outlast_the_ring();
    seen.third = one / three;
    seen.flushed = tiny * one;
    seen.long_third = -one / (long double)three;
    stop();
    fesetenv(FE_DFL_ENV);
}

static void ignore(int number)
{
    (void)number;
}

/* The sum and the x87's stack come from long before, and through a signal. */
static void registers(void)
{
    signal(SIGUSR1, ignore);
    double sum = 0, step = one / three;
    for (int i = 0; i < 200000; i++)
        sum += step;
    seen.sum = sum;
    seen.power = powl(three, one / 7);
    __asm__ volatile("fldpi; fldz; fldt %0; fmul %%st(2), %%st" : : "m"(seen.power));
    raise(SIGUSR1);
    __asm__ volatile("fdivl %0" : : "m"(three));
    stop();
    __asm__ volatile("fninit; fld1; fld1; fld1; fninit");
}

__attribute__((target("avx512f"))) static void scatter(void)
{
    seen.table[3] = seen.table[4] = 111;
    __m512i places = _mm512_set_epi32(3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 4, -1, 3);
    __m512i values = _mm512_add_epi32(places, _mm512_set1_epi32(200 * (int)one));
    _mm512_mask_i32scatter_epi32(seen.table + 1, 0xfffb, places, values, 4);
    __asm__ volatile("vcvtsi2sdq %1, %%xmm17, %%xmm17; vaddsd 8(%2), %%xmm17, %%xmm18; vmovsd %%xmm18, %0"
                     : "=m"(seen.sum)
                     : "m"(own), "r"(&three - 1));
    stop();
}

/* The translator has these read a copy of their operand, whatever their encoding and registers. */
__attribute__((target("avx2,bmi2"))) static void operands(void)
{
    static unsigned long words[] = {3, 0x1122334455667788, 7};
    outlast_the_ring();
    __asm__ volatile(
        "lea %[words], %%r11; mov $2, %%r9d; mov $1, %%eax\n"
        "imul (%%r11), %%rax; or (%%r11,%%r9,8), %%r11; imul $9, %[own], %%r10; add %%r10, %%rax\n"
        "lea %[words], %%r11; and 8(%%r11), %%r9b; mov %%r11, %%rdx; or 9(%%rdx), %%ah; imul 10(%%r11), "
        "%%ax\n"
        "mov $3, %%edx; mulx 8(%%r11), %%r10, %%r9; xor %%r10, %%rax; xor %%r9, %%rax\n"
        "lea -128(%%rsp), %%rsp; push 8(%%r11); push (%%rsp); pop %%rdx; pop %%r9; lea 128(%%rsp), %%rsp\n"
        "cmpq $3, %[words]; cmove 16+%[words], %%r9; add %%r9, %%rax; add %%rdx, %%rax\n"
        "vmovsd %[one], %%xmm9; vdivsd %[three], %%xmm9, %%xmm9; mulsd %[three], %%xmm9\n"
        "vpinsrw $1, 8(%%r11), %%xmm9, %%xmm1; vmovq %%xmm1, %%rdx; xor %%rdx, %%rax"
        : "=&a"(seen.mixed)
        : [words] "o"(words), [own] "m"(own), [one] "m"(one), [three] "m"(three)
        : "rdx", "r9", "r10", "r11", "xmm1", "xmm9", "cc");
    stop();
}

/* Nothing but the program's file says what `scale` was, and it goes through the lazy binder. */
static void from_start(void)
{
    static volatile double scale = 0.3;
    fesetround(FE_UPWARD);
    seen.sum = (double)(scale / (long double)three + one);
    seen.third = fma(scale, three, one) / three;
    scale = 0;
    stop();
}

int main(int count, char **arguments)
{
    const char *name = count > 1 ? arguments[1] : "";
    (strcmp(name, "rounding") == 0    ? rounding
     : strcmp(name, "registers") == 0 ? registers
     : strcmp(name, "scatter") == 0   ? scatter
     : strcmp(name, "start") == 0     ? from_start
                                      : operands)();
    for (size_t i = 0; i < sizeof seen; i++)
        ((volatile char *)&seen)[i] = 0;
    return *(volatile int *)8;
}
