/* The event log (dump/log/event.h) of one address space, as it is being recorded.
 *
 * A thread writes its common events itself, into a buffer that it shares with the monitor. The monitor adds
 * the others, and only while the thread waits for it or stands at a point.
 *
 * Nothing here fails: a log that cannot go on is abandoned, and then takes no notice of events. Any of the
 * monitor's threads may call these functions. */
#pragma once

#include "recorder/log/store.h"

/* In the program's addresses. Whole events lie before `at`, so storing that commits one. */
struct event_buffer {
    uint64_t at;
    uint64_t limit; /* beyond it there is room for EVENT_BUFFER_SLACK bytes, and it is time to drain */
};

enum {
    EVENT_BUFFER_SIZE = 256 << 10,
    EVENT_BUFFER_SLACK = 4096,
};

struct stream {
    struct log *log;
    size_t index;
    struct note_log_stream note;
    struct stored_chunk *newest;
    byte_array open; /* the events that follow it */
    bool has_ended;
    /* While it has a thread. */
    struct event_buffer *buffer;
    const uint8_t *buffer_bytes;
    uint64_t buffer_address;
    uint64_t taken; /* so many of its bytes are in the stream */
};

struct log {
    pthread_mutex_t lock;
    struct log_store *store;
    ARRAY(struct stream *) streams;
    uint64_t size; /* compressed */
    _Atomic bool is_abandoned;
    char absence[256];
    struct log_memory *memory; /* memory.h; or NULL */
};

/* NULL if memory runs out, as for the next two. */
struct log *log_create(struct log_store *store);
/* Another log with the same events so far, but for those in threads' buffers. Its streams have no threads,
 * and it has no `memory`. */
struct log *log_copy(struct log *log);
struct stream *log_add_stream(struct log *log, int tid);
void log_free(struct log *log);

static inline bool log_is_kept(const struct log *log)
{
    return log && !log->is_abandoned;
}

/* Frees its events. The first reason stays, to complete "it cannot be replayed, since ...". */
void log_abandon(struct log *log, const char *why, ...) __attribute__((format(printf, 2, 3)));
/* For --history: something beside the events will take so many bytes of a dump. */
void log_charge(struct log *log, uint64_t size);

/* Gives the stream a thread, whose buffer is empty. The monitor sees that at `bytes`. */
void stream_attach(struct stream *stream, struct event_buffer *buffer, const uint8_t *bytes);
void stream_detach(struct stream *stream);
/* Both take in what the thread has written. The first leaves its buffer alone, so it may be running. */
void stream_catch_up(struct stream *stream);
void stream_drain(struct stream *stream);

/* Drains, and adds an event: a struct of `size` bytes whose kind is set, and its tail. It sets the event's
 * size, which is at most LARGEST_LOG_CHUNK. A leading event with no time gets the present. */
void stream_append(struct stream *stream, void *event, size_t size, const void *tail, size_t tail_size);
/* As many LOGGED_WRITE as it takes. */
void stream_append_write(struct stream *stream, uint64_t address, const void *bytes, size_t size);

/* Adds NOTE_LOG and the streams, or why there are none. */
void log_write(struct log *log, struct writer *writer);
void log_write_absence(struct writer *writer, const char *why);
