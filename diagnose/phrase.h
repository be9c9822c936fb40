/* Short texts, passed by value. An inferred number follows "~". */
#pragma once

#include "diagnose/source_stack.h"

struct phrase {
    char text[400];
};

/* Cut to fit. */
struct phrase phrase(const char *format, ...) __attribute__((format(printf, 1, 2)));

struct phrase value_phrase(const struct query_context *query, struct partial_value value);
/* The name of the global variable that was there before `step`, or else a number. */
struct phrase address_phrase(const struct query_context *query, step_id step, struct partial_value address);
struct phrase callee_phrase(const struct call *call);
struct phrase instruction_phrase(const struct query_context *query, const struct site *site);
struct phrase system_call_phrase(long number);
struct phrase signal_phrase(int signal);
/* "file:line in function", or "module+0xoffset": the same wherever the module is loaded. */
struct phrase place_phrase(const struct source_frame *frame);
/* Its name, or else "module+0xoffset" of its start. */
struct phrase function_phrase(const struct location *location);
