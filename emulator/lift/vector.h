/* Vector operands, as lanes of 8 bytes. */
#pragma once

#include "emulator/lift/builder.h"

enum {
    LANES = 8
};

struct vector {
    slot lanes[LANES];
};

static inline unsigned lane_count(const struct builder *b)
{
    return b->instruction->vector_size / 8;
}

/* The first and second source, which in SSE are the destination and the one source. */
static inline const struct operand *source_of(const struct builder *b, unsigned index)
{
    return &b->operands[index + (b->instruction->encoding != ENCODING_LEGACY)];
}

static inline uint8_t immediate_of(const struct builder *b)
{
    return b->operands[b->instruction->operand_count - 1].value;
}

/* Lanes beyond a memory operand are zero. `element_size` is what one bit of the instruction's mask covers in
 * memory, or 0 to load it all. */
struct vector get_vector(struct builder *b, const struct operand *operand, unsigned element_size);

/* Applies the instruction's mask, and clears the upper lanes as its encoding says. */
void put_vector(struct builder *b, const struct operand *operand, struct vector value, unsigned element_size);

/* The top bit of each element, packed. */
slot top_bits(struct builder *b, struct vector value, unsigned lanes, unsigned element_size);
