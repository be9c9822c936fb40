/* The executable mappings of one process over time, which say what code a hardware trace ran.
 *
 * The kernel reports each new mapping, and no unmapping. A new generation begins when a mapping replaces
 * other code. Anonymous memory that is made executable again counts as other code. A zeroed log is empty. */
#pragma once

#include "dump/core/search.h"
#include "dump/core/writer.h"
#include "dump/dump.h"

struct code_mapping {
    uint64_t start, end, file_offset;
    uint64_t time;  /* TSC; 0 if not known, or if it is older than the trace */
    uint64_t inode; /* or 0 */
    const char *path;
    const char *build_id; /* hex, or "" */
};

struct logged_mapping {
    struct code_mapping mapping;
    uint32_t first_generation, last_generation;
    uint64_t end_time;
};

struct mapping_log {
    ARRAY(struct logged_mapping) current; /* in address order */
    ARRAY(struct logged_mapping) replaced;
    ARRAY(char *) text;
    uint32_t generation;
};

/* Add them in order of time. The text is copied. False if memory ran out. */
bool mapping_log_add(struct mapping_log *log, struct code_mapping mapping);
/* Leaves it empty, as execve does. */
void mapping_log_free(struct mapping_log *log);

/* Adds the mapping notes, and the code that the final memory no longer shows: from its file where that can
 * be found, and otherwise as unknown. Hardware chunks then decode with the code of their own time.
 * `regions` are the final ones in address order, or NULL if there is no core. `search` may be NULL. */
void mapping_log_write(const struct mapping_log *log, const struct dump_region *regions, size_t region_count,
                       struct search *search, struct writer *writer);
