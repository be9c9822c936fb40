/* Where dumps go. In the pattern, %p is the pid, %e the program's name, %t the time in seconds since 1970 and
 * %% a percent sign. If the name is taken, a number goes before its extension. A dump that would take the
 * dumps that match the pattern over the quota is not written.
 *
 * These functions tell the user what was written, or why not. */
#pragma once

#include <limits.h>

#include "recorder/recorder.h"
#include "recorder/snapshot.h"

#define PACK_SUFFIX ".tar.zst"

bool has_pack_suffix(const char *name);

/* A zeroed one is absent. */
struct pending_dump {
    const char *pattern;
    struct staged_dump staged;
    int pid, list;
    bool is_unwanted;
    bool is_to_be_packed;
    uint64_t room; /* in the quota */
    long time;
    char program[64];
    char path[PATH_MAX]; /* after publishing, the name that it got */
    char cause[128];
    struct error error, remark; /* after a failure */
};

/* Fails if the pattern is malformed or its directory cannot be written. */
bool output_check(const char *pattern, struct error *error);

/* Writes a dump that stays invisible until it is published: the state at a fault that the program may yet
 * survive. It says nothing; if it failed, publishing does. */
void output_stage(const struct record_options *options, struct snapshot *snapshot, struct pending_dump *dump);
/* For one that another process has staged. */
void output_adopt(const struct pending_dump *dump);
/* Packs it now if that is wanted, which publishing would do otherwise. */
void output_pack(struct pending_dump *dump);
bool output_publish(struct pending_dump *dump);
void output_discard(struct pending_dump *dump);

/* Whether the clean exit of a process calls for a dump. Children's do only if the pattern has %p. */
bool output_wants_exit(const struct record_options *options, bool is_first_process);
