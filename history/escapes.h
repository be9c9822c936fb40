/* Which slots of a function's stack frame may be reached through a pointer, and so by another thread.
 *
 * It is read off the function's code, so it holds however long ago the address was taken. Offsets count from
 * the frame address: rsp as it stood before the call. */
#pragma once

#include "symbols/symbols.h"

struct escapes;

/* NULL if memory ran out. */
struct escapes *escapes_create(struct dump *dump, struct symbols *symbols);
void escapes_free(struct escapes *escapes);

/* Whether any of `size` bytes at `offset` may escape from the frame of the function that runs at `pc`. */
bool slot_may_escape(struct escapes *escapes, uint64_t pc, int64_t offset, unsigned size);
/* Whether the instruction at `pc` touches only slots of its own frame that never escape. */
bool accesses_private_slots(struct escapes *escapes, uint64_t pc);
