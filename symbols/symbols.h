/* Names, source lines and unwind rules of a dump's modules. Each module is read when it is first needed.
 * Strings live until symbols_close. */
#pragma once

#include "dump/dump.h"

struct symbols;

struct location {
    const struct dump_module *module; /* or NULL */
    const char *function;             /* demangled; NULL if it has no name */
    uint64_t function_start;          /* from symbols or unwind tables, or 0 */
    const char *file;                 /* or NULL */
    unsigned line;
};

enum saved_kind {
    SAVED_UNKNOWN,
    SAVED_UNCHANGED,
    SAVED_ON_STACK, /* at the frame address plus `offset` */
};

/* How to find the caller's registers before the instruction at some address. */
struct unwind_rule {
    /* The frame address is rsp as it stood before the call: `frame_register` plus `frame_offset`. */
    unsigned frame_register;
    int64_t frame_offset;
    bool is_signal_frame, is_outermost;
    struct {
        enum saved_kind kind;
        int32_t offset;
    } saved[R_RIP + 1];
};

struct symbols *symbols_open(struct dump *dump, struct error *error);
void symbols_close(struct symbols *symbols);

/* A function that takes no module looks among those at the time of the dump. history/modules.h knows those of
 * earlier times. Where it takes one to look up an address, that may be NULL. */
struct location symbols_locate_in(struct symbols *symbols, const struct dump_module *module,
                                  uint64_t address);
struct location symbols_locate(struct symbols *symbols, uint64_t address);
/* The same without the source line, which is slow to read. */
struct location symbols_function_in(struct symbols *symbols, const struct dump_module *module,
                                    uint64_t address);
struct location symbols_locate_function(struct symbols *symbols, uint64_t address);
uint64_t symbols_find_in(struct symbols *symbols, const struct dump_module *module, const char *name);
/* The address of a function or variable, searching the executable first, or 0. */
uint64_t symbols_find(struct symbols *symbols, const char *name);
/* The name of the variable that holds `address`, and how far into it that is; or NULL. */
const char *symbols_data_in(struct symbols *symbols, const struct dump_module *module, uint64_t address,
                            uint64_t *offset);
/* False where there is no table, or its rule has no such simple form. */
bool symbols_unwind_rule_in(struct symbols *symbols, const struct dump_module *module, uint64_t address,
                            struct unwind_rule *rule);
bool symbols_unwind_rule(struct symbols *symbols, uint64_t address, struct unwind_rule *rule);
/* The address of the table of a function's landing pads (its LSDA), or 0. */
uint64_t symbols_exception_table(struct symbols *symbols, uint64_t address);
/* The call stack at which a lock was taken, innermost first, as far as the dump kept it. Returns its depth.
 */
size_t symbols_lock_stack(struct symbols *symbols, const struct dump_lock *lock, uint64_t *return_addresses,
                          size_t most);
/* Calls `visit` for each function that the module's unwind table lists. */
void symbols_each_function(struct symbols *symbols, const struct dump_module *module,
                           void (*visit)(void *context, uint64_t start, uint64_t end), void *context);
/* The same for those that have a name, and stubs. */
void symbols_each_named_function(struct symbols *symbols, const struct dump_module *module,
                                 void (*visit)(void *context, uint64_t start, uint64_t end), void *context);

/* The path of a file with the exported names and the unwind table of a module whose own is missing; or NULL.
 */
const char *symbols_stand_in(struct symbols *symbols, const struct dump_module *module);
/* To be freed. NULL if the name is not mangled. */
char *demangled(const char *name);

/* The offset of a function's code in an ELF file, or 0. */
uint64_t function_offset_in_file(const char *path, const char *name);
