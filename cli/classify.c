#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/commands.h"
#include "cli/reading.h"
#include "cli/report.h"
#include "schedule/dump_goal.h"
#include "schedule/dump_race.h"

static const char help[] =
    "Usage: reverse classify DUMP [OPTIONS] [-- PROGRAM [ARGS...]]\n"
    "Say what each race in a dump does, by running PROGRAM with its two accesses in both orders:\n"
    "fails, output differs, only one order is possible, or harmless in so many tries.\n"
    "Without a PROGRAM, list the races and run nothing.\n\n"
    "  --race N            only this one of the list\n"
    "  --tries N           schedules for each race and input (default: 5)\n"
    "  --input FILE        give this as standard input, or in place of {} in ARGS; may be repeated\n"
    "  --timeout SECONDS   for each race (default: 120)\n"
    "  -o, --output DIR    write race-N.schedule for each race that does harm\n"
    "  --json              print one JSON object for each race\n" READING_HELP;

enum {
    OPTION_RACE = FIRST_OWN_OPTION,
    OPTION_TRIES,
    OPTION_INPUT,
    OPTION_SECONDS,

    MOST_INPUTS = 256,
};

struct request {
    struct reading reading;
    size_t only_race; /* from 1, or 0 */
    const char *folder;
    struct run_input inputs[MOST_INPUTS];
    struct race_question question;
    rv_history *history;
};

static void close_inputs(struct request *request)
{
    for (size_t i = 0; i < request->question.input_count; i++)
        run_input_close(&request->inputs[i]);
}

static bool prepare(struct request *request)
{
    struct error error;
    if (!request->question.input_count)
        request->inputs[request->question.input_count++] = (struct run_input){.descriptor = -1};
    for (size_t i = 0; i < request->question.input_count; i++)
        if (!run_input_open(&request->inputs[i], request->question.command, &error))
            return !failure("%s", error.message);
    return !request->folder || !mkdir(request->folder, 0700) || errno == EEXIST ||
           !failure("cannot make the folder %s: %m", request->folder);
}

static struct schedule_text source_of(const struct request *request, const struct code_place *place)
{
    struct annotator annotator = source_annotator(request->history);
    struct schedule_text source = annotator.describe(annotator.context, place);
    return source.text[0] ? source : place_text(place);
}

static const char *const class_names[] = {"undecided", "harmless", "only one order is possible",
                                          "output differs", "fails"};

static void print_json(const struct request *request, size_t number, const rv_race *race,
                       const struct race_verdict *verdict, const char *schedule)
{
    json_t *accesses = json_array();
    for (size_t i = 0; i < 2; i++) {
        const struct code_place *place = &request->question.accesses[i].place;
        json_array_append_new(accesses,
                              json_pack("{sI si sb so so so}", "pos", race->accesses[i].position, "tid",
                                        race->accesses[i].tid, "writes", race->accesses[i].writes, "module",
                                        json_text(place->name), "offset", json_address(place->offset),
                                        "source", json_text(source_of(request, place).text)));
    }
    bool has_run = request->question.command;
    json_print_line(
        json_pack("{sI so sb so so si so so so}", "race", number, "memory", json_text(race->memory),
                  "inferred", race->trust != RV_EXACT, "accesses", accesses, "class",
                  json_text(has_run ? class_names[verdict->kind] : NULL), "tries", verdict->tries, "evidence",
                  json_text(has_run ? verdict->evidence : NULL), "input", json_text(verdict->input),
                  "schedule", json_text(schedule[0] ? schedule : NULL)));
}

static void print_race(const struct request *request, size_t number, const rv_race *race,
                       const struct race_verdict *verdict, const char *schedule)
{
    char label[32], tries[32] = "";
    snprintf(label, sizeof label, "Race %zu:", number);
    print_line(label, "on %s%s%s", race->memory, race->trust == RV_EXACT ? "" : " (inferred)",
               race->feeds_failure ? ", which feeds the failure" : "");
    for (size_t i = 0; i < 2; i++)
        print_line(i ? "  then" : "  first", "thread %d %s at %s", race->accesses[i].tid,
                   race->accesses[i].writes ? "writes" : "reads",
                   source_of(request, &request->question.accesses[i].place).text);
    if (verdict->kind == RACE_HARMLESS)
        snprintf(tries, sizeof tries, " in %u %s", verdict->tries, verdict->tries == 1 ? "try" : "tries");
    if (request->question.command)
        print_line("  class", "%s%s: %s", class_names[verdict->kind], tries, verdict->evidence);
    if (verdict->input)
        print_line("  input", "%s", verdict->input);
    if (schedule[0])
        print_line("  play", "reverse record --schedule %s", schedule);
}

