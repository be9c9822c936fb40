/* From a core to a schedule under which the program fails in the same way. */
#pragma once

#include "schedule/search.h"

struct schedule_request {
    const char *core, *sysroot;
    const char *folder;
    char **command; /* or NULL for FOLDER/run */
    /* Its goal, input, `confirm` and context are filled in here. 0 seconds stand for the default. */
    struct schedule_search search;
};

struct schedule_outcome {
    uint64_t runs;
    unsigned preemptions, threads;
    size_t turns;
    struct schedule_findings findings;
    struct schedule_text ending, other_failure;
};

/* Writes FOLDER/schedule, and FOLDER/dump from playing it. The outcome is filled in after a failure too. */
bool reproduce_schedule(const struct schedule_request *request, struct schedule_outcome *outcome,
                        struct error *error);
