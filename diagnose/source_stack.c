#include "diagnose/source_stack.h"

#include <fnmatch.h>

#include "diagnose/phrase.h"

enum {
    /* Threaded interpreters make endless chains of tail calls. */
    MAX_TAIL_CALLERS = 8,
    OWN_FRAME_REACH = 64,
};

struct building {
    struct query_context *query;
    struct source_frame *frames;
    size_t count, capacity;
};

/* Adds a frame, after those of the functions that are inlined into it. */
static void add_frame(struct building *stack, struct source_frame frame)
{
    struct symbols *symbols = stack->query->history->symbols;
    const struct dump_module *module = history_module_at(
        stack->query->history, frame.moment != NO_INDEX ? frame.moment : frame.step, frame.code);
    frame.location = symbols_locate_in(symbols, module, frame.code);
    frame.scope = symbols_scope(symbols, module, frame.code);
    while (stack->count < stack->capacity) {
        const struct scope *function = function_scope(&frame);
        struct source_frame *added = &stack->frames[stack->count++];
        *added = frame;
        added->is_inlined = function && function->kind == SCOPE_INLINED;
        /* The C library's own names are aliases that users do not know. */
        if (function && function->name &&
            (added->is_inlined || !frame.location.function || strchr(frame.location.function, '.')))
            added->location.function = function->name;
        if (!added->is_inlined)
            return;
        frame.location.file = function->call_file;
        frame.location.line = function->call_line;
        frame.scope = function->parent;
    }
}

static void add_with_tail_callers(struct building *stack, struct source_frame frame)
{
    struct query_context *query = stack->query;
    const struct call *call =
        frame.moment == NO_INDEX ? NULL : call_around(query, frame.thread, frame.moment);
    for (unsigned count = 0;; count++) {
        bool is_in_window = call && call->step >= query_timeline(query)->first_step;
        frame.call = is_in_window ? call->step : NO_INDEX;
        frame.entry = is_in_window ? call->entry : NO_INDEX;
        add_frame(stack, frame);
        if (!is_in_window || !call->is_tail || count == MAX_TAIL_CALLERS)
            return;
        uint64_t jump = timeline_step(query_timeline(query), call->step).site->address;
        /* The dynamic loader jumps to the program, and is no caller of it. */
        if (!call_parent(query, call) &&
            is_runtime_module(history_module_at(query->history, call->step, jump)))
            return;
        frame.is_tail_caller = true;
        frame.step = frame.moment = call->step;
        frame.pc = frame.code = jump;
        call = call_parent(query, call);
    }
}

static bool was_interrupted(struct query_context *query, const struct stack_frame *inner)
{
    struct unwind_rule rule;
    if (inner->call != NO_INDEX)
        return !timeline_step(query_timeline(query), inner->call).site->lifted;
    return symbols_unwind_rule(query->history->symbols, inner->pc - 1, &rule) && rule.is_signal_frame;
}

size_t source_stack(struct query_context *query, uint32_t thread, step_id step, struct source_frame *frames,
                    size_t capacity)
{
    AUTO_FREE struct stack_frame *machine = calloc(capacity + 1, sizeof *machine);
    size_t count = machine ? history_stack(query->history, thread, step, machine, capacity) : 0;
    struct building stack = {query, frames, 0, capacity};
    for (size_t i = 0; i < count && (machine[i].is_exact || !query->exact_only); i++) {
        step_id moment = i ? machine[i - 1].call : step;
        add_with_tail_callers(&stack,
                              (struct source_frame){
                                  .pc = machine[i].pc,
                                  .code = machine[i].pc - (i && !was_interrupted(query, &machine[i - 1])),
                                  .thread = thread,
                                  .step = step,
                                  .moment = moment >= query_timeline(query)->first_step ? moment : NO_INDEX,
                                  .address = query_trusted(query, machine[i].address),
                                  .is_exact = machine[i].is_exact,
                              });
    }
    return stack.count;
}

