/* An open dump: an ELF core and our notes. Memory, registers and traces may each be absent.
 * The file is mapped, not read whole, and everything returned lives until dump_close. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/registers.h"

struct dump;

struct dump_options {
    const char *sysroot; /* where to look for the modules first, or NULL */
};

enum dump_reason {
    DUMP_UNKNOWN_REASON,
    DUMP_SIGNAL,
    DUMP_TIMEOUT,
    DUMP_SNAP,
    DUMP_EXIT,
    DUMP_MARK, /* thread 0 has just entered a function that reports a failure */
};

/* What a recorder logs beside the path. */
enum logging_policy {
    LOG_NONE,
    LOG_LOADS,
    LOG_ALL,
    LOG_CHOSEN, /* registers after the instructions that the user listed, and the results of system calls */
    LOG_CHECKPOINTS, /* the general registers now and then, and after system calls; a replay gives the rest */
};

static inline bool policy_logs_loads(enum logging_policy policy)
{
    return policy == LOG_LOADS || policy == LOG_ALL;
}

struct dump_summary {
    int pid;
    enum dump_reason reason;
    int signal, signal_code; /* of thread 0; signal is 0 if there was none */
    uint64_t fault_address;
    const char *program;      /* the executable's path on the recording machine, or "" */
    const char *command_line; /* or "" */
    const char *backend;      /* "step", "translate", "pt", "import", or "" for a plain core */
    enum logging_policy policy;
    /* Threads that the dump does not list may have run until this time: 0 if none did, UINT64_MAX if any
     * time. */
    uint64_t unlisted_threads_until;
    uint64_t xcr0; /* the state components that xsave writes, or 0 if not known */
    bool writers_are_listed, calls_were_watched; /* what dump_exposures covers: see struct note_exposures */
    const uint8_t *auxv;
    size_t auxv_size;
    uint64_t ticks_per_second, time; /* of the TSC: its rate, and its reading at the dump; 0 if not known */
    int exit_status;                 /* with DUMP_EXIT; 0 if not known */
    const char *noticer;             /* with DUMP_MARK, what noticed the failure; otherwise NULL */
    const uint8_t *siginfo;          /* the kernel's siginfo_t for `signal`, or NULL */
};

/* Thread 0 is the one that the dump is about. */
struct dump_thread {
    int tid;
    bool exited; /* before the dump: it has a trace, and no registers */
    bool has_trace;
    char name[16]; /* its last, or "" */
    uint64_t registers[R_ALL_COUNT];
    bool has_register[R_ALL_COUNT];
    int64_t system_call; /* orig_rax: the number of the call that it is in or is leaving, or -1 */
    /* The words that the kernel writes unasked, where known, or 0. */
    uint64_t rseq_address, clear_tid_address;
    uint64_t start_time; /* it did not run before; 0 if not known */
    /* The kernel's own notes, for the registers that we do not track; NULL if absent. */
    const uint8_t *user_regs, *xsave;
    size_t xsave_size;
};

enum region_flag {
    REGION_READ = 1,
    REGION_WRITE = 2,
    REGION_EXECUTE = 4,
    /* It may change with no store by this process: a shared mapping, vvar, or one that may be either. */
    REGION_VOLATILE = 8,
    /* A segment that its module's file declares read-only. RELRO is not. */
    REGION_IMAGE = 16,
};

/* A mapping at the time of the dump. */
struct dump_region {
    uint64_t start, end;
    unsigned flags;
    const char *path; /* or "" */
    uint64_t file_offset;
};

/* An ELF file in the address space. */
struct dump_module {
    const char *path;     /* on the recording machine */
    const char *file;     /* a file here with the same build id, or NULL */
    const char *build_id; /* hex, or "" */
    uint64_t start, end;  /* `start` is the load base, from which offsets count */
    uint64_t bias;        /* added to the file's addresses */
    uint64_t dynamic;     /* the address of its dynamic section, or 0 */
    uint64_t link_map;    /* that of the dynamic loader's record of it, or 0 */
    const char *problem;  /* why `file` is NULL, and the remedy; or NULL */
    bool is_program;
    bool is_unloaded;  /* before the dump */
    bool is_transient; /* it was not there all along */
    uint32_t number;   /* for dump_module_numbered */
};

/* Addresses that belong to one module, or to code that has no known module. */
struct module_range {
    uint64_t start, end;
    const struct dump_module *module;
};

enum lock_kind {
    LOCK_MUTEX = 1,
    LOCK_FOR_READING,
    LOCK_FOR_WRITING,
};

