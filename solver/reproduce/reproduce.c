#include "solver/reproduce/reproduce.h"

#include <elf.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>

#include "history/replayed/replayed.h"
#include "solver/reproduce/haste.h"
#include "solver/reproduce/scrub.h"
#include "solver/reproduce/search.h"
#include "solver/reproduce/stall.h"
#include "solver/reproduce/trials.h"
#include "solver/reproduce/window.h"

enum {
    TRIAL_SECONDS = 30, /* for each series of native runs */
};

/* One dump or report in hand. */
struct job {
    const struct solver_options *options;
    struct budget budget;
    const char *folder;
    bool is_written; /* the folder has the inputs */
    struct file file;
    struct report report; /* for a dump, only its launch */
    struct history *history;
    struct recording recording;
    struct report_follower reader;
    struct search_result search;
    struct window *window;
    struct world world;
    const struct path_follower *follower;
    struct failure failure;
    struct state *state;
};

static void close_job(struct job *job)
{
    state_free(job->state);
    window_free(job->window);
    world_close(&job->world);
    recording_close(&job->recording);
    history_close(job->history);
    report_free(&job->report);
    file_close(&job->file);
}

/* All jobs of a command share its time. */
static bool open_world(struct job *job, struct error *error)
{
    bool is_open = world_open(&job->world, &job->report.launch, job->options->sysroot, &job->budget, error);
    job->world.reasoner.budget.started = job->budget.started;
    return is_open;
}

static struct history *open_dump(const struct job *job, const char *path, bool replays, struct error *error)
{
    const struct budget *budget = &job->budget;
    struct history_options options = {job->options->sysroot, job->options->last, .progress = budget->progress,
                                      .progress_context = budget->progress_context, .replays = replays};
    return history_open(path, &options, error);
}

static bool open_modules(struct job *job, struct error *error)
{
    if (!open_world(job, error))
        return false;
    array_for_each (module, &job->report.launch.modules)
        if (module->path[0] == '/' && !world_module(&job->world, module, error))
            return false;
    return true;
}

static bool walk_whole_dump(struct job *job, struct error *error)
{
    if (!launch_from_dump(&job->report.launch, job->history->dump, true, error) ||
        !open_modules(job, error) || !recording_open(&job->recording, job->history, 0, error))
        return false;
    job->follower = &job->recording.follower;
    return (job->state = recording_lead(&job->recording, &job->world, true, error));
}

static struct trial_setting setting_for(const struct job *job, struct reproduction *result)
{
    double left = job->budget.seconds - budget_elapsed(&job->budget);
    return (struct trial_setting){job->folder, job->options, result, MIN(left / 2, TRIAL_SECONDS)};
}

static bool walk_report(struct job *job, struct reproduction *result, struct error *error)
{
    if (!report_read(&job->report, &job->file, error) || !open_modules(job, error))
        return false;
    job->reader = report_follower_of(&job->report);
    job->follower = &job->reader.follower;
    if (job->options->trial.run && !job->options->leaves_order && report_allows_haste(&job->report)) {
        if ((job->is_written =
                 follow_in_haste(&job->reader, &job->world, setting_for(job, result), &job->state)))
            return true;
        *result = (struct reproduction){0};
    }
    return job->state || (job->state = report_follow(&job->reader, &job->world, error));
}

static bool walk_window(struct job *job, struct reproduction *result, struct error *error)
{
    struct solver_options options = *job->options;
    options.budget.seconds -= budget_elapsed(&job->budget);
    result->reach = WITHIN_A_WINDOW;
    if (!(job->window = window_solve(
              job->history, window_start(job->history, job->history->timeline.first_step), &options, error)))
        return false;
    job->follower = &job->window->recording.follower;
    job->state = TAKE(job->window->state);
    return true;
}

/* It gets half of the time that is left. */
static bool search_with_hint(struct job *job, struct error *error)
{
    struct solver_options options = *job->options;
    struct budget *budget = &job->world.reasoner.budget;
    if (!options.takes_hints || !open_world(job, error) ||
        !(options.input_size = hint_at_input(&job->world, job->history->dump)))
        return false;
    budget->seconds = (budget->seconds + budget_elapsed(budget)) / 2;
    return search_for_failure(&job->world, job->history, &options, &job->search, error);
}

