/* What Linux system calls do to the caller's memory, where their arguments alone say so. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Arguments are numbered from 1, so that 0 is none. */
struct buffer_rule {
    uint8_t pointer; /* a null one is skipped */
    uint8_t count;   /* the argument that multiplies `size` */
    bool is_read;
    bool result_counts; /* the result is the number of items that it used */
    uint16_t size;
};

struct system_call_rule {
    bool is_listed;
    struct buffer_rule buffers[4];
};

/* NULL if the call, or this command of it, may write anywhere. `command` is its second argument, or NULL if
 * that is not known. */
const struct system_call_rule *system_call_rule(uint64_t number, const uint32_t *command);
