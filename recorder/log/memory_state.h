/* The insides of `struct log_memory`. */
#pragma once

#include "base/map.h"
#include "recorder/log/kept_file.h"
#include "recorder/log/log.h"
#include "recorder/log/memory.h"
#include "recorder/ptrace/proc.h"

/* What addresses can be. Private anonymous memory with no advice is none of these. */
enum trait {
    TRAIT_FILE, /* and not volatile; the label is the number of a file_use, and the bias leads to the offset
                 */
    TRAIT_SHARED,
    TRAIT_VOLATILE,
    TRAIT_NOT_FORKED,
    TRAIT_WIPED_ON_FORK, /* the label is 1, or WIPED_AND_DROPPABLE */
    TRAIT_COUNT,
};

enum {
    WIPED_AND_DROPPABLE = 2,
};

/* One of the log's files. Volatile mappings need only its name. */
struct file_use {
    struct kept_file *file;                 /* NULL if its number is free */
    span_array wanted;                      /* the offsets that may have been read */
    uint64_t mapped;                        /* how many bytes are mapped, and not volatile */
    uint64_t charged;                       /* to the log */
    uint32_t first_interval, last_interval; /* in which it was mapped */
    bool is_open;
    bool is_loaded;  /* as a program or library */
    bool is_sampled; /* page tables are asked what was read */
    bool is_small;   /* it is copied as it is mapped, and is wanted whole once any of it is read */
};

/* All that a call with no rule may change, as it was before. */
struct memory_image {
    int tid; /* that makes the call, or 0 */
    proc_mappings mappings;
    ARRAY(uint64_t) addresses; /* of the writable pages that are present, in order */
    byte_array pages;
};

struct log_memory {
    int descriptor;
    span_array traits[TRAIT_COUNT];
    ARRAY(struct file_use) files;
    struct map file_of_inode; /* the latest */
    uint64_t program_break, thread_pointer;
    bool has_memory_file;   /* it has opened a /proc/PID/mem to write */
    size_t first_free_file; /* none before it is free */
    struct memory_image before;
    uint64_t compared_bytes, start_time;
    struct volatility volatility;
};

/* One occasion for logging. */
struct change {
    struct log_memory *memory;
    struct stream *stream;
    int tid;
};

#define BREAK_OFF(change, ...) log_break((change)->stream->log, __VA_ARGS__)
#define GIVE_UP(change, ...) log_abandon((change)->stream->log, __VA_ARGS__)

static inline void need_memory(const struct change *change, bool has_it)
{
    if (!has_it)
        GIVE_UP(change, "the monitor ran out of memory for its log");
}

static inline uint64_t whole_pages(uint64_t size)
{
    return roundup(size, PAGE_BYTES);
}

/* memory.c */

/* False, with nothing done, unless it is the vDSO or its data. */
bool log_kernel_mapping(const struct change *change, const struct proc_mapping *mapping);
void note_rseq(const struct change *change, uint64_t address);

/* mappings.c */

/* A range that is being mapped. */
struct new_mapping {
    uint64_t start, end, offset;
    uint32_t flags;
    const char *link; /* a path that leads to its file, or NULL */
    bool is_shared, is_loaded;
};

uint32_t permissions_of_listed(const struct proc_mapping *mapping);
void log_mapping(const struct change *change, struct new_mapping mapping);
/* The same for one that /proc lists. */
void log_listed_mapping(const struct change *change, const struct proc_mapping *mapping, bool is_loaded);
/* With the stack as far as it can grow. */
struct proc_mapping whole_mapping(int tid, const proc_mappings *mappings, const struct proc_mapping *mapping);
void log_unmapping(const struct change *change, uint64_t start, uint64_t end);
void log_range(const struct change *change, unsigned kind, struct span range, uint32_t flags, uint32_t mask);
void set_trait(const struct change *change, enum trait trait, struct span span);
void make_volatile(const struct change *change, uint64_t start, uint64_t end);
void log_mapping_call(const struct change *change, const struct made_call *call);

/* files.c */

/* Returns its file's number, or 0. It may find that the mapping is volatile, and add that flag. */
uint32_t files_add_mapping(const struct change *change, struct new_mapping *mapping);
/* A part of TRAIT_FILE has been added, or is about to go or become volatile. */
void files_note_mapped(const struct change *change, struct span part);
void files_note_unmapped(const struct change *change, struct span part);
/* Page tables are about to forget what was read in the range. */
void files_sample(const struct change *change, uint64_t start, uint64_t end);
bool files_are_sampled(const struct log_memory *memory);
bool files_hold_data(const struct log_memory *memory);
/* Before and after the process opens a file to write. */
void files_verify_data(const struct change *change);
void files_note_writer(const struct change *change, const struct stat *opened);
void files_prepare_dump(const struct change *change);
bool files_copy(struct log_memory *child, const struct log_memory *parent);
void files_free(struct log_memory *memory);

/* comparison.c */

void compare_before_call(const struct change *change);
void compare_after_call(const struct change *change, const struct made_call *call);
void memory_image_free(struct memory_image *image);
