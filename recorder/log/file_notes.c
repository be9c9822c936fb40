/* The mapped files in a dump. Pages that it has anyway as the process's memory are referred to there. */
#include <elf.h>
#include <zstd.h>

#include "dump/core/elf_file.h"
#include "recorder/log/memory_state.h"

enum {
    PIECE_SIZE = SEGMENT_PIECE,
    PIECE_PAGES = PIECE_SIZE / PAGE_BYTES,
};

struct packing {
    const struct log_memory *memory;
    const struct dumped_memory *dumped;
    struct writer *writer;
    ZSTD_CCtx *compressor;
    span_array mapped; /* of the current file, by offset; the bias leads to stored memory */
    uint8_t of_file[PIECE_SIZE], of_memory[PIECE_SIZE], frame[ZSTD_COMPRESSBOUND(PIECE_SIZE)];
};

/* A loader's first mapping may reach into what follows the segments, such as debug information. */
static uint64_t end_of_segments(struct packing *packing, struct kept_file *file)
{
    uint64_t end = 0;
    struct cursor headers = image_program_headers(cursor_over(
        packing->of_file, kept_file_read(file, 0, packing->of_file, PAGE_BYTES) ? PAGE_BYTES : 0));
    for (Elf64_Phdr segment; cursor_read(&headers, &segment, sizeof segment);)
        if (segment.p_type == PT_LOAD)
            end = MAX(end, whole_pages(segment.p_offset + segment.p_filesz));
    return end ?: UINT64_MAX;
}

static void find_mapped(struct packing *packing, uint32_t number)
{
    packing->mapped.count = 0;
    array_for_each (mapping, &packing->memory->traits[TRAIT_FILE]) {
        if (mapping->label != number)
            continue;
        for_each_span(part, packing->dumped->stored, mapping->start, mapping->end)
            packing->writer->out_of_memory |=
            !spans_put(&packing->mapped, (struct span){part.start + mapping->bias, part.end + mapping->bias,
                                                       1, -mapping->bias});
    }
}

static void add_packed(struct packing *packing, struct note_log_piece note, const uint8_t *bytes)
{
    size_t size =
        ZSTD_compress2(packing->compressor, packing->frame, sizeof packing->frame, bytes, note.length);
    packing->writer->out_of_memory |= ZSTD_isError(size);
    if (!ZSTD_isError(size))
        writer_add_own(packing->writer, NOTE_LOG_PIECE, &note, sizeof note, packing->frame, size);
}

/* Sets the address at which the dump has each page, or 0. */
static void find_twins(struct packing *packing, struct span piece, uint64_t addresses[PIECE_PAGES])
{
    for_each_span(part, &packing->mapped, piece.start, piece.end)
    {
        const struct memory_source *source = packing->dumped->source;
        size_t got =
            source->read(source->context, part.start + part.bias, packing->of_memory, part.end - part.start);
        for (size_t done = 0; done < got; done += PAGE_BYTES) {
            uint64_t place = part.start - piece.start + done;
            if (memcmp(packing->of_memory + done, packing->of_file + place, PAGE_BYTES) == 0)
                addresses[place / PAGE_BYTES] = part.start + part.bias + done;
        }
    }
}

static void add_piece(struct packing *packing, uint32_t number, struct span piece)
{
    uint64_t addresses[PIECE_PAGES] = {0}, count = (piece.end - piece.start) / PAGE_BYTES;
    find_twins(packing, piece, addresses);
    for (uint64_t first = 0, end; first < count; first = end) {
        uint64_t address = addresses[first];
        for (end = first + 1;
             end < count && addresses[end] == (address ? addresses[end - 1] + PAGE_BYTES : 0);)
            end++;
        struct note_log_piece note = {0, number, piece.start + first * PAGE_BYTES, (end - first) * PAGE_BYTES,
                                      address};
        if (address)
            writer_add_own(packing->writer, NOTE_LOG_PIECE, &note, sizeof note, NULL, 0);
        else
            add_packed(packing, note, packing->of_file + first * PAGE_BYTES);
    }
}

/* What cannot be read is left out, and a replay that needs it fails. */
static void add_pieces(struct packing *packing, uint32_t number)
{
    const struct file_use *use = &packing->memory->files.items[number - 1];
    if (!use->wanted.count)
        return;
    find_mapped(packing, number);
    uint64_t end = use->is_loaded ? end_of_segments(packing, use->file) : UINT64_MAX;
    for_each_span(wanted, &use->wanted, 0,
                  end) for (uint64_t at = wanted.start, size; (size = MIN(wanted.end - at, PIECE_SIZE));
                            at += size) if (kept_file_read(use->file, at, packing->of_file, size))
        add_piece(packing, number, (struct span){at, at + size});
}

void memory_add_notes(const struct dumped_memory *dumped, struct writer *writer)
{
    const struct log_memory *memory = dumped->logged;
    AUTO_FREE struct packing *packing = calloc(1, sizeof *packing);
    if (!packing || !(packing->compressor = ZSTD_createCCtx())) {
        writer->out_of_memory = true;
        return;
    }
    packing->memory = memory;
    packing->dumped = dumped;
    packing->writer = writer;
    ZSTD_CCtx_setParameter(packing->compressor, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(packing->compressor, ZSTD_c_checksumFlag, true);
    array_for_each (use, &memory->files) {
        const char *path = use->file ? use->file->path : "";
        writer_add_own(writer, NOTE_LOG_FILE, &(struct note_log_file){0}, sizeof(struct note_log_file), path,
                       strlen(path) + 1);
    }
    for (size_t i = 0; i < memory->files.count; i++)
        add_pieces(packing, i + 1);
    ZSTD_freeCCtx(packing->compressor);
    array_free(&packing->mapped);
}
