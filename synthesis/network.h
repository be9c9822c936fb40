/* A small network of values with known bits, and the relations between them that are still open.
 *
 * It deduces with the inference engine's rules. Unlike that engine's graph it grows towards the past, forgets
 * what lies far behind, and is cheap to copy, which a search does at every fork. */
#pragma once

#include "dataflow/graph/operation.h"

typedef uint16_t cell_id;

enum {
    /* Cell 0 is a known zero, which stands for an absent operand. */
    MOST_CELLS = 2048,
    MOST_RELATIONS = 512,
    KEPT_RELATIONS = 128,
    RELATION_LINK =
        OP_COUNT, /* some bytes of the first cell equal those of the second that lie `shift` higher */
    CREDIT_WORDS = 256,
};

enum mark {
    MARK_ASSUMED = 1,  /* it rests on an assumption, so a conflict with it proves nothing */
    MARK_OBSERVED = 2, /* it rests on the core, and not on the path alone */
};

struct cell {
    struct bits bits;
    uint32_t changed_at;
    uint16_t
        clue; /* names the value in the core that it was deduced from, and that the path may explain; or 0 */
    uint8_t marks;
};

struct relation {
    cell_id cells[4]; /* the result first */
    uint32_t seen_at;
    uint8_t operation, width; /* for a link, `width` has a bit for each byte */
    int8_t shift;
    uint8_t marks;
};

struct network {
    uint32_t clock, settled_at;
    uint16_t cell_count, relation_count;
    bool is_refuted;
    bool is_full;       /* something was left out, so that nothing may be concluded any more */
    unsigned conflicts; /* with assumptions */
    /* In bits: how unlikely it is that all that agreed did so by chance. Each clue counts once. */
    float evidence;
    uint64_t place; /* tells apart the small values that agree */
    uint64_t credited[CREDIT_WORDS];
    struct relation relations[MOST_RELATIONS];
    struct cell cells[MOST_CELLS];
};

void network_start(struct network *network);
void network_copy(struct network *copy, const struct network *network);

cell_id network_cell(struct network *network, struct bits bits, unsigned marks);
/* A value of the core that the path wrote. `name` tells it from others. */
cell_id network_clue(struct network *network, struct bits bits, unsigned marks, uint64_t name);
cell_id network_constant(struct network *network, uint64_t value);
cell_id network_unknown(struct network *network, unsigned width);
cell_id network_apply(struct network *network, enum operation operation, unsigned width, cell_id a, cell_id b,
                      cell_id c);
void network_link(struct network *network, cell_id a, cell_id b, uint8_t bytes, int shift, unsigned marks);
void network_equate(struct network *network, cell_id a, cell_id b);
/* Of two cells that hold 0 or 1. */
void network_equate_truths(struct network *network, cell_id a, cell_id b);
/* Something that rests on `marks` cannot be. */
void network_conflict(struct network *network, unsigned marks);
void network_settle(struct network *network);

/* Frees the oldest relations, and the cells that neither the others nor the roots name. Renumbers the roots.
 */
void network_collect(struct network *network, cell_id *const *roots, unsigned root_count);

static inline bool network_value(const struct network *network, cell_id cell, uint64_t *value)
{
    *value = network->cells[cell].bits.value;
    return bits_complete(network->cells[cell].bits);
}

static inline bool is_test(const struct relation *relation)
{
    return relation->operation >= OP_EQUAL && relation->operation <= OP_LESS;
}

static inline uint64_t scramble(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

/* Spreads the 8 bits of `bytes` over 8 bytes. */
uint64_t mask_of_bytes(uint8_t bytes);
/* The bits that `mask` selects, moved up by -7 to 7 bytes. */
struct bits bits_moved(struct bits bits, uint64_t mask, int bytes);
