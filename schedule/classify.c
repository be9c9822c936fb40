#include "schedule/classify.h"

#include <stdarg.h>

#include "base/util.h"
#include "recorder/ptrace/tracee.h"

enum {
    ATTEMPTS_A_TRY = 3,
    PREEMPTION_ODDS = 4,
    PREEMPTIONS = 3,
    SHOWN_BYTES = 60,
};

struct classifier {
    struct trial_runner *runner;
    const struct race_question *question;
    struct race_verdict *verdict;
    struct error *error;
    struct goal modules; /* only to have their builds checked */
    uint32_t points[2];
    double end;
    bool has_failed;
    struct race_result seen; /* in any trial */
    unsigned apart, unfinished, failing;
    struct ending failure; /* that both orders have */
};

/* A run, and all that is needed to make it again. */
struct run {
    const struct run_input *input;
    unsigned seed;
    struct race_plan plan;
    struct ending ending;
    struct race_result result;
    FILE *output;
};

static void close_run(struct run *run)
{
    if (run->output)
        fclose(run->output);
}

static bool perform(struct classifier *classifier, struct run *run)
{
    struct trial_runner *runner = classifier->runner;
    runner->command = run->input->command;
    run->output = tmpfile();
    struct trial_plan plan = {run->input->descriptor,
                              run->output ? fileno(run->output) : -1,
                              MIN(classifier->end - read_seconds(), classifier->question->seconds / 4),
                              &classifier->modules,
                              .seed = run->seed,
                              PREEMPTION_ODDS,
                              PREEMPTIONS,
                              .race = &run->plan};
    classifier->has_failed = run->output ? !runner_try(runner, &plan, classifier->error)
                                         : !FAIL(classifier->error, "cannot make a temporary file: %m");
    if (!classifier->has_failed && !runner->result.has_goal_modules && runner->result.thread_count &&
        runner->trial_count == 1)
        classifier->has_failed = !FAIL(classifier->error, "%s", runner->result.module_problem.message);
    run->ending = runner->log.ending;
    run->result = runner->result.race;
    for (size_t i = 0; i < 2; i++) {
        classifier->seen.is_reached[i] |= run->result.is_reached[i];
        classifier->seen.came_first[i] |= run->result.came_first[i];
    }
    classifier->seen.could_meet |= run->result.could_meet;
    return !classifier->has_failed;
}

static struct run rerun(const struct run *run, unsigned first, bool overlaps)
{
    struct run other = {run->input, run->seed, run->plan};
    other.plan.first = first;
    other.plan.overlaps = overlaps;
    return other;
}

static bool is_failure(struct ending ending)
{
    return ending.kind == ENDING_SIGNAL || ending.kind == ENDING_DEADLOCK;
}

/* A hang may be only our impatience. */
static bool is_conclusive(const struct run *run)
{
    return run->result.has_met && (is_failure(run->ending) || run->ending.kind == ENDING_EXIT);
}

/* Gives the first lines that differ, if any do. */
static bool outputs_differ(FILE *outputs[2], char shown[2][SHOWN_BYTES + 1])
{
    rewind(outputs[0]);
    rewind(outputs[1]);
    for (bool goes_on = true; goes_on;) {
        memset(shown, 0, 2 * sizeof *shown);
        goes_on = !!fgets(shown[0], sizeof *shown, outputs[0]) + !!fgets(shown[1], sizeof *shown, outputs[1]);
        if (memcmp(shown[0], shown[1], sizeof *shown) != 0) {
            *strchrnul(shown[0], '\n') = *strchrnul(shown[1], '\n') = '\0';
            return true;
        }
    }
    return false;
}

static const char *order_text(const struct run *run)
{
    return run->plan.overlaps ? "when the two overlap"
           : run->plan.first  ? "in the other order"
                              : "in the recorded order";
}

static void __attribute__((format(printf, 3, 4)))
give_verdict(struct classifier *classifier, enum race_class kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(classifier->verdict->evidence, sizeof classifier->verdict->evidence, format, arguments);
    va_end(arguments);
    classifier->verdict->kind = kind;
}

/* The output may hold the time, or a pid. */
static bool has_steady_output(struct classifier *classifier, const struct run *run)
{
    char shown[2][SHOWN_BYTES + 1];
    CLEANUP(close_run) struct run again = rerun(run, run->plan.first, run->plan.overlaps);
    classifier->verdict->has_unsteady_output = classifier->verdict->has_unsteady_output ||
                                               !perform(classifier, &again) ||
                                               outputs_differ((FILE *[]){run->output, again.output}, shown);
    return !classifier->verdict->has_unsteady_output;
}

/* Returns the one of the two that shows a harm worse than any so far, or NULL. */
static const struct run *compare(struct classifier *classifier, const struct run *base,
                                 const struct run *other)
{
    const struct schedule *log = &classifier->runner->log;
    const struct run *bad = is_failure(base->ending) ? base : other, *good = bad == base ? other : base;
    char shown[2][SHOWN_BYTES + 1];
    if (is_failure(good->ending) ||
        (!is_failure(bad->ending) && classifier->verdict->kind == RACE_CHANGES_OUTPUT))
        return NULL;
    if (is_failure(bad->ending))
        give_verdict(classifier, RACE_FAILS, "the program %s %s, but %s %s",
                     ending_text(log, bad->ending).text, order_text(bad), ending_text(log, good->ending).text,
                     order_text(good));
    else if (base->ending.number != other->ending.number)
        give_verdict(classifier, RACE_CHANGES_OUTPUT, "the exit status is %d %s, but %d %s",
                     base->ending.number, order_text(base), other->ending.number, order_text(other));
    else if (outputs_differ((FILE *[]){base->output, other->output}, shown) &&
             has_steady_output(classifier, base))
        give_verdict(classifier, RACE_CHANGES_OUTPUT, "the program writes \"%s\" %s, but \"%s\" %s", shown[0],
                     order_text(base), shown[1], order_text(other));
    else
        return NULL;
    return bad;
}

