/* Chains: the accesses to one word, in order of time. See access.h. */
#pragma once

#include "dataflow/memory/access.h"

/* Returns the word's chain, making it if need be; 0 if memory ran out. */
uint32_t chain_of(struct memory *memory, uint64_t word);

/* Appends the entry to `entries`, and sorts it into its chain. */
void chain_insert(struct memory *memory, struct entry entry);

/* The chain's first entry whose access is `access` or later. There always is one. */
uint32_t chain_seek(struct memory *memory, uint32_t chain, uint32_t access);

/* An entry that is the nearest, on one side of some moment, for some bytes. */
struct neighbour {
    uint32_t entry;
    uint8_t bytes;
};

/* Walks from entry `from` (itself included) until each of `bytes` has met a store or a live load, or `limit`
 * entries have passed. Returns how many neighbours it found, and leaves in *unmet the bytes that met the
 * start of the chain. */
size_t chain_neighbours(const struct memory *memory, uint32_t from, bool later, uint8_t bytes, size_t limit,
                        struct neighbour found[8], uint8_t *unmet);

/* Whether a store among accesses [first, end) touches the bytes. True too if that would take long to find
 * out. */
bool chain_may_store(struct memory *memory, uint32_t chain, uint8_t bytes, uint32_t first, uint32_t end);
