#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "cli/commands.h"
#include "cli/explaining.h"
#include "cli/explanation.h"
#include "cli/report.h"

static const char help[] =
    "Usage: reverse explain DUMP [OPTIONS]\n"
    "Say what failed, its likeliest cause, and the way from there to the failure.\n\n"
    "  --json              one JSON object\n"
    "  --html FILE         write one self-contained page\n"
    "  --redact            leave out the contents of memory, for sharing\n" BUDGET_HELP READING_HELP;

enum {
    OPTION_HTML = FIRST_OWN_OPTION,
    OPTION_REDACT,
    OPTION_BUDGET,
};

const rv_source_frame *own_frame_of(const rv_note *note)
{
    for (size_t i = 0; i < note->frame_count; i++)
        if (note->stack[i].is_own)
            return &note->stack[i];
    return note->frame_count ? note->stack : NULL;
}

static json_t *with_place(json_t *object, const rv_source_frame *frame)
{
    const rv_module *module = frame ? frame->location.module : NULL;
    json_object_set_new(object, "module", json_text(module ? module->path : NULL));
    json_object_set_new(object, "offset", module ? json_address(frame->pc - module->start) : json_null());
    return object;
}

static json_t *note_json(const rv_note *note)
{
    json_t *stack = json_array();
    for (const rv_source_frame *frame = note->stack; frame < note->stack + note->frame_count; frame++) {
        const rv_location *location = &frame->location;
        json_array_append_new(
            stack, with_place(json_pack("{so so so sb sb}", "function", json_text(location->function), "file",
                                        json_text(location->file), "line",
                                        location->file ? json_integer(location->line) : json_null(), "own",
                                        frame->is_own, "inferred", frame->trust != RV_EXACT),
                              frame));
    }
    json_t *object =
        json_pack("{sI si so sb sb}", "pos", (json_int_t)note->position, "tid", note->tid, "text",
                  json_text(note->text), "inferred", note->trust != RV_EXACT, "older", note->is_older);
    if (note->trust == RV_POSSIBLE)
        json_object_set_new(object, "guessed", json_true());
    if (note->topic)
        json_object_set_new(object, "topic", json_string(note->topic));
    json_object_set_new(with_place(object, note->frame_count ? note->stack : NULL), "stack", stack);
    return object;
}

static json_t *notes_json(const rv_note *notes, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, note_json(&notes[i]));
    return list;
}

json_t *explanation_json(rv_history *history, const rv_explanation *explanation, const char *dump)
{
    return json_pack("{so so ss ss so so so so so sI so}", "dump", json_text(dump), "program",
                     json_text(rv_get_process(history)->program), "kind", explanation->kind, "certainty",
                     explanation->certainty, "bucket", json_text(explanation->bucket), "failure",
                     note_json(explanation->failure), "culprits",
                     notes_json(explanation->culprits, explanation->culprit_count), "steps",
                     notes_json(explanation->steps, explanation->step_count), "remarks",
                     notes_json(explanation->remarks, explanation->remark_count), "examined",
                     (json_int_t)-explanation->start, "threads", json_threads(history));
}

/* To be freed. */
static char *gdb_command(const struct reading *reading, const char *dump, const rv_explanation *explanation)
{
    char *command = NULL;
    size_t size;
    FILE *stream = open_memstream(&command, &size);
    if (!stream)
        return NULL;
    fputs("reverse gdb", stream);
    if (reading->options.sysroot) {
        fputs(" --sysroot ", stream);
        text_print_word(stream, reading->options.sysroot);
    }
    if (reading->options.no_replay)
        fputs(" --no-replay", stream);
    fputc(' ', stream);
    text_print_word(stream, dump);
    const rv_note *note = explanation->culprit_count && !explanation->culprits->is_older
                              ? explanation->culprits
                              : explanation->failure;
    fprintf(stream, " -ex 'past goto %ld'", note->position);
    fclose(stream);
    return command;
}

struct request {
    struct reading reading;
    const char *dump, *html;
    bool redacts;
    char *page; /* of the latest stage */
    size_t page_size;
};

static bool render_page(struct request *request, rv_history *history, const rv_explanation *explanation,
                        const char *command)
{
    char *old = request->page;
    FILE *page = open_memstream(&request->page, &request->page_size);
    if (!page)
        return false;
    explanation_page(page, history, explanation, command, request->redacts);
    free(old);
    return fclose(page) == 0;
}

static char *render(void *context, rv_history *history, const rv_explanation *explanation)
{
    struct request *request = context;
    AUTO_FREE char *command = gdb_command(&request->reading, request->dump, explanation);
    if (!command || (request->html && !render_page(request, history, explanation, command)))
        return NULL;
    json_t *object = request->reading.json ? explanation_json(history, explanation, request->dump) : NULL;
    AUTO_FREE char *line = object ? json_dumps(object, JSON_ENSURE_ASCII) : NULL;
    json_decref(object);
    char *text;
    int length = request->reading.json ? (line ? asprintf(&text, "%s\n", line) : -1)
                 : request->html       ? asprintf(&text, "%s", "")
                                       : asprintf(&text, "%s\nTo look: %s\n", explanation->report, command);
    return length < 0 ? NULL : text;
}

static int write_page(const struct request *request)
{
    FILE *page = output_open(request->html);
    if (!page)
        return STATUS_FAILURE;
    fwrite(request->page, 1, request->page_size, page);
    return output_close(page, request->html);
}

static void print_outcome(const struct explaining *explaining)
{
    if (explaining->has_printed && (explaining->text || !explaining->is_cut_short))
        puts(explaining->text ? "\nThe whole run shows more.\n" : "\nThe whole run shows the same.");
    fputs(explaining->text ?: "", stdout);
    if (explaining->is_cut_short)
        notice("not all of the run could be checked in %.0f s; --budget SECONDS allows more",
               explaining->budget);
}

int command_explain(int argc, char **argv)
{
    static const struct option options[] = {{"html", required_argument, NULL, OPTION_HTML},
                                            {"redact", no_argument, NULL, OPTION_REDACT},
                                            {"budget", required_argument, NULL, OPTION_BUDGET},
                                            JSON_OPTION,
                                            READING_OPTIONS,
                                            {0}};
    struct request request = {reading_defaults()};
    struct explaining explaining = {0, DEFAULT_BUDGET, render, &request};
    for (int option; (option = next_option(argc, argv, "", options, help)) != -1;) {
        if (option == OPTION_HTML)
            request.html = optarg;
        else if (option == OPTION_REDACT)
            request.redacts = true;
        else if (option == OPTION_BUDGET)
            explaining.budget = (double)parse_count("explain", "--budget", optarg, 0, INT32_MAX);
        else
            reading_take_option(&request.reading, "explain", option);
    }
    request.dump = only_operand(argc, argv, "DUMP");
    request.reading.options.progress = isatty(STDERR_FILENO) ? reading_show_progress : NULL;
    explaining.flags = request.redacts ? RV_REDACT : 0;
    explaining.prints_early = !request.reading.json && !request.html;
    explaining_prepare(&explaining, &request.reading.options);
    CLEANUP(close_history) rv_history *history = reading_open(&request.reading, request.dump);
    rv_error error;
    int status = !history                                       ? STATUS_FAILURE
                 : explaining_run(&explaining, history, &error) ? 0
                                                                : failure("%s", error.message);
    if (!status)
        print_outcome(&explaining);
    status = !status && request.html ? write_page(&request) : status;
    free(explaining.text);
    free(request.page);
    return status;
}
