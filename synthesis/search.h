/* The search for the end of one thread's path. */
#pragma once

#include "synthesis/backward_state.h"
#include "synthesis/code.h"
#include "synthesis/trail.h"

struct prover;

/* Work is counted in instructions, so that a search comes to the same end on any machine. */
struct search_limits {
    unsigned width; /* how many paths it follows at once */
    uint32_t depth;
    uint64_t work;
    unsigned queries; /* to the solver */
    double deadline;  /* on the clock of this thread's processor time, for machines that are too slow */
};

struct search_outcome {
    suffix_list suffixes;
    uint64_t next_address;
    bool in_system_call;
    bool fits_nothing; /* every path was refuted; the only suffix is the one that came furthest */
    bool was_cut_short;
};

double processor_time(void);
/* `prover` may be NULL. False if memory ran out. */
bool search_thread(struct code *code, struct prover *prover, const struct origin_state *origin,
                   const struct search_limits *limits, struct search_outcome *outcome);
