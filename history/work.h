/* Long work on a history. Any question may set some off, since pages and segments are built on demand, so
 * progress and failure are kept here and not passed along each call.
 *
 * Once work has failed no more begins, and answers that would need it are unknown, until the failure is
 * taken. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct work {
    bool (*progress)(void *context, uint64_t done, uint64_t total); /* false interrupts; may be NULL */
    void *context;
    bool has_failed, was_interrupted;
    struct error error;
    /* Of the outermost task, in steps. */
    uint64_t done, total;
    bool has_reported;
};

/* A task inside another only keeps that one's report going. */
struct task {
    struct work *work;
    bool is_outermost;
};

struct task task_begin(struct work *work, uint64_t total);
void task_note(const struct task *task, uint64_t done);
/* The same, and tells of it. False once the work has failed or was interrupted. */
bool task_report(const struct task *task, uint64_t done);
void task_end(struct task *task);

/* These keep the first failure, and return false. */
bool work_fail(struct work *work, const struct error *error);
bool work_lacks_memory(struct work *work);
/* False, with the reason, if work has failed since the last call. */
bool work_succeeded(struct work *work, struct error *error);
