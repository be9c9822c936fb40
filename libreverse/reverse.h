/* libreverse: the past of a crashed process, from its dump.
 *
 * A position counts steps back from the dump: 0 is the core's own state, and -1 the state before the last
 * step. A step is an instruction that completed, a signal delivery or a gap. The steps of all threads share
 * one order.
 *
 * Every bit of a value is exact, inferred (it rests on an assumption) or unknown.
 *
 * A window may have any length. Its path is decoded and its values are recovered a segment at a time, as they
 * are asked for, so any function that takes a history may set off long work. That is reported to the
 * `progress` function, which can interrupt it; see rv_check. An answer never depends on what was asked
 * before.
 *
 * The library has no global state and never prints. One thread at a time may use a history. Pointers that it
 * returns live until rv_close. Text comes from the dump and its modules: escape it before it reaches a
 * terminal. */
#ifndef REVERSE_H
#define REVERSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct rv_history rv_history;
typedef int64_t rv_position;

typedef struct {
    char message[1024];
} rv_error;

const char *rv_version(void);

/* Opening */

typedef enum {
    RV_UNKNOWN,
    RV_POSSIBLE, /* one solution among several */
    RV_INFERRED,
    RV_EXACT,
} rv_trust;

/* Reports that `done` of `total` is done. Return false to interrupt the work. */
typedef bool rv_progress(void *context, uint64_t done, uint64_t total);

typedef struct {
    size_t size;         /* sizeof(rv_options) */
    uint64_t last;       /* keep only positions -last to 0; 0 keeps all */
    bool defer_analysis; /* recover no values before they are asked for */
    bool paper_rules;    /* use only the rules of the REPT paper, for comparison */
    bool ignore_values;  /* use only the path and the core, even if values were logged */
    const char *sysroot;
    rv_progress *progress;
    void *progress_context;
    /* For a core without a trace: see rv_get_path. */
    double search_seconds; /* 0 for the default of 5 */
    size_t path;           /* which of the paths to follow */
    bool ignore_trace;     /* treat the dump as such a core */
    int64_t preemptions;   /* the most among its threads: 0 for the default of 2, or RV_NO_PREEMPTIONS */
    uint64_t memory; /* about the most to use for what can be worked out again, in bytes; 0 for 768 MiB */
    uint64_t segment_steps; /* 0 for the default: see docs/internals/segments.md */
    bool is_interactive;    /* make the newest segment short, so that the first answer comes quickly */
    bool no_replay;         /* run none of the dump's code, and use only its ring: see rv_get_replay */
    bool defer_replay;      /* start on the ring if the run is long, as `is_interactive` does */
} rv_options;

#define RV_NO_PREEMPTIONS (-1)

/* `options` may be NULL. */
rv_history *rv_open(const char *path, const rv_options *options, rv_error *error);
void rv_close(rv_history *history);

/* Finds the file of a dump's program without decoding its trace. It is "" if the dump names no program. */
bool rv_find_program(const char *path, const rv_options *options, char *file, size_t size, rv_error *error);
/* The folders, each followed by a colon, in which a debugger finds the debug files of the pack or the
 * sysroot. */
bool rv_find_debug_folders(const char *path, const rv_options *options, char *folders, size_t size,
                           rv_error *error);

/* False if work has failed or was interrupted since the last call. The answers that needed it were then
 * unknown, or found nothing, and so are all such answers until this is called. */
bool rv_check(rv_history *history, rv_error *error);

/* Analyses the steps from position `start` on now, on all processors. That counts their contradictions, and
 * makes later searches through them quick. It calls rv_check. */
bool rv_analyse(rv_history *history, rv_position start, rv_error *error);
/* The oldest position that has values, which is the start of the window. */
rv_position rv_analysed_start(const rv_history *history);

/* Values of less trust than `least` read as unknown. The default is RV_INFERRED. */
void rv_set_trust(rv_history *history, rv_trust least);

/* The process */

typedef enum {
    RV_ENDED_UNKNOWN,
    RV_ENDED_SIGNAL,
    RV_ENDED_TIMEOUT,
    RV_ENDED_SNAP,
    RV_ENDED_EXIT,
    RV_ENDED_MARK, /* thread 0 has just entered a function that reports a failure */
} rv_ending;

typedef struct {
    int pid;
    rv_ending ending;
    int signal, signal_code;
    uint64_t fault_address;
    const char *program;      /* its path on the recording machine */
    const char *program_file; /* a file here with its build id, or NULL */
    const char *command_line;
    const char *backend;
    const char *values; /* what was logged: "none", "checkpoints", "loads", "all" or "chosen" */
    rv_position start;  /* the oldest position */
    uint64_t gap_count;
    uint64_t contradictions; /* exact facts that the others rule out, in the segments analysed so far */
    uint64_t xcr0;
    const uint8_t *auxv;
    size_t auxv_size;
    rv_position first_certain; /* the steps before it are guessed: see rv_is_guessed */
    int exit_status;           /* with RV_ENDED_EXIT; 0 if not known */
    const char *noticer;       /* with RV_ENDED_MARK, such as "AddressSanitizer"; otherwise NULL */
    const uint8_t *siginfo;    /* the kernel's siginfo_t for `signal`, or NULL */
} rv_process;

