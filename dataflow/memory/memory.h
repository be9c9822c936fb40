/* The memory accesses of a window, in the order of its steps. An address is a value like any other, and may
 * become known only later; inference then links each load to the accesses around it. */
#pragma once

#include "dataflow/graph/graph.h"

struct memory;

struct address {
    node_id base;
    int32_t displacement;
};

struct memory *memory_create(struct graph *graph);
void memory_free(struct memory *memory);

/* Whether nothing but the listed stores can change memory from now on, so that a load from the stack may take
 * a stored value at once. */
void memory_set_undisturbed(struct memory *memory, bool undisturbed);

/* The accesses that follow belong to `step`, and to the instruction that `site` numbers (densely, from 1). */
void memory_begin_step(struct memory *memory, uint32_t step, uint32_t site);

/* Of 1 to 8 bytes. A load is zero-extended, and a store takes the low bytes. */
node_id memory_load(struct memory *memory, struct address address, unsigned size);
/* The same where the value was logged. */
node_id memory_load_known(struct memory *memory, struct address address, unsigned size, uint64_t value);
void memory_store(struct memory *memory, struct address address, unsigned size, node_id value);

/* Of those among 8 bytes that the low 8 bits of `mask` select. A load's other bytes stay unknown. */
node_id memory_load_masked(struct memory *memory, struct address address, node_id mask);
void memory_store_masked(struct memory *memory, struct address address, node_id mask, node_id value);

/* Says what bytes held at this step, which the program did not load. */
void memory_observe(struct memory *memory, struct address address, unsigned size, node_id value);

/* Ranges of `length` bytes, which may be 0, from their lowest address. */
void memory_read_range(struct memory *memory, node_id start, node_id length);
/* Some or all of the range now holds unknown bytes. */
void memory_clobber(struct memory *memory, node_id start, node_id length);
/* The 8 bytes of `pattern` repeat from `start`. */
void memory_fill(struct memory *memory, node_id start, node_id length, node_id pattern);
/* Where the two ranges overlap, this is a clobber. */
void memory_copy(struct memory *memory, node_id start, node_id length, node_id source);
/* The range was mapped, unmapped or discarded, so even read-only bytes changed: to zeros if `zeroed` is 1. */
void memory_remap(struct memory *memory, node_id start, node_id length, node_id zeroed);
/* The latest remapping did away with a mapping, which may have been shared. */
void memory_note_unmapping(struct memory *memory);
/* Its protection changed, so bytes that are read-only now may have been written before. */
void memory_protect(struct memory *memory, node_id start, node_id length);

/* Any writable byte may have changed, and with `remaps` any byte at all. Nothing exact crosses this. */
void memory_barrier(struct memory *memory, bool remaps);
