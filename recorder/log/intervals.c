/* Beginning and dropping the intervals of a log. */
#include <stdarg.h>
#include <stdio.h>

#include "recorder/log/log.h"

/* Those of snapshots that are gone, and all before the oldest interval. */
static bool is_needless(const struct log *log, const struct note_log_chunk *note)
{
    array_for_each (interval, &log->intervals)
        if (note->is_of_snapshot ? interval->number == note->interval : interval->number <= note->interval)
            return false;
    return true;
}

static void drop_chunks(struct log *log)
{
    array_for_each (place, &log->streams) {
        struct stream *stream = *place;
        size_t kept = 0;
        array_for_each (chunk, &stream->chunks) {
            if (is_needless(log, &chunk->note))
                store_release(log->store, chunk->stored);
            else
                stream->chunks.items[kept++] = *chunk;
        }
        if (!(stream->chunks.count = kept))
            array_free(&stream->chunks);
        if (!log->intervals.count)
            array_free(&stream->open);
    }
}

void log_drop_interval(struct log *log, size_t index, const char *why)
{
    LOCK_LOG(log);
    struct interval *interval = &log->intervals.items[index];
    frozen_release(interval->frozen);
    if (index) {
        interval[-1].size += interval->size;
        interval[-1].dirtied = interval[-1].frozen ? MAX(interval[-1].dirtied, interval->dirtied) : 0;
    } else {
        snprintf(log->cut, sizeof log->cut, "%s", why);
    }
    memmove(interval, interval + 1, (--log->intervals.count - index) * sizeof *interval);
    drop_chunks(log);
}

void log_break(struct log *log, const char *why, ...)
{
    LOCK_LOG(log);
    char text[sizeof log->cut];
    va_list arguments;
    va_start(arguments, why);
    vsnprintf(text, sizeof text, why, arguments);
    va_end(arguments);
    while (log->intervals.count)
        log_drop_interval(log, 0, text);
}

uint64_t log_size(const struct log *log)
{
    uint64_t size = log->lasting_size;
    array_for_each (interval, &log->intervals)
        size += interval->size + interval->dirtied;
    return size;
}

void log_fit(struct log *log, uint64_t limit, const char *why)
{
    LOCK_LOG(log);
    while (log->intervals.count && log_size(log) > limit) {
        uint64_t dirtied = 0;
        array_for_each (interval, &log->intervals)
            dirtied += interval->dirtied;
        /* The whole run is worth more than a snapshot that costs more. */
        log_drop_interval(log, !log->intervals.items->frozen && dirtied > log_size(log) / 2, why);
    }
}

void log_charge(struct log *log, uint64_t size)
{
    LOCK_LOG(log);
    log->growth += size;
    if (log->intervals.count)
        array_last(&log->intervals).size += size;
    uint64_t limit = log->store->limit;
    if (log_size(log) <= limit)
        return;
    char why[64];
    unsigned shift = limit % (1 << 20) ? 10 : 20;
    snprintf(why, sizeof why, "its log outgrew --history %lu%c", limit >> shift, shift == 10 ? 'K' : 'M');
    log_fit(log, limit, why);
}

/* Threads that come and go would leave ever more of them. */
static void drop_empty_streams(struct log *log)
{
    size_t kept = 0;
    array_for_each (place, &log->streams) {
        struct stream *stream = *place;
        if (stream->has_ended && !stream->buffer && !stream->chunks.count) {
            free(stream);
            continue;
        }
        stream->index = kept;
        log->streams.items[kept++] = stream;
    }
    log->streams.count = kept;
}

void log_begin_snapshot(struct log *log, struct interval interval)
{
    LOCK_LOG(log);
    log_close_chunks(log);
    drop_empty_streams(log);
    interval.number = ++log->number;
    log->is_in_snapshot = true;
    log->growth = 0;
    if (!log->is_abandoned && array_push(&log->intervals, interval))
        return;
    frozen_release(interval.frozen);
    log_abandon(log, "the monitor ran out of memory for its log");
}

void log_end_snapshot(struct log *log)
{
    LOCK_LOG(log);
    log_close_chunks(log);
    log->is_in_snapshot = false;
}
