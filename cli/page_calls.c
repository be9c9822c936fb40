/* The chart of each thread's last calls. */
#include <string.h>

#include "base/util.h"
#include "cli/page.h"

enum {
    SHOWN_THREADS = 16,
    ROW_HEIGHT = 17,
    MAX_ROWS = 14,
    LETTER_WIDTH = 7,
    LONGEST_CHART = 1 << 21, /* in steps, since each call in it is visited */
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

void print_calls(FILE *page, rv_history *history, const rv_explanation *explanation)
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
