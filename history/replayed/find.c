/* Searching a replay for an instruction. */
#include "base/util.h"
#include "history/replayed/replayed.h"

bool replayed_find_execution(struct history *history, const struct step_search *search,
                             const struct address_range *ranges, const struct replay_condition *conditions,
                             size_t count, step_id *found)
{
    uint32_t stream =
        search->thread ? history->replayed->stream_of_thread[search->thread - history->timeline.threads.items]
                       : ANY_THREAD;
    if (search->from == search->to || (search->thread && stream == NO_STREAM))
        return false;
    AUTO_FREE struct replay_range *code = calloc(count + 1, sizeof *code);
    if (!code)
        return work_lacks_memory(&history->work);
    struct replay_search question = {search->from, search->to, stream, code, .conditions = conditions};
    for (size_t i = 0; i < count; i++)
        if (conditions || ranges[i].start < ranges[i].end)
            code[question.code_count++] = (struct replay_range){ranges[i].start, ranges[i].end};
    step_id step;
    if (!question.code_count || !ASK_REPLAYER(history, replay_find, &question, &step) || step == NOT_FOUND)
        return false;
    *found = step;
    return true;
}
