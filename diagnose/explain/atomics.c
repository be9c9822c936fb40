#include "diagnose/explain/atomics.h"

#include "base/source_file.h"
#include "diagnose/source_stack.h"

/* The macros of GCC's stdatomic.h leave their variables in the debug information. */
static bool is_in_atomic_macro(const struct scope *scope)
{
    static const char prefix[] = "__atomic_";
    for (size_t i = 0; scope && scope->kind == SCOPE_BLOCK && i < scope->variables.count; i++)
        if (scope->variables.items[i].name &&
            strncmp(scope->variables.items[i].name, prefix, strlen(prefix)) == 0)
            return true;
    return false;
}

static bool is_in_atomic_library(struct query_context *query, const struct source_frame *frame)
{
    const char *file = frame->location.file;
    return strstr(file, "/sync/atomic.rs") || (strstr(file, "atomic") && !is_own_frame(query, frame));
}

static bool names_atomic(const char *line)
{
    static const char *const words[] = {
        "atomic_load", "atomic_store", "atomic_flag_clear",  "__atomic_clear", "memory_order",
        "__ATOMIC_",   "atomic.Load",  "atomic.Store",       "load_acquire",   "store_release",
        "READ_ONCE",   "WRITE_ONCE",   "__sync_lock_release"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strstr(line, words[i]))
            return true;
    return false;
}

static enum atomicity atomicity_of_line(const struct location *location)
{
    FILE *source = open_source_file(location->file);
    if (!source)
        return ACCESS_MAY_BE_ATOMIC;
    AUTO_FREE char *line = NULL;
    size_t capacity;
    unsigned number = 0;
    while (number < location->line && getline(&line, &capacity, source) > 0)
        number++;
    fclose(source);
    return !number || number < location->line ? ACCESS_MAY_BE_ATOMIC
           : names_atomic(line)               ? ACCESS_IS_ATOMIC
                                              : ACCESS_IS_PLAIN;
}

enum atomicity atomicity_of(struct query_context *query, step_id step, uint64_t code)
{
    struct symbols *symbols = query->history->symbols;
    const struct dump_module *module = history_module_at(query->history, step, code);
    if (is_runtime_module(module))
        return ACCESS_IS_PLAIN;
    struct source_frame frame = {.code = code, symbols_locate_in(symbols, module, code)};
    if (!frame.location.file)
        return ACCESS_MAY_BE_ATOMIC;
    return is_in_atomic_library(query, &frame) || is_in_atomic_macro(symbols_scope(symbols, module, code))
               ? ACCESS_IS_ATOMIC
               : atomicity_of_line(&frame.location);
}
