/* A burst is one stay in user mode. Threads change only between bursts, so these are the units in which a
 * CPU's stream is dealt out to threads. Each is written anew so that it decodes after any other: with whole
 * addresses at its start, plain timestamps, and nothing of the kernel. */
#pragma once

#include "dump/import/capture.h"

enum burst_kind {
    BURST_RUN,
    /* The others have no packets, and stand for the times that the stream does not cover. */
    BURST_LOST,
    BURST_OVERFLOW,
    BURST_BEFORE, /* the stream's true start */
    BURST_AFTER,
};

struct burst {
    size_t offset, size;
    uint64_t start;            /* it began at this TSC reading or later */
    uint64_t earliest, latest; /* its thread was on the CPU at some time between these */
    enum burst_kind kind;
    bool follows_sync;   /* no return in it refers to an earlier call */
    bool precedes_start; /* `latest` is a time at which tracing was started again */
};

/* A zeroed one is empty. */
struct bursts {
    ARRAY(struct burst) list;
    byte_array bytes;
};

/* Adds those of the stream, which it tidies. Like the next, it is false if memory ran out. */
bool find_bursts(const struct stream *stream, const struct note_cpu *cpu, struct bursts *bursts);
/* Adds a burst to a thread's trace. It began at `time` or later, and the one before had ended by then. */
bool append_burst(const struct bursts *bursts, const struct burst *burst, uint64_t time, byte_array *trace);
void bursts_free(struct bursts *bursts);
