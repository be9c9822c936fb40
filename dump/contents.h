/* The insides of an open dump, and the stages that fill them. */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "dump/core/elf_file.h"
#include "dump/core/search.h"
#include "dump/core/writer.h"
#include "dump/dump.h"
#include "dump/log/log.h"

enum {
    MAX_THREADS = 1 << 16,
    MAX_SEGMENTS = 1 << 22,
    MAX_NOTES = 1 << 23,
    MAX_MODULES = 1 << 14,
    MAX_MAPPINGS = 1 << 18,
};

struct segment {
    uint64_t start, end;
    uint32_t permissions;
    struct cursor bytes; /* the first of them */
};

/* The bytes of a NOTE_CODE or NOTE_SEGMENT, which are unpacked when first read. */
struct packed_bytes {
    struct note_bytes note;
    struct cursor frame;
    uint8_t *bytes;
};

struct thread_trace {
    struct note_thread note;
    ARRAY(struct chunk) chunks;
};

struct mapping {
    struct note_mapping note;
    const char *path, *build_id, *copy;
};

/* Code that has been unmapped. */
struct past_code {
    uint64_t start, end;
    uint32_t first_generation, last_generation;
    uint32_t module; /* its number plus 1, or 0 if it is not known */
};

/* A time for which a module was loaded. */
struct load {
    uint64_t module; /* its number */
    uint64_t start_time, end_time;
};

struct dump {
    struct file file;
    bool shares_file;   /* with the dump that it was reopened from */
    struct cursor core; /* all of the file, unless that is a pack */
    struct search search;
    struct dump_summary summary;
    struct note_cpu cpu;
    bool is_ours;          /* otherwise it is a plain core */
    uint64_t missing_size; /* of memory, because the file is cut short */

    ARRAY(struct note) notes;
    ARRAY(struct segment) segments; /* in address order */
    /* `traces` runs parallel to `threads`, and `module_files` to `modules` and then `unloaded`. */
    ARRAY(struct dump_thread) threads;
    ARRAY(struct thread_trace) traces;
    struct map thread_of_tid;
    ARRAY(struct dump_region) regions;
    ARRAY(struct dump_module) modules;
    ARRAY(struct dump_module) unloaded;
    ARRAY(struct elf_file) module_files;
    ARRAY(struct past_code) past_code;
    ARRAY(struct module_range) vacated;     /* where that lay, in address order */
    ARRAY(struct load) loads;               /* by module and time */
    ARRAY(uint64_t) load_times;             /* at which a transient module came or went, in order */
    bool generations_are_times;             /* of `loads`, as in a replay */
    ARRAY(struct dump_region) mapped_files; /* as the kernel lists them, with no flags */
    ARRAY(struct mapping) mappings;
    ARRAY(struct dump_lock) locks;
    ARRAY(struct dump_exposure) exposures;
    ARRAY(struct packed_bytes) images; /* in address order */
    ARRAY(struct packed_bytes) code;   /* likewise */
    struct event_log log;
    uint64_t longest_code;
    uint64_t unpacked_size;     /* of those two so far */
    uint64_t instruction_count; /* as the chunks state it */
    uint64_t passed_size;       /* see dump_pass_over */
    ARRAY(const char *) warnings;
    ARRAY(char *) owned_text;
};

/* dump_open runs these three. An importer adds to the dump before the last, and may have no file. */
struct dump *dump_create(const struct dump_options *options, struct error *error);
bool dump_load(struct dump *dump, const char *path, struct error *error);
bool find_modules(struct dump *dump, struct error *error);
/* The bytes must outlive the dump. The first is dump_load, for a core or a pack in memory. */
bool dump_parse(struct dump *dump, struct cursor bytes, struct error *error);
bool dump_add_notes(struct dump *dump, struct cursor notes, struct error *error);

/* In the order in which dump_load runs them. `first` is the first note that is not read yet. */
bool open_pack(struct dump *dump, struct error *error);
bool read_core_layout(struct dump *dump, struct error *error);
bool read_own_notes(struct dump *dump, size_t first, struct error *error);
/* Copies the struct that opens one, and leaves its tail. */
bool read_struct(struct cursor *body, void *into, size_t size);
bool read_kernel_notes(struct dump *dump, size_t first, struct error *error);
bool find_regions(struct dump *dump, struct error *error);

/* The last part of find_modules. */
bool find_unloaded_modules(struct dump *dump, struct error *error);
/* By module and time. */
int compare_loads(const void *left, const void *right);
/* Sets its bias, end and dynamic section, from its start and its program headers. */
void measure_module(struct dump_module *module, struct cursor headers);
/* As dump_memory. */
const uint8_t *packed_at(struct dump *dump, struct packed_bytes *packed, uint64_t address, size_t *size);

bool list_notes(struct dump *dump, struct cursor notes, struct error *error);
/* For a segment's PF_R, PF_W and PF_X. */
unsigned region_flags_of(uint32_t permissions);

/* The index of the thread, which is added if it is new; or SIZE_MAX. */
size_t thread_index(struct dump *dump, int tid, struct error *error);
/* Text that lives as long as the dump. "" if memory ran out. */
const char *dump_text(struct dump *dump, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* The value of an entry in the auxiliary vector, or 0. */
uint64_t dump_auxiliary(const struct dump *dump, uint64_t type);

/* Whether the code at `address` was replaced after generation `first`, and by `last`. */
bool code_changes_between(const struct dump *dump, uint64_t address, uint32_t first, uint32_t last);