typedef struct {
    int tid;
    uint64_t instruction_count;
    rv_position first, end; /* before its first step and after its last; both 0 if it has none */
    bool started_in_window; /* it did not exist before `first` */
    bool exited;            /* it does not exist from `end` on */
    /* The kernel's user_regs_struct and xsave area at position 0, for registers without a history; or NULL.
     */
    const uint8_t *user_regs, *xsave;
    size_t xsave_size;
    const char *name; /* the last that it had, or "" */
} rv_thread;

typedef struct {
    const char *path;     /* on the recording machine */
    const char *file;     /* a file here with the same build id, or NULL */
    const char *build_id; /* hex, or "" */
    uint64_t start, end;  /* `start` is the load base */
    uint64_t bias;        /* added to the file's addresses */
    uint64_t dynamic;     /* the address of its dynamic section, or 0 */
    uint64_t link_map;    /* that of the dynamic loader's record of it, or 0 */
    const char *problem;  /* why `file` is NULL or doubtful, and the remedy; or NULL */
    bool is_program;
    bool is_unloaded;  /* by position 0 */
    bool is_transient; /* it is not loaded at every position */
} rv_module;

typedef struct {
    uint64_t start, end;
    bool readable, writable, executable;
    const char *path;
    uint64_t file_offset;
} rv_region;

const rv_process *rv_get_process(const rv_history *history);
/* About how many seconds before the dump the position was; negative if the dump has no clock. */
double rv_age(const rv_history *history, rv_position position);
/* Each returns NULL after the last. Thread 0 is the one that the dump is about. Modules and regions are those
 * of position 0. */
const rv_thread *rv_get_thread(const rv_history *history, size_t index);
const rv_module *rv_get_module(const rv_history *history, size_t index);
const rv_region *rv_get_region(const rv_history *history, size_t index);
const rv_region *rv_find_region(const rv_history *history, uint64_t address);
const char *rv_get_warning(const rv_history *history, size_t index);
/* The modules of position 0, and then those that were unloaded before it. */
const rv_module *rv_get_any_module(const rv_history *history, size_t index);
/* The module that held the address at that position, or NULL. */
const rv_module *rv_find_module(const rv_history *history, rv_position position, uint64_t address);
/* The first position on the way from one to the other, in either direction, at which a module has been loaded
 * or unloaded; or else `to`. */
rv_position rv_next_module_change(const rv_history *history, rv_position from, rv_position to);
/* For a module with no file: the path of one that is made from the dump, with its exported names and its
 * unwind table; or NULL. */
const char *rv_get_stand_in(rv_history *history, const rv_module *module);

/* Replay
 *
 * A dump's ring holds the end of the run, and its log lets the whole run be replayed, in a sandbox. A history
 * comes from the ring or from a replay that has reproduced the core, never from both. rv_open waits for the
 * replay, unless the run is long and the caller has set `defer_replay`, `is_interactive`, or `last`. Then the
 * history starts with the end of the run, and stays so until rv_use_replay. That end is the ring or, if the
 * ring has no logged loads, a *recent* replay from the latest snapshot. The options that are about inference
 * (`paper_rules`, `ignore_values`, `ignore_trace` and `segment_steps`) imply `no_replay`. */

typedef enum {
    RV_REPLAY_NONE,    /* the ring is all that there is */
    RV_REPLAY_PENDING, /* it is going on in the background; with only `last`, rv_use_replay starts it */
    RV_REPLAY_READY,   /* rv_use_replay will not have to wait */
    RV_REPLAY_IN_USE,
} rv_replay_state;

typedef struct {
    rv_replay_state state;
    uint64_t instruction_count; /* of the replay, by the log; 0 without one */
    double seconds;             /* about how long that took; negative if it is not known */
    const char *problem; /* with RV_REPLAY_NONE, completes "it cannot be replayed, since ..."; or NULL */
    /* NULL if the replay starts with the program. Otherwise it starts at a snapshot, and this completes
     * "history begins there, since ...". */
    const char *cut;
    rv_replay_state recent; /* the same for rv_use_recent_replay; in use if either replay is */
    bool ring_lacks_values; /* it has no logged loads, so most exact values come only from a replay */
} rv_replay;

/* As things stand now. It never waits. */
const rv_replay *rv_get_replay(rv_history *history);

/* Waits for the replay, with progress, and makes the history the replayed one. False if there is none or the
 * wait was interrupted, and then nothing has changed. True at once if it is in use.
 *
 * Each of the `count` positions is changed to name the same moment; one that lies before a gap moves to the
 * end of that gap. All other positions, and calls, are void. Earlier variables read as unknown, and have no
 * children. A solution is forgotten. Get the process, threads and modules again: there may be more, and a
 * module of the core keeps its index. */
bool rv_use_replay(rv_history *history, rv_position *positions, size_t count, rv_error *error);
/* The same for the recent replay, which takes 1 to 5 seconds. It is given up if it lacks a position. */
bool rv_use_recent_replay(rv_history *history, rv_position *positions, size_t count, rv_error *error);

/* A write to the standard output or error. */
typedef struct {
    rv_position position; /* of the system call */
    int tid;
    int descriptor;
    uint64_t size;
    const char *text; /* its first `text_size` bytes, with no NUL: all, unless the run wrote very much */
    size_t text_size;
} rv_output;

