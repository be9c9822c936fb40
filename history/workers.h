/* Doing independent jobs on all processors. Each worker thread has a history of its own over the same file,
 * so the only things that they share are the results, which must be plain data. */
#pragma once

#include "history/timeline.h"

struct history;

/* `history` is the worker's. A job that fails says so in that history's work. */
typedef void worker_job(struct history *history, void *context, size_t number);

/* How many jobs can run at once. */
size_t workers_available(const struct history *history);
/* Runs jobs 0 to `count` - 1, which cover `steps` steps, unless work fails. The caller takes part, and alone
 * does job 0 and any work that is too short to repay starting a worker. */
void workers_run(struct history *history, worker_job *job, void *context, size_t count, uint64_t steps);

/* `page` belongs to the history that asks. */
typedef void page_job(struct history *history, uint32_t thread, struct page *page);

/* Runs it for a page, and for some of those within `reach` steps after it, or before it if that is negative.
 * Returns how many pages that was. */
size_t workers_visit_pages(struct history *history, page_job *job, const struct thread *thread,
                           const struct page *page, int64_t reach);
void workers_close(struct history *history);
