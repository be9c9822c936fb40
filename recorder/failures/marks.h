/* A mark is a dump at the moment when a process enters a noticer. It ends before the report begins, so the
 * report takes no room in the rings. How the process ends decides whether a mark is kept. */
#pragma once

#include "recorder/failures/family.h"
#include "recorder/failures/noticers.h"

struct process;
struct tracee;

/* A thread has entered a noticer. */
struct sighting {
    const struct noticer *noticer;
    uint64_t first_argument, rsp;
};

struct mark {
    struct sighting sighting; /* its noticer is NULL if there is no mark */
    int tid;
    uint64_t return_address;
    struct pending_dump dump; /* absent once it is published */
};

struct marks {
    struct mark first;
    ARRAY(struct mark) suspects; /* each thread's latest, oldest first */
    struct map results;          /* by tid, the low half of where Rust's test harness puts the result */
    unsigned count;
    double seconds, quiet_until; /* spent on suspects; and when the next is allowed */
    _Atomic bool is_settled;     /* only NOTICE_EXIT and NOTICE_FATAL still matter */
    _Atomic bool is_exiting;     /* it has called exit() */
    _Atomic int exit_status;
    const char *noticer;        /* for the dump that is being staged */
    bool is_doomed;             /* likewise: it is for SIGKILL */
    struct pending_dump doomed; /* from just before another process sent it that */
};

/* Any thread of the monitor may ask. If so, the program's thread must be held for marks_take. */
bool marks_want(struct marks *marks, struct sighting sighting);
void marks_take(struct tracee *tracee, struct sighting sighting);

/* The process is about to end with this wait status. Hands over the mark that it ends of, and returns whether
 * that says all, so that the end needs no dump. */
bool marks_conclude(struct tracee *tracee, int status);
/* Publishes a mark that is still held. */
void marks_free(struct process *process);
