/* A path follower leads one state along a route: the path of a dump, or what a report says of it.
 *
 * It never forks at a branch that the route decides. Where the state had to choose (an address, a length, or
 * a branch that the report leaves out), the follower keeps the other way, and goes back to it after a
 * conflict. */
#pragma once

#include "solver/executor/state.h"

struct failure {
    int signal; /* or 0, if the process hung or exited */
    uint64_t pc;
    bool has_exited;
    uint8_t exit_status; /* 0 stands for any */
    bool is_wild;        /* the instruction at `pc` jumped to where there is no code */
};

enum turn_kind {
    TURN_SWITCH, /* to the thread `number` */
    TURN_EXIT,   /* of the current thread */
    TURN_SIGNAL, /* `number` arrives where the thread stands at `address` */
};

/* What happens between instructions, after `step` of them. */
struct turn {
    uint64_t step, kind, number, address;
};

/* A place on a route. Each kind of route gives the words its own meaning. */
struct bookmark {
    uint64_t words[6];
};

enum lead {
    LEAD_KNOWN,
    LEAD_OPEN,
    LEAD_ASTRAY, /* the state is not on the route */
};

struct other_way {
    struct state *state;
    struct bookmark at;
    struct value truth;
    bool is_branch;
    uint64_t pc; /* that a branch leads to */
    unsigned tries;
    uint64_t table; /* in which a slot was chosen, or 0 */
};

struct path_follower {
    /* The route fills these in. The guide's context is the follower. */
    struct guide guide;
    struct failure failure;
    uint64_t length;
    struct bookmark at;
    /* Plays the turns that are due. True if the failure may come next. */
    bool (*approach)(struct path_follower *follower, struct state *state);
    /* Where the instruction that has just run led. */
    enum lead (*follow)(struct path_follower *follower, struct state *state, uint64_t *address);
    uint64_t most_retreats;
    bool may_drift;             /* the state may take more or fewer steps than `length` */
    uint64_t table, table_step; /* optional: the latest that was looked into, and when */
    /* Optional: sees the state now and then, and when it has stopped. */
    void (*watch)(void *context, struct state *state);
    void *watch_context;

    struct bookmark before_step;
    ARRAY(struct other_way) other_ways;
    unsigned tries; /* of the choice that is being made again */
    uint64_t retreats;
    uint64_t farthest, farthest_pc; /* of the conflicts */
};

/* Takes the state, and returns the one that came to an end: it is RUNNING if it reached the failure, with its
 * constraints met, unless the budget is spent. */
struct state *follower_lead(struct path_follower *follower, struct state *state);
/* Otherwise the error says why not. */
bool has_reached_failure(const struct state *state, const struct path_follower *follower,
                         struct error *error);
/* For a slot that the route chooses in `table`: after a conflict the instruction runs again, with one more of
 * `tries`. */
void follower_offer_retry(struct path_follower *follower, struct state *state);
/* For what the route chooses after an instruction that leads to the next: after a conflict the state goes on
 * from here, with `truth` assumed. */
void follower_offer(struct path_follower *follower, struct state *state, struct value truth);
void follower_play(struct state *state, struct turn turn);

/* Makes the state's next instruction fail so, and settles it. It may be replaced with a copy. IMPOSSIBLE also
 * if the instruction has no way to fail. */
enum verdict require_failure(struct state **state, const struct failure *failure);

static inline void free_state(struct state **state)
{
    state_free(*state);
}
