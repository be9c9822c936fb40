/* Running a reproduction's script natively, to see whether it fails in the same place. */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "libreverse/reverse.h"

struct native_run {
    bool is_same;
    char ending[400];       /* such as "got SIGSEGV at parser+0x1234" */
    char missing[PATH_MAX]; /* as for redirect_paths, if the run was confined */
};

/* The program's output goes to FOLDER/output. If confined, it can change only FOLDER/files. `seconds` limits
 * it, or is 0 for the default. False if it could not be run. */
bool verify(const char *folder, const rv_reproduction *expected, bool is_confined, double seconds,
            struct native_run *run, struct error *error);
