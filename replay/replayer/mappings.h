/* What the program had mapped. Its code runs without regard to this, since the log has every fault. */
#pragma once

#include "replay/replayer/system.h"

enum {
    REGION_UNREAD = 1 << 16, /* pages of a file or snapshot that the dump lacks */
};

struct mapping {
    uint64_t start, end, offset;
    uint32_t file, flags;
};

typedef ARRAY(struct mapping) mapping_array; /* in address order */

extern mapping_array mappings;

/* These change memory too. */
void mappings_add(struct mapping mapping);
void mappings_remove(uint64_t start, uint64_t end);
void mappings_clear(uint64_t start, uint64_t end);
void mappings_move(uint64_t start, uint64_t length, uint64_t new_start, uint64_t new_length);
void mappings_protect(uint64_t start, uint64_t end, uint32_t flags, uint32_t mask);

bool mappings_have_file(uint64_t start, uint64_t end);
/* An enum replayed_byte, and where bytes of that kind end. */
unsigned mappings_kind_at(uint64_t address, uint64_t *end);
/* Fills the range as NEED_FILE answers. */
void mappings_load(uint64_t start, uint64_t end, uint32_t file, uint64_t offset);
void mappings_lack(uint64_t start, uint64_t end);
