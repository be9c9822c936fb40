/* The code that one process has mapped over time. The kernel reports each mapping that is made or made
 * executable in the data ring of a software event on the thread that did it. */
#pragma once

#include "dump/import/mapping_log.h"
#include "recorder/pt/event.h"

struct instant {
    uint64_t nanoseconds, tsc;
};

/* A zeroed one is empty. */
struct sideband {
    ARRAY(struct sideband_source {
        int tid;
        struct event event;
    })
    sources;
    struct mapping_log log;
    /* The TSC reading from which the log is complete: 0 if it always was, UINT64_MAX if it is not now. */
    uint64_t complete_since;
    struct instant drained;
};

/* The thread must stand still. The epoll descriptor `waker` becomes ready when there is something to drain.
 * Fails as event_open does. */
bool sideband_add(struct sideband *sideband, int tid, int waker, struct error *error);
void sideband_remove(struct sideband *sideband, int tid);
/* Brings the log up to the present. If reports were lost, or it has grown too long, it starts afresh. */
void sideband_drain(struct sideband *sideband);
void sideband_free(struct sideband *sideband);
