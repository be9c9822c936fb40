/* The part of the event log that concerns memory: what is mapped, what the kernel writes, and what a core
 * would withhold.
 *
 * Effects are appended to the stream, after the leading event that the caller has put there. Whatever cannot
 * be logged gives up the log. The thread `tid` stands still, and the caller keeps other threads out. */
#pragma once

#include "dump/core/writer.h"
#include "linux/ranges.h"

struct log_memory;
struct stream;

/* The effects that set up a process as execve left it, with that stack pointer; the arena is left out.
 * `descriptor` is its /proc/PID/mem, and must outlive the result. NULL if memory ran out. */
struct log_memory *memory_begin(struct stream *stream, int tid, int descriptor, uint64_t stack_pointer);
/* For a forked child that has not run yet, with the effects in which its memory differs from its parent's. */
struct log_memory *memory_fork(struct log_memory *parent, struct stream *stream, int tid, int descriptor);
void memory_free(struct log_memory *memory);

/* Whether the two below must be told of such a call, which then cannot be logged inside the process. One
 * that has no rule for its command (system_call_rule) must reach both whatever these say. The answers change
 * only as a call ends. */
bool memory_wants_before(const struct log_memory *memory, uint64_t number);
bool memory_wants_after(const struct log_memory *memory, uint64_t number);
void memory_before_call(struct log_memory *memory, struct stream *stream, int tid,
                        const struct made_call *call);
/* All the effects of any call on memory. It is told of each call at most once. */
void memory_after_call(struct log_memory *memory, struct stream *stream, int tid,
                       const struct made_call *call);

/* Logs what the bytes now hold, as for a signal's frame. */
void memory_log_bytes(struct log_memory *memory, struct stream *stream, uint64_t start, uint64_t length);

/* For a dump. Why the log may not go into it, to complete "it cannot be replayed, since ..."; or NULL. */
const char *memory_objection(struct log_memory *memory, int tid);
/* The same for some whole events, which it is given in their stream's order. `time` begins as 0 for each
 * stream. They need not be unpacked for it unless memory_withholds. */
bool memory_withholds(const struct log_memory *memory);
const char *memory_objection_to(const struct log_memory *memory, const void *events, size_t size,
                                uint64_t *time);
/* NOTE_LOG_FILE and NOTE_LOG_PIECE. */
void memory_add_notes(struct log_memory *memory, int tid, struct writer *writer);
