/* Searching for system calls and signals. */
#include "base/util.h"
#include "history/replayed/replayed.h"
#include "libreverse/handle.h"

static bool is_system_call(const struct site *site, const void *context UNUSED)
{
    return site->lifted && site->lifted->flow == CONTROL_SYSTEM_CALL;
}

static bool is_signal(const struct site *site, const void *context UNUSED)
{
    return !site->lifted && !site_is_gap(site);
}

static bool is_among(rv_value number, const unsigned *numbers, size_t count)
{
    for (size_t i = 0; i < count && number.known == UINT64_MAX; i++)
        if (numbers[i] == number.bits)
            return true;
    return !count;
}

static rv_value number_at(rv_history *handle, rv_position position)
{
    rv_step step = {0};
    rv_get_step(handle, position, &step);
    return step.kind == RV_STEP_SIGNAL ? (rv_value){step.signal, UINT64_MAX}
                                       : rv_read_register(handle, position, step.tid, RV_RAX);
}

bool rv_find_event(rv_history *handle, rv_position from, rv_position to, int tid, rv_step_kind kind,
                   const unsigned *numbers, size_t count, rv_position *found)
{
    struct history *history = handle->history;
    uint32_t thread = 0;
    if ((kind != RV_STEP_SIGNAL && kind != RV_STEP_SYSTEM_CALL) ||
        (tid && !find_thread(handle, tid, &thread)))
        return false;
    struct step_search search = {step_at(handle, from), step_at(handle, to),
                                 tid ? &timeline_of(handle)->threads.items[thread] : NULL,
                                 kind == RV_STEP_SIGNAL ? is_signal : is_system_call};
    for (step_id step;
         !history_is_replayed(history) ? history_find_step(history, &search, &step)
         : kind == RV_STEP_SIGNAL      ? replayed_find_signal(history, &search, &step)
                                       : replayed_find_system_call(history, &search, numbers, count, &step);
         search.from = step + (to > from))
        if (is_among(number_at(handle, *found = position_of(handle, step)), numbers, count))
            return true;
    return false;
}