static bool search_core(struct job *job, struct reproduction *result, struct error *error)
{
    result->reach = BY_SEARCH;
    if (!launch_from_dump(&job->report.launch, job->history->dump, true, error))
        return false;
    launch_hide_vdso(&job->report.launch);
    bool is_found = search_with_hint(job, error);
    if (!is_found && !job->world.reasoner.budget.is_interrupted) {
        world_close(&job->world);
        is_found = open_world(job, error) &&
                   search_for_failure(&job->world, job->history, job->options, &job->search, error);
    }
    job->state = job->search.state;
    job->failure = job->search.failure;
    result->retreats = job->search.paths;
    return is_found;
}

/* A window says nothing of the inputs that a schedule needs. */
static bool needs_search(const struct job *job)
{
    return !job->history->timeline.step_count ||
           (job->options->leaves_order && !recording_is_whole(job->history));
}

/* A report has no history. */
static bool walk(struct job *job, const char *path, struct reproduction *result, struct error *error)
{
    bool is_walked = !job->history                      ? walk_report(job, result, error)
                     : needs_search(job)                ? search_core(job, result, error)
                     : recording_is_whole(job->history) ? walk_whole_dump(job, error)
                                                        : walk_window(job, result, error);
    if (!is_walked)
        error_prefix(error, "%s", path);
    if (job->follower) {
        job->failure = job->follower->failure;
        result->retreats = job->follower->retreats;
    }
    return is_walked;
}

/* A walk goes on past a query that it can do without, but that may have taken its time. */
static bool met_stall(const struct state *state)
{
    return state->stop == STOP_STALL || (!state->stop && state->spares_solver);
}

static bool has_run_out(const struct state *state)
{
    const struct budget *budget = &state->world->reasoner.budget;
    return budget->spent && !budget->is_interrupted && !terms_of(state)->failed;
}

static void explain_stall(struct job *job, struct reproduction *result, struct error *error)
{
    char obstacle[512], path[PATH_MAX];
    struct error cause = *error;
    chosen_list *chosen = &job->report.chosen;
    chosen->count = job->report.logged_count;
    if (job->history && !list_logged_values(job->history, chosen))
        return;
    size_t old_count = chosen->count;
    bool has_stalled = met_stall(job->state);
    result->value_bytes = has_stalled || has_run_out(job->state)
                              ? analyse_stall(job->state, chosen, obstacle, sizeof obstacle)
                              : 0;
    if (job->follower->retreats)
        result->value_bytes += analyse_retreats(
            job->state, chosen, obstacle, has_stalled || chosen->count > old_count ? 0 : sizeof obstacle);
    snprintf(path, sizeof path, "%s/values", job->folder);
    if (chosen->count > old_count && !write_chosen(job->state->world->launch, chosen, path, error))
        return;
    result->new_values = chosen->count - old_count;
    if (has_stalled || result->new_values)
        error_set(error, "%s; in its way were %s", cause.message, obstacle);
}

static void describe_failure(const struct job *job, struct reproduction *result)
{
    const struct launch *launch = job->state->world->launch;
    const struct symbolic_thread *thread = running_thread(job->state);
    result->signal = job->failure.signal;
    result->has_exited = job->failure.has_exited;
    result->is_wild = job->failure.is_wild;
    result->places[0] = launch_name_place(launch, job->failure.pc);
    result->place_count = 1;
    /* A wild jump may be a return, through a stack that is overwritten. */
    for (size_t i = job->failure.is_wild ? 0 : thread->calls.count; i-- && result->place_count < MOST_PLACES;)
        result->places[result->place_count++] =
            launch_name_place(launch, thread->calls.items[i].return_address);
    result->ignored_conflicts = job->state->ignored_conflicts;
    if (job->state->unmodelled_code)
        result->unmodelled = launch_name_place(
            launch, job->state->world->code.items[job->state->unmodelled_code - 1]->lifted->address);
}

static bool write_solution(struct job *job, struct reproduction *result, struct error *error)
{
    CLEANUP(inputs_free) struct inputs inputs = {0};
    inputs.exit_status = job->failure.exit_status;
    return inputs_of_state(&inputs, job->state, error) &&
           write_inputs(&inputs, job->folder, job->options->socket_library, &result->written, error);
}

static void describe_dumped_failure(struct history *history, const struct launch *launch,
                                    struct reproduction *result)
{
    struct failure failure = failure_of_history(history);
    struct stack_frame frames[MOST_PLACES] = {0};
    size_t count =
        failure.is_wild ? 0 : history_stack(history, 0, history->timeline.step_count, frames, MOST_PLACES);
    *result = (struct reproduction){history->timeline.step_count ? FROM_THE_START : BY_SEARCH,
                                    failure.signal,
                                    failure.has_exited,
                                    failure.is_wild,
                                    .place_count = MAX(count, 1),
                                    .steps = history->timeline.step_count};
    for (size_t i = 0; i < result->place_count; i++)
        result->places[i] = launch_name_place(launch, i ? frames[i].pc : failure.pc);
}

