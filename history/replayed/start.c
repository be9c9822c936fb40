/* Starting a replay, and going over to it. */
#include <stdio.h>

#include "base/util.h"
#include "dump/log/log.h"
#include "history/replayed/replayed.h"

enum {
    /* What is replayed in about the time that the ring's first answer takes. */
    SHORT_RUN = 300 * 1000 * 1000,
};

static void give_up(struct history *history, const char *problem)
{
    snprintf(history->replay_problem, sizeof history->replay_problem, "%s", problem);
    replay_close(TAKE(history->replay));
}

const struct log_start *replayed_log_start(const struct history *history)
{
    const struct event_log *log = dump_log(history->dump);
    return log->absence ? NULL : &log->starts.items[history->log_start];
}

uint64_t history_logged_instructions(const struct history *history)
{
    const struct log_start *start = replayed_log_start(history);
    return start ? start->instruction_count : 0;
}

double history_logged_seconds(const struct history *history)
{
    const struct dump_summary *dump = dump_summary(history->dump);
    const struct log_start *start = replayed_log_start(history);
    if (!start || !dump->ticks_per_second || dump->time < start->note.time)
        return -1;
    return (double)(dump->time - start->note.time) / (double)dump->ticks_per_second;
}

static void begin_replay(struct history *history)
{
    struct replay_options options = {history->options.memory / 2, history->log_start};
    if (!(history->replay = replay_start(history->dump, &options)))
        give_up(history, "memory ran out");
}

/* A replay that fails does not lose what follows the next snapshot. */
static void start_later(struct history *history)
{
    give_up(history, replay_failure(history->replay));
    if (history->log_start + 1 == dump_log(history->dump)->starts.count) {
        history->log_start = 0;
        return;
    }
    history->log_start++;
    begin_replay(history);
}

const char *history_replay_cut(const struct history *history)
{
    return history->log_start ? history->replay_problem : dump_log(history->dump)->cut;
}

void replayed_start(struct history *history)
{
    const struct history_options *options = &history->options;
    const struct event_log *log = dump_log(history->dump);
    if (log->absence)
        give_up(history, log->absence);
    else if (!options->replays)
        give_up(history, "replay is turned off");
    else if (options->paper_rules || options->ignore_values || options->ignore_trace ||
             options->segment_steps)
        give_up(history, "an option asks for inference from the ring");
    else
        begin_replay(history);
}

bool replayed_is_deferred(const struct history *history)
{
    return (history->options.defers_replay || history->options.last) &&
           history_logged_instructions(history) > SHORT_RUN;
}

enum replay_state history_replay_state(struct history *history)
{
    if (history->replayed)
        return REPLAY_IN_USE;
    enum replay_verdict verdict = REPLAY_FAILED;
    while (history->replay && (verdict = replay_verdict(history->replay, NULL)) == REPLAY_FAILED)
        start_later(history);
    return verdict == REPLAY_FAILED    ? REPLAY_ABSENT
           : verdict == REPLAY_PENDING ? REPLAY_RUNNING
                                       : REPLAY_READY;
}

struct waiting {
    struct work *work;
    struct task *task;
};

/* Only the replayer knows how much there is to do. */
static bool report(struct work *work, struct task *task, uint64_t done, uint64_t total)
{
    if (!task->work)
        *task = task_begin(work, total);
    return task_report(task, done);
}

static bool report_waiting(void *context, uint64_t done, uint64_t total)
{
    struct waiting *waiting = context;
    return report(waiting->work, waiting->task, done, total);
}

static bool report_question(void *context, uint64_t done, uint64_t total)
{
    struct history *history = context;
    return report(&history->work, &history->replayed->task, done, total);
}

bool replayed_wait(struct history *history)
{
    CLEANUP(task_end) struct task task = {0};
    struct replay_progress progress = {report_waiting, &(struct waiting){&history->work, &task}};
    if (history->replay && !report(&history->work, &task, 0, history_logged_instructions(history)))
        return false;
    while (history->replay && replay_verdict(history->replay, &progress) == REPLAY_FAILED)
        start_later(history);
    return history_replay_state(history) >= REPLAY_READY && !history->work.has_failed;
}

bool replayed_answer(struct history *history, bool is_answered, const struct error *error)
{
    if (!is_answered)
        work_fail(&history->work, error);
    task_end(&history->replayed->task);
    history->replayed->task = (struct task){0};
    return is_answered;
}

bool replayed_open(struct history *history, struct error *error)
{
    struct replayed *replayed = history->replayed = calloc(1, sizeof *replayed);
    if (!replayed)
        return FAIL_NO_MEMORY(error);
    replayed->survey = replay_survey(history->replay);
    replayed->listed_step = NO_INDEX;
    replay_set_progress(history->replay, (struct replay_progress){report_question, history});
    const struct replayed_output *outputs = replayed->survey->outputs.items;
    if (!(replayed->text_offsets =
              calloc(replayed->survey->outputs.count + 1, sizeof *replayed->text_offsets)))
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < replayed->survey->outputs.count; i++)
        replayed->text_offsets[i + 1] = replayed->text_offsets[i] + outputs[i].kept;
    return replayed_follow_modules(history) || FAIL_NO_MEMORY(error);
}

void replayed_close(struct history *history)
{
    struct replayed *replayed = history->replayed;
    replay_close(history->replay);
    if (!replayed)
        return;
    for (size_t i = 0; replayed->trees && i < history->timeline.threads.count; i++)
        frame_tree_free(&replayed->trees[i]);
    free(replayed->trees);
    free(replayed->text_offsets);
    free(replayed->stream_of_thread);
    free(replayed->thread_of_stream);
    free(replayed->exited);
    array_free(&replayed->module_changes);
    array_free(&replayed->accesses);
    free(replayed);
}
