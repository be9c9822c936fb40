#include "history/work.h"

#include "base/util.h"

enum {
    SHORT_TASK = 1 << 16
};

struct task task_begin(struct work *work, uint64_t total)
{
    if (work->total || total <= SHORT_TASK)
        return (struct task){work, false};
    work->done = 0;
    work->total = total;
    return (struct task){work, true};
}

void task_note(const struct task *task, uint64_t done)
{
    if (task->is_outermost)
        task->work->done = MIN(done, task->work->total - 1);
}

bool task_report(const struct task *task, uint64_t done)
{
    struct work *work = task->work;
    task_note(task, done);
    if (work->has_failed || !work->progress || !work->total)
        return !work->has_failed;
    work->has_reported = true;
    work->was_interrupted = !work->progress(work->context, work->done, work->total);
    return !work->was_interrupted || work_fail(work, &(struct error){"the analysis was interrupted"});
}

void task_end(struct task *task)
{
    struct work *work = task->work;
    if (!task->is_outermost)
        return;
    if (work->has_reported && !work->has_failed)
        work->progress(work->context, work->total, work->total);
    work->total = 0;
    work->has_reported = false;
}

bool work_fail(struct work *work, const struct error *error)
{
    if (!work->has_failed)
        work->error = *error;
    work->has_failed = true;
    return false;
}

bool work_lacks_memory(struct work *work)
{
    return work_fail(work, &(struct error){"out of memory"});
}

bool work_succeeded(struct work *work, struct error *error)
{
    if (!work->has_failed)
        return true;
    *error = work->error;
    work->has_failed = work->was_interrupted = false;
    return false;
}
