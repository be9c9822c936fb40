/* The final memory, read quickly and in bulk. */
#pragma once

#include <string.h>

#include "base/util.h"
#include "dataflow/infer.h"

struct page_cache {
    const struct final_memory *final;
    struct cached_page {
        uint64_t number; /* plus 1 */
        struct final_page page;
    } pages[1024];
};

static inline const struct final_page *page_cache_get(struct page_cache *pages, uint64_t address)
{
    uint64_t number = address / PAGE_BYTES;
    struct cached_page *cached = &pages->pages[number % COUNT_OF(pages->pages)];
    if (cached->number != number + 1)
        *cached =
            (struct cached_page){number + 1, pages->final->page(pages->final->context, number * PAGE_BYTES)};
    return &cached->page;
}

/* Of 1 to 8 bytes. False if they are not known, or straddle two pages. */
static inline bool page_read(const struct final_page *page, uint64_t address, unsigned size, uint64_t *value)
{
    size_t offset = address % PAGE_BYTES, start = MIN(offset, PAGE_BYTES - sizeof *value);
    if (!page->bytes || offset + size > PAGE_BYTES)
        return false;
    memcpy(value, page->bytes + start, sizeof *value);
    *value = value[0] >> 8 * (offset - start) & low_bits(8 * size);
    return true;
}