/* Oldest first. False after the last. Only a replayed history has any. */
bool rv_get_output(const rv_history *history, size_t index, rv_output *output);

/* The path */

typedef enum {
    RV_STEP_PLAIN,
    RV_STEP_BRANCH,
    RV_STEP_JUMP,
    RV_STEP_CALL,
    RV_STEP_RETURN,
    RV_STEP_SYSTEM_CALL,
    RV_STEP_SIGNAL, /* this and the next are not instructions */
    RV_STEP_GAP,
} rv_step_kind;

typedef struct {
    rv_step_kind kind;
    int tid;
    uint64_t index; /* among its thread's steps */
    uint64_t pc;    /* for a signal or a gap, where the thread stood, or 0 */
    unsigned length;
    /* General registers, a bit each: all that it reads, those that it names as a source or in an address, and
     * all that it writes. */
    uint16_t reads, uses, writes;
    bool order_certain; /* false if a step of another thread, shown before or after it, may lie on the other
                           side */
    int signal;         /* 0 if not known */
    const char *gap_cause; /* or NULL */
} rv_step;

/* The step from `position` to `position` + 1. False outside the window. */
bool rv_get_step(const rv_history *history, rv_position position, rv_step *step);
bool rv_disassemble(rv_history *history, rv_position position, char *text, size_t size);

/* A backward search finds the latest step before `from`, and a forward one the earliest at or after it.
 * A `tid` of 0 stands for any thread. */
typedef enum {
    RV_BACKWARD,
    RV_FORWARD,
} rv_direction;

typedef struct {
    uint64_t start, end;
} rv_range;

bool rv_find_step(const rv_history *history, rv_position from, rv_direction direction, int tid,
                  rv_position *found);
bool rv_find_gap(const rv_history *history, rv_position from, rv_direction direction, int tid,
                 rv_position *found);
/* Finds an instruction that starts within one of the ranges. */
bool rv_find_execution(const rv_history *history, rv_position from, rv_direction direction, int tid,
                       const rv_range *ranges, size_t range_count, rv_position *found);
/* The same on the way from one position to another, in either direction. */
bool rv_find_execution_between(const rv_history *history, rv_position from, rv_position to, int tid,
                               const rv_range *ranges, size_t range_count, rv_position *found);

typedef struct {
    uint64_t address;
    const uint8_t *condition; /* an agent expression, as GDB compiles it for x86-64 Linux; or NULL */
    size_t condition_size;
} rv_breakpoint;

typedef struct {
    rv_position position;
    int tid;
    size_t breakpoint; /* its index */
    bool is_exact;     /* every value that its condition read */
} rv_hit;

/* The same for an instruction at one of the breakpoints, unless its condition is false there. One that needs
 * an unknown value or cannot be evaluated is not false. Several may share an address. */
bool rv_find_breakpoint(rv_history *history, rv_position from, rv_position to, int tid,
                        const rv_breakpoint *breakpoints, size_t count, rv_hit *hit);

/* The same for a step of the kind RV_STEP_SYSTEM_CALL or RV_STEP_SIGNAL that is known to have one of the
 * numbers. If `count` is 0, any will do. */
bool rv_find_event(rv_history *history, rv_position from, rv_position to, int tid, rv_step_kind kind,
                   const unsigned *numbers, size_t count, rv_position *found);

/* A core without a trace gets the end of its path from a search. The steps that every path that fits the core
 * shares are certain, and the earlier ones are guessed. No value that rests on a guessed step is exact. */

/* Whether the step from `position` may not be the true one. */
bool rv_is_guessed(const rv_history *history, rv_position position);

/* One way in which thread 0 may have come to the core. */
typedef struct {
    const uint64_t *addresses; /* of its instructions, the latest first */
    size_t length;
    size_t certain; /* the first so many are */
    size_t shared;  /* and so many are those of path 0 */
    bool is_chosen;
    bool may_improve; /* the search ran out of its budget */
} rv_path;

/* 0 if the path was recorded. */
size_t rv_count_paths(const rv_history *history);
/* Path 0 is the likeliest, and the others part from it ever further back. False after the last. */
bool rv_get_path(const rv_history *history, size_t index, rv_path *path);

/* Values */

typedef enum {
    RV_RAX,
    RV_RCX,
    RV_RDX,
    RV_RBX,
    RV_RSP,
    RV_RBP,
    RV_RSI,
    RV_RDI,
    RV_R8,
    RV_R9,
    RV_R10,
    RV_R11,
    RV_R12,
    RV_R13,
    RV_R14,
    RV_R15,
    RV_RIP,
    RV_RFLAGS,
    RV_FS_BASE,
    RV_GS_BASE,
    RV_K0,                                /* k0 to k7 */
    RV_ZMM0 = RV_K0 + 8,                  /* lane l (64 bits, lowest first) of zmm n is RV_ZMM0 + 8 * n + l */
    RV_REGISTER_COUNT = RV_ZMM0 + 32 * 8, /* of those above */
    /* The floating-point state, which only rv_read_register takes. */
    RV_X87_CONTROL = RV_REGISTER_COUNT,
    RV_MXCSR,
    RV_X87_STATUS,
    RV_X87_TAGS, /* a bit for each physical register that is in use */
    RV_ST0,      /* the significand of st n is RV_ST0 + 2 * n, and its sign and exponent are the next */
} rv_register;

