#include "dump/log/log.h"

#include <zstd.h>

#include "base/util.h"
#include "dump/contents.h"

const struct event_log *dump_log(const struct dump *dump)
{
    return &dump->log;
}

bool log_unpack_chunk(const struct log_chunk *chunk, void *into)
{
    return ZSTD_decompress(into, chunk->length, chunk->frame.at, chunk->frame.left) == chunk->length;
}

static bool read_piece(struct dump *dump, const struct log_piece *piece, uint64_t skip, uint8_t *into,
                       size_t size)
{
    if (!piece->frame.left)
        return dump_read(dump, piece->note.address + skip, into, size) == size;
    AUTO_FREE uint8_t *bytes = malloc(piece->note.length);
    if (!bytes || !log_unpack_chunk(&(struct log_chunk){piece->note.length, piece->frame}, bytes))
        return false;
    memcpy(into, bytes + skip, size);
    return true;
}

enum log_reading log_read_file(struct dump *dump, uint32_t file, uint64_t offset, void *into, uint64_t *size)
{
    const struct log_piece *pieces = dump->log.pieces.items;
    size_t next =
        FIRST_WHERE(i, dump->log.pieces.count,
                    pieces[i].note.file != file ? pieces[i].note.file > file
                                                : pieces[i].note.offset + pieces[i].note.length > offset);
    if (next == dump->log.pieces.count || pieces[next].note.file != file)
        return FILE_ABSENT;
    const struct note_log_piece *note = &pieces[next].note;
    if (note->offset > offset) {
        *size = MIN(*size, note->offset - offset);
        return FILE_ABSENT;
    }
    *size = MIN(MIN(*size, LARGEST_LOG_CHUNK), note->offset + note->length - offset);
    return read_piece(dump, &pieces[next], offset - note->offset, into, *size) ? FILE_READ : FILE_DAMAGED;
}
