/* A failure that depends on the order of threads cannot be reached by inputs alone. The search then looks for
 * inputs with which threads, one after another, pass each *target*: a place in the program's own code where
 * the core has a thread blocked or crashed. A schedule has to do the rest. */
#pragma once

#include "history/history.h"
#include "solver/reproduce/proximity.h"

enum {
    MOST_TARGETS = 8
};

struct targets {
    struct goal goals[MOST_TARGETS];
    uint64_t functions[MOST_TARGETS]; /* where each one's starts, or 0 */
    size_t count;
};

/* Whether the core's signal, if it has one, was only sent to get a core. */
bool shows_hang(struct dump *dump);
/* Those of the threads that wait for a futex, or else that of the first thread. */
void targets_find(struct targets *targets, struct history *history, bool is_hang);
void targets_free(struct targets *targets);

/* A bit for each at which the current thread stands. */
unsigned targets_at(const struct targets *targets, const struct state *state);
uint32_t distance_to_targets(struct targets *targets, unsigned passed, struct proximity *proximity,
                             struct state *state);
