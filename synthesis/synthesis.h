/* Reverse execution synthesis: the end of each thread's path, from a core that has no trace.
 *
 * It walks the control-flow graph backwards from the core, and keeps the paths whose effects agree with it.
 * The steps that all of those share are certain, and the others are guessed. */
#pragma once

#include "dump/pt/path.h"
#include "symbols/symbols.h"
#include "synthesis/trail.h"

enum {
    DEFAULT_SEARCH_SECONDS = 5,
    MOST_SEARCH_SECONDS = 300,
};

struct synthesis {
    /* What is asked for. */
    double seconds;
    size_t choice;        /* among `suffixes` */
    unsigned preemptions; /* the most in an interleaving of the threads */

    /* What was found for thread 0. Empty if there was no search. */
    suffix_list suffixes;
    bool fits_nothing;
    bool was_cut_short; /* a longer search may find more */
};

/* Fills an empty path for each thread. The context is a struct synthesis. */
bool synthesise_paths(void *context, struct dump *dump, struct symbols *symbols, struct path *paths,
                      struct error *error);
void synthesis_free(struct synthesis *synthesis);
