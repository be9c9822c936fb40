/* Instructions that read or write memory, and ways to come by their addresses. */
#include "random.h"

#include <fenv.h>
#include <immintrin.h>
#include <stdio.h>

#define NEEDS(feature)                                                                                       \
    if (!__builtin_cpu_supports(feature))                                                                    \
    return

/* Runs the instructions with rdi at a place of this size, rsi at noise, and any value in rax. */
#define STORE(name, feature, size, alignment, instructions)                                                  \
    ACTION(store, name)                                                                                      \
    {                                                                                                        \
        NEEDS(feature);                                                                                      \
        void *to = aligned_place(size, alignment), *from = noise();                                          \
        uint64_t value = any();                                                                              \
        asm volatile(instructions                                                                            \
                     : "+D"(to), "+S"(from), "+a"(value)                                                     \
                     :                                                                                       \
                     : "rbx", "rcx", "rdx", "xmm0", "xmm1", "memory", "cc");                                 \
    }

static volatile uint64_t sink;

ACTION(basic, word)
{
    *(volatile uint64_t *)aligned_place(8, 8) = any();
}

ACTION(basic, load)
{
    for (int i = 0; i < 8; i++)
        sink = *(volatile uint64_t *)place(8) + *(volatile uint8_t *)place(1);
}

STORE(byte, "sse2", 1, 1, "mov %%ah, (%%rdi)")
STORE(unaligned, "sse2", 14, 1, "mov %%rax, (%%rdi); mov %%eax, 8(%%rdi); mov %%ax, 12(%%rdi)")
STORE(modify, "sse2", 16, 1, "add %%rax, (%%rdi); rolw $3, 8(%%rdi); notb 10(%%rdi); adcl $5, 12(%%rdi)")
STORE(shift, "sse2", 16, 1, "mov %%al, %%cl; shld %%cl, %%rax, (%%rdi); rclq %%cl, 8(%%rdi)")
STORE(exchange, "sse2", 16, 8, "xchg %%rax, (%%rdi); lock xadd %%eax, 8(%%rdi)")
STORE(compare, "sse2", 8, 8,
      "mov %%rax, %%rcx; and $1, %%eax; add (%%rdi), %%rax; lock cmpxchg %%rcx, (%%rdi)")
STORE(compare16, "sse2", 16, 16,
      "mov %%rax, %%rbx; mov (%%rsi), %%rcx; lock cmpxchg16b (%%rdi); lock cmpxchg16b (%%rdi)")
STORE(far_bit, "sse2", 128, 8, "and $1023, %%eax; sub $512, %%rax; btc %%rax, 64(%%rdi)")
STORE(pop, "sse2", 8, 1, "sub $128, %%rsp; push %%rax; pop (%%rdi); add $128, %%rsp")
STORE(condition, "sse2", 2, 1, "test %%rax, %%rax; sets (%%rdi); setp 1(%%rdi)")
STORE(rep_stos, "sse2", 512, 1, "mov %%eax, %%ecx; and $63, %%ecx; rep stosq")
STORE(rep_movs, "sse2", 64, 1, "mov %%eax, %%ecx; and $63, %%ecx; rep movsb")
STORE(overlap, "sse2", 80, 1, "mov %%rdi, %%rsi; add $3, %%rdi; mov $70, %%ecx; rep movsb")
STORE(downwards, "sse2", 64, 1, "add $60, %%rdi; add $60, %%rsi; mov $9, %%ecx; std; rep movsl; cld")
STORE(streaming, "sse2", 32, 16, "movnti %%rax, (%%rdi); movups (%%rsi), %%xmm0; movntps %%xmm0, 16(%%rdi)")
STORE(lanes, "sse4.1", 16, 1, "movups (%%rsi), %%xmm0; pextrw $3, %%xmm0, (%%rdi); movhps %%xmm0, 8(%%rdi)")
STORE(byte_mask, "sse2", 16, 1, "movups (%%rsi), %%xmm0; movups 16(%%rsi), %%xmm1; maskmovdqu %%xmm1, %%xmm0")
STORE(mmx, "sse2", 16, 1, "movq %%rax, %%mm0; movq %%mm0, 8(%%rdi); maskmovq %%mm0, %%mm0; emms")
STORE(ymm, "avx2", 32, 1, "vmovdqu (%%rdi), %%ymm0; vpaddd (%%rsi), %%ymm0, %%ymm0; vmovdqu %%ymm0, (%%rdi)")
STORE(lane_mask, "avx2", 32, 1, "vmovdqu (%%rsi), %%ymm0; vpmaskmovd %%ymm0, %%ymm0, (%%rdi)")
STORE(opmask, "avx512bw", 64, 1,
      "kmovq %%rax, %%k1; vmovdqu8 (%%rsi), %%zmm0; vmovdqu8 %%zmm0, (%%rdi)%{%%k1%}")
