/* The replayed program's memory, and its versions at the checkpoints.
 *
 * It lies at its own addresses, in *granules* that are mapped when they are first touched. They are read-only
 * until they are written, so a checkpoint stores only pages that have changed since the one before. Pages
 * from which code has been translated stay read-only, so that a store into one is seen. Restoring a
 * checkpoint only makes granules inaccessible, and each gets its bytes when it is next touched. */
#pragma once

#include "replay/replayer/system.h"

struct granule;
/* Those that have a version at one checkpoint. */
typedef ARRAY(struct granule *) granule_list;

void memory_read(uint64_t address, void *into, size_t size);
void memory_write(uint64_t address, const void *bytes, size_t size);
void memory_clear(uint64_t start, uint64_t end);
/* To a range that is clear, and apart from it. */
void memory_copy(uint64_t from, uint64_t to, uint64_t size);
/* Until memory_reveal, the program faults at these pages, which are clear. So a first replay that needs a
 * page that the dump lacks fails, where it might otherwise get by with zeros. */
void memory_hide(uint64_t start, uint64_t end);
void memory_reveal(void);
/* False if it is all zeros, since nothing there was ever touched. */
bool memory_was_touched(uint64_t start, uint64_t end);

bool memory_has_granule(uint64_t address);
/* Lets the access that faulted succeed. False if it had no reason to fail. */
bool memory_mend_fault(uint64_t address, bool writes);
/* The next change of this page will call code_forget_page. */
void memory_guard_code(uint64_t address);

/* The step at which memory was last saved or restored, and the granules that were written since. */
uint64_t memory_base_step(void);
size_t memory_count_written(void);
/* In bytes: what the program has touched, and what the versions take. */
uint64_t memory_size(void);
uint64_t memory_saved_size(void);

void memory_save(uint64_t step, granule_list *saved);
/* To restore a checkpoint, do the first. Then do the second for the list of each that lies after the one and
 * up to the other of it and the one that was last saved or restored. */
void memory_undo_writes(uint64_t step);
void memory_restore(const granule_list *granules);
/* Drops a checkpoint, whose versions the next one takes over where it has none. */
void memory_merge(uint64_t step, granule_list *saved, uint64_t next_step, granule_list *next_saved);
/* Whether it may have been written between the checkpoint at `step` and the one before. */
bool memory_was_written(uint64_t start, uint64_t end, uint64_t step);