typedef struct {
    uint64_t bits;       /* 0 where not known */
    uint64_t known;      /* a mask */
    uint64_t exact;      /* the known bits that rest on no assumption */
    uint32_t assumption; /* the riskiest one behind the others, for rv_describe_assumption; or 0 */
} rv_value;

/* The assumption of a value that has bits from rv_solve. */
#define RV_SOLVED UINT32_MAX

/* The trust of its known bits that are not exact. */
rv_trust rv_doubt_of(rv_value value);

/* "rax" to "gs_base"; NULL for the others. */
const char *rv_register_name(rv_register reg);

rv_value rv_read_register(rv_history *history, rv_position position, int tid, rv_register reg);
/* A little-endian value of 1 to 8 bytes. The bits above them are exact zeros. */
rv_value rv_read_value(rv_history *history, rv_position position, uint64_t address, unsigned size);
/* The same with no search through other segments. `*is_final` is false if rv_read_value may know more. */
rv_value rv_peek_value(rv_history *history, rv_position position, uint64_t address, unsigned size,
                       bool *is_final);
/* Fills `bytes`, and `trust` with an rv_trust for each. An unknown byte is 0. */
void rv_read_memory(rv_history *history, rv_position position, uint64_t address, size_t size, uint8_t *bytes,
                    uint8_t *trust);

/* One sentence. A number holds until 30,000 other assumptions have been named. */
bool rv_describe_assumption(rv_history *history, uint32_t assumption, char *text, size_t size);

typedef enum {
    RV_READ = 1,
    RV_WRITE = 2,
} rv_access_kind;

typedef struct {
    rv_position position; /* of its step */
    int tid;
    rv_access_kind kind;
    rv_trust trust; /* of the address and size; if RV_UNKNOWN, they are 0 */
    uint64_t address, size;
    rv_value value; /* unknown for a range, which a system call or a `rep` instruction accesses */
} rv_access;

/* Access number `index` of a step. A vector counts as one access for each 8 bytes. */
bool rv_get_access(rv_history *history, rv_position position, size_t index, rv_access *access);
/* Finds the first access on the way from one position to another, in either direction, that is of one of
 * `kinds` and overlaps the range. It cannot find one whose address is unknown. */
bool rv_find_access(rv_history *history, rv_position from, rv_position to, rv_range range, unsigned kinds,
                    rv_access *access);
/* The writes of unknown address between two positions. */
uint64_t rv_count_unplaced_writes(rv_history *history, rv_position from, rv_position to);

/* Shares of the register uses. */
typedef struct {
    uint64_t exact, inferred, unknown;
} rv_use_counts;

rv_use_counts rv_count_uses(rv_history *history);
rv_use_counts rv_count_uses_from(rv_history *history, rv_position start);

/* Call stacks and symbols */

typedef struct {
    uint64_t pc;            /* in frame 0 the next instruction, and in the others the return address */
    rv_value frame_address; /* rsp as it stood before the call that made this frame */
    rv_position
        call; /* of that call (or signal), or 0 if it is older than the window or millions of steps old */
    rv_trust trust; /* of `pc` */
} rv_frame;

/* Fills up to `capacity` frames, innermost first, and returns how many. */
size_t rv_get_stack(rv_history *history, rv_position position, int tid, rv_frame *frames, size_t capacity);

/* These four need no analysis. The first tells a thread's innermost frame from its other frames, and may
 * search far for its call. Calls a multiple of 2^31 steps apart share a number. */
uint32_t rv_frame_id(const rv_history *history, rv_position position, int tid);
/* Tells it only from the others on its stack, which have lower numbers. */
uint32_t rv_frame_depth(const rv_history *history, rv_position position, int tid);
/* Finds the call or signal that made the innermost frame, or the step that leaves it for good. */
bool rv_find_frame_edge(const rv_history *history, rv_position position, rv_direction direction, int tid,
                        rv_position *found);
/* The register from which the unwind table finds the frame at `pc`. False if it has no such plain rule. */
bool rv_frame_register(rv_history *history, uint64_t pc, rv_register *reg);

typedef struct {
    const rv_module *module; /* or NULL */
    const char *function;    /* or NULL */
    uint64_t function_start; /* or 0 */
    const char *file;        /* or NULL */
    unsigned line;
} rv_location;

/* Among the modules of position 0, as are rv_find_symbol and rv_frame_register. */
rv_location rv_locate(rv_history *history, uint64_t address);
/* The same without the source line, which is slow to read. */
rv_location rv_locate_function(rv_history *history, uint64_t address);
/* The same for a module of any time, which may be NULL. */
rv_location rv_locate_in(rv_history *history, const rv_module *module, uint64_t address);
rv_location rv_locate_function_in(rv_history *history, const rv_module *module, uint64_t address);
uint64_t rv_find_symbol_in(rv_history *history, const rv_module *module, const char *name);
bool rv_frame_register_in(rv_history *history, const rv_module *module, uint64_t pc, rv_register *reg);
/* That of the step at `position`; or nothing, if its code was rewritten later or its module is not known. */
rv_location rv_locate_step(rv_history *history, rv_position position);
/* The address of a function or variable, or 0. */
uint64_t rv_find_symbol(rv_history *history, const char *name);
/* The address of the thread's copy of a thread-local variable, at `offset` in its module's block; or 0. */
uint64_t rv_thread_local(rv_history *history, int tid, const rv_module *module, uint64_t offset);
/* The same at any position, where the thread or the variable may be one that position 0 lacks. */
uint64_t rv_thread_local_at(rv_history *history, rv_position position, int tid, const rv_module *module,
                            uint64_t offset);
