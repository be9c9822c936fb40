/* Explanations as JSON and as a page. */
#pragma once

#include "cli/reading.h"

static inline void free_explanation(rv_explanation **explanation)
{
    rv_free_explanation(*explanation);
}

json_t *explanation_json(rv_history *history, const rv_explanation *explanation, const char *dump);
void explanation_page(FILE *page, rv_history *history, const rv_explanation *explanation, const char *command,
                      bool redacts);

/* The frame of a note that is the program's own, or else its first; NULL if it has none. */
const rv_source_frame *own_frame_of(const rv_note *note);