/* A pthread mutex or rwlock that a thread holds at the time of the dump, however long ago it took it. */
struct dump_lock {
    int tid;
    enum lock_kind kind;
    uint64_t address;
    bool is_awaited; /* the thread is still in the call that would take it, and the rest is zero */
    /* As that call returned. symbols_lock_stack makes a call stack of these. */
    uint64_t rip, rsp, rbp;
    const uint8_t *stack;
    size_t stack_size;
};

/* [start, end) may have changed at any time from `begin` to `until` (TSC), with no store in the trace. From 0
 * to UINT64_MAX is all writable memory. Dumps store this. */
struct dump_exposure {
    uint64_t start, end, begin, until;
};

struct dump *dump_open(const char *path, const struct dump_options *options, struct error *error);
/* The same dump for another thread to use. Close it first. */
struct dump *dump_reopen(const struct dump *dump, struct error *error);
void dump_close(struct dump *dump);

/* The folders in which a debugger finds the dump's debug files, each followed by a colon. To be freed. */
char *dump_debug_folders(const char *path, const struct dump_options *options, struct error *error);

const struct dump_summary *dump_summary(const struct dump *dump);
const struct dump_thread *dump_threads(const struct dump *dump, size_t *count);
/* Both in address order. */
const struct dump_region *dump_regions(const struct dump *dump, size_t *count);
const struct dump_module *dump_modules(const struct dump *dump, size_t *count);
const struct dump_region *dump_region_at(const struct dump *dump, uint64_t address);
/* Whether code there may have been written as the program ran. */
bool region_may_be_generated(const struct dump_region *region);
const struct dump_module *dump_module_at(const struct dump *dump, uint64_t address);

/* Those of dump_modules, and then those that were unloaded. NULL after the last. */
const struct dump_module *dump_module_numbered(const struct dump *dump, size_t number);
/* False if the address surely had the same module, or none, at all times. */
bool dump_modules_change(const struct dump *dump, uint64_t address);
/* That of an instruction that ran in that generation. */
struct module_range dump_module_of_code(const struct dump *dump, uint32_t generation, uint64_t address);
/* As dump_module_at, at a time on the clock of the traces. */
const struct dump_module *dump_module_by_time(const struct dump *dump, uint64_t time, uint64_t address);
/* How many times a module had been loaded or unloaded by then. */
size_t dump_loads_before(const struct dump *dump, uint64_t time);

/* Each thread's oldest first. Only the translate back end keeps them. */
const struct dump_lock *dump_locks(const struct dump *dump, size_t *count);

const struct dump_exposure *dump_exposures(const struct dump *dump, size_t *count);

/* What the user should know although the dump opened, one sentence each; NULL after the last. */
const char *dump_warning(const struct dump *dump, size_t index);

/* The bytes at `address` at the time of the dump, in place, and how many are contiguous there. They come from
 * the core, or from a module where the core leaves its unchanged pages out. NULL if they are not known. */
const uint8_t *dump_memory(struct dump *dump, uint64_t address, size_t *size);
/* How many of those are known to be zero without being read. It may be more than there are. */
size_t dump_count_zeros(const struct dump *dump, const uint8_t *bytes);

/* Says that so many bytes of the file have been read, and will not be needed soon. Without that, a pass over
 * a long trace would leave all of it in the resident set. */
void dump_pass_over(struct dump *dump, uint64_t size);
bool dump_is_cut_short(const struct dump *dump);

/* Whether the byte comes from its module's file, which the process never wrote over. */
bool dump_is_as_in_file(const struct dump *dump, uint64_t address);
/* Whether every chunk of every trace says how many instructions it holds, and when. */
bool dump_is_indexed(const struct dump *dump);

/* The stretches of writable memory that the core holds; false after the last. */
bool dump_writable_memory(const struct dump *dump, size_t *next, uint64_t *address, const uint8_t **bytes,
                          size_t *size);

/* Copy up to `size` bytes, and return how many were known. */
size_t dump_read(struct dump *dump, uint64_t address, void *into, size_t size);
/* From the read-only segments of an unloaded module's file. */
size_t dump_read_unloaded(const struct dump *dump, const struct dump_module *module, uint64_t address,
                          void *into, size_t size);
/* The 8 bytes that the kernel or loader mapped there, in a writable segment of a module. False if it has
 * none. */
bool dump_read_initial(const struct dump *dump, const struct dump_module *module, uint64_t address,
                       uint64_t *value);
/* The code generation rises whenever code that has run is unmapped or rewritten. */
size_t dump_read_code(struct dump *dump, uint32_t generation, uint64_t address, void *into, size_t size);
/* Whether any code in the range was different in some generation. */
bool dump_has_old_code(const struct dump *dump, uint64_t start, uint64_t end);
/* Whether the code that was at `address` in that generation is gone by the time of the dump. */
bool dump_code_was_replaced(const struct dump *dump, uint32_t generation, uint64_t address);
