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

/* The steps from this one on ran between these two times. Without that, every exposure holds throughout. */
void memory_begin_piece(struct memory *memory, uint32_t step, uint64_t begin, uint64_t end);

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
/* A load that is not the program's. */
node_id memory_peek(struct memory *memory, struct address address, unsigned size);

/* Ranges of `length` bytes, which may be 0, from their lowest address. */
void memory_read_range(struct memory *memory, node_id start, node_id length);
/* Some or all of the range now holds unknown bytes. */
void memory_clobber(struct memory *memory, node_id start, node_id length);
/* The same by the kernel. Nothing is recalled across it for as long as its place is not known. */
void memory_kernel_write(struct memory *memory, node_id start, node_id length);
/* The 8 bytes of `pattern` repeat from `start`. */
void memory_fill(struct memory *memory, node_id start, node_id length, node_id pattern);
/* Where the two ranges overlap, this is a clobber. */
void memory_copy(struct memory *memory, node_id start, node_id length, node_id source);
/* The range was mapped, unmapped or discarded, so even read-only bytes changed: to zeros if `zeroed` is 1. */
void memory_remap(struct memory *memory, node_id start, node_id length, node_id zeroed);
/* The latest remapping did away with a mapping, which may have been shared. */
void memory_note_unmapping(struct memory *memory);
/* It let the kernel zero the pages at any later time. */
void memory_note_lazy_free(struct memory *memory);
/* It made a mapping that is neither shared nor of a file. */
void memory_note_private(struct memory *memory);
/* Adds a clobber for each write from that step on, so that nothing links those to the final memory. */
void memory_repeat_as_clobbers(struct memory *memory, uint32_t first_step);
/* Its protection changed, so bytes that are read-only now may have been written before. */
void memory_protect(struct memory *memory, node_id start, node_id length);

/* Any writable byte may have changed, and no value crosses this. With `remaps`, read-only ones are in doubt.
 */
void memory_barrier(struct memory *memory, bool remaps);
/* Unless `condition` is 0. */
void memory_barrier_if(struct memory *memory, node_id condition);
/* A store whose address will never be known. Nothing exact crosses it. */
void memory_stray_store(struct memory *memory, bool remaps);

/* Some file was written or cut. */
void memory_note_file_write(struct memory *memory);
/* Any writable byte may change at any time. */
void memory_expose_all(struct memory *memory);
/* After the last step. */
bool memory_is_mapped(const struct memory *memory, uint64_t address);