/* Returns whether both orders ran to an end. `witness` gets a run that shows harm. */
static bool try_orders(struct classifier *classifier, struct run *base, struct run *witness)
{
    if (!perform(classifier, base))
        return false;
    classifier->apart += !base->result.could_meet && base->ending.kind &&
                         (base->result.came_first[0] || base->result.came_first[1]);
    classifier->unfinished += !base->result.has_met && !base->ending.kind;
    if (!base->result.has_met)
        return false;
    bool may_overlap[2] = {base->result.may_overlap}, is_finished = is_conclusive(base),
         is_failing = is_failure(base->ending);
    for (unsigned variant = 1; variant < 4 && is_finished && classifier->verdict->kind != RACE_FAILS;
         variant++) {
        CLEANUP(close_run) struct run other = rerun(base, variant & 1, variant & 2);
        if (other.plan.overlaps && !may_overlap[other.plan.first])
            continue;
        is_finished = perform(classifier, &other) && is_conclusive(&other);
        may_overlap[other.plan.first] = other.result.may_overlap;
        is_failing &= is_failure(other.ending);
        const struct run *bad = is_finished ? compare(classifier, base, &other) : NULL;
        if (bad)
            *witness = rerun(bad, bad->plan.first, bad->plan.overlaps);
    }
    classifier->unfinished += !is_finished;
    classifier->failing += is_finished && is_failing;
    classifier->failure = is_failing ? base->ending : classifier->failure;
    return is_finished && !is_failing;
}

static void sum_up(struct classifier *classifier)
{
    const struct race_result *seen = &classifier->seen;
    struct race_verdict *verdict = classifier->verdict;
    if (classifier->unfinished)
        give_verdict(classifier, RACE_UNDECIDED, "in %u of the tries the program hung or ran out of time",
                     classifier->unfinished);
    else if (verdict->tries)
        give_verdict(classifier, RACE_HARMLESS, "both orders gave the same %s%s",
                     verdict->has_unsteady_output ? "exit status; the output differs from run to run anyway"
                                                  : "output and exit status",
                     classifier->failing ? "; in other tries the program failed in both" : "");
    else if (classifier->failing)
        give_verdict(classifier, RACE_FAILS, "the program %s in both orders, so the cause may lie elsewhere",
                     ending_text(&classifier->runner->log, classifier->failure).text);
    else if (!seen->is_reached[0] || !seen->is_reached[1])
        give_verdict(classifier, RACE_UNDECIDED, "the program never made %s; it may need another input",
                     seen->is_reached[0] || seen->is_reached[1] ? "one of the accesses" : "either access");
    else if (!classifier->apart || seen->could_meet)
        give_verdict(classifier, RACE_UNDECIDED,
                     "no two threads were brought to these accesses of the same memory");
    else if (seen->came_first[0] && seen->came_first[1])
        give_verdict(classifier, RACE_UNDECIDED,
                     "either can come first, but something keeps them apart, as a lock would");
    else
        give_verdict(classifier, RACE_ONE_ORDER,
                     "under %u schedules, while one access was held back, no thread came to the other",
                     classifier->apart);
    verdict->tries = verdict->kind == RACE_ONE_ORDER ? classifier->apart : verdict->tries;
}

/* Every third try lets the accesses meet a few times first. */
static void try_input(struct classifier *classifier, const struct run_input *input, struct run *witness)
{
    struct race_verdict *verdict = classifier->verdict;
    unsigned wanted = classifier->question->tries, tries = 0;
    for (unsigned seed = 0;
         tries < wanted && seed < (classifier->seen.could_meet ? ATTEMPTS_A_TRY : 1) * wanted; seed++) {
        if (classifier->has_failed || verdict->kind == RACE_FAILS || read_seconds() > classifier->end)
            break;
        CLEANUP(close_run)
        struct run base = {input,
                           seed,
                           {{classifier->points[0], classifier->points[1]},
                            .skipped_meetings = seed % 3 == 2 ? 1 + seed / 3 : 0}};
        tries += try_orders(classifier, &base, witness);
    }
    verdict->tries += tries;
}

bool classify_race(struct trial_runner *runner, const struct race_question *question,
                   struct race_verdict *verdict, struct error *error)
{
    *verdict = (struct race_verdict){0};
    struct classifier classifier = {
        runner, question, verdict, error, {.required_count = 2}, .end = read_seconds() + question->seconds};
    for (size_t i = 0; i < 2; i++) {
        const struct code_place *place = &question->accesses[i].place;
        classifier.modules.threads[i] = (struct goal_thread){{question->accesses[i]}, 1, true};
        classifier.points[i] =
            runner_add_point(runner, POINT_ACCESS, schedule_place(&runner->log, place->name, place->offset));
    }
    CLEANUP(close_run) struct run witness = {0};
    for (size_t i = 0; i < question->input_count; i++)
        try_input(&classifier, &question->inputs[i], &witness);
    if (!witness.input) {
        sum_up(&classifier);
        return !classifier.has_failed;
    }
    classifier.end = read_seconds() + question->seconds;
    verdict->input = witness.input->name;
    verdict->has_witness =
        !classifier.has_failed && perform(&classifier, &witness) && is_conclusive(&witness);
    return !classifier.has_failed;
}
