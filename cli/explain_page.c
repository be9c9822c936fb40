/* An explanation as one page, with no script and nothing to fetch. */
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/util.h"
#include "cli/explanation.h"

enum {
    CONTEXT_LINES = 3,
    LONGEST_LINE = 300,
    LARGEST_SOURCE = 64 << 20,
    SHOWN_FRAMES = 12,
    SHOWN_THREADS = 16,
    CHART_WIDTH = 1000,
    ROW_HEIGHT = 17,
    MAX_ROWS = 14,
    LETTER_WIDTH = 7,
};

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<style>\n"
    ":root { color-scheme: light dark; --faint: #8882; --dim: #777; --alarm: #d33; }\n"
    "body { font: 15px/1.45 system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em; }\n"
    "h1 { font-size: 1.5em; margin-bottom: 0; } h2 { font-size: 1.1em; margin: 1.6em 0 .4em; }\n"
    "h1, p, summary, li { overflow-wrap: anywhere; }\n"
    "pre, code, ol.stack { font: 13px/1.4 ui-monospace, monospace; }\n"
    "pre { background: var(--faint); padding: .6em; overflow-x: auto; margin: .5em 0; }\n"
    "mark { background: #f804; color: inherit; } summary { cursor: pointer; }\n"
    ".dim, .runtime { color: var(--dim); } details { border-top: 1px solid var(--faint); padding: .3em 0; }\n"
    "svg { width: 100%; background: var(--faint); font: 11px ui-monospace, monospace; }\n"
    "rect { fill: #69c; fill-opacity: .55; stroke: Canvas; stroke-width: .5; } rect.runtime { fill: #999; }\n"
    "text { fill: CanvasText; pointer-events: none; } line { stroke: var(--alarm); stroke-width: 2; }\n"
    "</style>\n";

static void print_escaped(FILE *page, const char *text)
{
    for (size_t length; *text; text += length ?: 1) {
        length = *text == '\t' ? 1 : text_printable_length(text);
        if (!length)
            fprintf(page, "\\x%02x", (unsigned char)*text);
        else if (strchr("<>&\"'", *text))
            fprintf(page, "&#%d;", *text);
        else
            fwrite(text, 1, length, page);
    }
}

static void print_tagged(FILE *page, const char *before, const char *text, const char *after)
{
    fputs(before, page);
    print_escaped(page, text);
    fputs(after, page);
}

/* A dump names the file, so only what looks like source code is read into a page that may be shared. */
static FILE *open_source(const char *path)
{
    static const char *const suffixes[] = {".c",   ".h",   ".cc",  ".cpp", ".cxx", ".C",  ".hh",
                                           ".hpp", ".hxx", ".inc", ".inl", ".tcc", ".y",  ".l",
                                           ".s",   ".S",   ".rs",  ".go",  ".zig", ".f90"};
    const char *suffix = strrchr(path, '.');
    bool is_source = false;
    for (size_t i = 0; suffix && i < COUNT_OF(suffixes); i++)
        is_source |= strcmp(suffix, suffixes[i]) == 0;
    struct stat status;
    return is_source && stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size < LARGEST_SOURCE
               ? fopen(path, "re")
               : NULL;
}

static void print_source(FILE *page, const rv_location *location)
{
    FILE *source = location->file ? open_source(location->file) : NULL;
    if (!source)
        return;
    AUTO_FREE char *line = NULL;
    size_t capacity;
    fputs("<pre>", page);
    for (unsigned number = 1;
         number <= location->line + CONTEXT_LINES && getline(&line, &capacity, source) > 0; number++) {
        if (number + CONTEXT_LINES < location->line)
            continue;
        line[MIN(strcspn(line, "\r\n"), LONGEST_LINE)] = '\0';
        fprintf(page, "<span class=\"dim\">%5u </span>", number);
        print_tagged(page, number == location->line ? "<mark>" : "", line,
                     number == location->line ? "</mark>\n" : "\n");
    }
    fputs("</pre>\n", page);
    fclose(source);
}

static void print_frame(FILE *page, const rv_source_frame *frame)
{
    const rv_location *location = &frame->location;
    if (location->function)
        print_tagged(page, "", location->function, " at ");
    print_escaped(page, location->file     ? basename(location->file)
                        : location->module ? basename(location->module->path)
                                           : "code outside any module");
    if (location->file)
        fprintf(page, ":%u", location->line);
    else if (location->module)
        fprintf(page, "+0x%lx", frame->pc - location->module->start);
}

static void print_note(FILE *page, const rv_note *note, bool is_open)
{
    const rv_source_frame *own = own_frame_of(note);
    print_tagged(page, is_open ? "<details open><summary>" : "<details><summary>", note->text,
                 note->trust == RV_EXACT      ? ""
                 : note->trust == RV_POSSIBLE ? " <em>(guessed)</em>"
                                              : " <em>(inferred)</em>");
    fputs(" <span class=\"dim\">&mdash; ", page);
    if (own)
        print_frame(page, own);
    fprintf(page, note->is_older ? ", thread %d, older than the recording" : ", thread %d, position %ld",
            note->tid, note->position);
    fputs("</span></summary>\n", page);
    if (own)
        print_source(page, &own->location);
    fputs("<ol class=\"stack\" start=\"0\">", page);
    for (size_t i = 0; i < MIN(note->frame_count, (size_t)(own - note->stack) + SHOWN_FRAMES); i++) {
        fputs(note->stack[i].is_own ? "<li>" : "<li class=\"runtime\">", page);
        print_frame(page, &note->stack[i]);
    }
    fputs("</ol></details>\n", page);
}

