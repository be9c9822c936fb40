/* Checking the survey that the replayer has told. */
#include "base/util.h"
#include "dump/log/log.h"
#include "replay/process.h"

static bool check_runs(struct survey *survey)
{
    AUTO_FREE uint64_t *counts = calloc(survey->threads.count, sizeof *counts);
    uint64_t step = 0, time = 0;
    array_for_each (run, &survey->runs) {
        if (!counts || run->first_step != step || run->thread >= survey->threads.count ||
            run->end_time < time || run->count - 1 >= SPAN_STEPS - step % SPAN_STEPS)
            return false;
        const struct replayed_thread *thread = &survey->threads.items[run->thread];
        counts[run->thread] += run->count;
        step += run->count;
        time = run->end_time;
        if (run->first_step < thread->first_step || step > thread->end_step)
            return false;
    }
    for (size_t i = 0; counts && i < survey->threads.count; i++)
        if (counts[i] != survey->threads.items[i].step_count || survey->threads.items[i].first_step > step)
            return false;
    return counts && step == survey->step_count;
}

/* Whether the steps of a list's items rise, or with `may_repeat` do not fall, and lie below `end`. */
#define IS_IN_ORDER(list, end, may_repeat)                                                                   \
    ({                                                                                                       \
        bool is_ = true;                                                                                     \
        array_for_each (item_, list)                                                                         \
            is_ &= item_->step < (end) &&                                                                    \
                   (item_ == (list)->items || item_[-1].step < item_->step + (may_repeat));                  \
        is_;                                                                                                 \
    })

static bool check_lists(const struct survey *survey, size_t file_count)
{
    const struct replayed_run *runs = survey->runs.items;
    uint64_t text_size = 0;
    bool is_sound = IS_IN_ORDER(&survey->signals, survey->step_count, false) &&
                    IS_IN_ORDER(&survey->frame_events, survey->step_count, false) &&
                    IS_IN_ORDER(&survey->outputs, survey->step_count, false) &&
                    IS_IN_ORDER(&survey->mappings, survey->step_count + 1, true);
    array_for_each (signal, &survey->signals)
        is_sound =
            is_sound &&
            signal->thread ==
                runs[FIRST_WHERE(i, survey->runs.count - 1, runs[i + 1].first_step > signal->step)].thread;
    array_for_each (event, &survey->frame_events)
        is_sound &= event->kind <= REPLAYED_SYSTEM_JUMP;
    array_for_each (mapping, &survey->mappings)
        is_sound &= mapping->start < mapping->end && mapping->file <= file_count;
    array_for_each (output, &survey->outputs) {
        is_sound &= output->kept <= output->size;
        text_size += output->kept;
    }
    return is_sound && text_size == survey->text.count;
}

bool check_survey(struct replayer *replayer)
{
    struct survey *survey = &replayer->survey;
    const struct event_log *log = dump_log(replayer->dump);
    if (replayer->start->streams.count > 1)
        array_sort(&survey->frame_events, compare_leading_numbers);
    return (survey->threads.count == replayer->start->streams.count && check_runs(survey) &&
            check_lists(survey, log->paths.count)) ||
           replayer_distrust(replayer, NULL);
}

void free_survey(struct survey *survey)
{
    array_free(&survey->threads);
    array_free(&survey->runs);
    array_free(&survey->signals);
    array_free(&survey->frame_events);
    array_free(&survey->mappings);
    array_free(&survey->outputs);
    array_free(&survey->text);
}
