/* The build without Unicorn. */
#include "emulator/lift/evaluate.h"

struct evaluator *evaluator_create(void)
{
    return malloc(1);
}

void evaluator_free(struct evaluator *evaluator)
{
    free(evaluator);
}

bool lift_evaluated(struct evaluator *evaluator UNUSED, struct decoder *decoder UNUSED,
                    struct builder *b UNUSED, const uint8_t *bytes UNUSED)
{
    return false;
}

const char *evaluated_name(size_t index UNUSED)
{
    return NULL;
}