static void print_notes(FILE *page, const char *title, const rv_note *notes, size_t count, bool is_open)
{
    if (count)
        fprintf(page, "<h2>%s</h2>\n", title);
    for (size_t i = 0; i < count; i++)
        print_note(page, &notes[i], is_open);
}

enum {
    LONGEST_CHART = 1 << 21 /* in steps, since each call in it is visited */
};

struct chart {
    FILE *page;
    rv_history *history;
    rv_position start;
};

static double x_of(const struct chart *chart, rv_position position)
{
    return CHART_WIDTH * (1 - (double)MAX(position, chart->start) / chart->start);
}

static void draw_call(const struct chart *chart, const rv_call *call, unsigned row)
{
    double left = x_of(chart, call->position), width = x_of(chart, call->end) - left;
    fprintf(chart->page, "<rect%s x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\">",
            call->is_runtime ? " class=\"runtime\"" : "", left, row * ROW_HEIGHT, width, ROW_HEIGHT);
    print_tagged(chart->page, "<title>", call->function, "");
    fprintf(chart->page, ", from position %ld</title></rect>", call->position);
    char label[sizeof call->function];
    snprintf(label, sizeof label, "%.*s", (int)(width / LETTER_WIDTH), call->function);
    fprintf(chart->page, "<text x=\"%.1f\" y=\"%u\">", left + 2, (row + 1) * ROW_HEIGHT - 5);
    print_tagged(chart->page, "", strlen(label) > 2 ? label : "", "</text>\n");
}

struct rows {
    unsigned count;
    unsigned unbroken; /* by calls that last throughout */
};

/* The runtime's own calls and those narrower than a pixel are left out. */
static struct rows walk_calls(const struct chart *chart, int tid, unsigned hidden_rows, bool draws)
{
    rv_call call;
    rv_position ends[MAX_ROWS * 16], runtime_end = INT64_MIN;
    unsigned depth = 0;
    struct rows rows = {0};
    for (rv_position at = MAX(rv_get_process(chart->history)->start, chart->start - LONGEST_CHART);
         rv_find_call(chart->history, at, RV_FORWARD, tid, NULL, &call); at = call.position + 1) {
        while (depth && ends[depth - 1] < call.position)
            depth--;
        if (x_of(chart, call.end) - x_of(chart, call.position) < 1 || depth == COUNT_OF(ends) ||
            (call.is_runtime && call.position < runtime_end))
            continue;
        if (call.is_runtime || call.position < runtime_end)
            runtime_end = call.is_runtime ? call.end : INT64_MIN;
        if (draws && depth - hidden_rows < MAX_ROWS)
            draw_call(chart, &call, depth - hidden_rows);
        ends[depth++] = call.end;
        rows.count = MAX(rows.count, depth);
        rows.unbroken += call.position <= chart->start && !call.end;
    }
    return rows;
}

static void print_timeline(FILE *page, rv_history *history, const rv_explanation *explanation)
{
    enum {
        LEAST_SPAN = 2000
    };
    rv_position first = explanation->step_count ? explanation->steps->position : 0;
    struct chart chart = {
        page, history,
        MAX(MAX(first + first / 4 - LEAST_SPAN, -LONGEST_CHART), rv_get_process(history)->start)};
    if (!chart.start)
        return;
    bool shows_cause = explanation->culprit_count && explanation->culprits->position >= chart.start;
    fprintf(page, "<h2>Calls</h2>\n<p class=\"dim\">Positions %ld to 0.%s</p>\n", chart.start,
            shows_cause ? " The red line is the likeliest cause." : "");
    const rv_thread *thread;
    for (size_t i = 0, shown = 0; shown < SHOWN_THREADS && (thread = rv_get_thread(history, i)); i++) {
        struct rows rows = walk_calls(&chart, thread->tid, 0, false);
        unsigned hidden = rows.unbroken - MIN(rows.unbroken, 2),
                 height = MIN(rows.count - hidden, MAX_ROWS) * ROW_HEIGHT;
        if (!rows.count)
            continue;
        shown++;
        fprintf(page,
                "<p>Thread %d</p>\n<svg viewBox=\"0 0 %d %u\" role=\"img\" aria-label=\"The calls of thread "
                "%d\">\n",
                thread->tid, CHART_WIDTH, height, thread->tid);
        walk_calls(&chart, thread->tid, hidden, true);
        if (shows_cause && explanation->culprits->tid == thread->tid) {
            double x = x_of(&chart, explanation->culprits->position);
            fprintf(page, "<line x1=\"%.1f\" x2=\"%.1f\" y1=\"0\" y2=\"%u\"/>", x, x, height);
        }
        fputs("</svg>\n", page);
    }
}

void explanation_page(FILE *page, rv_history *history, const rv_explanation *explanation, const char *command)
{
    const char *program = basename(rv_get_process(history)->program);
    size_t first = MIN(explanation->culprit_count, 1);
    fputs(head, page);
    print_tagged(page, "<title>", program, ": ");
    print_tagged(page, "", explanation->kind, "</title>\n");
    print_tagged(page, "<h1>", program, ": ");
    print_tagged(page, "", explanation->kind, "</h1>\n");
    print_tagged(page, "<p class=\"dim\">Bucket: ", explanation->bucket, "</p>\n");
    print_notes(page, "What failed", explanation->failure, 1, true);
    print_notes(page, "Likeliest cause", explanation->culprits, first, true);
    print_notes(page, "From there to the failure", explanation->steps, explanation->step_count, false);
    print_notes(page, "Other suspects", explanation->culprits + first, explanation->culprit_count - first,
                false);
    print_notes(page, "Also", explanation->remarks, explanation->remark_count, false);
    print_timeline(page, history, explanation);
    print_tagged(page, "<h2>To look</h2>\n<pre>", command, "</pre>\n</html>\n");
}
