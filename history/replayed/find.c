/* Searching a replay for an instruction, a system call or a signal. */
#include "base/util.h"
#include "history/replayed/replayed.h"

static bool find(struct history *history, const struct step_search *search, struct replay_search question,
                 step_id *found)
{
    question.from = search->from;
    question.to = search->to;
    question.thread =
        search->thread ? history->replayed->stream_of_thread[search->thread - history->timeline.threads.items]
                       : ANY_THREAD;
    step_id step;
    if (search->from == search->to || (search->thread && question.thread == NO_STREAM) ||
        !ASK_REPLAYER(history, replay_find, &question, &step) || step == NOT_FOUND)
        return false;
    *found = step;
    return true;
}

bool replayed_find_execution(struct history *history, const struct step_search *search,
                             const struct address_range *ranges, const struct replay_condition *conditions,
                             size_t count, step_id *found)
{
    AUTO_FREE struct replay_range *code = calloc(count + 1, sizeof *code);
    if (!code)
        return work_lacks_memory(&history->work);
    struct replay_search question = {.code = code, .conditions = conditions};
    for (size_t i = 0; i < count; i++)
        if (conditions || ranges[i].start < ranges[i].end)
            code[question.code_count++] = (struct replay_range){ranges[i].start, ranges[i].end};
    return question.code_count && find(history, search, question, found);
}

bool replayed_find_system_call(struct history *history, const struct step_search *search,
                               const unsigned *numbers, size_t count, step_id *found)
{
    struct replay_search question = {0};
    memset(question.system_calls, count ? 0 : 0xff, sizeof question.system_calls);
    for (size_t i = 0; i < count; i++)
        question.system_calls[numbers[i] / 8 % sizeof question.system_calls] |= 1 << numbers[i] % 8;
    return find(history, search, question, found);
}

bool replayed_find_signal(struct history *history, const struct step_search *search, step_id *found)
{
    const struct timeline *timeline = &history->timeline;
    const struct replayed_signal *signals = history->replayed->survey->signals.items;
    size_t count = history->replayed->survey->signals.count;
    bool is_forward = search->to > search->from;
    for (size_t i = FIRST_WHERE(j, count, signals[j].step >= search->from) - !is_forward;
         i < count && (signals[i].step < search->to) == is_forward; i += is_forward ? 1 : -1) {
        *found = signals[i].step;
        if (!search->thread ||
            search->thread == &timeline->threads.items[timeline_run(timeline, *found)->piece.thread])
            return true;
    }
    return false;
}
