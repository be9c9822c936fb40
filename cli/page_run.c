/* The timeline of the whole run: the steps of the story, among the program's output. */
#include <string.h>

#include "base/util.h"
#include "cli/page.h"

enum {
    LANE_HEIGHT = 22,
    MARGIN = 4,
    /* So many writes are listed before each step. */
    NEAR_WRITES = 3,
    LONGEST_TEXT = 200,
};

static double x_of(rv_history *history, rv_position position)
{
    return MARGIN +
           (CHART_WIDTH - 2 * MARGIN) * (1 - (double)position / (double)rv_get_process(history)->start);
}

static void draw_mark(FILE *page, const char *kind, double x, unsigned lane, const char *title)
{
    fprintf(page, "<line class=\"%s\" x1=\"%.1f\" x2=\"%.1f\" y1=\"%u\" y2=\"%u\">", kind, x, x,
            lane * LANE_HEIGHT + 2, (lane + 1) * LANE_HEIGHT - 2);
    print_tagged(page, "<title>", title, "</title></line>\n");
}

/* Of a long write, its end. */
static void take_text(const rv_output *output, bool redacts, char text[LONGEST_TEXT])
{
    size_t size = output->text_size;
    size -= size && output->text[size - 1] == '\n';
    const char *line = memrchr(output->text, '\n', size);
    line = line ? line + 1 : output->text;
    snprintf(text, LONGEST_TEXT, "%.*s", redacts ? 0 : (int)MIN(output->text + size - line, LONGEST_TEXT),
             line);
}

static void draw_run(FILE *page, rv_history *history, const rv_explanation *explanation, bool redacts)
{
    fprintf(page, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"The whole run\">\n", CHART_WIDTH,
            2 * LANE_HEIGHT);
    rv_output output;
    double drawn = 0;
    for (size_t i = 0; rv_get_output(history, i, &output); i++) {
        char text[LONGEST_TEXT];
        if (x_of(history, output.position) < drawn + 2)
            continue;
        take_text(&output, redacts, text);
        draw_mark(page, "output", drawn = x_of(history, output.position), 1, text);
    }
    for (size_t i = 0; i < explanation->step_count; i++)
        draw_mark(page, "step", x_of(history, explanation->steps[i].position), 0, explanation->steps[i].text);
    const rv_note *cause = explanation->culprit_count ? explanation->culprits : explanation->failure;
    draw_mark(page, "cause", x_of(history, cause->position), 0, cause->text);
    fputs("</svg>\n", page);
}

static void print_row(FILE *page, rv_history *history, rv_position position, const char *before,
                      const char *text, const char *after)
{
    double age = rv_age(history, position);
    fprintf(page, "<tr><td class=\"dim\">%ld<td class=\"dim\">%s%s<td>", position,
            age > 0 ? duration_text(age).text : "", age > 0 ? " before" : "");
    print_tagged(page, before, text, after);
}

static void list_run(FILE *page, rv_history *history, const rv_explanation *explanation, bool redacts)
{
    const rv_note *notes = explanation->step_count ? explanation->steps : explanation->failure;
    size_t next = 0;
    rv_output output;
    fputs("<table>\n", page);
    for (const rv_note *note = notes; note < notes + MAX(explanation->step_count, 1); note++) {
        size_t end = next;
        while (!redacts && rv_get_output(history, end, &output) && output.position < note->position)
            end++;
        for (next = MAX(next, end - MIN(end, NEAR_WRITES)); next < end; next++) {
            char text[LONGEST_TEXT];
            rv_get_output(history, next, &output);
            take_text(&output, redacts, text);
            print_row(page, history, output.position, "<code>", text, "</code>\n");
        }
        print_row(page, history, note->position, "<strong>", note->text, "</strong>\n");
    }
    fputs("</table>\n", page);
}

void print_run(FILE *page, rv_history *history, const rv_explanation *explanation, bool redacts)
{
    if (rv_get_replay(history)->state != RV_REPLAY_IN_USE || !rv_get_process(history)->start)
        return;
    fprintf(
        page,
        "<h2>The run</h2>\n<p class=\"dim\">Positions %ld to 0. Above are the steps to the failure, with the "
        "likeliest cause in red. Below is the program's output.</p>\n",
        rv_get_process(history)->start);
    draw_run(page, history, explanation, redacts);
    list_run(page, history, explanation, redacts);
}
