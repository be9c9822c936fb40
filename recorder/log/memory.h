/* The part of the event log that concerns memory: what is mapped, and what the kernel writes.
 *
 * Effects are appended to the stream, after the leading event that the caller has put there. Whatever cannot
 * be logged gives up the log. The thread `tid` stands still, and the caller keeps other threads out. */
#pragma once

#include "dump/core/writer.h"
#include "linux/ranges.h"
#include "recorder/log/spans.h"
#include "recorder/ptrace/proc.h"

struct frozen;
struct log;
struct log_memory;
struct stream;

/* The effects that set up a process as execve left it, with that stack pointer; the arena is left out.
 * `descriptor` is its /proc/PID/mem, and must outlive the result. NULL if memory ran out. */
struct log_memory *memory_begin(struct stream *stream, int tid, int descriptor, uint64_t stack_pointer);
/* For a forked child that has not run yet, with the effects in which its memory differs from its parent's. */
struct log_memory *memory_fork(struct log_memory *parent, struct stream *stream, int tid, int descriptor);
/* For a process that has run without us, whose log must have no interval. The mappings are all the program's,
 * with details. Then the last is for each thread. */
struct log_memory *memory_create(int descriptor);
void memory_attach(struct log_memory *memory, struct stream *stream, int tid, const proc_mappings *mappings,
                   uint64_t program_break);
void memory_attach_thread(struct log_memory *memory, struct stream *stream, int tid, uint64_t thread_pointer,
                          uint64_t rseq_address);
void memory_free(struct log_memory *memory);

/* Whether the two below must be told of such a call, which then cannot be logged inside the process. One
 * that has no rule for its command (system_call_rule) must reach both whatever these say. The answers change
 * only as a call ends. */
bool memory_wants_before(const struct log_memory *memory, uint64_t number);
bool memory_wants_after(const struct log_memory *memory, uint64_t number);
/* Those two want more only when this gains a bit. It always has one. */
unsigned memory_interests(const struct log_memory *memory);
void memory_before_call(struct log_memory *memory, struct stream *stream, int tid,
                        const struct made_call *call);
/* Whether the effects of the thread's call will be whatever has changed since it began. */
bool memory_is_compared(const struct log_memory *memory, int tid);
/* All the effects of any call on memory. It is told of each call at most once. */
void memory_after_call(struct log_memory *memory, struct stream *stream, int tid,
                       const struct made_call *call);

/* Logs what the bytes now hold, as for a signal's frame. */
void memory_log_bytes(const struct log_memory *memory, struct stream *stream, uint64_t start,
                      uint64_t length);

/* Memory that others write is volatile, and the loads from it must be logged. These are its labels. */
enum {
    VOLATILE_ANYWHERE = 1,
    VOLATILE_IN_VDSO,           /* only the vDSO loads from it */
    VOLATILE_BY_THREAD_POINTER, /* the C library's rseq area, which is reached through %fs */
};

struct volatility {
    const span_array *ranges;
    uint64_t version; /* rises when they change */
    struct span vdso;
    int32_t rseq_offset; /* from the thread pointer, or 0 */
};

const struct volatility *memory_volatility(struct log_memory *memory);

/* Just before a snapshot. */
void memory_prepare_snapshot(struct log_memory *memory, struct stream *stream, int tid,
                             const proc_mappings *mappings);
/* The effects that set up those mappings, which are all the program's, but for the pages that a fork keeps.
 */
void memory_describe(struct log_memory *memory, struct stream *stream, int tid,
                     const proc_mappings *mappings);
/* Forgets the files that only dropped intervals had. */
void memory_forget_past(struct log_memory *memory, struct log *log);

/* Before a dump. It gives up the log of `stream`, which may be a copy, if that may not go into it. */
void memory_prepare_dump(struct log_memory *memory, struct stream *stream, int tid);

/* What a dump has of the process's memory, which so need not be stored again. */
struct dumped_memory {
    const struct log_memory *logged;
    const span_array *stored;
    const struct memory_source *source;
};

/* NOTE_LOG_FILE and NOTE_LOG_PIECE. */
void memory_add_notes(const struct dumped_memory *dumped, struct writer *writer);
/* The pages of a snapshot, as chunks with that note. */
void memory_write_pages(const struct dumped_memory *dumped, const struct frozen *frozen,
                        struct note_log_chunk note, struct writer *writer);
