/* The search for a schedule that leads to a goal. It needs no solver: it tries schedules on the real program,
 * each of which departs from an earlier one at one more event. */
#pragma once

#include "schedule/trial_runner.h"

enum schedule_order {
    ORDER_GUIDED, /* by the goal's stacks */
    ORDER_DEPTH_FIRST,
    ORDER_RANDOM,
};

struct schedule_search {
    const struct goal *goal;
    int input; /* a descriptor, or -1 */
    enum schedule_order order;
    unsigned most_preemptions, seed;
    double seconds;
    uint64_t most_trials; /* or 0 */
    /* The runner's latest trial looks like the goal. Returns whether it is, which ends the search. */
    bool (*confirm)(void *context, struct trial_runner *runner);
    /* Optional. */
    void (*progress)(void *context, uint64_t trials);
    void *context;
};

struct schedule_findings {
    size_t racing_accesses;
    uint64_t unconfirmed;
    struct ending other_failure; /* the first that is not the goal, if any */
};

bool search_schedule(struct trial_runner *runner, const struct schedule_search *search,
                     struct schedule_findings *findings, struct error *error);
