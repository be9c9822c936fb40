/* The kernel aborts a restartable sequence by its address, so translated code would lose that protection. A
 * descriptor can lie anywhere, but the signature that the kernel demands before each abort handler is code.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define RSEQ_REFUSAL "it has restartable sequences (rseq), which must run at their own addresses"

/* Volatile, so that it is not in our own code, which the self-test records. */
static const volatile uint32_t usual_rseq_signature = 0x53053053;

/* Code that registers an rseq area has the signature too, as the operand of a `mov`. */
static inline bool has_abort_handler(const uint8_t *code, size_t size)
{
    const uint8_t mov_to_register = 0xb8, short_jump = 0xeb, *end = code + size;
    const uint32_t signature = usual_rseq_signature;
    for (const uint8_t *at = code + 2; at < end && (at = memmem(at, end - at, &signature, sizeof signature));
         at++)
        if ((at[-1] & ~7) != mov_to_register || at[-2] == short_jump)
            return true;
    return false;
}