size_t source_stack_of(struct query_context *query, const uint64_t *addresses, size_t count,
                       struct source_frame *frames, size_t capacity)
{
    struct building stack = {query, frames, 0, capacity};
    for (size_t i = 0; i < count; i++)
        add_frame(&stack,
                  (struct source_frame){addresses[i], addresses[i] - 1, .step = query_last_step(query),
                                        .moment = NO_INDEX, .call = NO_INDEX, .entry = NO_INDEX});
    return stack.count;
}

bool is_runtime_module(const struct dump_module *module)
{
    static const char *const patterns[] = {
        "libc.so*",        "libc-[0-9]*",      "ld-*.so*",     "libm.so*",        "libm-[0-9]*",
        "libpthread[.-]*", "libdl[.-]*",       "librt[.-]*",   "libstdc++.so*",   "libc++*.so*",
        "libgcc_s.so*",    "libunwind.so*",    "*vdso*",       "libjemalloc.so*", "libtcmalloc*",
        "libmimalloc.so*", "lib[almt]san.so*", "libubsan.so*", "libclang_rt.*",   "libstd-*.so",
        "libgtest*",       "libgmock*",        "libCatch2*",   "libcheck.so*"};
    for (size_t i = 0; module && i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], basename(module->path), 0) == 0)
            return true;
    return false;
}

/* Go's standard library lies beside its runtime, wherever that was built. */
static bool is_of_go_library(struct query_context *query, const struct location *location)
{
    struct symbols *symbols = query->history->symbols;
    if (!location->file || !location->module || fnmatch("*.@(go|s)", location->file, FNM_EXTMATCH) != 0)
        return false;
    const char *file =
        symbols_locate(symbols, symbols_find_in(symbols, location->module, "runtime.main")).file;
    const char *folder = file ? strstr(file, "runtime/proc.go") : NULL;
    if (!folder)
        return false;
    /* With -trimpath, only the runtime's own folder tells. */
    return strncmp(location->file, file, folder - file + (*file == '/' ? 0 : strlen("runtime/"))) == 0;
}

/* Sanitizers, test frameworks and the runtimes of Rust and Go are built into the program. */
static bool is_built_in_runtime(struct query_context *query, const struct location *location)
{
    static const char *const prefixes[] = {"__asan",      "__ubsan",        "__tsan",   "__msan",
                                           "__sanitizer", "__interceptor_", "runtime.", "testing.",
                                           "testing::",   "Catch::"};
    static const char *const folders[] = {"/rustc/",         "/usr/src/rustc-",    "/lib/rustlib/",
                                          "/include/gtest/", "/include/gmock/",    "/catch2/",
                                          "/catch.hpp",      "/catch_amalgamated."};
    const char *name = location->function ?: "";
    /* That of a template begins with the type of its result. */
    name += name[strcspn(name, " <(")] == ' ' ? strcspn(name, " ") + 1 : 0;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    if (!location->file && location->module &&
        fnmatch("?(<)@(std|core|alloc|test)::*", name, FNM_EXTMATCH) == 0)
        return symbols_find_in(query->history->symbols, location->module, "rust_eh_personality");
    for (size_t i = 0; location->file && i < COUNT_OF(folders); i++)
        if (strstr(location->file, folders[i]))
            return true;
    return is_of_go_library(query, location);
}

static bool is_of_python(const struct dump_module *module)
{
    return fnmatch("?(lib)python3*", basename(module->path), FNM_EXTMATCH) == 0 ||
           strstr(module->path, "/lib-dynload/");
}

static bool is_python_extension(struct query_context *query, const struct dump_module *module)
{
    const char *name = basename(module->path);
    return !module->is_program && !is_of_python(module) && !is_runtime_module(module) &&
           symbols_find_in(query->history->symbols, module,
                           phrase("PyInit_%.*s", (int)strcspn(name, "."), name).text);
}

