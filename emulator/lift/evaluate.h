/* Unicorn runs some unmodelled instructions forward, once their inputs are known. It is silently wrong on
 * others, so it gets only those on a list that a test compares with the real CPU. */
#pragma once

#include "emulator/lift/builder.h"

struct evaluator;

/* NULL if memory ran out. Unicorn itself starts when it is first needed. */
struct evaluator *evaluator_create(void);
void evaluator_free(struct evaluator *evaluator);

/* False if the instruction is not on the list, or the library was built without Unicorn. */
bool lift_evaluated(struct evaluator *evaluator, struct decoder *decoder, struct builder *b,
                    const uint8_t *bytes);

/* The list; NULL after its end. */
const char *evaluated_name(size_t index);