static bool list_binaries(struct inputs *inputs, struct dump *dump, const struct launch *launch)
{
    const struct launch_module *program = launch->modules.items;
    bool is_listed = strings_add(&inputs->binaries, program->file ?: program->path);
    const struct dump_module *module;
    for (size_t i = 0; (module = dump_module_numbered(dump, i)); i++)
        is_listed = is_listed && (module->is_program || strings_add(&inputs->binaries, module->path));
    return is_listed;
}

static bool prepare_inputs(struct job *job, const struct launch *launch, struct inputs *inputs,
                           struct reproduction *result)
{
    describe_dumped_failure(job->history, launch, result);
    inputs->has_fixed_addresses = launch_has_fixed_addresses(launch);
    inputs->exit_status = failure_of_dump(job->history->dump).exit_status;
    return list_binaries(inputs, job->history->dump, launch);
}

/* A replay from the start has the very inputs. */
static bool write_replayed(struct job *job, struct reproduction *result, struct error *error)
{
    CLEANUP(inputs_free) struct inputs inputs = {0};
    CLEANUP(launch_free) struct launch launch = {0};
    struct history *history = job->history;
    if (!history || !history_is_replayed(history) || !recording_is_whole(history) ||
        !launch_from_dump(&launch, history->dump, false, &(struct error){0}))
        return true;
    job->is_written = true;
    return ((prepare_inputs(job, &launch, &inputs, result) &&
             clock_of_replay(&inputs, history, launch_auxiliary(&launch, AT_SYSINFO_EHDR))) ||
            FAIL_NO_MEMORY(error)) &&
           inputs_of_replay(&inputs, history, error) &&
           write_inputs(&inputs, job->folder, job->options->socket_library, &result->written, error);
}

/* A core may have enough of them. */
static bool try_core(struct job *job, bool varies, struct trial_setting setting)
{
    CLEANUP(inputs_free) struct inputs inputs = {0};
    CLEANUP(launch_free) struct launch launch = {0};
    return launch_from_dump(&launch, job->history->dump, true, &(struct error){0}) &&
           prepare_inputs(job, &launch, &inputs, setting.result) &&
           try_remnants(job->history->dump, &launch, &inputs, varies, setting);
}

static bool may_try_core(const struct job *job)
{
    return job->history && job->options->trial.run && !job->options->leaves_order && !job->options->last &&
           !job->history->timeline.step_count && dump_summary(job->history->dump)->signal;
}

static bool open_job(struct job *job, const char *path, struct error *error)
{
    if (!file_open(path, &job->file, error))
        return false;
    if (is_report(&job->file))
        return true;
    file_close(&job->file);
    return (job->history = open_dump(job, path, !job->options->last, error));
}

/* A replay that starts at a snapshot has no window to solve: that is the ring's. */
static bool leave_replay(struct job *job, const char *path, struct error *error)
{
    if (!job->history || !history_is_replayed(job->history))
        return true;
    history_close(job->history);
    return (job->history = open_dump(job, path, false, error));
}

/* The search comes between the trials that are likely to succeed and those that rest on luck. */
static bool walk_or_try(struct job *job, const char *path, struct reproduction *result, struct error *error)
{
    if (!may_try_core(job))
        return leave_replay(job, path, error) && walk(job, path, result, error);
    if ((job->is_written = try_core(job, false, setting_for(job, result))))
        return true;
    struct reproduction tried;
    struct trial_setting later = setting_for(job, &tried);
    job->budget.seconds -= later.seconds;
    *result = (struct reproduction){0};
    if (walk(job, path, result, error))
        return true;
    if (job->world.reasoner.budget.is_interrupted)
        return false;
    /* Each run begins with a fork, which a large process is slow at. */
    world_close(&job->world);
    malloc_trim(0);
    if ((job->is_written = try_core(job, true, later)))
        *result = tried;
    return job->is_written;
}

