/* A thread of the replayed program: its registers, and its place in its stream of events. */
#pragma once

#include "replay/replayer/switch.h"
#include "translator/emit.h"

enum {
    KEPT_LINES = 16
};

/* Of volatile memory, as of a thread's latest load from it. */
struct loaded_line {
    uint64_t address, count;
    uint8_t bytes[CACHE_LINE];
};

struct thread {
    struct processor processor; /* the xsave area is out of date while the thread is loaded */
    uint32_t stream, chunk, offset;
    uint64_t count;     /* of the instructions that it has completed */
    uint64_t next_time; /* of its next event, or UINT64_MAX */
    struct loaded_line lines[KEPT_LINES];
    bool may_lack_lines;
};

extern struct stream {
    struct stream_outline outline;
    byte_array bytes; /* of one chunk, or empty */
    uint32_t chunk;
} * streams;

/* NULL at the end of its stream. It lasts until the next is asked for. */
const struct event *next_event(struct thread *thread);

static inline void pass_event(struct thread *thread, const struct event *event)
{
    thread->offset += roundup(event->size, EVENT_ALIGNMENT);
}

/* Its bytes after the struct of that size. */
#define TAIL_OF(typed) ((const uint8_t *)((typed) + 1))
#define TAIL_SIZE(typed) (((const struct event *)(typed))->size - sizeof *(typed))

/* Puts its registers in the slot and the processor; and takes the general ones back. */
void load_thread(struct thread *thread);
void store_registers(struct thread *thread);
/* Brings the xsave area of the thread that is loaded up to date. After this, any thread may be changed or
 * freed. */
void unload_thread(void);
/* From an area as the recording machine laid it out. */
void set_vector_registers(struct thread *thread, const uint8_t *area, size_t size);

/* Has faults of translated code mended, or made into exits. */
void prepare_processor(void);
extern uint64_t fault_address;