/* The module's number in glibc's table of those blocks at position 0, or 0 if it has none. */
uint64_t rv_thread_local_number(rv_history *history, const rv_module *module);
/* Calls `visit` for each function in the module's unwind table. */
void rv_each_function(rv_history *history, const rv_module *module,
                      void (*visit)(void *context, uint64_t start, uint64_t end), void *context);

/* Source frames and variables, from DWARF */

typedef struct {
    uint64_t pc;
    rv_location location;
    rv_position call; /* of the call that entered it, or 0 if that is older than the window */
    rv_trust trust;
    bool is_inlined;     /* into the next frame */
    bool is_tail_caller; /* it jumped to the frame before, and its variables are those of that moment */
    bool is_own;         /* the program's code, not the C or C++ runtime's */
} rv_source_frame;

/* As rv_get_stack, with inlined functions and tail callers. Variables number their frames as this does. */
size_t rv_get_source_stack(rv_history *history, rv_position position, int tid, rv_source_frame *frames,
                           size_t capacity);
/* The moment at which thread 0 failed: for a mark, the program's own call into the code that noticed that,
 * and otherwise 0. False if the dump is not of a failure. */
bool rv_find_failure(rv_history *history, rv_position *position);
/* The innermost frame that is the program's own, or else the innermost of all. */
bool rv_get_own_frame(rv_history *history, rv_position position, int tid, rv_source_frame *frame);

typedef enum {
    RV_KIND_OTHER,
    RV_KIND_INTEGER,
    RV_KIND_BOOLEAN,
    RV_KIND_ENUM,
    RV_KIND_FLOAT,
    RV_KIND_POINTER, /* or a reference */
    RV_KIND_ARRAY,
    RV_KIND_STRUCT, /* or a class or a union */
} rv_kind;

/* A typed value at one position. Only the library makes these: free each with rv_free_variable. */
typedef struct {
    const char *name; /* or "" */
    const char *type_name;
    rv_kind kind;
    uint64_t size;
    uint64_t child_count; /* members, elements, or 1 for a pointer that can be followed */
    rv_position position;
    rv_value address; /* unknown if it is not in memory */
    rv_value value;   /* of a scalar of up to 8 bytes, extended by its sign; otherwise unknown */
    bool is_signed, is_argument, is_optimised_out;
    bool is_x87; /* a long double, of which the first 10 bytes count */
    /* A bit-field has no `address`. It is `bit_size` bits, from `bit_offset` of those at `bits_address`. */
    unsigned bit_size, bit_offset;
    rv_value bits_address;
    /* Those in which an argument or a result travels; for a vector register, its first lane. */
    unsigned register_count;
    rv_register registers[2];
} rv_variable;

/* A frame's parameters and then its locals; NULL after the last. */
rv_variable *rv_get_variable(rv_history *history, rv_position position, int tid, size_t frame, size_t index);
/* Takes names, ".", "->", "[]", "*", "&", parentheses, and registers such as "$rax". An expression whose
 * value is unknown is no error. */
rv_variable *rv_evaluate(rv_history *history, rv_position position, int tid, size_t frame,
                         const char *expression, rv_error *error);
/* A pointer takes any index, as in C. NULL if there is none. */
rv_variable *rv_get_child(rv_history *history, const rv_variable *variable, size_t index);
/* Of a struct, or of the struct that a pointer points to. NULL if there is none. */
rv_variable *rv_get_member(rv_history *history, const rv_variable *variable, const char *name);
/* 1 to 8 of its bytes, as rv_read_value gives them. */
rv_value rv_read_variable(rv_history *history, const rv_variable *variable, uint64_t offset, unsigned size);
/* One line, cut to fit. An inferred part follows "~", and an unknown one is "<unknown>". */
bool rv_format_variable(rv_history *history, const rv_variable *variable, char *text, size_t size);
void rv_free_variable(rv_variable *variable);

/* Calls */

typedef struct {
    rv_position position; /* of the call, the tail call's jump or the signal */
    rv_position entry;    /* of the function's first instruction, past any stub */
    rv_position end;      /* of its return or of the jump that left it; 0 if it has not ended */
    int tid;
    unsigned depth; /* below the outermost frame that runs in the window */
    uint64_t address;
    bool has_returned, is_tail_call, is_signal;
    bool is_runtime;    /* the function is the C or C++ runtime's */
    char function[256]; /* its name without parameters, or "module+0xoffset" */
} rv_call;

/* Finds a call to a function whose name matches a shell pattern; NULL matches all. */
bool rv_find_call(rv_history *history, rv_position from, rv_direction direction, int tid, const char *pattern,
                  rv_call *found);
/* The same on the way from one position to another, in either direction. */
bool rv_find_call_between(rv_history *history, rv_position from, rv_position to, int tid, const char *pattern,
                          rv_call *found);
