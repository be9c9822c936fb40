/* The code that a path ran, so that a dump can hold whatever has been unmapped or rewritten since. */
#pragma once

#include "base/map.h"
#include "dump/core/writer.h"

enum {
    CODE_LINE = 64
};

/* A zeroed one is empty. */
struct code_log {
    ARRAY(struct code_line {
        uint64_t address, present; /* a bit for each byte */
        uint32_t generation;
        uint8_t bytes[CODE_LINE];
    })
    lines;
    struct map current; /* the lines of the newest generation */
    uint32_t generation;
    bool failed;
};

/* Starts a new generation if these bytes differ from those noted in the newest one. */
void code_log_note(struct code_log *log, uint64_t address, const uint8_t *bytes, size_t size);
bool code_log_touches(const struct code_log *log, uint64_t start, uint64_t end);
/* Adds the code that differs from what the writer's memory now has. */
void code_log_write(const struct code_log *log, struct writer *writer);
void code_log_free(struct code_log *log);
