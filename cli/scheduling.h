/* The part of `reverse reproduce` that finds a schedule, by running the program. */
#pragma once

#include "cli/solving.h"
#include "schedule/search.h"

enum scheduling_option {
    OPTION_SCHEDULE = FIRST_SOLVING_OPTION + 64,
    OPTION_PREEMPTIONS,
    OPTION_RUNS,
    OPTION_SEED,
};

/* clang-format off */
#define SCHEDULING_OPTIONS \
    {"schedule", no_argument, NULL, OPTION_SCHEDULE}, {"preemptions", required_argument, NULL, OPTION_PREEMPTIONS}, \
    {"runs", required_argument, NULL, OPTION_RUNS}, {"seed", required_argument, NULL, OPTION_SEED}
/* clang-format on */

#define SCHEDULING_HELP                                                                                      \
    "  --schedule          also run the script again and again, to find an order of threads\n"               \
    "  --preemptions N     the most in a schedule (default: 3)\n"                                            \
    "  --runs N            try at most this many schedules\n"                                                \
    "  --seed N            for schedules with --search random\n"

enum {
    DEFAULT_PREEMPTIONS = 3
};

struct scheduling {
    bool is_wanted;
    struct schedule_search search;
    /* The result. */
    bool is_found;
    uint64_t runs;
    unsigned preemptions, threads;
    size_t turns;
    struct schedule_findings findings;
    struct schedule_text ending, other_failure;
    struct error error;
};

/* False if the option is not one of these. */
bool scheduling_take_option(struct scheduling *scheduling, int option);

/* Writes FOLDER/schedule, and FOLDER/dump from playing it. Without a command, it runs FOLDER/run. */
bool find_schedule(struct scheduling *scheduling, const struct solving *solving, const char *core,
                   char **command);
json_t *schedule_json(const struct scheduling *scheduling);
/* Prints the result, or says why there is none. Returns the command's status. */
int report_schedule(const struct scheduling *scheduling, const struct solving *solving, char **command);

/* A descriptor from which each run can read what is on our standard input; or -1 if that is no file or pipe.
 */
int keep_standard_input(void);
