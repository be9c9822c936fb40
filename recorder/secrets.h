/* What the kernel would keep out of a core. Logged values and the event log show whatever a program read, and
 * all that it made of that, so a process that has such memory leaves neither. */
#pragma once

#include "recorder/log/spans.h"
#include "recorder/ptrace/proc.h"

/* The bits of coredump_filter. */
enum {
    FILTER_PRIVATE = 1 << 0,
    FILTER_SHARED = 1 << 1, /* anonymous, or of a file that has no name */
    FILTER_PRIVATE_FILES = 1 << 2,
    FILTER_SHARED_FILES = 1 << 3,
    FILTER_HUGE_PRIVATE = 1 << 5,
    FILTER_HUGE_SHARED = 1 << 6,
    FILTER_USUAL = FILTER_PRIVATE | FILTER_SHARED | FILTER_HUGE_PRIVATE,
};

unsigned read_core_filter(int tid);
/* The bit that decides on a mapping, which must have its details. */
unsigned filter_bit_of(const struct proc_mapping *mapping);

bool is_dumpable(int tid);

/* Adds what is marked MADV_DONTDUMP now to what ever was, and takes out a sanitizer's shadow memory, which is
 * marked for its size. False if memory ran out. */
bool find_secret_ranges(const proc_mappings *mappings, span_array *marked);
/* Completes "it has no values, since ...", or is NULL if it may have them. */
const char *secrecy_of(const proc_mappings *mappings, const span_array *secret, unsigned filter);
