/* What a thread with missing history cannot have written: the slots of another thread's stack frames whose
 * addresses never escape, for as long as those frames live. */
#pragma once

#include "dataflow/infer.h"

struct history;
struct analysis;
struct privacy;

/* NULL if memory ran out. */
struct privacy *privacy_create(struct history *history, const struct analysis *analysis);
void privacy_free(struct privacy *privacy);

/* For struct inference_options. */
bool privacy_holds(void *privacy, const struct privacy_question *question);
