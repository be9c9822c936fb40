/* Making the inputs of a confirmed reproduction smaller, while it fails in the same place. */
#pragma once

#include "recorder/verify.h"

struct shrinking {
    const char *folder;
    const rv_reproduction *expected;
    bool is_confined;
    double seconds;
    /* The outcome. */
    uint64_t old_bytes, bytes, runs;
};

/* It drops variables from the script, and parts of standard input and the files. Call it before the script
 * has been run, since that may change them. It does nothing unless the first run fails as expected. */
bool shrink(struct shrinking *shrinking, struct error *error);
