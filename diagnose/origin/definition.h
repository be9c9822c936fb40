/* The definition of a datum is the step that gave it its value. */
#pragma once

#include "diagnose/origin/effects.h"

enum definition_kind {
    BY_INSTRUCTION,
    BY_SYSTEM_CALL,
    BY_SIGNAL,
    BEFORE_WINDOW,
    NOT_FOUND, /* behind a gap, or at an address that is not known */
};

struct definition {
    enum definition_kind kind;
    uint32_t thread;
    step_id step;
    bool is_exact; /* otherwise something unseen may have come between */
    struct sources sources;
    /* Of a store: the bytes that it wrote, with those of the same instruction. */
    uint64_t start, size;
};

bool defines_register(const struct lifted *lifted, unsigned reg);
struct definition definition_of(struct query_context *query, const struct datum *datum);
/* What a conditional branch or move at a thread's `index` compared. */
struct definition decision_of(struct query_context *query, uint32_t thread, step_index index);
