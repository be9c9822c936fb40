/* The memory that the threads' suffixes share, and what each suffix alone says of the values there. */
#pragma once

#include "synthesis/backward_state.h"
#include "synthesis/code.h"
#include "synthesis/trail.h"

enum {
    MOST_SHARED_PLACES = 64,
    /* A set of values has a bit for each that its place lists, and one for all the rest. */
    MOST_LISTED_VALUES = 7,
    AS_THE_CORE_HAS = 1,
    UNLISTED_VALUE = 1 << MOST_LISTED_VALUES,
    ANY_VALUE = UINT8_MAX,
};

/* One thread writes it, and another reads or writes it. */
struct shared_place {
    uint64_t address;
    uint32_t size, value_count;
    uint64_t values[MOST_LISTED_VALUES]; /* the core's first */
    uint64_t overlapping;                /* a bit for each place, itself too */
};

struct shared_access {
    uint64_t serial; /* of its touch */
    uint64_t address;
    struct bits value;
    uint32_t later_steps; /* of its thread */
    uint8_t size, place;
    uint8_t values; /* the set of those that it may have loaded or stored */
    bool writes;
};

/* A thread's chosen suffix. */
struct thread_suffix {
    struct origin_state origin;
    struct suffix *suffix;
    uint64_t blocked_call;                /* the address of the system call that it is in, or 0 */
    ARRAY(struct shared_access) accesses; /* the latest first */
};

struct sharing {
    ARRAY(struct thread_suffix) threads;
    struct shared_place places[MOST_SHARED_PLACES];
    unsigned place_count;
};

/* Finds the places, and each thread's accesses to them. False if memory ran out. */
bool sharing_find(struct sharing *sharing, struct code *code);
void sharing_free(struct sharing *sharing);
