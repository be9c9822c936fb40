/* The event log of an open dump: see event.h. */
#pragma once

#include "base/array.h"
#include "base/cursor.h"
#include "dump/dump.h"
#include "dump/format.h"
#include "dump/log/event.h"

struct log_chunk {
    uint32_t length;
    struct cursor frame;
};

struct log_stream {
    struct note_log_stream note;
    ARRAY(struct log_chunk) chunks;
};

struct log_piece {
    struct note_log_piece note;
    struct cursor frame;
};

struct event_log {
    struct note_log note;
    const char *absence; /* why there is none, to complete "it cannot be replayed, since ..."; or NULL */
    ARRAY(struct log_stream) streams;
    ARRAY(struct log_piece) pieces; /* by file and offset */
    ARRAY(const char *) paths;      /* of the files, from number 1 on */
};

const struct event_log *dump_log(const struct dump *dump);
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

/* Of the `*size` bytes of a file from `offset` on, takes as many as are alike, and says how many. It copies
 * at most LARGEST_LOG_CHUNK. */
enum log_reading log_read_file(struct dump *dump, uint32_t file, uint64_t offset, void *into, uint64_t *size);