bool has_python_extension(struct query_context *query)
{
    const struct dump_module *other;
    for (size_t i = 0; !query->has_sought_extension && !query->has_extension &&
                       (other = dump_module_numbered(query->history->dump, i));
         i++)
        query->has_extension = is_python_extension(query, other);
    query->has_sought_extension = true;
    return query->has_extension;
}

bool is_own_frame(struct query_context *query, const struct source_frame *frame)
{
    const struct location *location = &frame->location;
    if (is_runtime_module(location->module) ||
        (location->module && is_of_python(location->module) && has_python_extension(query)) ||
        is_built_in_runtime(query, location) || (location->function && strstr(location->function, "@plt")))
        return false;
    if (location->file)
        return strncmp(location->file, "/usr/include/", strlen("/usr/include/")) != 0 &&
               !strstr(location->file, "/lib/gcc/") && !strstr(location->file, "/include/c++/");
    /* In a static program with debug information, the code that has none is the runtime's. */
    const struct dump_module *module = location->module;
    struct symbols *symbols = query->history->symbols;
    if (!module)
        return dump_region_at(query->history->dump, frame->code);
    return !module->is_program || !symbols_locate(symbols, symbols_find_in(symbols, module, "main")).file;
}

size_t first_own_frame(struct query_context *query, const struct source_frame *frames, size_t count)
{
    size_t own = 0;
    while (own < count && !is_own_frame(query, &frames[own]))
        own++;
    return own;
}

bool own_frame_at(struct query_context *query, uint32_t thread, step_id step, struct source_frame *frame)
{
    struct source_frame frames[OWN_FRAME_REACH];
    /* Most steps are the program's own, and a deep stack is slow to find. */
    for (size_t reach = 1;; reach *= 8) {
        size_t count = source_stack(query, thread, step, frames, reach);
        size_t own = first_own_frame(query, frames, count);
        if (own < count || count < reach || reach == OWN_FRAME_REACH) {
            *frame = count ? frames[own % count] : (struct source_frame){0};
            return count;
        }
    }
}

const struct call *library_call_around(struct query_context *query, uint32_t thread, step_id step)
{
    struct source_frame own;
    return own_frame_at(query, thread, step, &own) && own.moment != step ? call_at(query, own.moment) : NULL;
}

struct frame_registers frame_registers_of(struct query_context *query, const struct source_frame *frames,
                                          size_t index)
{
    struct frame_registers registers = {&frames[index]};
    if (frames[index].moment != NO_INDEX)
        return registers;
    size_t seen = index;
    while (seen && (frames[seen].moment == NO_INDEX || frames[seen].is_tail_caller))
        seen--;
    for (unsigned reg = 0; reg <= R_RIP; reg++)
        registers.unwound[reg] = history_register(query->history, frames->thread, reg, frames[seen].moment);
    bool is_interrupted = true, is_found = true;
    for (size_t i = seen; i < index && is_found; i++)
        if (!frames[i].is_inlined && !frames[i].is_tail_caller)
            is_found = history_unwind_frame(query->history, frames->step, registers.unwound, &is_interrupted);
    is_found &= registers.unwound[R_RIP].value == frames[index].pc;
    const unsigned preserved = 1 << R_RBX | 1 << R_RSP | 1 << R_RBP | 0xf << R_R12 | 1 << R_RIP;
    for (unsigned reg = 0; reg <= R_RIP; reg++) {
        registers.unwound[reg].exact = 0;
        if (!is_found || (!is_interrupted && !(preserved >> reg & 1)))
            registers.unwound[reg] = (struct partial_value){0};
    }
    return registers;
}

struct partial_value frame_register(struct query_context *query, const struct frame_registers *registers,
                                    unsigned reg)
{
    const struct source_frame *frame = registers->frame;
    if (frame->moment == NO_INDEX)
        return reg <= R_RIP ? query_trusted(query, registers->unwound[reg]) : (struct partial_value){0};
    struct partial_value value = history_register(query->history, frame->thread, reg, frame->moment);
    value.exact = frame->is_exact ? value.exact : 0;
    return query_trusted(query, value);
}
