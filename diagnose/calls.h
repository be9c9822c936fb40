/* The calls in the window, from the path alone. A call goes through any stub and the lazy binder to the
 * function that it means, and a jump to the start of another function is a tail call. */
#pragma once

#include "diagnose/query.h"

struct callee {
    uint64_t address;
    const char *name;                 /* as the caller knows it, or NULL */
    const char *own_name;             /* that of the code itself, such as one variant of memcpy, or NULL */
    const struct dump_module *module; /* or NULL */
    const struct library_function *known; /* once it has been looked up */
};

struct call {
    uint32_t step;  /* of the call, the jump or the signal */
    uint32_t entry; /* of the function's first instruction */
    uint32_t end;   /* of its return, or of the jump that left it; or NO_INDEX */
    uint32_t thread, frame;
    uint32_t parent; /* or NO_INDEX */
    uint32_t callee;
    uint32_t depth;
    bool is_tail, is_signal, has_returned;
};

struct calls {
    ARRAY(struct call) list; /* in order of step */
    ARRAY(struct callee) callees;
    ARRAY(struct thread_calls { ARRAY(uint32_t) list; }) threads;
};

/* Empty if memory ran out. */
const struct calls *calls_of(struct query_context *query);
void calls_free(struct calls *calls);

/* The first call at or after `step`, as an index in the list. */
size_t calls_from(const struct calls *calls, uint32_t step);
/* Or NULL. */
const struct call *call_at(const struct calls *calls, uint32_t step);
/* The innermost call that the thread is in before `step`, or NULL if it is older than the path. */
const struct call *call_around(struct query_context *query, uint32_t thread, uint32_t step);

static inline const struct call *call_parent(const struct calls *calls, const struct call *call)
{
    return call->parent == NO_INDEX ? NULL : &calls->list.items[call->parent];
}

static inline const struct callee *call_callee(const struct calls *calls, const struct call *call)
{
    return &calls->callees.items[call->callee];
}

/* Whether `name` is the function `plain`, perhaps with parameters, a version or a compiler's suffix. */
bool names_function(const char *name, const char *plain);
/* `pattern` is as in the shell. Nameless functions are "module+0xoffset". */
bool callee_matches(const struct callee *callee, const char *pattern);
void callee_describe(const struct callee *callee, char *text, size_t size);