static bool handle_race(struct request *request, size_t number, const rv_race *race)
{
    struct race_verdict verdict;
    struct error error;
    char schedule[PATH_MAX] = "";
    if (request->folder)
        snprintf(schedule, sizeof schedule, "%s/race-%zu.schedule", request->folder, number);
    if (!judge_race(request->history, race, &request->question, request->folder ? schedule : NULL, &verdict,
                    &error))
        return !failure("%s", error.message);
    if (!verdict.has_witness)
        schedule[0] = '\0';
    (request->reading.json ? print_json : print_race)(request, number, race, &verdict, schedule);
    fflush(stdout);
    return true;
}

static int handle_races(struct request *request, const rv_explanation *explanation, const char *path)
{
    size_t count = 0;
    while (rv_get_race(explanation, count))
        count++;
    if (request->only_race > count)
        return failure("%s has %zu race%s, so there is no race %zu", path, count, count == 1 ? "" : "s",
                       request->only_race);
    if (!count)
        notice("no race is seen in the window of %s", path);
    for (size_t i = 1; i <= count; i++)
        if ((!request->only_race || i == request->only_race) &&
            !handle_race(request, i, rv_get_race(explanation, i - 1)))
            return STATUS_FAILURE;
    if (count && !request->question.command)
        notice("nothing was run; to classify these, add -- PROGRAM ARGS");
    return 0;
}

static void take_option(struct request *request, int option)
{
    struct race_question *question = &request->question;
    if (option == 'o')
        request->folder = optarg;
    else if (option == OPTION_RACE)
        request->only_race = parse_count("classify", "--race", optarg, 1, INT_MAX);
    else if (option == OPTION_TRIES)
        question->tries = parse_count("classify", "--tries", optarg, 1, 100000);
    else if (option == OPTION_SECONDS)
        question->seconds = (double)parse_count("classify", "--timeout", optarg, 1, 1000000);
    else if (option == OPTION_INPUT && question->input_count == MOST_INPUTS)
        exit(usage_error("classify", "give at most %d inputs", MOST_INPUTS));
    else if (option == OPTION_INPUT)
        request->inputs[question->input_count++] = (struct run_input){NULL, -1, optarg};
    else
        reading_take_option(&request->reading, "classify", option);
}

int command_classify(int argc, char **argv)
{
    static const struct option known[] = {{"output", required_argument, NULL, 'o'},
                                          {"race", required_argument, NULL, OPTION_RACE},
                                          {"tries", required_argument, NULL, OPTION_TRIES},
                                          {"input", required_argument, NULL, OPTION_INPUT},
                                          {"timeout", required_argument, NULL, OPTION_SECONDS},
                                          JSON_OPTION,
                                          READING_OPTIONS,
                                          {0}};
    CLEANUP(close_inputs)
    struct request request = {reading_defaults(), .question = {.tries = 5, .seconds = 120}};
    request.question.inputs = request.inputs;
    int own_count = 1;
    while (own_count < argc && strcmp(argv[own_count], "--") != 0)
        own_count++;
    for (int option; (option = next_option(own_count, argv, "o:", known, help)) != -1;)
        take_option(&request, option);
    const char *path = only_operand(own_count, argv, "DUMP");
    request.question.command = own_count + 1 < argc ? argv + own_count + 1 : NULL;
    if (request.question.command && !prepare(&request))
        return STATUS_FAILURE;
    CLEANUP(close_history) rv_history *history = request.history = reading_open(&request.reading, path);
    if (!history)
        return STATUS_FAILURE;
    rv_error error;
    rv_explanation *explanation = rv_explain(history, RV_ALL_RACES | RV_SKIP_HEAP_CHECK, &error);
    int status = explanation ? handle_races(&request, explanation, path) : failure("%s", error.message);
    rv_free_explanation(explanation);
    return status;
}
