/* Partial knowledge of 64-bit values. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct bits {
    uint64_t value; /* 0 in each bit that is not known */
    uint64_t known;
};

/* What the analysis concluded about a value. */
struct partial_value {
    uint64_t value;
    uint64_t known;
    uint64_t exact;      /* the known bits that rest on no assumption */
    uint32_t assumption; /* the riskiest one behind the others, or 0 */
};

static inline struct bits bits_constant(uint64_t value)
{
    return (struct bits){value, UINT64_MAX};
}

static inline bool bits_complete(struct bits bits)
{
    return bits.known == UINT64_MAX;
}

/* Adds what `more` knows. False if the two disagree. */
static inline bool bits_merge(struct bits *bits, struct bits more)
{
    if ((bits->value ^ more.value) & bits->known & more.known)
        return false;
    bits->value |= more.value & more.known;
    bits->known |= more.known;
    return true;
}

/* Spreads the 8 bits of `bytes` over 8 bytes. */
static inline uint64_t byte_mask(uint8_t bytes)
{
    uint64_t bit_in_each = (bytes * UINT64_C(0x0101010101010101)) & 0x8040201008040201;
    return (((bit_in_each + 0x7f7f7f7f7f7f7f7f) >> 7) & 0x0101010101010101) * 0xff;
}

/* Moves up by `bytes`, from -7 to 7. */
static inline uint64_t shift_bytes(uint64_t value, int bytes)
{
    return bytes >= 0 ? value << 8 * bytes : value >> 8 * -bytes;
}
