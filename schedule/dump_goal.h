/* Between a dump and the scheduler's places. */
#pragma once

#include "libreverse/reverse.h"
#include "schedule/goal.h"

/* False if the address is in no module. */
bool frame_at(rv_history *history, uint64_t address, struct goal_frame *frame);
/* Fails if the dump shows neither a crash nor blocked threads. */
bool read_goal(rv_history *history, struct goal *goal, struct error *error);
/* Gives "file:line in function" for places in the dump's modules. */
struct annotator source_annotator(rv_history *history);