/* NULL after the last. A function without debug information has the six integer registers as its arguments,
 * and rax as its result. */
rv_variable *rv_get_argument(rv_history *history, const rv_call *call, size_t index);
/* NULL if it has not returned, or returns nothing. */
rv_variable *rv_get_result(rv_history *history, const rv_call *call);
/* What the function around `address` returns, if the thread has just come back from it at `position`. The
 * call may be older than the window. NULL if it returns nothing, or has no debug information. */
rv_variable *rv_get_returned(rv_history *history, rv_position position, int tid, const rv_module *module,
                             uint64_t address);
/* "name(argument=1) = 2", cut to fit. */
bool rv_format_call(rv_history *history, const rv_call *call, char *text, size_t size);

/* A replayed history can have one copy of the process at a time, in which one thread can be changed and run,
 * as a debugger does to call a function. It runs in the sandbox, and leaves the history as it is. Questions
 * about the history in between are slow, since the copy is then made again. */

bool rv_make_copy(rv_history *history, rv_position position, int tid, rv_error *error);
rv_value rv_read_copy_register(rv_history *history, rv_register reg);
/* Returns how many bytes it read before the first that is not exact. */
size_t rv_read_copy_memory(rv_history *history, uint64_t address, size_t size, uint8_t *bytes);
bool rv_write_copy_register(rv_history *history, rv_register reg, uint64_t value, rv_error *error);
bool rv_write_copy_memory(rv_history *history, uint64_t address, size_t size, const uint8_t *bytes,
                          rv_error *error);
/* Runs until the thread comes to the address. False, and the copy is gone, if it faults, goes on for billions
 * of instructions, or makes a system call other than for memory and output. Either way `output` is what it
 * printed to its standard streams, flushed or not, and lasts until the next run. */
bool rv_run_copy(rv_history *history, uint64_t address, const char **output, size_t *output_size,
                 rv_error *error);

/* Origins */

/* From RV_HOP_MADE on, each ends the chain. */
typedef enum {
    RV_HOP_LOAD,
    RV_HOP_STORE,
    RV_HOP_RETURN,
    RV_HOP_ARGUMENT,
    RV_HOP_CHANGED,  /* computed from mainly one value, which the chain follows */
    RV_HOP_MADE,     /* a constant */
    RV_HOP_COMPUTED, /* from several values */
    RV_HOP_ALLOCATED,
    RV_HOP_INPUT,  /* from outside the process */
    RV_HOP_KERNEL, /* from another system call, or a signal */
    RV_HOP_OLDER,  /* than the window */
    RV_HOP_LOST,
} rv_hop_kind;

typedef struct {
    rv_hop_kind kind;
    rv_position position; /* of its step; rv_get_own_frame gives the user's line */
    int tid;
    rv_trust trust; /* that the value came this way */
    rv_value value;
    rv_value address; /* unknown if it is in a register */
    char text[256];   /* such as "0 is returned by find_user" */
} rv_hop;

/* These follow the lowest 1 to 8 bytes of a value back to where it was made, newest hop first, and return the
 * number of hops. Saves and restores are left out, and a source line or a library call is one hop. If there
 * are more than `capacity`, the last one filled is the end of the chain. */
size_t rv_register_origin(rv_history *history, rv_position position, int tid, rv_register reg, unsigned size,
                          rv_hop *hops, size_t capacity);
size_t rv_memory_origin(rv_history *history, rv_position position, int tid, uint64_t address, unsigned size,
                        rv_hop *hops, size_t capacity);
/* The same for a bit-field: the bits `mask` of the 8 bytes at `address`, or of a register. */
size_t rv_memory_bits_origin(rv_history *history, rv_position position, int tid, uint64_t address,
                             uint64_t mask, rv_hop *hops, size_t capacity);
size_t rv_register_bits_origin(rv_history *history, rv_position position, int tid, rv_register reg,
                               uint64_t mask, rv_hop *hops, size_t capacity);
/* Whether the store at `position` only put those bits back, as one to a neighbouring bit-field does. */
bool rv_keeps_bits(rv_history *history, rv_position position, uint64_t address, uint64_t mask);
/* 0 if the variable is neither in memory nor in one register. */
size_t rv_variable_origin(rv_history *history, const rv_variable *variable, rv_hop *hops, size_t capacity);

/* Explanations */

/* One moment, in the program's own code: what happens inside the runtime is told at the call into it. */
typedef struct {
    rv_position position;
    int tid;
    rv_trust trust;   /* RV_POSSIBLE on a guessed stretch of the path */
    bool is_older;    /* than the steps that were examined, whose start is then its position */
    const char *text; /* a statement of what happened */
    const rv_source_frame *stack;
    size_t frame_count;
    const char *topic; /* of a remark: "input", "damage", "race", "heap" or "limit"; otherwise NULL */
} rv_note;

/* Only the library makes these: free each with rv_free_explanation, before rv_close. */
typedef struct {
    const char *kind;   /* such as "use-after-free"; docs/reference/explanations.md lists them */
    const char *bucket; /* the same for dumps with the same cause */
    const rv_note *failure;
    const rv_note *culprits; /* likeliest first; the order is a judgement */
    const rv_note *steps;    /* from the first culprit's story to the failure */
    const rv_note *remarks;
    size_t culprit_count, step_count, remark_count;
    const char *report; /* all of it on one screen, already escaped for a terminal */
    rv_position start;  /* of the steps that it had to examine */
    bool may_be_older;  /* the cause may lie before those, where rv_use_replay may reach */
    /* "seen" for a violation that exact values show, "suspect" for a likely cause, or "none". */
    const char *certainty;
    const char *certainty_text; /* the same as a sentence */
} rv_explanation;

