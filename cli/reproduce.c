#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/resources.h"
#include "cli/scheduling.h"
#include "recorder/occurrences.h"
#include "recorder/shrink.h"

static const char help[] =
    "Usage: reverse reproduce DUMP... -o DIR [OPTIONS]\n"
    "       reverse reproduce -o DIR [OPTIONS] -- PROGRAM [ARGS...]\n"
    "       reverse reproduce CORE -o DIR [OPTIONS] -- PROGRAM [ARGS...]\n"
    "Find inputs that make the program fail again, and write them with the script DIR/run.\n"
    "A DUMP may also be a scrubbed report or a plain core. The last is tried first.\n"
    "With a PROGRAM, record its failure again and again, with the values that each stall asks for.\n"
    "With a CORE and a PROGRAM, run that to find an order of threads that fails as the core did.\n\n"
    "  -o, --output DIR    the folder to write\n"
    "  --verify            run the script, and say whether it fails in the same place\n"
    "  --shrink            first cut the inputs and the environment down while it does, for up to 30 s\n"
    "  --unconfined        let that run change files outside DIR, and use the network\n"
    "  --last N            solve only positions -N to 0\n"
    "  --occurrences N     record the PROGRAM at most this often (default: 10)\n"
    "  --search HOW        for a core: guided (default), depth-first or random\n"
    "  --input-size SIZE   for a core: the bytes of each file and of standard input (default: "
    "64)\n" SCHEDULING_HELP SOLVING_HELP;

enum {
    OPTION_VERIFY = FIRST_SOLVING_OPTION,
    OPTION_SHRINK,
    OPTION_UNCONFINED,
    OPTION_OCCURRENCES,
    OPTION_SEARCH,
    OPTION_INPUT_SIZE,
};

struct request {
    struct solving solving;
    struct scheduling scheduling;
    bool verifies, shrinks, is_unconfined;
    bool asks_for_search;
    unsigned most_occurrences, occurrences, trials, runs;
    unsigned slow_trials;
    double quickest_trial;
    bool has_confirmed_trial;
    rv_reproduction result;
    rv_error error;
};

/* Most guesses at a core's input are wrong, and some make the program hang. Each slow run leaves the later
 * ones less time. */
static bool run_trial(void *context, const rv_reproduction *expected, char *missing)
{
    enum {
        TRIAL_SECONDS = 3,
        SLOW = 10, /* times the quickest run */
    };
    struct request *request = context;
    struct native_run run = {0};
    double start = read_seconds(), slow = SLOW * request->quickest_trial;
    double limit = MIN(TRIAL_SECONDS,
                       MAX(slow, (double)TRIAL_SECONDS / (1 + request->slow_trials * request->slow_trials)));
    verify(request->solving.output, expected, true, limit, &run, &(struct error){0});
    double seconds = read_seconds() - start;
    request->slow_trials += request->trials && seconds >= slow && expected->reach == RV_BY_SEARCH;
    request->quickest_trial = request->trials++ ? MIN(request->quickest_trial, seconds) : seconds;
    memcpy(missing, run.missing, sizeof run.missing);
    return request->has_confirmed_trial = run.is_same;
}

static bool solve(struct request *request, char **paths, size_t count)
{
    if (request->verifies && !request->asks_for_search) {
        request->solving.options.trial = run_trial;
        request->solving.options.trial_context = request;
    }
    bool is_solved = rv_reproduce((const char *const *)paths, count, request->solving.output,
                                  &request->solving.options, &request->result, &request->error);
    solving_clear_progress(&request->solving);
    if (is_solved && request->scheduling.is_wanted)
        find_schedule(&request->scheduling, &request->solving, paths[count - 1], NULL);
    return is_solved;
}

static void show_stall(void *solving, const char *why)
{
    solving_clear_progress(solving);
    notice("%s", why);
}

static bool record_and_solve(struct request *request, char **command)
{
    char self[PATH_MAX] = "";
    own_path(self);
    struct occurrences occurrences = {
        self, command, request->solving.output, request->most_occurrences, show_stall, &request->solving};
    bool is_solved =
        record_until_solved(&occurrences, &request->solving.options, &request->result, &request->error);
    solving_clear_progress(&request->solving);
    request->occurrences = occurrences.count;
    return is_solved;
}

