/* The code that a path ran, so that a dump can hold whatever has been unmapped or rewritten since. */
#pragma once

#include "recorder/module_log.h"

enum {
    CODE_LINE = 64
};

/* A zeroed one is empty, and needs its `modules`. */
struct code_log {
    ARRAY(struct code_line {
        uint64_t address, present; /* a bit for each byte */
        uint32_t generation;
        uint8_t bytes[CODE_LINE];
    })
    lines;
    struct map current; /* the lines of the newest generation */
    const struct module_log *modules;
    ARRAY(struct module_run) runs;
    ARRAY(uint32_t) running;  /* the runs of the newest generation */
    ARRAY(uint64_t) unowned;  /* its pages of code that is no module's */
    struct map run_of_module; /* its latest, plus 1 */
    uint32_t generation;
    bool failed;
};

/* Starts a new generation if these bytes differ from those noted in the newest one. */
void code_log_note(struct code_log *log, uint64_t address, const uint8_t *bytes, size_t size);
/* Code at `address`, of that module or 0 for none, is about to be noted. Likewise starts a new generation if
 * something else ran in its place in the newest one. */
void code_log_enter(struct code_log *log, uint64_t address, uint32_t module);
bool code_log_touches(const struct code_log *log, uint64_t start, uint64_t end);
/* Adds the code that differs from what the writer's memory now has, and its modules. */
void code_log_write(const struct code_log *log, struct writer *writer);
void code_log_free(struct code_log *log);
