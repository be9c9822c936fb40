/* What is kept for good grows with the history. Beyond a share of memory it goes to a temporary file, whose
 * pages the kernel may drop. */
#pragma once

#include <stdio.h>

#include "base/array.h"

struct spill {
    uint64_t room; /* in memory */
    FILE *file;
    ARRAY(struct spilled_part {
        uint8_t *bytes;
        size_t size, used;
    })
    parts;
    ARRAY(void *) unspilled;
    uint64_t uses;
};

/* Takes over a block from malloc, and returns where it now is: there until spill_close, to be read only. If
 * the disk refuses, it stays in memory. NULL if memory ran out. */
void *spill_keep(struct spill *spill, void *block, size_t size);
/* Says that some was read. Every so often that takes it all out of the resident set. */
void spill_note_use(struct spill *spill);
void spill_close(struct spill *spill);
