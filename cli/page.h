/* The parts of an explanation's page. */
#pragma once

#include "cli/explanation.h"

enum {
    CHART_WIDTH = 1000
};

/* Only `text` is escaped. */
void print_tagged(FILE *page, const char *before, const char *text, const char *after);

void print_run(FILE *page, rv_history *history, const rv_explanation *explanation, bool redacts);
void print_calls(FILE *page, rv_history *history, const rv_explanation *explanation);
