/* Classifying a race that a dump shows. */
#pragma once

#include "libreverse/reverse.h"
#include "schedule/classify.h"

/* Fills in the question's accesses, and then runs the program if the question has a command. A schedule that
 * shows harm is written at `witness_path`, which may be NULL. */
bool judge_race(rv_history *history, const rv_race *race, struct race_question *question,
                const char *witness_path, struct race_verdict *verdict, struct error *error);
