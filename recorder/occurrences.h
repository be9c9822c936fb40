/* Recording a failure again and again, each time with the values that the solver's last stall asked for. */
#pragma once

#include "libreverse/reverse.h"

struct occurrences {
    const char *recorder; /* the path of the `reverse` command */
    char **command;
    const char *folder;
    unsigned most;
    rv_warn *show_stall; /* before each further recording */
    void *context;
    unsigned count; /* so far */
};

/* As rv_reproduce. The program's output goes to standard error, and a file on standard input is read again
 * from the same place. */
bool record_until_solved(struct occurrences *occurrences, const rv_solver_options *options,
                         rv_reproduction *result, rv_error *error);
