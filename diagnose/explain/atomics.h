/* On x86 an acquire load and a release store are plain instructions. Only the source tells them apart. */
#pragma once

#include "diagnose/query.h"

enum atomicity {
    ACCESS_IS_ATOMIC = 1,
    ACCESS_IS_PLAIN,
    ACCESS_MAY_BE_ATOMIC, /* its source is not to be had */
};

enum atomicity atomicity_of(struct query_context *query, step_id step, uint64_t code);
