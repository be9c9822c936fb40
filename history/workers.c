#include "history/workers.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/util.h"
#include "history/history.h"

enum {
    LEAST_SHARED_STEPS = 1 << 22,
    PAGES_A_JOB = 8,       /* since each needs a little of its neighbour */
    MOST_PAGES_AHEAD = 64, /* for each processor */
    /* About what a worker takes for pages, and for a segment too. */
    PAGE_WORKER_SIZE = 56 << 20,
    WORKER_SIZE = 192 << 20,
};

struct batch {
    worker_job *job;
    void *context;
    size_t count;
    atomic_size_t next;
    atomic_bool is_over;
};

struct worker {
    struct batch *batch;
    struct history *history;
    pthread_t thread;
};

static size_t workers_of_size(const struct history *history, uint64_t size)
{
    cpu_set_t processors;
    /* Another worker would have to decode a hardware trace from its start, or search for a path again. */
    if (history->is_worker || !history->has_indexed_path ||
        sched_getaffinity(0, sizeof processors, &processors))
        return 1;
    return MIN((size_t)CPU_COUNT(&processors), 1 + history->options.memory / 2 / size);
}

size_t workers_available(const struct history *history)
{
    return workers_of_size(history, WORKER_SIZE);
}

static bool goes_on(void *batch, uint64_t done UNUSED, uint64_t total UNUSED)
{
    return !((struct batch *)batch)->is_over;
}

static void take_jobs(struct batch *batch, struct history *history, size_t number)
{
    CLEANUP(task_end) struct task task = task_begin(&history->work, 0);
    for (; number < batch->count && !batch->is_over && task_report(&task, 0); number = batch->next++)
        batch->job(history, batch->context, number);
    if (history->work.has_failed)
        batch->is_over = true;
}

static void *run_worker(void *context)
{
    struct worker *worker = context;
    take_jobs(worker->batch, worker->history, worker->batch->next++);
    return NULL;
}

/* Fewer workers only make it slower, so it is no failure if one cannot be had. */
static bool start_worker(struct history *history, size_t number, struct worker *worker)
{
    struct error ignored;
    if (number == history->workers.count) {
        struct history *opened =
            array_reserve(&history->workers, 1) ? history_open_for_worker(history, &ignored) : NULL;
        if (!opened)
            return false;
        history->workers.items[history->workers.count++] = opened;
    }
    worker->history = history->workers.items[number];
    worker->history->work = (struct work){goes_on, worker->batch};
    /* The program's signals are for its own threads. */
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool has_started = pthread_create(&worker->thread, NULL, run_worker, worker) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return has_started;
}

static void run_on(size_t available, struct history *history, worker_job *job, void *context, size_t count,
                   uint64_t steps)
{
    struct batch batch = {job, context, count, 1};
    /* A job may need others done, and the workers are taken. */
    bool was_busy = history->workers_are_busy;
    size_t wanted =
        was_busy || (steps < LEAST_SHARED_STEPS && !history->workers.count) ? 0 : MIN(count, available) - 1;
    AUTO_FREE struct worker *workers = calloc(wanted + 1, sizeof *workers);
    size_t started = 0;
    while (workers && started < wanted && (workers[started].batch = &batch) &&
           start_worker(history, started, &workers[started]))
        started++;
    history->workers_are_busy |= started;
    take_jobs(&batch, history, 0);
    for (struct worker *worker = workers; started--; worker++) {
        pthread_join(worker->thread, NULL);
        if (worker->history->work.has_failed && !worker->history->work.was_interrupted)
            work_fail(&history->work, &worker->history->work.error);
    }
    history->workers_are_busy = was_busy;
}

void workers_run(struct history *history, worker_job *job, void *context, size_t count, uint64_t steps)
{
    run_on(workers_available(history), history, job, context, count, steps);
}

struct visit {
    page_job *job;
    uint32_t thread;
    struct page *first;
    size_t count;
    ptrdiff_t direction;
};

static void visit_pages(struct history *history, void *context, size_t number)
{
    const struct visit *visit = context;
    CLEANUP(task_end) struct task task = task_begin(&history->work, 0);
    for (size_t i = number * PAGES_A_JOB;
         i < MIN(visit->count, (number + 1) * PAGES_A_JOB) && task_report(&task, 0); i++)
        visit->job(history, visit->thread, visit->first + visit->direction * (ptrdiff_t)i);
}

size_t workers_visit_pages(struct history *history, page_job *job, const struct thread *thread,
                           const struct page *page, int64_t reach)
{
    step_index farthest = reach < 0 ? page->first - MIN(page->first, (uint64_t)-reach) : page->first + reach;
    size_t available = workers_of_size(history, PAGE_WORKER_SIZE);
    size_t count = MIN(1 + (size_t)labs(thread_page(thread, farthest) - page), MOST_PAGES_AHEAD * available);
    struct visit visit = {job, thread - history->timeline.threads.items, thread_page(thread, page->first),
                          count, reach < 0 ? -1 : 1};
    run_on(available, history, visit_pages, &visit, howmany(count, PAGES_A_JOB), labs(reach));
    return count;
}

void workers_close(struct history *history)
{
    array_for_each (worker, &history->workers)
        history_close(*worker);
    array_free(&history->workers);
}
