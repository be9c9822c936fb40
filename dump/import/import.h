/* Makes a dump from what other tools wrote. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct raw_trace {
    int tid;
    const char *path;
};

struct import_options {
    const char *core; /* or NULL */
    const struct raw_trace *traces;
    size_t trace_count;
    const char *sysroot;
    const char *perf_data, *bundle;                /* either, in place of `traces` */
    int pid;                                       /* among their processes, or 0 */
    size_t buffer_size;                            /* the most to keep of a thread's packets, or 0 for all */
    void (*warn)(void *context, const char *text); /* or NULL */
    void *context;
};

bool import_dump(const struct import_options *options, const char *path, struct error *error);
