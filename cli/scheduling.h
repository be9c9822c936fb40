/* The part of `reverse reproduce` that finds a schedule, by running the program. */
#pragma once

#include "cli/solving.h"
#include "schedule/reproduce.h"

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
    struct schedule_request request;
    bool is_found;
    struct schedule_outcome outcome;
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
