#include "recorder/log/log.h"

#include <cpuid.h>
#include <stdarg.h>
#include <stdio.h>
#include <zstd.h>

#include "base/util.h"
#include "recorder/log/memory.h"
#include "recorder/ptrace/tracee.h"

enum {
    USUAL_CHUNK = 192 << 10,
    LARGEST_COPIED = 16 << 10, /* of open events, for a copy of the log; more are compressed and shared */
    LARGEST_WRITE = LARGEST_LOG_CHUNK / 2,
};

static void unlock_log(struct log **log)
{
    pthread_mutex_unlock(&(*log)->lock);
}

#define LOCK_LOG(which)                                                                                      \
    CLEANUP(unlock_log) struct log *locked_ UNUSED = (pthread_mutex_lock(&(which)->lock), (which))

struct log *log_create(struct log_store *store)
{
    struct log *log = malloc(sizeof *log);
    if (log)
        *log = (struct log){PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP, store};
    return log;
}

struct stream *log_add_stream(struct log *log, int tid)
{
    LOCK_LOG(log);
    struct stream *stream = array_reserve(&log->streams, 1) ? malloc(sizeof *stream) : NULL;
    if (!stream)
        return NULL;
    *stream = (struct stream){log, log->streams.count, {.tid = tid}};
    return log->streams.items[log->streams.count++] = stream;
}

static void free_events(struct log *log)
{
    array_for_each (stream, &log->streams) {
        store_release(log->store, TAKE((*stream)->newest));
        array_free(&(*stream)->open);
    }
}

void log_free(struct log *log)
{
    if (!log)
        return;
    free_events(log);
    array_for_each (stream, &log->streams)
        free(*stream);
    array_free(&log->streams);
    free(log);
}

void log_abandon(struct log *log, const char *why, ...)
{
    LOCK_LOG(log);
    if (log->is_abandoned)
        return;
    va_list arguments;
    va_start(arguments, why);
    vsnprintf(log->absence, sizeof log->absence, why, arguments);
    va_end(arguments);
    log->is_abandoned = true;
    free_events(log);
}

void log_charge(struct log *log, uint64_t size)
{
    LOCK_LOG(log);
    uint64_t limit = log->store->limit;
    unsigned shift = limit % (1 << 20) ? 10 : 20;
    if ((log->size += size) > limit)
        log_abandon(log, "its log outgrew --history %llu%c", (unsigned long long)(limit >> shift),
                    shift == 10 ? 'K' : 'M');
}

static void close_chunk(struct stream *stream)
{
    struct log *log = stream->log;
    if (!stream->open.count)
        return;
    struct stored_chunk *chunk =
        store_add(log->store, stream->newest, stream->open.items, stream->open.count);
    if (!chunk) {
        log_abandon(log, "its log could not be stored: %m");
        return;
    }
    stream->newest = chunk;
    stream->open.count = 0;
    log_charge(log, chunk->size);
}

/* Room for whole events at the stream's end, or NULL. */
static uint8_t *extend(struct stream *stream, size_t size)
{
    if (stream->open.count >= USUAL_CHUNK || stream->open.count + size > LARGEST_LOG_CHUNK)
        close_chunk(stream);
    if (!stream->log->is_abandoned && !array_reserve(&stream->open, size))
        log_abandon(stream->log, "the monitor ran out of memory for its log");
    if (stream->log->is_abandoned)
        return NULL;
    stream->open.count += size;
    return stream->open.items + stream->open.count - size;
}

struct log *log_copy(struct log *log)
{
    LOCK_LOG(log);
    array_for_each (stream, &log->streams)
        if ((*stream)->open.count > LARGEST_COPIED)
            close_chunk(*stream);
    struct log *copy = log_create(log->store);
    if (!copy)
        return NULL;
    copy->size = log->size;
    array_for_each (place, &log->streams) {
        struct stream *stream = *place, *twin = log_add_stream(copy, 0);
        if (!twin || !array_append(&twin->open, stream->open.items, stream->open.count)) {
            log_free(copy);
            return NULL;
        }
        twin->note = stream->note;
        twin->has_ended = stream->has_ended;
        twin->newest = store_share(stream->newest);
    }
    if (log->is_abandoned)
        log_abandon(copy, "%s", log->absence);
    return copy;
}

void stream_attach(struct stream *stream, struct event_buffer *buffer, const uint8_t *bytes)
{
    stream->buffer = buffer;
    stream->buffer_bytes = bytes;
    stream->buffer_address = buffer->at;
}

void stream_detach(struct stream *stream)
{
    stream_drain(stream);
    stream->buffer = NULL;
}

static void note_count(struct stream *stream, const uint8_t *events, size_t size)
{
    for (size_t at = 0; at + sizeof(struct event_lead) <= size;) {
        const struct event_lead *lead = (const struct event_lead *)(events + at);
        stream->note.count = lead->event.kind < FIRST_EFFECT ? lead->count : stream->note.count;
        at += roundup((size_t)MAX(lead->event.size, 1), EVENT_ALIGNMENT);
    }
}

