/* A schedule says which thread runs, and until when. One runs at a time, from the moment that a process makes
 * its first thread. Threads are numbered in order of birth, from 1, and places do not depend on load
 * addresses. docs/reference/schedules.md describes the text.
 *
 * A schedule holds no pointers and lies in shared memory, so a forked monitor can write down what it does. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"
#include "dump/core/elf_file.h"

enum {
    MOST_TURNS = 100000,
    MOST_SCHEDULE_PLACES = 4096,
    MOST_BUILDS = 256,
    MOST_SCHEDULED_THREADS = 100000,
};

/* An offset from a module's load base, or else from the start of a function. */
struct code_place {
    char name[NAME_MAX + 1];
    uint64_t offset;
};

struct build {
    char module[NAME_MAX + 1], id[BUILD_ID_TEXT_SIZE];
};

enum turn_end {
    UNTIL_BLOCKED, /* or until it exits, sleeps, yields or spins */
    UNTIL_BUSY,    /* the same, or until it has run for long */
    UNTIL_PLACE,
    ONE_STEP,
    ONE_LOST_STEP, /* its store is undone, as when another thread's update overlaps it */
};

struct turn {
    uint32_t thread;
    enum turn_end end;
    uint32_t place, caller; /* the latter is the return address on top of the stack, or 0 for any */
    uint32_t times;
    uint32_t line; /* in its file */
};

enum ending_kind {
    ENDING_NONE,
    ENDING_EXIT,
    ENDING_SIGNAL,
    ENDING_DEADLOCK,
    ENDING_HANG, /* no thread gets on, but something outside could yet wake one */
};

struct ending {
    enum ending_kind kind;
    int number;     /* the status or the signal */
    uint32_t place; /* of a signal, or 0 */
};

struct schedule {
    struct ending ending;
    size_t turn_count, place_count, build_count;
    struct code_place places[MOST_SCHEDULE_PLACES + 1]; /* from 1 */
    struct build builds[MOST_BUILDS];
    struct turn turns[MOST_TURNS];
};

/* Zeroed memory that forked processes share, or NULL. Pages cost nothing until they are touched. */
void *shared_memory(size_t size);

struct schedule *schedule_read(const char *path, struct error *error);
void schedule_free(struct schedule **schedule);

/* The number of a place, which is added if it is new; 0 if there is no room. */
uint32_t schedule_place(struct schedule *schedule, const char *name, uint64_t offset);
/* "" if it is not known. */
const char *schedule_build_id(const struct schedule *schedule, const char *module);
void schedule_note_build(struct schedule *schedule, const char *module, const char *id);

struct schedule_text {
    char text[4 * NAME_MAX + 96];
};

struct schedule_text place_text(const struct code_place *place);
/* Completes "the program ...". */
struct schedule_text ending_text(const struct schedule *schedule, struct ending ending);

/* Names the source line of a place, or gives "". */
struct annotator {
    struct schedule_text (*describe)(void *context, const struct code_place *place);
    void *context;
};

/* Never over an existing file. */
bool schedule_write(const struct schedule *schedule, const char *path, const struct annotator *annotator,
                    struct error *error);
