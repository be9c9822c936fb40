/* Adding notes and segments. staged.c writes them out. */
#include "dump/core/writer.h"

#include <elf.h>
#include <zstd.h>

#include "base/util.h"

enum {
    FLUSHED_SIZE = 1 << 20,
    LISTED_SIZE = 8 << 20, /* of the chunks in one directory */
};

struct part {
    const void *bytes;
    size_t size;
};

static void append(struct writer *writer, const void *bytes, size_t size)
{
    writer->out_of_memory |= !array_append(&writer->notes, bytes, size);
}

static void align(struct writer *writer)
{
    append(writer, "\0\0\0", -writer->notes.count % 4);
}

static void add_parts(struct writer *writer, const char *owner, uint32_t type, const struct part *parts,
                      size_t count)
{
    Elf64_Nhdr header = {.n_namesz = strlen(owner) + 1, .n_type = type};
    for (size_t i = 0; i < count; i++)
        header.n_descsz += parts[i].size;
    append(writer, &header, sizeof header);
    append(writer, owner, header.n_namesz);
    align(writer);
    for (size_t i = 0; i < count; i++)
        append(writer, parts[i].bytes, parts[i].size);
    align(writer);
}

static struct part text(const char *string)
{
    return (struct part){string, strlen(string) + 1};
}

#define ADD_OWN(writer, type, note, ...)                                                                     \
    do {                                                                                                     \
        (note).size = sizeof(note);                                                                          \
        const struct part parts[] = {{&(note), sizeof(note)}, __VA_ARGS__};                                  \
        add_parts(writer, NOTE_OWNER, type, parts, COUNT_OF(parts));                                         \
    } while (0)

void writer_free(struct writer *writer)
{
    array_free(&writer->notes);
    array_free(&writer->directory);
    array_free(&writer->segments);
    staged_discard(&writer->file);
}

void writer_add_note(struct writer *writer, const char *owner, uint32_t type, const void *bytes, size_t size)
{
    add_parts(writer, owner, type, &(struct part){bytes, size}, 1);
}

static void flush_if_large(struct writer *writer)
{
    if (writer->file.exists && writer->notes.count >= FLUSHED_SIZE)
        writer_flush(writer);
}

void writer_add_own(struct writer *writer, enum note_type type, void *note, uint32_t size, const void *tail,
                    size_t tail_size)
{
    memcpy(note, &size, sizeof size);
    add_parts(writer, NOTE_OWNER, type, (struct part[]){{note, size}, {tail, tail_size}}, 2);
    flush_if_large(writer);
}

void writer_add_segment(struct writer *writer, struct writer_segment segment)
{
    writer->out_of_memory |= !array_push(&writer->segments, segment);
}

void writer_add_mark(struct writer *writer, const char *noticer)
{
    struct note_mark note = {0};
    ADD_OWN(writer, NOTE_MARK, note, text(noticer));
}

void writer_add_summary(struct writer *writer, struct note_summary note, const char *backend,
                        const char *program, const char *command_line)
{
    note.version = FORMAT_VERSION;
    ADD_OWN(writer, NOTE_SUMMARY, note, text(backend), text(program), text(command_line));
}

void writer_add_cpu(struct writer *writer, struct note_cpu note)
{
    ADD_OWN(writer, NOTE_CPU, note);
}

void writer_add_thread(struct writer *writer, struct note_thread note)
{
    ADD_OWN(writer, NOTE_THREAD, note);
}

static uint64_t end_of_notes(const struct writer *writer)
{
    return writer->notes_end + writer->notes.count;
}

/* Puts it before its chunks, which are still in memory. */
static void add_directory(struct writer *writer)
{
    size_t size = writer->run_end - writer->run_start;
    AUTO_FREE uint8_t *chunks = malloc(size);
    if ((writer->out_of_memory |= !chunks))
        return;
    memcpy(chunks, writer->notes.items + (writer->notes.count -= size), size);
    struct note_directory note;
    ADD_OWN(writer, NOTE_DIRECTORY, note, {writer->directory.items, writer->directory.count});
    append(writer, chunks, size);
}

/* For the chunk that was just added at `start`. */
static void list_chunk(struct writer *writer, uint64_t start, const struct note_chunk *note,
                       const uint8_t *index)
{
    if (start != writer->run_end || writer->run_start < writer->notes_end) {
        writer->run_start = start;
        writer->directory.count = 0;
    }
    writer->run_end = end_of_notes(writer);
    writer->out_of_memory |= !array_append(&writer->directory, (const uint8_t *)note, sizeof *note) ||
                             !array_append(&writer->directory, index, note->index_size);
    if (writer->run_end - writer->run_start >= LISTED_SIZE)
        add_directory(writer);
}

void writer_add_chunk(struct writer *writer, const struct chunk *chunk)
{
    struct note_chunk note = chunk->note;
    if (note.flags & CHUNK_RELATIVE_FACTS && !writer->has_relative_facts) {
        writer->has_relative_facts = true;
        add_parts(writer, NOTE_OWNER, NOTE_RELATIVE_FACTS, NULL, 0);
    }
    uint64_t start = end_of_notes(writer);
    ADD_OWN(writer, NOTE_CHUNK, note, {chunk->trace, note.trace_size}, {chunk->facts, note.facts_size},
            {chunk->index, note.index_size});
    if (note.index_size)
        list_chunk(writer, start, &note, chunk->index);
    /* A run stays in memory until it has its directory, unless many short ones pile up. */
    if (writer->run_end != end_of_notes(writer) || writer->run_start == start)
        flush_if_large(writer);
}

void writer_add_region(struct writer *writer, struct note_region note, const char *path)
{
    ADD_OWN(writer, NOTE_REGION, note, text(path));
}

void writer_add_mapping(struct writer *writer, struct note_mapping note, const char *path,
                        const char *build_id)
{
    ADD_OWN(writer, NOTE_MAPPING, note, text(path), text(build_id));
}

void writer_add_lock(struct writer *writer, struct note_lock note, const uint8_t *stack)
{
    ADD_OWN(writer, NOTE_LOCK, note, {stack, note.stack_size});
}

void writer_add_exposures(struct writer *writer, struct note_exposures note,
                          const struct dump_exposure *exposures)
{
    ADD_OWN(writer, NOTE_EXPOSURES, note, {(const uint8_t *)exposures, note.count * sizeof *exposures});
}

void writer_add_module(struct writer *writer, struct note_mapping note, const char *path,
                       const char *build_id, const char *copy)
{
    ADD_OWN(writer, NOTE_MAPPING, note, text(path), text(build_id), text(copy));
}

void writer_add_warning(struct writer *writer, const char *warning)
{
    struct note_warning note;
    ADD_OWN(writer, NOTE_WARNING, note, text(warning));
}

void writer_add_bytes(struct writer *writer, enum note_type type, struct note_bytes note, const void *bytes)
{
    if (!bytes) {
        ADD_OWN(writer, type, note);
        return;
    }
    size_t room = ZSTD_compressBound(note.length);
    AUTO_FREE void *frame = malloc(room);
    size_t size = frame ? ZSTD_compress(frame, room, bytes, note.length, 1) : 0;
    if (!frame || ZSTD_isError(size))
        writer->out_of_memory = true;
    else
        ADD_OWN(writer, type, note, {frame, size});
}