static void print_json(const struct request *request, bool is_solved, const struct native_run *run)
{
    static const char *const reaches[] = {"start", "window", "search"};
    const rv_reproduction *result = &request->result;
    json_t *places = json_array();
    for (size_t i = 0; i < result->place_count; i++)
        json_array_append_new(places, json_text(result->places[i]));
    json_print_line(json_pack(
        "{sb so ss si so sI sI sI sI sI sI sI si si si so so so}", "solved", is_solved, "problem",
        json_text(is_solved ? NULL : request->error.message), "from", reaches[result->reach], "signal",
        result->signal, "places", places, "input_bytes", result->input_bytes, "instructions",
        result->instructions, "queries", result->queries, "retreats", result->retreats, "unmet_constraints",
        result->unmet_constraints, "new_values", result->new_values, "value_bytes", result->value_bytes,
        "occurrences", request->occurrences, "trials", request->trials, "runs", request->runs, "verified",
        run ? json_boolean(run->is_same) : json_null(), "native", json_text(run ? run->ending : NULL),
        "schedule",
        is_solved && request->scheduling.is_wanted ? schedule_json(&request->scheduling) : json_null()));
}

static void print_solution(const struct request *request, const struct native_run *run)
{
    static const char *const reaches[] = {
        "the whole recorded path", "the window, which does not reach the start", "a path found by search"};
    const rv_reproduction *result = &request->result;
    const char *folder = request->solving.output;
    print_line("Failure:", "%s %s %s",
               result->signal       ? signal_name(result->signal).text
               : result->has_exited ? "an exit"
                                    : "a hang",
               result->is_wild ? "after a wild jump from" : "at", result->places[0]);
    if (request->has_confirmed_trial && result->reach == RV_FROM_THE_START)
        print_line("Found:", "from a rough solution of the first %lu instructions, with %u native run%s",
                   result->instructions, request->trials, request->trials == 1 ? "" : "s");
    else if (request->has_confirmed_trial)
        print_line("Found:", "from the core's memory or made-up data, with %u native run%s", request->trials,
                   request->trials == 1 ? "" : "s");
    else
        print_line("Solved:", "%s, %lu instructions, with %lu quer%s", reaches[result->reach],
                   result->instructions, result->queries, result->queries == 1 ? "y" : "ies");
    print_line("Inputs:", "%lu bytes in standard input, %u file%s and %u socket%s", result->input_bytes,
               result->file_count, result->file_count == 1 ? "" : "s", result->socket_count,
               result->socket_count == 1 ? "" : "s");
    print_line("Script:", "%s/run", folder);
    if (result->reach == RV_WITHIN_A_WINDOW)
        print_line("Note:", "the failure may also need what came before the window; 'past solve' in 'reverse "
                            "gdb' shows a state that fits");
    if (result->fixed_path[0])
        print_line("Note:", "the program reads %s, so copy that from %s/files", result->fixed_path, folder);
    if (result->unmet_constraints)
        print_line("Note:", "%lu steps of the path disagreed with the model, and were taken on trust",
                   result->unmet_constraints);
    if (result->unmodelled[0] && !(run && run->is_same))
        print_line("Note:", "the result of the instruction at %s was guessed", result->unmodelled);
    if (run)
        print_line("Native:", "%s: it %s", run->is_same ? "confirmed" : "not confirmed", run->ending);
    else if (!request->scheduling.is_wanted)
        print_line("Native:", "not tried; pass --verify, or run the script");
    if (run && run->is_same && request->runs > 1)
        print_line("Note:", "it took %u runs, so the failure also depends on chance", request->runs);
    if (run && !run->is_same && !request->is_unconfined)
        print_line(
            "Note:",
            "the run could not read or change your files, or use the network; --unconfined allows that");
    if (!request->scheduling.is_wanted && (run ? !run->is_same : !result->signal))
        print_line("Note:", "if the failure depends on the order of threads, pass --schedule");
}

/* Any exit is like any other, and so is any hang, so only a signal shows that the failure is the same. */
static bool shrink_inputs(struct request *request, struct error *error)
{
    enum {
        SHRINKING_SECONDS = 30
    };
    struct shrinking shrinking = {request->solving.output, &request->result, !request->is_unconfined,
                                  SHRINKING_SECONDS};
    if (!request->result.signal) {
        notice("only a failure that ends in a signal is shrunk");
        return true;
    }
    if (!shrink(&shrinking, error))
        return false;
    request->result.input_bytes -= shrinking.old_bytes - shrinking.bytes;
    notice("shrunk from %lu bytes to %lu, in %lu runs", shrinking.old_bytes, shrinking.bytes, shrinking.runs);
    return true;
}

/* Addresses and process ids differ from run to run, and so may the failure. */
static bool confirm(struct request *request, struct native_run *run, struct error *error)
{
    enum {
        MOST_RUNS = 40,
        PATIENCE_SECONDS = 20,
    };
    double deadline = read_seconds() + PATIENCE_SECONDS;
    do {
        request->runs++;
        if (!verify(request->solving.output, &request->result, !request->is_unconfined, 0, run, error))
            return false;
    } while (!run->is_same && request->result.signal && request->runs < MOST_RUNS &&
             read_seconds() < deadline);
    return true;
}

