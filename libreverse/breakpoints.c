/* Breakpoints with conditions. */
#include "base/condition.h"
#include "base/util.h"
#include "history/replayed/replayed.h"
#include "libreverse/handle.h"

struct moment {
    rv_history *handle;
    rv_position position;
    int tid;
    bool is_exact; /* all that was read */
};

static bool take(struct moment *moment, rv_value value, uint64_t *bits)
{
    moment->is_exact &= value.exact == UINT64_MAX;
    *bits = value.bits;
    return value.known == UINT64_MAX;
}

static bool read_register(void *context, unsigned reg, uint64_t *value)
{
    struct moment *moment = context;
    return take(moment, rv_read_register(moment->handle, moment->position, moment->tid, reg), value);
}

static bool read_memory(void *context, uint64_t address, unsigned size, uint64_t *value)
{
    struct moment *moment = context;
    return take(moment, rv_read_value(moment->handle, moment->position, address, size), value);
}

static bool may_stop_at(rv_history *handle, const rv_breakpoint *breakpoints, size_t count, rv_hit *hit)
{
    rv_step step;
    if (!rv_get_step(handle, hit->position, &step))
        return false;
    for (const rv_breakpoint *each = breakpoints; each < breakpoints + count; each++) {
        struct moment moment = {handle, hit->position, step.tid, true};
        if (each->address == step.pc &&
            condition_may_hold(each->condition, each->condition_size,
                               &(struct condition_state){read_register, read_memory, &moment})) {
            *hit = (rv_hit){hit->position, step.tid, each - breakpoints, moment.is_exact};
            return true;
        }
    }
    return false;
}

bool rv_find_breakpoint(rv_history *handle, rv_position from, rv_position to, int tid,
                        const rv_breakpoint *breakpoints, size_t count, rv_hit *hit)
{
    enum {
        NEAR_HITS = 2 /* after so many false ones, the replayer tests the conditions as it runs */
    };
    struct history *history = handle->history;
    AUTO_FREE struct address_range *ranges = calloc(count + 1, sizeof *ranges);
    AUTO_FREE struct replay_condition *conditions = calloc(count + 1, sizeof *conditions);
    uint32_t thread = 0;
    if (!ranges || !conditions)
        return work_lacks_memory(&history->work);
    if (!count || (tid && !find_thread(handle, tid, &thread)))
        return false;
    for (size_t i = 0; i < count; i++) {
        ranges[i] = (struct address_range){breakpoints[i].address, breakpoints[i].address + 1};
        conditions[i] = (struct replay_condition){breakpoints[i].condition, breakpoints[i].condition_size};
    }
    struct step_search search = {step_at(handle, from), step_at(handle, to),
                                 tid ? &timeline_of(handle)->threads.items[thread] : NULL};
    step_id start = search.from, step;
    CLEANUP(task_end) struct task task = task_begin(&history->work, labs((int64_t)(search.to - start)));
    for (uint64_t hits = 0; history_is_replayed(history) && hits >= NEAR_HITS
                                ? replayed_find_execution(history, &search, ranges, conditions, count, &step)
                                : history_find_execution(history, &search, ranges, count, &step);
         hits++) {
        hit->position = position_of(handle, step);
        if (may_stop_at(handle, breakpoints, count, hit))
            return true;
        search.from = step + (to > from);
        if (!task_report(&task, labs((int64_t)(step - start))))
            break;
    }
    return false;
}
