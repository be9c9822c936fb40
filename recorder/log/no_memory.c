/* Stands in for the part of the log that concerns memory, which is being written. */
#include "base/util.h"
#include "recorder/log/memory.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
struct log_memory *memory_begin(struct stream *stream, int tid, int descriptor, uint64_t stack_pointer)
{
    return malloc(1);
}
struct log_memory *memory_fork(struct log_memory *parent, struct stream *stream, int tid, int descriptor)
{
    return malloc(1);
}
void memory_free(struct log_memory *memory)
{
    free(memory);
}
bool memory_wants_before(const struct log_memory *memory, uint64_t number)
{
    return false;
}
bool memory_wants_after(const struct log_memory *memory, uint64_t number)
{
    return false;
}
void memory_before_call(struct log_memory *memory, struct stream *stream, int tid,
                        const struct made_call *call)
{
}
void memory_after_call(struct log_memory *memory, struct stream *stream, int tid,
                       const struct made_call *call)
{
}
void memory_log_bytes(struct log_memory *memory, struct stream *stream, uint64_t start, uint64_t length)
{
}
const char *memory_objection(struct log_memory *memory, int tid)
{
    return NULL;
}
bool memory_withholds(const struct log_memory *memory)
{
    return false;
}
const char *memory_objection_to(const struct log_memory *memory, const void *events, size_t size,
                                uint64_t *time)
{
    return NULL;
}
void memory_add_notes(struct log_memory *memory, int tid, struct writer *writer)
{
}
