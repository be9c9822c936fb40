/* The ELF modules whose code a software back end ran, and when each was loaded and unloaded, so that a dump
 * can name those that are gone by its time. A zeroed log is empty. */
#pragma once

#include "base/map.h"
#include "dump/core/elf_file.h"
#include "dump/core/writer.h"
#include "recorder/ptrace/proc.h"

enum {
    RECENT_CODE_MAPPINGS = 256
};

/* The code of one build of a file at one address. Loading that again makes no new one. */
struct logged_module {
    uint64_t start, end, file_offset;
    char *path;
    char build_id[BUILD_ID_TEXT_SIZE];
    uint32_t header_checksum;
};

/* Modules count from 1. */
struct module_load {
    uint64_t start, end;
    uint64_t start_time, end_time;
    uint32_t module;
};

struct module_log {
    ARRAY(struct logged_module) modules;
    struct map module_of_hash;
    ARRAY(struct module_load) current;               /* in address order */
    ARRAY(struct module_load) ended;                 /* the latest few thousand, oldest first */
    struct module_load recent[RECENT_CODE_MAPPINGS]; /* which say when code that runs later was loaded */
    size_t recent_count;
};

/* Call it after the thread's own reading of the clock, with the call's first three arguments. Returns whether
 * the call mapped a file's code, or unmapped a module's. */
bool module_log_note_call(struct module_log *log, uint64_t number, const uint64_t arguments[3],
                          uint64_t result);
/* Code in that mapping is about to run. `memory` is the process's. */
void module_log_identify(struct module_log *log, int memory, const proc_mappings *mappings,
                         const struct proc_mapping *code, uint64_t address);
/* The module that is there now, or 0. */
uint32_t module_log_find(const struct module_log *log, uint64_t address);

/* A module's code ran in these generations. */
struct module_run {
    uint32_t module, first_generation, last_generation;
};

/* Adds the mapping notes of the modules that ran, if one of them has been unloaded. */
void module_log_write(const struct module_log *log, const struct module_run *runs, size_t count,
                      struct writer *writer);
void module_log_free(struct module_log *log);
