/* Which thread ran each burst of a capture. A CPU's bursts are placed among its context switches by their
 * times. One that several threads could have run is missing from each of them. */
#pragma once

#include "dump/import/bursts.h"

enum {
    ANY_THREAD = -1
};

struct turn {
    uint64_t time; /* TSC: it began then or later */
    uint32_t burst;
    int pid, tid;    /* or ANY_THREAD, if it is missing */
    bool is_missing; /* the thread may have run here, and its packets are not known */
};

/* A zeroed one is empty. */
struct attribution {
    struct bursts bursts;
    ARRAY(struct turn) turns; /* in order of time */
    size_t unplaced_count;    /* of bursts whose thread is not known */
};

/* The capture's streams are used up. */
bool attribution_build(struct attribution *attribution, struct capture *capture, struct error *error);
void attribution_free(struct attribution *attribution);
