/* The event log of an open dump: see event.h. */
#pragma once

#include "base/array.h"
#include "base/cursor.h"
#include "dump/dump.h"
#include "dump/format.h"
#include "dump/log/event.h"

enum {
    MOST_LOG_STARTS = 8,
};

struct log_chunk {
    uint32_t length;
    struct cursor frame;
    struct note_log_chunk note;
};

struct log_stream {
    struct note_log_stream note;
    ARRAY(struct log_chunk) chunks;
    uint64_t first_count; /* 0 unless it begins at a snapshot */
};

typedef ARRAY(struct log_stream) log_streams;

/* A place at which a replay can start, and all that it needs from there to the end. */
struct log_start {
    struct note_log_start note;
    log_streams streams; /* at least one */
    uint64_t instruction_count;
};

struct log_piece {
    struct note_log_piece note;
    struct cursor frame;
};

struct event_log {
    struct note_log note;
    const char *absence; /* why there is none, to complete "it cannot be replayed, since ..."; or NULL */
    const char *cut;     /* why the first start is not the execve: see struct note_log_start; or NULL */
    log_streams stored;  /* as the dump has them */
    ARRAY(struct log_start) starts; /* oldest first; at least one, unless it is absent */
    ARRAY(struct log_piece) pieces; /* by file and offset */
    ARRAY(const char *) paths;      /* of the files, from number 1 on */
};

const struct event_log *dump_log(const struct dump *dump);
/* Gives each start its streams, once all notes have been read. False if memory ran out. */
bool log_divide(struct event_log *log);
void log_forget(struct event_log *log);
/* False if it is damaged. `into` has room for its length. */
bool log_unpack_chunk(const struct log_chunk *chunk, void *into);
/* Whether the bytes are whole events, each with the size that its kind needs and with ranges that make sense.
 */
bool log_check_events(const uint8_t *bytes, size_t size);

enum log_reading {
    FILE_READ,
    FILE_ABSENT, /* the process never read those pages */
    FILE_DAMAGED,
};

/* File 0 is the dump's own memory. Of the `*size` bytes of a file from `offset` on, takes as many as are
 * alike, and says how many. It copies at most LARGEST_LOG_CHUNK. */
enum log_reading log_read_file(struct dump *dump, uint32_t file, uint64_t offset, void *into, uint64_t *size);
