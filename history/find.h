/* Searching the path. */
#pragma once

#include "dataflow/memory/summary.h"
#include "history/history.h"

struct step_search {
    step_id from;                /* backward: the latest step before it; forward: the earliest from it on */
    step_id to;                  /* where it gives up */
    const struct thread *thread; /* or NULL */
    /* Without `wants`, any step will do. `may_hold`, if given, rules out whole pages. */
    bool (*wants)(const struct site *site, const void *context);
    bool (*may_hold)(const struct outline *outline, const void *context);
    const void *context;
};

bool history_find_step(struct history *history, const struct step_search *search, step_id *found);
/* The same for an instruction that starts within one of the ranges, in place of `wants`. */
bool history_find_execution(struct history *history, const struct step_search *search,
                            const struct address_range *ranges, size_t count, step_id *found);
/* The same for a gap. Those that only decoding shows are found in pages that have an outline by now. */
bool history_find_gap(struct history *history, const struct step_search *search, step_id *found);
