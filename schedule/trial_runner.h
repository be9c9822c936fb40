/* A runner runs one command again and again under the scheduler. Each *trial* is a fresh process, and its
 * monitor writes what happened into the runner, which is shared memory. */
#pragma once

#include "schedule/goal.h"

enum {
    MOST_POINTS = 512,
    MOST_EVENTS = 200000,
    MOST_PREEMPTIONS = 16,
};

enum point_role {
    POINT_LOCK,
    POINT_UNLOCK,
    POINT_CALL,   /* of any other function that orders threads */
    POINT_ACCESS, /* to memory that threads share */
    POINT_WATCH,  /* from which to look for such accesses */
};

struct point {
    enum point_role role;
    uint32_t place;    /* as a schedule names it */
    uint32_t resolved; /* the same within its module, once that is known */
    bool is_absent;
    uint32_t partner; /* an access with which it races, or 0 */
    bool updates;     /* it reads and writes in one instruction, without a lock prefix */
};

/* A moment at which another thread could have been chosen. */
struct event {
    uint64_t rivals; /* a bit for each of the first 64 threads that could */
    uint32_t thread; /* the one that went on */
    uint32_t point;  /* where it stood, or 0 between turns */
    uint32_t caller;
    uint8_t arrived; /* how many threads then stood where the goal has them, this one included */
    bool is_at_goal, holds_lock;
};

static inline uint64_t moment_of(const struct event *event)
{
    return (uint64_t)event->thread << 32 | event->caller << 16 | event->point;
}

/* A departure from the default order, at that round of a moment since the last departure. Signals and other
 * processes can add events, so the place in their list would not do. */
struct choice {
    uint64_t moment;
    uint32_t round, thread;
};

/* Threads are held at either point until two stand before the same memory, and then make their accesses. */
struct race_plan {
    uint32_t points[2];
    unsigned first; /* which of them */
    bool overlaps;  /* if it may: the second has read before the first writes */
    unsigned skipped_meetings;
};

struct race_result {
    bool is_reached[2];
    bool came_first[2]; /* to memory that another thread then accessed from the other point */
    bool could_meet, has_met;
    bool may_overlap; /* the first writes, and the second updates without a lock prefix */
};

struct trial_plan {
    int input, output; /* descriptors, or -1 for none; the input is read from its start */
    double seconds;
    const struct goal *goal; /* or NULL */
    const struct choice *choices;
    size_t choice_count;
    /* Unless the seed is 0, turns go by chance, and so do some preemptions, one in `odds` of the events. */
    unsigned seed, odds, most_preemptions;
    bool finds_races; /* it steps, and adds their points to the runner */
    const struct race_plan *race;
};

struct trial_result {
    bool has_concluded, meets_goal;
    bool is_partial;                       /* some threads, or some passes through a point, had no events */
    size_t choices_made, first_free_event; /* which follows the last choice */
    bool has_goal_modules;
    struct error module_problem;
    size_t thread_count, event_count;
    unsigned preemptions;
    struct race_result race;
};

struct trial_runner {
    char **command;
    size_t point_count;
    struct point points[MOST_POINTS + 1]; /* from 1 */
    uint64_t trial_count;
    /* Of the latest trial, but the log's places last. */
    struct trial_result result;
    struct schedule log;
    struct event events[MOST_EVENTS];
};

/* It begins with points at the functions of POSIX threads. The caller becomes a reaper of orphans. */
struct trial_runner *runner_open(char **command, struct error *error);
void runner_close(struct trial_runner **runner);
/* Its number, whether it is new or not; 0 if there is no room. */
uint32_t runner_add_point(struct trial_runner *runner, enum point_role role, uint32_t place);

/* False if the command could not be run. */
bool runner_try(struct trial_runner *runner, const struct trial_plan *plan, struct error *error);
/* Plays a schedule's file as `reverse record` does, on the plan's input. `dump` is a pattern. */
bool runner_play(struct trial_runner *runner, const struct trial_plan *plan, const char *path,
                 const char *dump, struct error *error);
