/* Call stacks as the source has them: with inlined functions, and with the callers that left by a tail call.
 */
#pragma once

#include "diagnose/calls.h"
#include "symbols/dwarf/info.h"

struct source_frame {
    uint64_t pc;   /* as in struct stack_frame; for a tail caller, its jump */
    uint64_t code; /* an address within the instruction that it is at */
    struct location location;
    const struct scope *scope; /* its innermost block, or NULL */
    uint32_t thread;
    step_id step;   /* at which its memory is read */
    step_id moment; /* at which it last ran itself, or NO_INDEX if that is older than the window */
    step_id call;   /* the step that entered it, or NO_INDEX */
    step_id entry;  /* that of its first instruction, or NO_INDEX */
    struct partial_value address; /* rsp before the call */
    bool is_exact, is_inlined, is_tail_caller;
};

size_t source_stack(struct query_context *query, uint32_t thread, step_id step, struct source_frame *frames,
                    size_t capacity);

/* The same from return addresses alone, innermost first. Its frames have no registers. */
size_t source_stack_of(struct query_context *query, const uint64_t *addresses, size_t count,
                       struct source_frame *frames, size_t capacity);

/* That of its function, inlined or not; or NULL. */
static inline const struct scope *function_scope(const struct source_frame *frame)
{
    const struct scope *scope = frame->scope;
    while (scope && scope->kind == SCOPE_BLOCK)
        scope = scope->parent;
    return scope;
}

/* Whether two frames, of any steps, are of one run of a function. */
static inline bool is_same_activation(const struct source_frame *one, const struct source_frame *other)
{
    return one->call == other->call && one->location.function == other->location.function;
}

/* Whether it is the C or C++ runtime's code, and not the program's own. */
bool is_runtime_module(const struct dump_module *module);
/* CPython is a runtime to those who have loaded an extension into it. */
bool has_python_extension(struct query_context *query);
bool is_own_frame(struct query_context *query, const struct source_frame *frame);
/* Its index, or `count` if there is none. */
size_t first_own_frame(struct query_context *query, const struct source_frame *frames, size_t count);
/* The innermost frame that is the program's own, or else the innermost of all. False if there are none. */
bool own_frame_at(struct query_context *query, uint32_t thread, step_id step, struct source_frame *frame);
/* The call from the program's own code into the runtime that a step lies in, or NULL. */
const struct call *library_call_around(struct query_context *query, uint32_t thread, step_id step);

/* A frame's registers, from the moment that it last ran, or else by unwinding. */
struct frame_registers {
    const struct source_frame *frame;
    struct partial_value unwound[R_RIP + 1];
};

/* `frames` holds the frames within it too. */
struct frame_registers frame_registers_of(struct query_context *query, const struct source_frame *frames,
                                          size_t index);
struct partial_value frame_register(struct query_context *query, const struct frame_registers *registers,
                                    unsigned reg);