static bool reproduce_one(struct job *job, const char *path, bool explains, struct reproduction *result,
                          struct error *error)
{
    if (!open_job(job, path, error) || !write_replayed(job, result, error) ||
        (!job->is_written && !walk_or_try(job, path, result, error)))
        return false;
    if (job->is_written)
        return true;
    result->steps = job->state->steps;
    result->queries = job->state->world->reasoner.query_count;
    if (job->follower && !has_reached_failure(job->state, job->follower, error)) {
        if (explains && (met_stall(job->state) || has_run_out(job->state) ||
                         (job->follower->retreats && !job->report.is_partial)))
            explain_stall(job, result, error);
        error_prefix(error, "%s", path);
        return false;
    }
    constraints_grant_wishes(&job->state->constraints);
    if (result->reach != WITHIN_A_WINDOW)
        constraints_tidy(&job->state->constraints);
    describe_failure(job, result);
    return write_solution(job, result, error);
}

bool reproduce(const char *const *paths, size_t count, const char *folder,
               const struct solver_options *options, struct reproduction *result, struct error *error)
{
    struct budget budget = options->budget;
    budget_start(&budget);
    if (!prepare_folder(folder, error))
        return false;
    for (size_t i = count; i--;) {
        CLEANUP(close_job) struct job job = {options, budget, folder};
        struct reproduction attempt = {0};
        struct error cause;
        bool is_latest = i == count - 1, is_done = reproduce_one(&job, paths[i], is_latest, &attempt, &cause);
        if (is_latest || is_done)
            *result = attempt;
        if (is_done)
            return true;
        if (is_latest)
            *error = cause;
    }
    return false;
}

/* Those of the options, or else those that the ring has logged. */
static bool choose_values(struct job *job, const char *dump, struct error *error)
{
    struct history *history = job->history;
    if (job->options->values)
        return read_chosen(&job->report.launch, job->options->values, &job->report.chosen, error);
    if (dump_summary(history->dump)->policy != LOG_CHOSEN)
        return true;
    struct history *ring = history_is_replayed(history) ? open_dump(job, dump, false, error) : history;
    bool is_listed = ring && (list_logged_values(ring, &job->report.chosen) || FAIL_NO_MEMORY(error));
    if (ring != history)
        history_close(ring);
    return is_listed;
}

/* Only a replay has the arguments of a program that has overwritten them. */
static bool find_launch(struct launch *launch, struct history *history, struct error *error)
{
    enum {
        LARGEST_STACK = 8 << 20
    };
    bool is_replayed = history_is_replayed(history);
    if (!launch_from_dump(launch, history->dump, !is_replayed, error))
        return false;
    if (!is_replayed)
        return launch_hide_title(launch, history->dump) || FAIL_NO_MEMORY(error);
    uint64_t start = history_register(history, history->replayed->thread_of_stream[0], R_RSP, 0).value;
    size_t size = MIN(launch_auxiliary(launch, AT_EXECFN) - start, LARGEST_STACK);
    AUTO_FREE uint8_t *stack = malloc(size + 1);
    if (!stack)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < size; i++)
        stack[i] = history_memory(history, 0, start + i, 1).value;
    return launch_take_stack(launch, start, cursor_over(stack, size), error);
}

static bool make_report(struct job *job, const char *dump, struct error *error)
{
    struct launch *launch = &job->report.launch;
    if (!(job->history = open_dump(job, dump, true, error)))
        return false;
    bool is_made = (recording_is_whole(job->history) ||
                    FAIL(error, "its history does not reach the start of the process, which a report needs; "
                                "`reverse info` says why")) &&
                   find_launch(launch, job->history, error);
    /* A report has no salt, and its walk must be like the one that made it. */
    memset(launch->salt, 0, sizeof launch->salt);
    launch->tells_cache = history_is_replayed(job->history);
    is_made = is_made && open_modules(job, error) && choose_values(job, dump, error) &&
              report_from_history(&job->report, job->history, &job->world, job->options, error);
    if (!is_made)
        error_prefix(error, "%s", dump);
    return is_made;
}

bool scrub(const char *dump, const char *path, const struct solver_options *options, struct scrubbing *result,
           struct error *error)
{
    CLEANUP(close_job) struct job job = {options, options->budget};
    budget_start(&job.budget);
    if (!access(path, F_OK))
        return FAIL(error, "%s exists already; choose another name", path);
    if (!make_report(&job, dump, error))
        return false;
    const struct report *report = &job.report;
    *result = (struct scrubbing){0,
                                 report->length,
                                 report->sites.count,
                                 report->outcome_count + report->targets.count,
                                 report->call_count,
                                 report->logged_count};

    return report_write(&job.report, path, &result->size, error);
}
