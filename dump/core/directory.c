#include "dump/core/directory.h"

#include "base/util.h"
#include "dump/contents.h"

enum {
    NOTE_HEADER_SIZE = sizeof(Elf64_Nhdr) + sizeof NOTE_OWNER
};

bool directory_next(struct directory *directory, struct chunk *chunk)
{
    const struct note_chunk *note = &chunk->note;
    if (!directory->entries.left || !read_struct(&directory->entries, &chunk->note, sizeof chunk->note))
        return false;
    chunk->index = cursor_take(&directory->entries, note->index_size);
    cursor_take(&directory->chunks, (uint64_t)NOTE_HEADER_SIZE + note->size);
    chunk->trace = cursor_take(&directory->chunks, note->trace_size);
    chunk->facts = cursor_take(&directory->chunks, note->facts_size);
    cursor_take(&directory->chunks, note->index_size);
    cursor_take(&directory->chunks,
                -(note->size + note->trace_size + note->facts_size + note->index_size) % 4);
    return !directory->entries.overrun && !directory->chunks.overrun;
}

/* Only the last entry is compared with its note, which lies beside what is read next anyway. */
bool directory_open(struct directory *directory, struct cursor body, struct cursor *following)
{
    struct note_directory note;
    if (!read_struct(&body, &note, sizeof note) || !body.left)
        return false;
    struct directory rest = {body, *following};
    struct chunk last = {0};
    const uint8_t *last_entry = NULL;
    while (rest.entries.left) {
        last_entry = rest.entries.at;
        if (!directory_next(&rest, &last))
            return false;
    }
    if (memcmp(last.trace - last.note.size, last_entry, last.note.size) != 0)
        return false;
    *directory = (struct directory){body, cursor_slice(following, following->left - rest.chunks.left)};
    return true;
}
