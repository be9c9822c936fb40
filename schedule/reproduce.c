#include "schedule/reproduce.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/util.h"
#include "schedule/dump_goal.h"
#include "schedule/inputs.h"

enum {
    DEFAULT_SECONDS = 300,
    PLAYBACK_SECONDS = 120,
};

struct job {
    rv_options options;
    rv_history *core;
    struct goal goal;
    int folder, input;
    char schedule_path[PATH_MAX], dump_path[PATH_MAX];
    bool cannot_write;
    struct error error;
};

static void job_free(struct job *job)
{
    rv_close(job->core);
    close_descriptor(&job->folder);
    close_descriptor(&job->input);
}

static bool dump_meets_goal(const struct job *job)
{
    rv_error ignored;
    struct goal found;
    rv_history *dump = rv_open(job->dump_path, &job->options, &ignored);
    bool is_met = dump && read_goal(dump, &found, &(struct error){0}) && goal_is_met(&job->goal, &found);
    rv_close(dump);
    return is_met;
}

/* The proof is the user's own: play the file, and unwind the dump that it leaves. */
static bool confirm(void *context, struct trial_runner *runner)
{
    struct job *job = context;
    struct annotator annotator = source_annotator(job->core);
    char pattern[64];
    snprintf(pattern, sizeof pattern, "/proc/self/fd/%d/dump", job->folder);
    struct trial_plan plan = {job->input, -1, PLAYBACK_SECONDS};
    job->cannot_write = !schedule_write(&runner->log, job->schedule_path, &annotator, &job->error) ||
                        !runner_play(runner, &plan, job->schedule_path, pattern, &job->error);
    if (job->cannot_write || dump_meets_goal(job))
        return true;
    unlink(job->schedule_path);
    unlink(job->dump_path);
    return false;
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

static bool run_search(struct job *job, struct schedule_search search, char **command,
                       struct schedule_outcome *outcome, struct error *error)
{
    CLEANUP(runner_close) struct trial_runner *runner = runner_open(command, error);
    if (!runner)
        return false;
    search.goal = &job->goal;
    search.input = job->input;
    search.seconds = search.seconds ?: DEFAULT_SECONDS;
    search.confirm = confirm;
    search.context = job;
    bool is_found = search_schedule(runner, &search, &outcome->findings, error);
    outcome->runs = runner->trial_count;
    outcome->preemptions = runner->result.preemptions;
    outcome->threads = runner->result.thread_count;
    outcome->turns = runner->log.turn_count;
    outcome->ending = ending_text(&runner->log, runner->log.ending);
    outcome->other_failure = ending_text(&runner->log, outcome->findings.other_failure);
    return job->cannot_write ? FAIL(error, "%s", job->error.message) : is_found;
}

bool reproduce_schedule(const struct schedule_request *request, struct schedule_outcome *outcome,
                        struct error *error)
{
    /* Only the stacks at the end matter. */
    CLEANUP(job_free)
    struct job job = {{sizeof job.options, .last = 1, .sysroot = request->sysroot, .search_seconds = 1e-3,
                       .no_replay = true},
                      .folder = -1,
                      .input = -1};
    rv_error cause;
    *outcome = (struct schedule_outcome){0};
    if (!(job.core = rv_open(request->core, &job.options, &cause)))
        return FAIL(error, "%s", cause.message);
    if (!read_goal(job.core, &job.goal, error)) {
        error_prefix(error, "%s", request->core);
        return false;
    }
    char script[PATH_MAX];
    snprintf(script, sizeof script, "%s/run", request->folder);
    if (request->command)
        job.input = keep_standard_input();
    return open_folder(&job, request->folder, error) &&
           run_search(&job, request->search, request->command ?: (char *[]){"/bin/sh", script, NULL}, outcome,
                      error);
}
