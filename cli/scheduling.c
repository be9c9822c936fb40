#include "cli/scheduling.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/util.h"
#include "cli/goals.h"
#include "cli/report.h"

enum {
    DEFAULT_SECONDS = 300,
    PLAYBACK_SECONDS = 120,
    SILENCE_SECONDS = 5,
    LARGEST_INPUT = 1 << 30,
};

struct job {
    struct scheduling *scheduling;
    rv_options options;
    rv_history *core;
    int folder;
    char schedule_path[PATH_MAX], dump_path[PATH_MAX];
    bool cannot_write;
    struct error error;
};

bool scheduling_take_option(struct scheduling *scheduling, int option)
{
    if (option == OPTION_SCHEDULE)
        scheduling->is_wanted = true;
    else if (option == OPTION_PREEMPTIONS)
        scheduling->search.most_preemptions =
            parse_count("reproduce", "--preemptions", optarg, 0, MOST_PREEMPTIONS);
    else if (option == OPTION_RUNS)
        scheduling->search.most_trials = parse_count("reproduce", "--runs", optarg, 1, UINT32_MAX);
    else if (option == OPTION_SEED)
        scheduling->search.seed = parse_count("reproduce", "--seed", optarg, 0, 4000);
    else
        return false;
    return true;
}

int keep_standard_input(void)
{
    struct stat status;
    if (fstat(STDIN_FILENO, &status) || !(S_ISREG(status.st_mode) || S_ISFIFO(status.st_mode)))
        return -1;
    if (S_ISREG(status.st_mode))
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int copy = memfd_create("input", MFD_CLOEXEC);
    char bytes[1 << 16];
    ssize_t size = 1;
    for (size_t total = 0; size > 0 && total < LARGEST_INPUT; total += size)
        if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 1000 * SILENCE_SECONDS) <= 0 ||
            (size = read(STDIN_FILENO, bytes, sizeof bytes)) < 0 || write(copy, bytes, size) != size)
            break;
    if (size)
        notice("standard input did not end, so the program gets only what came so far");
    return copy;
}

static bool dump_meets_goal(const struct job *job)
{
    rv_error ignored;
    struct goal found;
    CLEANUP(close_history) rv_history *dump = rv_open(job->dump_path, &job->options, &ignored);
    return dump && read_goal(dump, &found, &(struct error){0}) &&
           goal_is_met(job->scheduling->search.goal, &found);
}

/* The proof is the user's own: play the file, and unwind the dump that it leaves. */
static bool confirm(void *context, struct trial_runner *runner)
{
    struct job *job = context;
    struct annotator annotator = source_annotator(job->core);
    char pattern[64];
    snprintf(pattern, sizeof pattern, "/proc/self/fd/%d/dump", job->folder);
    struct trial_plan plan = {job->scheduling->search.input, -1, PLAYBACK_SECONDS};
    job->cannot_write = !schedule_write(&runner->log, job->schedule_path, &annotator, &job->error) ||
                        !runner_play(runner, &plan, job->schedule_path, pattern, &job->error);
    if (job->cannot_write || dump_meets_goal(job))
        return true;
    unlink(job->schedule_path);
    unlink(job->dump_path);
    return false;
}

static void show_progress(void *context UNUSED, uint64_t trials)
{
    fprintf(stderr, "\rSearching: %lu schedules\033[K", trials);
}

static bool open_folder(struct job *job, const char *folder, struct error *error)
{
    if ((mkdir(folder, 0700) && errno != EEXIST) ||
        (job->folder = open(folder, O_DIRECTORY | O_CLOEXEC)) < 0 || access(folder, W_OK))
        return FAIL(error, "cannot use %s as a folder: %m", folder);
    snprintf(job->schedule_path, sizeof job->schedule_path, "%s/schedule", folder);
    snprintf(job->dump_path, sizeof job->dump_path, "%s/dump", folder);
    struct stat status;
    const char *taken = !lstat(job->schedule_path, &status) ? job->schedule_path
                        : !lstat(job->dump_path, &status)   ? job->dump_path
                                                            : NULL;
    return !taken || FAIL(error, "%s exists already; choose another folder", taken);
}

static bool search_in_runner(struct job *job, char **command)
{
    struct scheduling *scheduling = job->scheduling;
    CLEANUP(runner_close) struct trial_runner *runner = runner_open(command, &scheduling->error);
    if (!runner)
        return false;
    bool is_found = search_schedule(runner, &scheduling->search, &scheduling->findings, &scheduling->error);
    scheduling->runs = runner->trial_count;
    scheduling->preemptions = runner->result.preemptions;
    scheduling->threads = runner->result.thread_count;
    scheduling->turns = runner->log.turn_count;
    scheduling->ending = ending_text(&runner->log, runner->log.ending);
    scheduling->other_failure = ending_text(&runner->log, scheduling->findings.other_failure);
    return job->cannot_write ? FAIL(&scheduling->error, "%s", job->error.message) : is_found;
}

