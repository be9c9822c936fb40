/* Choosing what of a process's memory goes into its dump: what the kernel's core would have, the program's
 * code, and the small files that it has read through mappings. */
#pragma once

#include "recorder/snapshot.h"

struct contents {
    int tid, memory, page_map;
    proc_mappings mappings; /* each guard region is one of its own */
    unsigned filter;
    span_array allowed;              /* in spite of MADV_DONTDUMP */
    const char *secrecy;             /* see secrecy_of */
    const struct log_memory *logged; /* or NULL if the dump has no event log */
};

/* It must be freed even if this fails. */
bool contents_choose(struct contents *contents, const struct snapshot *snapshot, struct error *error);
void contents_free(struct contents *contents);

struct memory_source contents_source(struct contents *contents);
/* Adds the regions and segments, and the log's files. `code` may be NULL. */
void contents_add(struct contents *contents, const struct code_log *code, struct writer *writer);