STORE(compress, "avx512f", 64, 1,
      "kmovw %%eax, %%k1; vmovdqu32 (%%rsi), %%zmm0; vpcompressd %%zmm0, (%%rdi)%{%%k1%}")
STORE(narrow, "avx512f", 16, 1,
      "kmovw %%eax, %%k1; vmovdqu32 (%%rsi), %%zmm0; vpmovdb %%zmm0, (%%rdi)%{%%k1%}")
STORE(scatter, "avx512f", 260, 1,
      "kmovw %%eax, %%k1; vmovdqu32 (%%rsi), %%zmm0; vpsrld $24, %%zmm0, %%zmm1;"
      "vpscatterdd %%zmm0, (%%rdi, %%zmm1)%{%%k1%}")
STORE(x87, "sse2", 24, 1, "fildl (%%rsi); fldpi; fmulp; fstl (%%rdi); fists 8(%%rdi); fstpt 14(%%rdi)")
STORE(x87_state, "sse2", 32, 1, "fnstenv (%%rdi); fldenv (%%rdi); fnstcw 28(%%rdi); fnstsw 30(%%rdi)")
STORE(mxcsr, "sse2", 4, 1, "stmxcsr (%%rdi)")
STORE(fxsave, "sse2", 512, 16, "movups (%%rsi), %%xmm1; fxsave64 (%%rdi)")
STORE(xsave, "avx", 832, 64, "movups (%%rsi), %%xmm1; and $7, %%eax; xor %%edx, %%edx; xsave (%%rdi)")
STORE(clock, "sse2", 4, 1, "rdtsc; mov %%eax, (%%rdi)")

/* The address takes a way that is hard to follow. */
STORE(via_vector, "ssse3", 8, 1,
      "movq %%rdi, %%xmm0; palignr $3, %%xmm0, %%xmm0; palignr $13, %%xmm0, %%xmm0; movq %%xmm0, %%rdi;"
      "mov %%rax, (%%rdi)")
STORE(via_double, "sse2", 8, 1, "cvtsi2sd %%rdi, %%xmm0; cvttsd2si %%xmm0, %%rdi; mov %%rax, (%%rdi)")
STORE(via_x87, "sse2", 8, 1,
      "mov %%rdi, -200(%%rsp); fildq -200(%%rsp); fistpq -208(%%rsp); mov -208(%%rsp), %%rdi;"
      "mov %%rax, (%%rdi); movq $0, -208(%%rsp)")
STORE(via_crc, "sse4.2", 256, 1, "crc32q %%rax, %%rcx; movzbl %%cl, %%ecx; mov %%al, (%%rdi, %%rcx)")
STORE(via_flags, "sse2", 16, 1,
      "cvtsi2sd %%eax, %%xmm0; xorps %%xmm1, %%xmm1; lea 8(%%rdi), %%rcx; comisd %%xmm0, %%xmm1;"
      "cmova %%rcx, %%rdi; mov %%rax, (%%rdi)")
STORE(via_search, "sse4.2", 17, 1,
      "movups (%%rsi), %%xmm0; pcmpistri $4, 16(%%rsi), %%xmm0; mov %%al, (%%rdi, %%rcx)")
STORE(via_gather, "avx2", 8, 1,
      "mov %%rdi, (%%rsi); vpxor %%xmm0, %%xmm0, %%xmm0; vpcmpeqd %%xmm1, %%xmm1, %%xmm1;"
      "vpgatherqq %%xmm1, (%%rsi, %%xmm0), %%xmm15; vmovq %%xmm15, %%rdi; mov %%rax, (%%rdi)")

/* The address waits on the stack for longer than a short window lasts. */
ACTION(store, via_old_slot)
{
    uint64_t *volatile to = aligned_place(8, 8);
    idle(below(4) * 4000);
    save_truth("waiting");
    *to = any();
    to = NULL;
}

ACTION(store, memmove)
{
    size_t size = below(400);
    memmove(place(size), place(size), size);
}

ACTION(store, memset)
{
    size_t size = below(400);
    memset(place(size), any(), size);
}

ACTION(store, snprintf)
{
    snprintf(place(60), 60, "%g %.20s %lx", (int)any() / 7.0, (char *)place(20), any());
}

ACTION(store, doubles)
{
    double *to = aligned_place(8, 8), *from = aligned_place(8, 8);
    *to = *from * 0.5 + (int)any() / 3.0;
}

ACTION(store, rounding)
{
    static const int modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    *(int *)place(4) = fegetround();
    fesetround(modes[below(4)]);
}

static __attribute__((noipa)) void descend(int depth)
{
    char *frame = __builtin_alloca(64 + below(300));
    memcpy(frame, noise(), 64);
    if (depth)
        descend(depth - 1);
    else
        save_truth("deep");
    memcpy(place(64), frame, 64);
}

ACTION(store, frames)
{
    descend(below(8));
}
