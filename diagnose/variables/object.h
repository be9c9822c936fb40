/* An object is a typed value of the program at one step: a variable, a part of one, an argument or a result.
 */
#pragma once

#include <stdio.h>

#include "diagnose/calls.h"
#include "diagnose/source_stack.h"

enum {
    HELD_WORDS = 16
};

enum residence {
    OPTIMISED_OUT, /* as the compiler says; what we cannot place is held, with no known bit */
    IN_MEMORY,
    HELD, /* in registers or pieces, or computed */
};

struct object {
    const char *name;
    const struct type *type;
    enum residence residence;
    uint32_t thread;
    step_id step;
    bool is_parameter;
    struct partial_value address;
    struct partial_value words[HELD_WORDS];
    /* If it is held in one register: which, and at what step. */
    bool has_register;
    unsigned reg;
    step_id register_step;
    /* A bit-field is held. These bits are where it came from: at `address`, or else in `reg`. */
    unsigned bit_offset, bit_size;
    unsigned registers[2], register_count; /* in which an argument or a result travels */
};

/* `count` is at most 64. The bits above them are exact zeros. */
struct partial_value object_bits(const struct query_context *query, const struct object *object,
                                 uint64_t offset, unsigned count);
/* That of a scalar of at most 8 bytes, extended by its sign; otherwise unknown. */
struct partial_value object_value(const struct query_context *query, const struct object *object);
void object_hold(struct object *object, uint64_t offset, unsigned count, struct partial_value bits);

/* Members, elements, or what a pointer points to. */
size_t object_child_count(const struct object *object);
struct object object_child(const struct query_context *query, const struct object *object, size_t index);
/* Of an array or a pointer. */
struct object object_element(const struct query_context *query, const struct object *object,
                             struct partial_value index);
/* Looks in bases and nameless members too. */
bool object_member(const struct query_context *query, const struct object *object, const char *name,
                   struct object *member);

/* Where DWARF puts the variable. */
struct object object_of_variable(struct query_context *query, const struct frame_registers *frame,
                                 const struct variable *variable);
/* The parameters and then the locals that are in scope, outermost first. NULL after the last. */
const struct variable *frame_variable(const struct source_frame *frame, size_t index);

/* A name with ".", "->", "[]", "*", "&" and parentheses, a number, or a register such as "$rax". */
bool object_of_expression(struct query_context *query, const struct frame_registers *frame, const char *text,
                          struct object *object, struct error *error);

/* Without debug information the arguments are the six integer registers, and the result is rax. */
bool object_of_argument(struct query_context *query, const struct call *call, size_t index,
                        struct object *object);
bool object_of_result(struct query_context *query, const struct call *call, struct object *object);

/* What the function around `address` returns, if the thread has just returned from it before `step`. */
bool object_returned_from(struct query_context *query, const struct dump_module *module, uint64_t address,
                          uint32_t thread, step_id step, struct object *object);

/* On one line. An inferred value follows "~". */
void object_print(const struct query_context *query, const struct object *object, FILE *stream);
/* "name(argument=1) = 2". */
void call_print(struct query_context *query, const struct call *call, FILE *stream);
