/* Doing independent jobs on all processors. Each worker thread has a history of its own over the same file,
 * so the only things that they share are the results, which must be plain data. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct history;

/* `history` is the worker's. A job that fails says so in that history's work. */
typedef void worker_job(struct history *history, void *context, size_t number);

/* How many jobs can run at once. */
size_t workers_available(const struct history *history);
/* Runs jobs 0 to `count` - 1, which cover `steps` steps, unless work fails. The caller takes part, and alone
 * does job 0 and any work that is too short to repay starting a worker. */
void workers_run(struct history *history, worker_job *job, void *context, size_t count, uint64_t steps);
void workers_close(struct history *history);
