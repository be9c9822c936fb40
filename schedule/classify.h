/* What a race does to the program, from runs that are alike but for the order of its two accesses. */
#pragma once

#include "schedule/inputs.h"
#include "schedule/trial_runner.h"

enum race_class {
    RACE_UNDECIDED,
    RACE_HARMLESS,
    RACE_ONE_ORDER,
    RACE_CHANGES_OUTPUT,
    RACE_FAILS,
};

struct race_question {
    struct goal_frame accesses[2]; /* the recorded order */
    char **command;                /* or NULL */
    const struct run_input *inputs;
    size_t input_count;
    unsigned tries; /* for each input */
    double seconds;
};

struct race_verdict {
    enum race_class kind;
    unsigned tries;
    char evidence[1536];
    const char *input;        /* the name of the one that shows the harm, or NULL */
    bool has_witness;         /* the runner's log shows the harm */
    bool has_unsteady_output; /* it differs from run to run, so it was not compared */
};

/* `runner` is fresh. False if the program could not be run. */
bool classify_race(struct trial_runner *runner, const struct race_question *question,
                   struct race_verdict *verdict, struct error *error);
