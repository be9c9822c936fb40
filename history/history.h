/* A history: the timeline of a dump, and the values that analysis has recovered for its newest part. */
#pragma once

#include "emulator/machine/machine.h"
#include "history/escapes.h"
#include "history/final_memory.h"
#include "history/frames.h"
#include "history/privacy.h"

struct history_options {
    const char *sysroot;
    uint64_t last; /* or 0 */
    bool paper_rules, ignore_values;
    bool (*progress)(void *context, uint64_t done, uint64_t total);
    void *progress_context;
    /* Optional: fills in an empty path for each thread, if the dump has no trace or that is ignored. Their
     * times must put all guessed steps first. */
    bool (*make_paths)(void *context, struct dump *dump, struct symbols *symbols, struct path *paths,
                       struct error *error);
    void *paths_context;
    bool ignore_trace;
};

/* What a presumption's tag holds, beside a register's number. */
enum convention {
    CONVENTION_PRESERVED = 0x100, /* across a call */
    CONVENTION_FRAME_SIZE = 0x200,
    CONVENTION_ROUNDING = 0x300, /* the controls in MXCSR, across a call */
    CONVENTION_UNWOUND = 0x400,  /* at a call that is still on the stack */
    CONVENTION_MASK = 0xff00,
};

struct analysis {
    uint32_t first_step;
    struct graph *graph;
    struct memory *memory;
    struct inference *inference;
    ARRAY(struct machine *) machines; /* for each thread */
    ARRAY(struct piece) pieces;
    ARRAY(struct presumption) presumptions;
    bool *site_uses_frame;
    struct privacy *privacy;
};

struct history {
    struct history_options options;
    struct dump *dump;
    struct symbols *symbols;
    struct core_memory core;
    struct escapes *escapes;
    struct timeline timeline;
    uint32_t rewritten_site;     /* a gap, for instructions that prove to have been other code */
    ARRAY(struct frames) frames; /* for each thread */
    struct analysis *analysis;
    struct analysis *certain; /* of the certain steps alone, if any step is guessed; or NULL */
};

/* Beside the numbers that inference gives its assumptions. */
#define ASSUMED_GUESS (UINT32_MAX - 1)
#define IN_CERTAIN_ANALYSIS UINT32_C(0x08000000)

/* Only the core's own state is analysed. */
struct history *history_open(const char *path, const struct history_options *options, struct error *error);
void history_close(struct history *history);

/* After a failure the earlier analysis stands. */
bool history_analyse(struct history *history, uint32_t first_step, struct error *error);
/* After an analysis, which it repeats if the path changes. */
bool history_drop_rewritten_code(struct history *history, struct error *error);
void analysis_free(struct analysis *analysis);
/* States the conventions of the ABI. False if memory ran out. */
bool presume_conventions(struct history *history, struct analysis *analysis);

/* Before `step`, which may be the step count. */
struct partial_value history_register(struct history *history, uint32_t thread, unsigned reg, uint32_t step);
struct partial_value history_memory(struct history *history, uint32_t step, uint64_t address, unsigned size);

/* As memory_access_of_step and memory_find_access, but nothing that rests on a guessed step is exact. */
bool history_access(const struct history *history, uint32_t step, size_t index, struct access_report *report);
bool history_find_access(const struct history *history, const struct access_search *search,
                         struct access_report *report);
/* Joins what the two analyses say of one value. */
struct partial_value partial_despite_guess(struct partial_value whole, struct partial_value certain);

/* Among the facts that are not guessed. */
static inline uint64_t history_contradictions(const struct history *history)
{
    return graph_contradictions((history->certain ?: history->analysis)->graph);
}

struct stack_frame {
    uint64_t pc;
    struct partial_value address; /* rsp before the call that made it */
    uint32_t call;                /* its step, or NO_INDEX */
    bool is_exact;
};

size_t history_stack(struct history *history, uint32_t thread, uint32_t step, struct stack_frame *frames,
                     size_t capacity);

/* Turns a frame's registers, R_RAX to R_RIP, into its caller's, by the unwind table and the memory before
 * `step`. */
bool history_unwind_frame(struct history *history, uint32_t step, struct partial_value *registers,
                          bool *is_interrupted);

/* The address of a thread-local variable, or 0. */
uint64_t history_thread_local(struct history *history, uint32_t thread, const struct dump_module *module,
                              uint64_t offset);

/* Where exact values changed with no write, as a flipped bit does. The list holds until the next analysis. */
static inline const struct contradiction *history_list_contradictions(const struct history *history,
                                                                      size_t *count)
{
    return inference_contradictions((history->certain ?: history->analysis)->inference, count);
}

bool history_describe(struct history *history, uint32_t assumption, char *text, size_t size);
