#include "cli/scheduling.h"

#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "cli/report.h"

bool scheduling_take_option(struct scheduling *scheduling, int option)
{
    if (option == OPTION_SCHEDULE)
        scheduling->is_wanted = true;
    else if (option == OPTION_PREEMPTIONS)
        scheduling->request.search.most_preemptions =
            parse_count("reproduce", "--preemptions", optarg, 0, MOST_PREEMPTIONS);
    else if (option == OPTION_RUNS)
        scheduling->request.search.most_trials = parse_count("reproduce", "--runs", optarg, 1, UINT32_MAX);
    else if (option == OPTION_SEED)
        scheduling->request.search.seed = parse_count("reproduce", "--seed", optarg, 0, 4000);
    else
        return false;
    return true;
}

static void show_progress(void *context UNUSED, uint64_t trials)
{
    fprintf(stderr, "\rSearching: %lu schedules\033[K", trials);
}

bool find_schedule(struct scheduling *scheduling, const struct solving *solving, const char *core,
                   char **command)
{
    struct schedule_request *request = &scheduling->request;
    request->core = core;
    request->command = command;
    request->folder = solving->output;
    request->sysroot = solving->options.sysroot;
    request->search.order = (enum schedule_order)solving->options.strategy;
    request->search.seconds = solving->options.seconds;
    request->search.progress = solving->options.progress ? show_progress : NULL;
    scheduling->is_found = reproduce_schedule(request, &scheduling->outcome, &scheduling->error);
    solving_clear_progress(solving);
    return scheduling->is_found;
}

json_t *schedule_json(const struct scheduling *scheduling)
{
    bool is_found = scheduling->is_found;
    return json_pack("{sb so sI so so so sI so}", "found", is_found, "problem",
                     json_text(is_found ? NULL : scheduling->error.message), "runs", scheduling->outcome.runs,
                     "preemptions", is_found ? json_integer(scheduling->outcome.preemptions) : json_null(),
                     "turns", is_found ? json_integer((json_int_t)scheduling->outcome.turns) : json_null(),
                     "ending", json_text(is_found ? scheduling->outcome.ending.text : NULL),
                     "racing_accesses", scheduling->outcome.findings.racing_accesses, "other_failure",
                     json_text(scheduling->outcome.findings.other_failure.kind
                                   ? scheduling->outcome.other_failure.text
                                   : NULL));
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
               folder, scheduling->outcome.runs, scheduling->outcome.runs == 1 ? "" : "s",
               scheduling->outcome.turns, scheduling->outcome.threads, scheduling->outcome.preemptions,
               scheduling->outcome.preemptions == 1 ? "" : "s");
    print_line("Native:", "confirmed: played back, it %s with the same stacks, and left %s/dump",
               scheduling->outcome.ending.text, folder);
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
    if (scheduling->outcome.findings.other_failure.kind)
        notice("under another schedule the program %s, which is not this failure",
               scheduling->outcome.other_failure.text);
    if (scheduling->is_found)
        return 0;
    if (scheduling->outcome.findings.unconfirmed)
        notice("%lu schedules seemed to lead to the failure, but did not when played back; the program may "
               "depend "
               "on the time or on chance",
               scheduling->outcome.findings.unconfirmed);
    return failure("%s", scheduling->error.message);
}
