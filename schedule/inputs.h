/* What a program reads in each of the runs that a search or a classification makes. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* A descriptor from which each run can read what is on our standard input; -1 if that is no file or pipe. */
int keep_standard_input(void);

struct run_input {
    char **command;
    int descriptor;   /* for standard input, or -1 */
    const char *name; /* of its file, or NULL for our own standard input */
};

/* Fills in all but the name. The file takes the place of each "{}" in `command`, or else is standard input.
 */
bool run_input_open(struct run_input *input, char **command, struct error *error);
void run_input_close(struct run_input *input);