bool find_schedule(struct scheduling *scheduling, const struct solving *solving, const char *core,
                   char **command)
{
    /* Only the stacks at the end matter. */
    struct job job = {
        scheduling,
        {sizeof job.options, .last = 1, .sysroot = solving->options.sysroot, .search_seconds = 1e-3},
        .folder = -1};
    struct goal goal;
    rv_error error;
    CLEANUP(close_history) rv_history *history = job.core = rv_open(core, &job.options, &error);
    if (!history)
        return FAIL(&scheduling->error, "%s", error.message);
    if (!read_goal(history, &goal, &scheduling->error)) {
        error_prefix(&scheduling->error, "%s", core);
        return false;
    }
    char script[PATH_MAX];
    snprintf(script, sizeof script, "%s/run", solving->output);
    AUTO_CLOSE int input = command ? keep_standard_input() : -1;
    struct schedule_search *search = &scheduling->search;
    *search = (struct schedule_search){&goal,
                                       input,
                                       (enum schedule_order)solving->options.strategy,
                                       search->most_preemptions,
                                       search->seed,
                                       solving->options.seconds ?: DEFAULT_SECONDS,
                                       search->most_trials,
                                       confirm,
                                       solving->options.progress ? show_progress : NULL,
                                       &job};
    scheduling->is_found = open_folder(&job, solving->output, &scheduling->error) &&
                           search_in_runner(&job, command ?: (char *[]){"/bin/sh", script, NULL});
    search->goal = search->context = NULL;
    close_descriptor(&job.folder);
    solving_clear_progress(solving);
    return scheduling->is_found;
}

json_t *schedule_json(const struct scheduling *scheduling)
{
    bool is_found = scheduling->is_found;
    return json_pack(
        "{sb so sI so so so sI so}", "found", is_found, "problem",
        json_text(is_found ? NULL : scheduling->error.message), "runs", scheduling->runs, "preemptions",
        is_found ? json_integer(scheduling->preemptions) : json_null(), "turns",
        is_found ? json_integer((json_int_t)scheduling->turns) : json_null(), "ending",
        json_text(is_found ? scheduling->ending.text : NULL), "racing_accesses",
        scheduling->findings.racing_accesses, "other_failure",
        json_text(scheduling->findings.other_failure.kind ? scheduling->other_failure.text : NULL));
}

static void print_word(const char *word, const char *suffix)
{
    bool is_plain =
        word[0] &&
        !word[strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-=+,:")];
    AUTO_FREE char *copy = strdup(word);
    fputs(is_plain ? " " : " '", stdout);
    for (char *rest = copy, *part; (part = strsep(&rest, "'"));) {
        text_print(stdout, part);
        fputs(rest ? "'\\''" : "", stdout);
    }
    printf("%s%s", suffix, is_plain ? "" : "'");
}

static void print_schedule(const struct scheduling *scheduling, const char *folder, char **command)
{
    print_line("Schedule:", "%s/schedule, found in %lu run%s: %zu turns of %u threads, with %u preemption%s",
               folder, scheduling->runs, scheduling->runs == 1 ? "" : "s", scheduling->turns,
               scheduling->threads, scheduling->preemptions, scheduling->preemptions == 1 ? "" : "s");
    print_line("Native:", "confirmed: played back, it %s with the same stacks, and left %s/dump",
               scheduling->ending.text, folder);
    printf("%-10sreverse record --schedule", "Play:");
    print_word(folder, "/schedule");
    fputs(" --", stdout);
    if (!command)
        print_word(folder, "/run");
    for (; command && *command; command++)
        print_word(*command, "");
    putchar('\n');
}

int report_schedule(const struct scheduling *scheduling, const struct solving *solving, char **command)
{
    if (scheduling->is_found && !solving->json)
        print_schedule(scheduling, solving->output, command);
    if (scheduling->findings.other_failure.kind)
        notice("under another schedule the program %s, which is not this failure",
               scheduling->other_failure.text);
    if (scheduling->is_found)
        return 0;
    if (scheduling->findings.unconfirmed)
        notice("%lu schedules seemed to lead to the failure, but did not when played back; the program may "
               "depend "
               "on the time or on chance",
               scheduling->findings.unconfirmed);
    return failure("%s", scheduling->error.message);
}
