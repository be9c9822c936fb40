/* The functions that calls lead to, and their names. */
#pragma once

#include "dataflow/memory/summary.h"
#include "diagnose/query.h"

/* Of a callee that no call has led to. */
#define UNNUMBERED UINT32_MAX

struct callee {
    uint64_t address;
    const char *name;                 /* as the caller knows it, or NULL */
    const char *own_name;             /* that of the code itself, such as one variant of memcpy, or NULL */
    const struct dump_module *module; /* or NULL */
    const struct library_function *known; /* once it has been looked up */
    uint32_t number;
};

/* What lies at the target of a jump or a call. */
enum landing {
    LANDING_NOT_SEEN,
    LANDING_INSIDE,
    LANDING_FUNCTION,
    LANDING_STUB,
};

struct callees {
    ARRAY(struct callee *) list;
    struct map of_target; /* by the site that a call went to */
    byte_array landings;  /* for each site */
};

void callees_free(struct callees *callees);

/* Whether the start of the function around a place is one that calls go to. */
bool is_function_entry(struct history *history, const struct location *location);
enum landing landing_at(struct query_context *query, uint32_t thread, step_index index);
/* The index at which the function begins that the step at `index` enters, past any stub. */
step_index entry_after(struct query_context *query, uint32_t thread, step_index index);
/* That function. NULL if memory ran out. */
const struct callee *callee_after(struct query_context *query, uint32_t thread, step_index index);

/* Whether `name` is the function `plain`, perhaps with parameters, a version or a compiler's suffix. */
bool names_function(const char *name, const char *plain);
/* `pattern` is as in the shell. Nameless functions are "module+0xoffset". */
bool callee_matches(const struct callee *callee, const char *pattern);
void callee_describe(const struct callee *callee, char *text, size_t size);

typedef bool callee_test(const struct callee *callee, void *context);

/* Appends where the wanted functions and their stubs begin, in every module. False if memory ran out. */
bool callees_list_entries(struct query_context *query, callee_test *wants, void *context,
                          address_ranges *ranges);
