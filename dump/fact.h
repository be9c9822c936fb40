/* A fact is something that a recorder saw beside the path. Each names its instruction and its meaning,
 * so a reader needs no knowledge of the policy that chose it. A checkpoint is a fact for every register. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Dumps store these numbers. */
enum fact_kind {
    FACT_REGISTER_BEFORE, /* register `slot` held `value` as the instruction began */
    FACT_REGISTER_AFTER,  /* register `slot` held `value` as it ended */
    FACT_LOADED,      /* its memory operand gave `value`: `size` bytes, from byte 8 * `slot` of the operand */
    FACT_OVERWRITTEN, /* likewise, what its memory operand (or the slot that it pushes) held before its store
                       */
    FACT_SIGNAL,      /* signal `value` was delivered just before it; comes before its other facts */
    FACT_FLAGS_BEFORE, /* the bits of rflags that `slot` has set were as in `value` */
    FACT_FLAGS_AFTER,
};

struct fact {
    uint64_t value;
    uint32_t index; /* of the instruction: in its chunk when written, in its page when read */
    uint16_t slot;
    uint8_t kind;
    uint8_t size;
};

static inline bool is_about_instruction(const struct fact *fact)
{
    return fact->kind <= FACT_FLAGS_AFTER && fact->kind != FACT_SIGNAL;
}
