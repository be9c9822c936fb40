/* Describes a process to a dump writer. All its threads must stand still until the dump is staged, or until
 * `let_go` is called. */
#pragma once

#include <signal.h>
#include <sys/user.h>

#include "dump/dump.h"
#include "dump/import/mapping_log.h"
#include "recorder/code_log.h"
#include "recorder/log/memory.h"
#include "recorder/ptrace/proc.h"
#include "recorder/writers/writers.h"

struct snapshot_thread {
    struct note_thread note;
    struct user_regs_struct registers; /* unless it has exited */
    byte_array xsave;                  /* as ptrace gives it; may be empty */
    uint64_t blocked_signals;
    const struct chunk *chunks;
    size_t chunk_count;
};

struct snapshot_lock {
    struct note_lock note;
    const uint8_t *stack;
};

struct snapshot {
    int pid;
    enum dump_reason reason;
    siginfo_t signal; /* of the first thread; zeroed if there was none */
    int exit_status;
    const char *noticer; /* for DUMP_MARK */
    const char *backend;
    enum logging_policy policy;
    uint64_t unlisted_threads_until;
    uint64_t ticks_per_second, time;       /* by which all threads stood still */
    ARRAY(struct snapshot_thread) threads; /* the first is the one that the dump is about */
    ARRAY(struct snapshot_lock) locks;
    struct writers *writers;           /* or NULL */
    uint64_t hidden_start, hidden_end; /* the recorder's own memory, which is left out */
    const span_array *marked;          /* what was ever kept out of cores, or NULL */
    bool allows_secrets;
    struct error remark;                /* on values that it lacks, for the user; may be empty */
    const struct code_log *code;        /* or NULL, and then any module may be on the path */
    const struct note_cpu *cpu;         /* or NULL */
    const struct mapping_log *mappings; /* or NULL */
    /* Optional: with no values if `policy` has become LOG_NONE, adds chunks that are too many to hold in
     * memory, and may fill in `code` meanwhile. */
    void (*add_chunks)(const struct snapshot *snapshot, struct writer *writer);
    /* Optional: adds the event log, or says why there is none. The dump has the memory in `stored`. */
    void (*add_log)(const struct snapshot *snapshot, const span_array *stored, struct writer *writer);
    const char *absence; /* why there is none without that function, or NULL */
    bool has_log;        /* so any module may be on the path */
    struct log *log;     /* or NULL: the copy that `add_log` is to write */
    void *context;
    /* Optional: a copy of the process, and what to call once nothing more is read from the process itself.
     * That returns whether the dump is still wanted. */
    struct frozen *frozen;
    bool (*let_go)(const struct snapshot *snapshot);
    void *let_go_context;
};

/* As writer_open and writer_stage. */
bool snapshot_stage(struct snapshot *snapshot, const char *path, uint64_t disk_limit,
                    struct staged_dump *staged, struct error *error);

/* The notes that the kernel would write. */
void add_kernel_notes(struct writer *writer, const struct snapshot *snapshot, const proc_mappings *mappings);
