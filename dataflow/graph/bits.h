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
