#include "cli/explaining.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "cli/explanation.h"
#include "cli/report.h"

enum {
    /* Instructions that are replayed and checked in a second, on a slow machine. */
    CHECKED_A_SECOND = 300 * 1000 * 1000,
    /* A shorter run takes about a second, so only someone at a terminal gets a first answer. */
    QUICK_RUN = 4 * 1000 * 1000,
};

/* The first report is due within 2 seconds. */
static const double patient_seconds = 1.5;

static void print_early(struct explaining *explaining)
{
    AUTO_FREE char *text = TAKE(explaining->text);
    bool is_first = !explaining->has_printed;
    explaining->has_printed =
        printf("%s%s", is_first ? "" : "\nOlder steps show more.\n\n", text) >= 0 && fflush(stdout) == 0;
    notice(is_first ? "going on through the whole run, for up to %.0f s"
                    : "checking the heap through the whole run, for up to %.0f s",
           explaining->budget);
}

/* Progress is not reported while the replayer answers many short questions, so this needs a thread. */
static void *print_when_due(void *context)
{
    struct explaining *explaining = context;
    double due = explaining->start + patient_seconds;
    struct timespec until = {(time_t)due, (long)((due - (double)(time_t)due) * 1e9)};
    int result;
    while ((result = sem_clockwait(&explaining->next_text, CLOCK_MONOTONIC, &until)) && errno == EINTR)
        ;
    if (result)
        print_early(explaining);
    return NULL;
}

/* The text is the timer's until stop_timer. */
static void start_timer(struct explaining *explaining)
{
    if (explaining->prints_early && !explaining->has_timer && explaining->text)
        explaining->has_timer = sem_init(&explaining->next_text, 0, 0) == 0 &&
                                pthread_create(&explaining->timer, NULL, print_when_due, explaining) == 0;
}

static void stop_timer(struct explaining *explaining)
{
    if (!explaining->has_timer)
        return;
    sem_post(&explaining->next_text);
    pthread_join(explaining->timer, NULL);
    sem_destroy(&explaining->next_text);
    explaining->has_timer = false;
}

static bool goes_on(void *context, uint64_t done, uint64_t total)
{
    struct explaining *explaining = context;
    explaining->is_cut_short |= explaining->deadline && read_seconds() > explaining->deadline;
    if (explaining->progress)
        explaining->progress(NULL, explaining->is_cut_short ? total : done, total);
    return !explaining->is_cut_short;
}

void explaining_prepare(struct explaining *explaining, rv_options *options)
{
    explaining->start = read_seconds();
    explaining->progress = options->progress;
    options->progress = goes_on;
    options->progress_context = explaining;
    options->defer_replay = !options->last;
    explaining->last = options->last;
}

/* What has been printed is not printed again. */
static bool run_stage(struct explaining *explaining, rv_history *history, unsigned flags, bool *may_be_older,
                      rv_error *error)
{
    CLEANUP(free_explanation)
    rv_explanation *explanation = rv_explain(history, explaining->flags | flags, error);
    stop_timer(explaining);
    if (!explanation)
        return false;
    *may_be_older = explanation->may_be_older;
    char bucket[sizeof explaining->bucket];
    snprintf(bucket, sizeof bucket, "%s %s", explanation->certainty, explanation->bucket);
    if (explaining->has_printed && !explaining->text && strcmp(bucket, explaining->bucket) == 0)
        return true;
    char *text = explaining->render(explaining->context, history, explanation);
    if (!text) {
        *error = (rv_error){"out of memory"};
        return false;
    }
    free(explaining->text);
    explaining->text = text;
    memcpy(explaining->bucket, bucket, sizeof bucket);
    return true;
}

static bool fits_budget(const struct explaining *explaining, const rv_replay *replay)
{
    return (double)replay->instruction_count < explaining->budget * CHECKED_A_SECOND;
}

static bool go_on_in_replay(struct explaining *explaining, rv_history *history, bool may_be_older,
                            rv_error *error)
{
    const rv_replay *replay = rv_get_replay(history);
    /* The ring has few values, so what it shows is only a first answer. */
    if (replay->recent == RV_REPLAY_PENDING || replay->recent == RV_REPLAY_READY) {
        start_timer(explaining);
        if (rv_use_recent_replay(history, NULL, 0, NULL) &&
            !run_stage(explaining, history, 0, &may_be_older, error))
            return false;
        replay = rv_get_replay(history);
    }
    bool may_fit = fits_budget(explaining, replay);
    bool has_enough = explaining->last && (uint64_t)-rv_get_process(history)->start >= explaining->last;
    if (replay->state == RV_REPLAY_NONE || replay->state == RV_REPLAY_IN_USE || has_enough)
        return true;
    if (!may_fit && !may_be_older)
        return explaining->is_cut_short = true;
    explaining->deadline = read_seconds() + explaining->budget;
    /* To follow a value takes a small part of the time that the heap's check does. */
    bool has_values_first = !may_fit || (explaining->prints_early && may_be_older &&
                                         replay->instruction_count > CHECKED_A_SECOND);
    if (!explaining->has_printed)
        start_timer(explaining);
    bool is_done =
        rv_use_replay(history, NULL, 0, error) &&
        (!has_values_first || run_stage(explaining, history, RV_SKIP_HEAP_CHECK, &may_be_older, error));
    if (is_done && has_values_first)
        start_timer(explaining);
    is_done = is_done && run_stage(explaining, history, 0, &may_be_older, error);
    explaining->is_cut_short &= !is_done;
    return is_done || explaining->is_cut_short || rv_get_replay(history)->state == RV_REPLAY_NONE;
}

/* A short run is replayed as its dump is opened. */
static bool go_on_in_short_run(struct explaining *explaining, rv_history *history, rv_error *error)
{
    if (!fits_budget(explaining, rv_get_replay(history)))
        return explaining->is_cut_short = true;
    explaining->deadline = read_seconds() + explaining->budget;
    start_timer(explaining);
    bool is_done = run_stage(explaining, history, 0, &(bool){false}, error);
    explaining->is_cut_short &= !is_done;
    return is_done || explaining->is_cut_short;
}

static bool run_stages(struct explaining *explaining, rv_history *history, rv_error *error)
{
    const rv_replay *replay = rv_get_replay(history);
    bool may_be_older;
    if (!explaining->last && replay->state == RV_REPLAY_IN_USE &&
        (replay->instruction_count > QUICK_RUN || (explaining->prints_early && isatty(STDOUT_FILENO))))
        return run_stage(explaining, history, RV_NEAR_PAST, &may_be_older, error) &&
               go_on_in_short_run(explaining, history, error);
    /* To infer the values that a ring lacks takes far longer than to replay them. */
    bool is_hurried = !explaining->last && replay->ring_lacks_values && replay->state != RV_REPLAY_NONE &&
                      replay->state != RV_REPLAY_IN_USE;
    if (!run_stage(explaining, history, is_hurried ? RV_NEAR_PAST : 0, &may_be_older, error))
        return false;
    return go_on_in_replay(explaining, history, may_be_older, error) &&
           (!is_hurried || explaining->is_cut_short || rv_get_replay(history)->state != RV_REPLAY_NONE ||
            run_stage(explaining, history, 0, &may_be_older, error));
}

bool explaining_run(struct explaining *explaining, rv_history *history, rv_error *error)
{
    bool is_done = run_stages(explaining, history, error);
    stop_timer(explaining);
    return is_done;
}
