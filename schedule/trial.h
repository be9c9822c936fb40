/* The policy of a trial, in its monitor. By default a thread runs until it blocks, and then the next does.
 */
#pragma once

#include "schedule/scheduler.h"
#include "schedule/trial_runner.h"

enum {
    KEPT_ACCESSES = 4,
    MOST_HELD = 16,
};

/* The latest accesses to a word of memory. */
struct shared_word {
    struct word_access {
        uint64_t pc, locks;
        uint32_t thread;
        uint8_t bytes;
        bool writes, updates, is_own_stack;
    } accesses[KEPT_ACCESSES];
    unsigned count;
};

struct held_access {
    struct scheduled_thread *thread;
    unsigned side; /* which of the race's points */
    struct next_access access;
};

struct meeting {
    struct held_access held[MOST_HELD], pair[2];
    size_t held_count;
    unsigned steps_made, skipped, disappointment;
    struct map first_visitors; /* by address: twice the thread's number, plus the side */
};

struct trial {
    struct scheduler scheduler; /* first */
    struct trial_runner *runner;
    const struct trial_plan *plan;
    size_t point_count, rounds_of_choice;
    unsigned random;
    uint32_t wanted; /* the thread to choose next, or 0 */
    uint32_t passes[MOST_POINTS + 1];
    struct map passes_in_turn; /* by point and caller */
    struct turn latest;        /* the turn, were it to end at the latest point */
    unsigned points_in_turn, share;
    ARRAY(uint32_t) likenesses; /* by thread: to the goal's, at its latest point */

    uint64_t steps;
    struct map word_index;
    ARRAY(struct shared_word) words;
    struct meeting meeting;
};

/* As a back end's `record`. */
bool run_trial(struct trial_runner *runner, const struct trial_plan *plan,
               const struct record_options *options, struct error *error);

/* Adds points at both accesses if another thread has touched this memory, with no lock in common. */
void observe_sharing(struct scheduler *scheduler, struct scheduled_thread *thread);

/* These two carry out a race_plan. Whether the thread is to stop at this point. */
bool meeting_holds(struct trial *trial, struct scheduled_thread *thread, uint32_t point);
/* NULL if any thread that is not held will do. */
struct scheduled_thread *meeting_choice(struct trial *trial);
