/* The pages of a snapshot in a dump. Only those are stored in which it differs from the core. */
#include <zstd.h>

#include "recorder/log/memory_state.h"

enum {
    PIECE_SIZE = 256 << 10,
};

struct packing {
    const struct dumped_memory *dumped;
    const struct frozen *frozen;
    struct note_log_chunk note;
    struct writer *writer;
    ZSTD_CCtx *compressor;
    bool has_file;            /* the present mapping */
    struct event_range range; /* that the next pages may continue */
    size_t size;              /* of the events so far */
    uint8_t events[LARGEST_LOG_CHUNK], frame[ZSTD_COMPRESSBOUND(LARGEST_LOG_CHUNK)];
    uint8_t then[PIECE_SIZE], now[PIECE_SIZE];
};

static void write_chunk(struct packing *packing)
{
    size_t size = ZSTD_compress2(packing->compressor, packing->frame, sizeof packing->frame, packing->events,
                                 packing->size);
    packing->note.length = packing->size;
    packing->writer->out_of_memory |= ZSTD_isError(size);
    if (packing->size && !ZSTD_isError(size))
        writer_add_own(packing->writer, NOTE_LOG_CHUNK, &packing->note, sizeof packing->note, packing->frame,
                       size);
    packing->size = 0;
}

static void add_event(struct packing *packing, const void *event, size_t size, const void *tail,
                      size_t tail_size)
{
    if (packing->size + size + tail_size > sizeof packing->events)
        write_chunk(packing);
    memcpy(mempcpy(packing->events + packing->size, event, size), tail, tail_size);
    packing->size += size + tail_size;
}

static void add_range(struct packing *packing, unsigned kind, uint64_t start, uint64_t end)
{
    struct event_range *range = &packing->range;
    if (range->event.kind != kind || range->address + range->length != start) {
        if (range->length)
            add_event(packing, range, sizeof *range, "", 0);
        *range = (struct event_range){{sizeof *range, kind}, start};
    }
    range->length += end - start;
}

static bool is_zero(const uint8_t *page)
{
    return !page[0] && memcmp(page, page + 1, PAGE_BYTES - 1) == 0;
}

static void add_piece(struct packing *packing, uint64_t start, size_t size)
{
    const struct memory_source *source = packing->dumped->source;
    if (pread(packing->frozen->memory, packing->then, size, (off_t)start) != (ssize_t)size) {
        add_range(packing, LOGGED_LACK, start, start + size);
        return;
    }
    bool is_dumped[PIECE_SIZE / PAGE_BYTES] = {0};
    for_each_span(part, packing->dumped->stored, start, start + size)
    {
        size_t offset = part.start - start;
        size_t got = source->read(source->context, part.start, packing->now + offset, part.end - part.start);
        memset(is_dumped + offset / PAGE_BYTES, true, got / PAGE_BYTES);
    }
    for (size_t at = 0; at < size; at += PAGE_BYTES) {
        const uint8_t *page = packing->then + at;
        struct event_write write = {{sizeof write + PAGE_BYTES, LOGGED_WRITE}, start + at};
        if (!packing->has_file && is_zero(page))
            continue;
        if (is_dumped[at / PAGE_BYTES] && memcmp(page, packing->now + at, PAGE_BYTES) == 0)
            add_range(packing, LOGGED_AS_IN_CORE, start + at, start + at + PAGE_BYTES);
        else
            add_event(packing, &write, sizeof write, page, PAGE_BYTES);
    }
}

static bool add_pages(void *context, uint64_t start, uint64_t end)
{
    for (size_t size; (size = MIN(end - start, PIECE_SIZE)); start += size)
        add_piece(context, start, size);
    return true;
}

static void add_mappings(struct packing *packing)
{
    CLEANUP(proc_free_mappings) proc_mappings mappings = {0};
    bool is_read = proc_read_mappings(packing->frozen->pid, true, &mappings);
    array_for_each (mapping, &mappings) {
        packing->has_file = mapping->has_file;
        /* Its vDSO has the stub through which it was made. */
        if ((mapping->has_private_pages || mapping->has_huge_pages) && !mapping->shared &&
            strcmp(mapping->path, "[vdso]") != 0)
            is_read &= proc_visit_private(packing->frozen->page_map, mapping->start, mapping->end, add_pages,
                                          packing);
    }
    /* It was killed meanwhile, and must not pass for memory that holds zeros. */
    if (!is_read || !frozen_lives(packing->frozen))
        add_range(packing, LOGGED_LACK, 0, END_OF_USER_SPACE);
    add_range(packing, 0, 0, 0);
    write_chunk(packing);
}

void memory_write_pages(const struct dumped_memory *dumped, const struct frozen *frozen,
                        struct note_log_chunk note, struct writer *writer)
{
    AUTO_FREE struct packing *packing = calloc(1, sizeof *packing);
    if (!packing || !(packing->compressor = ZSTD_createCCtx())) {
        writer->out_of_memory = true;
        return;
    }
    packing->dumped = dumped;
    packing->frozen = frozen;
    packing->note = note;
    packing->writer = writer;
    ZSTD_CCtx_setParameter(packing->compressor, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(packing->compressor, ZSTD_c_checksumFlag, true);
    add_mappings(packing);
    ZSTD_freeCCtx(packing->compressor);
}