enum {
    RV_REDACT = 1,          /* leave out the contents of memory and registers */
    RV_SKIP_HEAP_CHECK = 2, /* through a whole replay, which takes several times as long as the run did */
    RV_ALL_RACES = 4, /* seek them through a whole replay; otherwise its last 2^30 steps, or 2^24 if the heap
                         check is skipped */
    RV_NEAR_PAST = 8, /* for a quick first answer, look at no more than the last 2^18 steps */
};

/* Explains the failure from the newest steps, and from older ones as far as its cause needs. */
rv_explanation *rv_explain(rv_history *history, unsigned flags, rv_error *error);
void rv_free_explanation(rv_explanation *explanation);

/* Two accesses to the same memory, at least one a write, that nothing orders. */
typedef struct {
    uint64_t address;
    const char *memory; /* its name, or its address as text */
    rv_trust trust;
    bool feeds_failure;
    struct {
        rv_position position;
        int tid;
        uint64_t pc;
        bool writes;
    } accesses[2]; /* in the order of their positions */
    uint64_t
        object; /* with RV_ALL_RACES: the start of its variable or its block of the heap, or else `address` */
} rv_race;

/* One for each pair of instructions, those that feed the failure first; the remarks tell of only a few. NULL
 * after the last. It lives as long as the explanation. */
const rv_race *rv_get_race(const rv_explanation *explanation, size_t index);

typedef enum {
    RV_RACE_UNDECIDED,
    RV_RACE_HARMLESS, /* in the orders that were tried */
    RV_RACE_ONE_ORDER,
    RV_RACE_CHANGES_OUTPUT,
    RV_RACE_FAILS,
} rv_race_class;

typedef struct {
    rv_race_class kind;
    unsigned tries;
    char evidence[400]; /* it may quote the program's output */
} rv_race_verdict;

/* Runs a replayed history on from just before the race, with its accesses in both orders. That happens in the
 * replayer's sandbox, and has no effect outside. No try begins after `seconds`. */
bool rv_classify_race(rv_history *history, const rv_race *race, unsigned tries, double seconds,
                      rv_race_verdict *verdict, rv_error *error);

/* Triage: grouping many dumps by their cause. The result is the same in whatever order they are added. */

typedef struct rv_triage rv_triage;

typedef struct {
    const char *name;         /* the explanations' `bucket` */
    const char *const *dumps; /* in order of name; the first is the example that the rest describes */
    size_t count;
    const char *kind;
    const char *culprit;      /* the text of its first, or NULL */
    const char *culprit_json; /* the whole of that, if it came from a report; or NULL */
    bool is_inferred;         /* the culprit is not exact */
} rv_bucket;

/* NULL if memory ran out. */
rv_triage *rv_new_triage(void);
void rv_free_triage(rv_triage *triage);

/* These copy what they need, and return false if memory ran out. */
bool rv_triage_explanation(rv_triage *triage, const rv_explanation *explanation, const char *dump);
/* Any number of reports of `reverse explain --json`, from the file `path`. A bad one counts as unexplained.
 */
bool rv_triage_reports(rv_triage *triage, const char *text, const char *path);
bool rv_triage_unexplained(rv_triage *triage, const char *path, const char *cause);

/* Each gives false or NULL after the last. What they give lives until the next addition. */
bool rv_get_bucket(rv_triage *triage, size_t index, rv_bucket *bucket); /* the largest first */
const char *rv_get_bucket_kind(rv_triage *triage, size_t bucket, size_t index, size_t *count);
const char *rv_get_unexplained(rv_triage *triage, size_t index, const char **cause); /* gives its path */

/* Reproducing. In a build without Z3 these fail, and say so. */

typedef enum {
    RV_SEARCH_GUIDED,
    RV_SEARCH_DEPTH_FIRST,
    RV_SEARCH_RANDOM,
} rv_strategy;

typedef enum {
    RV_FROM_THE_START,
    RV_WITHIN_A_WINDOW,
    RV_BY_SEARCH,
} rv_reach;

enum {
    RV_PLACE_SIZE = 288
};

typedef struct {
    rv_reach reach;
    int signal; /* or 0 for a hang or an exit */
    bool has_exited;
    bool is_wild; /* the first place jumps to where there is no code */
    /* The failing instruction and the return addresses under it, as "module+0x1234". */
    char places[8][RV_PLACE_SIZE];
    size_t place_count;
    uint64_t input_bytes;
    unsigned file_count, socket_count;
    uint64_t instructions, queries;
    uint64_t retreats; /* to an earlier choice; for a search, its paths */
    uint64_t unmet_constraints;
    char unmodelled[RV_PLACE_SIZE]; /* an instruction whose result was guessed, or "" */
    char fixed_path[RV_PLACE_SIZE]; /* an input that the program opens by an absolute path, or "" */
    /* After a stall: how many more values FOLDER/values asks for, and the bytes that they would log. */
    uint64_t new_values, value_bytes;
} rv_reproduction;

