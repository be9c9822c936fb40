#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "cli/commands.h"
#include "cli/explanation.h"
#include "cli/report.h"

static const char help[] =
    "Usage: reverse explain DUMP [OPTIONS]\n"
    "Say what failed, its likeliest cause, and the way from there to the failure.\n\n"
    "  --json              one JSON object\n"
    "  --html FILE         write one self-contained page\n"
    "  --redact            leave out the contents of memory, for sharing\n" READING_HELP;

enum {
    OPTION_HTML = FIRST_OWN_OPTION,
    OPTION_REDACT,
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
    return json_pack("{so so ss so so so so so sI so}", "dump", json_text(dump), "program",
                     json_text(rv_get_process(history)->program), "kind", explanation->kind, "bucket",
                     json_text(explanation->bucket), "failure", note_json(explanation->failure), "culprits",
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

static int write_page(const char *path, rv_history *history, const rv_explanation *explanation,
                      const char *command)
{
    FILE *page = output_open(path);
    if (!page)
        return STATUS_FAILURE;
    explanation_page(page, history, explanation, command);
    return output_close(page, path);
}

int command_explain(int argc, char **argv)
{
    static const struct option options[] = {{"html", required_argument, NULL, OPTION_HTML},
                                            {"redact", no_argument, NULL, OPTION_REDACT},
                                            JSON_OPTION,
                                            READING_OPTIONS,
                                            {0}};
    struct reading reading = reading_defaults();
    const char *html = NULL;
    unsigned flags = 0;
    for (int option; (option = next_option(argc, argv, "", options, help)) != -1;) {
        if (option == OPTION_HTML)
            html = optarg;
        else if (option == OPTION_REDACT)
            flags |= RV_REDACT;
        else
            reading_take_option(&reading, "explain", option);
    }
    const char *dump = only_operand(argc, argv, "DUMP");
    reading.options.defer_replay = !reading.options.last;
    CLEANUP(close_history) rv_history *history = reading_open(&reading, dump);
    if (!history)
        return STATUS_FAILURE;
    rv_error error;
    CLEANUP(free_explanation) rv_explanation *explanation = reading_explain(history, flags, &error);
    AUTO_FREE char *command = explanation ? gdb_command(&reading, dump, explanation) : NULL;
    if (!command)
        return failure("%s", explanation ? "out of memory" : error.message);
    if (reading.json)
        json_print_line(explanation_json(history, explanation, dump));
    else if (!html)
        printf("%s\nTo look: %s\n", explanation->report, command);
    return html ? write_page(html, history, explanation, command) : 0;
}
