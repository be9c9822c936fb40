/* The failure that a search is to reach, as a core shows it: the innermost frames of the program's own code.
 * Those of the C library are left out, so it may be another build. */
#pragma once

#include "schedule/schedule.h"

enum {
    GOAL_FRAMES = 3,
    MOST_GOAL_THREADS = 32,
};

struct goal_frame {
    struct code_place place;
    uint64_t function; /* its offset in the same module */
    char build_id[BUILD_ID_TEXT_SIZE];
};

struct goal_thread {
    struct goal_frame frames[GOAL_FRAMES];
    size_t frame_count;
    bool starts_at_pc; /* otherwise every frame is a return address */
};

struct goal {
    int signal; /* or 0 for threads that are blocked for good */
    struct goal_thread threads[MOST_GOAL_THREADS];
    /* The first are the one that crashed, or those that block each other. The rest only guide the search. */
    size_t required_count, thread_count;
};

bool is_same_stack(const struct goal_thread *a, const struct goal_thread *b);
/* Whether `found`, from another core, has the failure of `goal`. */
bool goal_is_met(const struct goal *goal, const struct goal *found);
/* How many bytes the place is from a frame in the same function; UINT64_MAX if there is none. */
uint64_t goal_distance(const struct goal *goal, const struct code_place *place);

struct scheduler;
struct scheduled_thread;

/* A bit for each required thread that this one looks like. Its stack is scanned, not unwound. */
uint32_t goal_likeness(const struct goal *goal, const struct scheduler *scheduler,
                       const struct scheduled_thread *thread);
/* Fails if the modules of the required threads are not all loaded, in the same builds. */
bool goal_check_modules(const struct goal *goal, const struct scheduler *scheduler, struct error *error);