/* Runs the script in the folder, and returns whether it fails as expected. If not, it may put into `missing`,
 * which has room for PATH_MAX bytes, a file that the program did not find, or a folder with a slash. */
typedef bool rv_trial(void *context, const rv_reproduction *expected, char *missing);

/* Zeros stand for the defaults. */
typedef struct {
    size_t size; /* sizeof(rv_solver_options) */
    const char *sysroot;
    const char *socket_library; /* share/reverse/sockets.so; the script preloads it or chance.so beside it */
    double seconds;
    uint64_t memory;          /* in bytes */
    uint64_t effort;          /* of one query before it counts as a stall, in Z3's units */
    uint64_t last;            /* solve only positions -last to 0 */
    unsigned dropped_percent; /* of the input-dependent branches, left out of a report */
    rv_strategy strategy;     /* for a core without a path */
    uint64_t input_size;      /* likewise: the bytes of each input */
    rv_progress *progress;    /* `total` is 0 in a search */
    void *progress_context;
    /* For a crash among threads: inputs that merely lead there will do, as a schedule is to follow. */
    bool leaves_order;
    /* For a core without a path: with this, what its memory holds of the input is tried before any search. */
    rv_trial *trial;
    void *trial_context;
    const char *values;   /* for a report: a file that lists registers for it to hold, as a stall writes it */
    bool tells_all_slots; /* in a report, even those of hash tables that may give a short name away */
} rv_solver_options;

/* Writes inputs that lead to the same failure into `folder`, with the script `run`. Each path names a dump, a
 * report or a core, and the last is tried first. `result` is filled after a failure too. */
bool rv_reproduce(const char *const *paths, size_t count, const char *folder,
                  const rv_solver_options *options, rv_reproduction *result, rv_error *error);

typedef struct {
    uint64_t size, instructions, sites, outcomes, system_calls, values;
} rv_scrubbing;

/* Writes a report of the dump at `path`, never over an existing file. */
bool rv_scrub(const char *dump, const char *path, const rv_solver_options *options, rv_scrubbing *result,
              rv_error *error);

/* Finds a state at `start`, or after the last gap, and inputs from there on that follow the path and agree
 * with every known value. Once the trust is RV_POSSIBLE, it fills in what rv_read_register, rv_read_value and
 * rv_read_memory would leave unknown, but for rflags. */
bool rv_solve(rv_history *history, rv_position start, const rv_solver_options *options, rv_error *error);

typedef struct {
    rv_position start;
    uint64_t unmet_constraints;
    bool ends_in_core; /* otherwise it only follows the path */
} rv_solution;

/* False if nothing is solved. */
bool rv_get_solution(const rv_history *history, rv_solution *solution);

typedef enum {
    RV_OPERAND_NUMBER,
    RV_OPERAND_REGISTER,
    RV_OPERAND_MEMORY,
    RV_OPERAND_BITS, /* of memory: `place` and `size` count bits */
} rv_operand_kind;

typedef struct {
    rv_operand_kind kind;
    rv_position position;
    int tid;
    uint64_t place; /* the number, the register or the address */
    unsigned size;  /* 1 to 8 bytes, which are widened to 8 */
    bool is_signed;
} rv_operand;

/* left == right, or with `is_order` left < right. */
typedef struct {
    rv_operand left, right;
    bool is_order, is_signed, is_negated;
} rv_comparison;

typedef enum {
    RV_FOUND,
    RV_IMPOSSIBLE,
    RV_UNDECIDED,
    RV_NOT_SOLVED, /* an operand lies outside the solution */
} rv_verdict;

/* Solves again so that all these hold too. Unless that is RV_FOUND, nothing changes. */
rv_verdict rv_assume(rv_history *history, const rv_comparison *comparisons, size_t count);
void rv_forget_assumed(rv_history *history);
/* Shows a solution in which one of the operands differs, until the next call. With none, it only goes back.
 */
rv_verdict rv_show_other(rv_history *history, const rv_operand *operands, size_t count);

/* Importing and packing */

/* Tells of something that the user should know although the work goes on. */
typedef void rv_warn(void *context, const char *text);

typedef struct {
    int tid;
    const char *path; /* of raw Intel PT packets */
} rv_raw_trace;

typedef struct {
    size_t size;      /* sizeof(rv_import_options) */
    const char *core; /* raw traces need one */
    const rv_raw_trace *traces;
    size_t trace_count;
    const char *sysroot;
    const char *perf_data, *bundle; /* either, in place of `traces` */
    int pid;                        /* which of their processes, or 0 for the core's or the only one */
    size_t buffer_size;             /* the most to keep of each thread's packets, or 0 for all */
    rv_warn *warn;
    void *context;
} rv_import_options;

/* Writes a dump at `path`, whole or not at all, and never over an existing file. */
bool rv_import(const rv_import_options *options, const char *path, rv_error *error);

typedef struct {
    size_t size; /* sizeof(rv_pack_options) */
    const char *sysroot;
    rv_warn *warn;
    void *context;
} rv_pack_options;

/* Likewise writes a pack: the dump with its binaries and debug files. It opens wherever a dump does. */
bool rv_pack(const char *dump, const rv_pack_options *options, const char *path, rv_error *error);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
