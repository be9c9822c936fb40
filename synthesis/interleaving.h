/* An order of the threads' shared accesses in which each load gets a value that its thread's path allows, and
 * the last stores leave what the core holds. */
#pragma once

#include "synthesis/sharing.h"

enum {
    MOST_THREADS = 64,
    DEFAULT_PREEMPTIONS = 2,
    MOST_PREEMPTIONS = 16,
};

/* A stretch in which one thread runs. It begins where that thread's next turn in the list ends. */
struct turn {
    uint32_t thread;
    uint32_t reach; /* how many of the thread's last steps lie in it or after it */
};

struct interleaving {
    struct turn turns[MOST_THREADS + MOST_PREEMPTIONS]; /* the latest first */
    unsigned count;
};

/* How many of the thread's last steps follow its shared access number `index`; all, if there is none. */
uint32_t steps_after_access(const struct thread_suffix *thread, size_t index);

/* It has no turns if the plain order agrees with the core, or if no other does better. In the plain order the
 * guessed steps come before the certain ones, and in each part the first thread comes last. `work` bounds how
 * many accesses it undoes for each number of preemptions. */
struct interleaving interleave(const struct sharing *sharing, unsigned preemptions, uint64_t work);