void stream_catch_up(struct stream *stream)
{
    uint64_t end =
        stream->buffer ? __atomic_load_n(&stream->buffer->at, __ATOMIC_ACQUIRE) - stream->buffer_address : 0;
    if (end == stream->taken)
        return;
    LOCK_LOG(stream->log);
    if (end > EVENT_BUFFER_SIZE || end < stream->taken || end % EVENT_ALIGNMENT)
        log_abandon(stream->log, "it wrote into the recorder's memory");
    uint8_t *room = extend(stream, end - stream->taken);
    if (room)
        note_count(stream, memcpy(room, stream->buffer_bytes + stream->taken, end - stream->taken),
                   end - stream->taken);
    stream->taken = end;
}

void stream_drain(struct stream *stream)
{
    stream_catch_up(stream);
    if (stream->taken)
        stream->buffer->at = stream->buffer_address;
    stream->taken = 0;
}

static void note_lead(struct stream *stream, struct event_lead *lead)
{
    lead->time = lead->time ?: read_clock();
    stream->note.start_time = stream->note.start_time ?: lead->time;
    stream->note.count = lead->count;
    stream->has_ended = lead->event.kind == LOGGED_EXIT || lead->event.kind == LOGGED_END;
}

void stream_append(struct stream *stream, void *event, size_t size, const void *tail, size_t tail_size)
{
    LOCK_LOG(stream->log);
    stream_drain(stream);
    struct event *header = event;
    header->size = size + tail_size;
    if (header->kind < FIRST_EFFECT)
        note_lead(stream, event);
    size_t padded = roundup(header->size, EVENT_ALIGNMENT);
    uint8_t *room = extend(stream, padded);
    if (!room)
        return;
    memset(room + padded - EVENT_ALIGNMENT, 0, EVENT_ALIGNMENT);
    memcpy(room, event, size);
    if (tail_size)
        memcpy(room + size, tail, tail_size);
    if (header->kind == LOGGED_EXIT) {
        close_chunk(stream);
        array_free(&stream->open);
    }
}

void stream_append_write(struct stream *stream, uint64_t address, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += LARGEST_WRITE) {
        struct event_write write = {{.kind = LOGGED_WRITE}, address + done};
        stream_append(stream, &write, sizeof write, (const uint8_t *)bytes + done,
                      MIN(size - done, LARGEST_WRITE));
    }
}

/* Shows each stream, and then its frames, oldest first. False if one cannot be read, or is not liked. */
struct visitor {
    void (*begin_stream)(struct visitor *visitor, const struct stream *stream);
    bool (*see_frame)(struct visitor *visitor, const struct stored_chunk *chunk, const void *frame);
    struct writer *writer;
};

static bool visit(struct log *log, struct visitor *visitor)
{
    ARRAY(const struct stored_chunk *) chunks = {0};
    AUTO_FREE uint8_t *frame = malloc(ZSTD_compressBound(LARGEST_LOG_CHUNK));
    bool is_well = frame;
    for (size_t i = 0; is_well && i < log->streams.count; i++) {
        const struct stream *stream = log->streams.items[i];
        for (const struct stored_chunk *chunk = stream->newest; chunk; chunk = chunk->previous)
            is_well &= array_push(&chunks, chunk);
        visitor->begin_stream(visitor, stream);
        for (; is_well && chunks.count; chunks.count--)
            is_well = store_read(log->store, array_last(&chunks), frame) &&
                      visitor->see_frame(visitor, array_last(&chunks), frame);
    }
    array_free(&chunks);
    return is_well;
}

static void close_all_chunks(struct log *log)
{
    array_for_each (stream, &log->streams)
        close_chunk(*stream);
}

static void write_stream(struct visitor *visitor, const struct stream *stream)
{
    struct note_log_stream note = stream->note;
    writer_add_own(visitor->writer, NOTE_LOG_STREAM, &note, sizeof note, NULL, 0);
}

static bool write_frame(struct visitor *visitor, const struct stored_chunk *chunk, const void *frame)
{
    struct note_log_chunk note = {.length = chunk->length};
    writer_add_own(visitor->writer, NOTE_LOG_CHUNK, &note, sizeof note, frame, chunk->size);
    return true;
}

void log_write_absence(struct writer *writer, const char *why)
{
    struct note_log note = {0};
    unsigned ignored;
    __get_cpuid(1, &note.processor, &ignored, &ignored, &ignored);
    writer_add_own(writer, NOTE_LOG, &note, sizeof note, why, strlen(why) + 1);
}

void log_write(struct log *log, struct writer *writer)
{
    LOCK_LOG(log);
    close_all_chunks(log);
    log_write_absence(writer, log->absence);
    /* If this fails, a stream lacks its end, and nothing is replayed. The rest of the dump is still good. */
    if (!log->is_abandoned)
        visit(log, &(struct visitor){write_stream, write_frame, writer});
}
