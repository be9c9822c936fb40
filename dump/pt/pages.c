/* Putting what was decoded into pages, and reading pages. */
#include <zstd.h>

#include "base/util.h"
#include "dump/pt/decoding.h"

struct path_reader {
    struct decoding decoding;
    struct error error;
};

static size_t unpacked_size(const struct path_page *page)
{
    return page->block_count * sizeof(struct path_block) + page->fact_count * sizeof(struct fact);
}

static bool add_page(struct path *path, struct path_page page, const struct path_block *blocks,
                     struct fact *facts)
{
    for (size_t i = 0; i < page.fact_count; i++)
        facts[i].index -= page.first;
    size_t size = unpacked_size(&page), room = ZSTD_compressBound(size);
    AUTO_FREE uint8_t *bytes = malloc(size);
    AUTO_FREE uint8_t *packed = malloc(room);
    if (!bytes || !packed || !array_reserve(&path->pages, 1))
        return false;
    uint8_t *rest = mempcpy(bytes, blocks, page.block_count * sizeof *blocks);
    if (page.fact_count)
        memcpy(rest, facts, page.fact_count * sizeof *facts);
    size = ZSTD_compress(packed, room, bytes, size, 1);
    if (ZSTD_isError(size) || !(page.packed = malloc(page.packed_size = size)))
        return false;
    memcpy(page.packed, packed, size);
    return array_push(&path->pages, page);
}

bool path_pack(struct path *path, uint64_t kept)
{
    size_t block = 0, fact = 0;
    while (path->instruction_count - path_packed_count(path) > kept) {
        struct path_page page = {path_packed_count(path)};
        while (block + page.block_count < path->blocks.count && page.count < PAGE_INSTRUCTIONS)
            page.count += path->blocks.items[block + page.block_count++].count;
        while (fact + page.fact_count < path->facts.count &&
               (uint32_t)(path->facts.items[fact + page.fact_count].index - page.first) < page.count)
            page.fact_count++;
        if (!add_page(path, page, &path->blocks.items[block],
                      page.fact_count ? &path->facts.items[fact] : NULL))
            return false;
        block += page.block_count;
        fact += page.fact_count;
    }
    array_drop_first(&path->blocks, block);
    array_drop_first(&path->facts, fact);
    if (!kept) {
        array_free(&path->blocks);
        array_free(&path->facts);
    }
    return true;
}

struct path_reader *path_reader_create(struct dump *dump, struct error *error)
{
    struct path_reader *reader = calloc(1, sizeof *reader);
    if (!reader) {
        error_set(error, "out of memory");
        return NULL;
    }
    reader->decoding = (struct decoding){dump, .error = error};
    bool is_ready = decoding_start(&reader->decoding);
    reader->decoding.error = &reader->error;
    if (is_ready)
        return reader;
    path_reader_free(reader);
    return NULL;
}

void path_reader_free(struct path_reader *reader)
{
    if (reader)
        decoding_end(&reader->decoding);
    free(reader);
}

/* Its blocks and then its facts; or NULL. */
static struct path_block *unpack_page(struct path_reader *reader, const struct path_page *page)
{
    size_t size = unpacked_size(page);
    AUTO_FREE struct path_block *bytes = malloc(size);
    return bytes && ZSTD_decompressDCtx(reader->decoding.decompressor, bytes, size, page->packed,
                                        page->packed_size) == size
               ? TAKE(bytes)
               : NULL;
}

bool path_read_blocks(struct path_reader *reader, const struct path_page *page, block_array *blocks)
{
    if (page->packed) {
        AUTO_FREE struct path_block *unpacked = unpack_page(reader, page);
        return unpacked && array_append(blocks, unpacked, page->block_count);
    }
    struct path path = {.blocks = *blocks};
    struct decoding *decoding = &reader->decoding;
    decoding->path = &path;
    decoding->failed = false;
    for (size_t i = 0; i < page->chunk_count && !decoding->failed; i++) {
        read_counted_blocks(decoding, &page->chunks[i]);
        dump_pass_over(decoding->dump, page->chunks[i].note.trace_size + page->chunks[i].note.facts_size);
    }
    decoding->path = NULL;
    *blocks = path.blocks;
    return !decoding->failed;
}

bool path_read_facts(struct path_reader *reader, const struct path_page *page, fact_array *facts)
{
    /* The next page can use a block of just this size again, whereas one that grew has a mapping of its own.
     */
    size_t count = page->fact_count;
    for (uint32_t i = 0; i < page->chunk_count; i++)
        count = MIN(count + page->chunks[i].note.fact_count, MAX_CHUNK_FACTS);
    *facts = (fact_array){malloc(count * sizeof *facts->items + 1), 0, count};
    if (!facts->items)
        return false;
    if (page->fact_count) {
        AUTO_FREE struct path_block *unpacked = unpack_page(reader, page);
        return unpacked &&
               array_append(facts, (struct fact *)(unpacked + page->block_count), page->fact_count);
    }
    for (uint32_t i = 0, first_index = 0; i < page->chunk_count;
         first_index += page->chunks[i++].note.instruction_count) {
        if (!read_counted_facts(&reader->decoding, &page->chunks[i], first_index, facts))
            return false;
        dump_pass_over(reader->decoding.dump, page->chunks[i].note.facts_size);
    }
    return true;
}