static int conclude(struct request *request, bool is_solved)
{
    const rv_reproduction *result = &request->result;
    const char *folder = request->solving.output;
    struct native_run run = {0};
    bool has_run = is_solved && request->verifies && !request->scheduling.is_wanted;
    struct error error;
    if (has_run && ((request->shrinks && !shrink_inputs(request, &error)) || !confirm(request, &run, &error)))
        return failure("%s", error.message);
    if (request->solving.json)
        print_json(request, is_solved, has_run ? &run : NULL);
    else if (is_solved)
        print_solution(request, has_run ? &run : NULL);
    if (is_solved && request->scheduling.is_wanted)
        return report_schedule(&request->scheduling, &request->solving, NULL);
    if (is_solved)
        return has_run && !run.is_same ? STATUS_FAILURE : 0;
    failure("%s", request->error.message);
    if (result->new_values)
        notice("raise --effort, or scrub or record again with --values %s/values (%lu more to log, "
               "about %lu bytes a run)",
               folder, result->new_values, result->value_bytes);
    return STATUS_FAILURE;
}

static int schedule_program(struct request *request, const char *core, char **command)
{
    find_schedule(&request->scheduling, &request->solving, core, command);
    if (request->solving.json)
        json_print_line(json_pack("{so}", "schedule", schedule_json(&request->scheduling)));
    return report_schedule(&request->scheduling, &request->solving, command);
}

static void take_option(struct request *request, int option)
{
    static const char *const strategies[] = {"guided", "depth-first", "random", NULL};
    rv_solver_options *options = &request->solving.options;
    request->asks_for_search |= option == OPTION_SEARCH || option == OPTION_INPUT_SIZE;
    if (option == OPTION_VERIFY)
        request->verifies = true;
    else if (option == OPTION_SHRINK)
        request->verifies = request->shrinks = true;
    else if (option == OPTION_UNCONFINED)
        request->is_unconfined = true;
    else if (option == OPTION_LAST)
        options->last = parse_count("reproduce", "--last", optarg, 1, INT64_MAX);
    else if (option == OPTION_OCCURRENCES)
        request->most_occurrences = parse_count("reproduce", "--occurrences", optarg, 1, 1000);
    else if (option == OPTION_SEARCH)
        options->strategy = parse_choice("reproduce", "--search", optarg, strategies);
    else if (option == OPTION_INPUT_SIZE)
        options->input_size = parse_size("reproduce", "--input-size", optarg, 1, 1 << 20);
    else if (!scheduling_take_option(&request->scheduling, option))
        solving_take_option(&request->solving, "reproduce", option);
}

int command_reproduce(int argc, char **argv)
{
    static const struct option known[] = {{"verify", no_argument, NULL, OPTION_VERIFY},
                                          {"shrink", no_argument, NULL, OPTION_SHRINK},
                                          {"unconfined", no_argument, NULL, OPTION_UNCONFINED},
                                          {"last", required_argument, NULL, OPTION_LAST},
                                          {"occurrences", required_argument, NULL, OPTION_OCCURRENCES},
                                          {"search", required_argument, NULL, OPTION_SEARCH},
                                          {"input-size", required_argument, NULL, OPTION_INPUT_SIZE},
                                          SCHEDULING_OPTIONS,
                                          SOLVING_OPTIONS,
                                          {0}};
    struct request request = {
        solving_defaults(), {.request.search.most_preemptions = DEFAULT_PREEMPTIONS}, .most_occurrences = 10};
    int own_count = 1;
    while (own_count < argc && strcmp(argv[own_count], "--") != 0)
        own_count++;
    for (int option; (option = next_option(own_count, argv, "o:", known, help)) != -1;)
        take_option(&request, option);
    bool has_dumps = optind < own_count, has_program = own_count + 1 < argc;
    if (!has_dumps && (!has_program || request.scheduling.is_wanted))
        return usage_error("reproduce", "DUMP is missing");
    if (has_program && optind + 1 < own_count)
        return usage_error("reproduce", "give only one core with a program");
    if (!request.solving.output)
        return usage_error("reproduce", "-o is missing");
    if (has_dumps && has_program)
        return schedule_program(&request, argv[optind], argv + own_count + 1);
    request.solving.options.leaves_order = request.scheduling.is_wanted;
    char library[PATH_MAX];
    if (find_resource("sockets.so", "solver/sockets.so", library))
        request.solving.options.socket_library = library;
    return conclude(&request, has_dumps ? solve(&request, argv + optind, own_count - optind)
                                        : record_and_solve(&request, argv + own_count + 1));
}
