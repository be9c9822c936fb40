/* A block is a path through the program's code with one way in. It goes on past conditional branches, which
 * are its side exits, and through direct jumps and calls. A plan is a block before it is generated. */
#pragma once

#include "recorder/translate/form.h"

/* An instruction of the program. */
struct original {
    uint64_t address;
    int32_t immediate;
    uint16_t offset; /* among the bytes of its block */
    uint8_t length, flow;
};

static inline uint64_t end_of(const struct original *original)
{
    return original->address + original->length;
}

static inline uint64_t target_of(const struct original *original)
{
    return end_of(original) + original->immediate;
}

static inline bool is_indirect(const struct original *original)
{
    return original->flow == FLOW_INDIRECT_CALL || original->flow == FLOW_INDIRECT_JUMP ||
           original->flow == FLOW_RETURN;
}

/* Where control goes unless it takes a side exit. Not for indirect branches. */
static inline uint64_t successor_of(const struct original *original)
{
    return original->flow == FLOW_JUMP || original->flow == FLOW_CALL ? target_of(original)
                                                                      : end_of(original);
}

enum {
    MOST_INSTRUCTIONS = 64,
    MOST_BLOCK_VALUES = LARGEST_RECORD / 4 + MOST_INSTRUCTIONS,
    FETCHED_BYTES = 16,
    MOST_BLOCK_BYTES = (MOST_INSTRUCTIONS + 1) * FETCHED_BYTES,
};

struct plan {
    struct original originals[MOST_INSTRUCTIONS];
    const struct form *forms[MOST_INSTRUCTIONS];
    uint8_t bytes[MOST_BLOCK_BYTES];
    struct logged_value values[2 * MOST_BLOCK_VALUES];
    unsigned count, byte_count, value_count, record_size;
    bool is_volatile;
    const char *refusal; /* why the instruction after these cannot be translated, or NULL */
};

struct cache;

/* The plan is empty if the first instruction is refused, or would fault as it is fetched or decoded. */
void plan_block(struct cache *cache, uint64_t address, struct plan *plan);
