#include "replay/replayer/mappings.h"

#include "replay/replayer/memory.h"

mapping_array mappings;

static size_t first_after(uint64_t address)
{
    return FIRST_WHERE(i, mappings.count, mappings.items[i].end > address);
}

static void insert(size_t index, struct mapping mapping)
{
    SURELY(array_reserve(&mappings, 1));
    memmove(mappings.items + index + 1, mappings.items + index, (mappings.count++ - index) * sizeof mapping);
    mappings.items[index] = mapping;
}

static void erase(size_t first, size_t end)
{
    memmove(mappings.items + first, mappings.items + end, (mappings.count - end) * sizeof *mappings.items);
    mappings.count -= end - first;
}

/* Returns the index of the first that begins there or later. */
static size_t split_at(uint64_t address)
{
    size_t index = first_after(address);
    if (index == mappings.count || mappings.items[index].start >= address)
        return index;
    struct mapping upper = mappings.items[index];
    upper.offset += address - upper.start;
    upper.start = mappings.items[index].end = address;
    insert(index + 1, upper);
    return index + 1;
}

static void join_at(uint64_t address)
{
    size_t index = first_after(address);
    if (!index || index == mappings.count)
        return;
    struct mapping *lower = &mappings.items[index - 1], *upper = lower + 1;
    if (lower->end == upper->start && lower->flags == upper->flags && !lower->file && !upper->file) {
        lower->end = upper->end;
        erase(index, index + 1);
    }
}

void mappings_protect(uint64_t start, uint64_t end, uint32_t flags, uint32_t mask)
{
    for (size_t first = split_at(start), last = split_at(end); first < last; first++)
        mappings.items[first].flags = (mappings.items[first].flags & ~mask) | (flags & mask);
    join_at(start);
    join_at(end);
}

void mappings_lack(uint64_t start, uint64_t end)
{
    memory_clear(start, end);
    mappings_protect(start, end, REGION_UNREAD, REGION_UNREAD);
    memory_hide(start, end);
}

void mappings_load(uint64_t start, uint64_t end, uint32_t file, uint64_t offset)
{
    for (uint64_t at = start, size; at < end; at += size) {
        struct message answer =
            exchange((struct message){NEED_FILE, 0, {file, offset + (at - start), end - at}});
        size = answer.arguments[0];
        memory_write(at, PAYLOAD, answer.size);
        if (!answer.size)
            mappings_lack(at, at + size);
    }
}

void mappings_remove(uint64_t start, uint64_t end)
{
    size_t first = split_at(start);
    erase(first, split_at(end));
    memory_clear(start, end);
}

void mappings_add(struct mapping mapping)
{
    if (mapping.start >= mapping.end)
        return;
    mappings_remove(mapping.start, mapping.end);
    insert(first_after(mapping.start), mapping);
    if (mapping.file && !(mapping.flags & REGION_VOLATILE))
        mappings_load(mapping.start, mapping.end, mapping.file, mapping.offset);
    join_at(mapping.start);
    join_at(mapping.end);
}

/* To be freed. */
static mapping_array copy_range(uint64_t start, uint64_t end)
{
    mapping_array parts = {0};
    size_t first = split_at(start), count = split_at(end) - first;
    SURELY(array_append(&parts, mappings.items + first, count));
    return parts;
}

void mappings_clear(uint64_t start, uint64_t end)
{
    mapping_array parts = copy_range(start, end);
    array_for_each (part, &parts) {
        part->flags &= ~REGION_UNREAD;
        mappings_add(*part);
    }
    array_free(&parts);
}

void mappings_move(uint64_t start, uint64_t length, uint64_t new_start, uint64_t new_length)
{
    uint64_t kept = MIN(length, new_length);
    mapping_array parts = copy_range(start, start + (kept ?: PAGE_BYTES));
    if (!parts.count)
        fail(FAILURE_LOG, start);
    struct mapping last = array_last(&parts);
    if (new_start != start && kept) {
        mappings_remove(new_start, new_start + kept);
        memory_copy(start, new_start, kept);
        array_for_each (part, &parts) {
            part->start += new_start - start;
            part->end += new_start - start;
            insert(first_after(part->start), *part);
            memory_hide(part->start, part->flags & REGION_UNREAD ? part->end : 0);
        }
    }
    mappings_remove(new_start == start ? start + kept : start, start + length);
    mappings_add((struct mapping){new_start + kept, new_start + new_length,
                                  last.offset + (start + kept - last.start), last.file,
                                  last.flags & ~REGION_UNREAD});
    array_free(&parts);
}

bool mappings_have_file(uint64_t start, uint64_t end)
{
    for (size_t i = first_after(start); i < mappings.count && mappings.items[i].start < end; i++)
        if (mappings.items[i].file)
            return true;
    return false;
}

unsigned mappings_kind_at(uint64_t address, uint64_t *end)
{
    size_t index = first_after(address);
    const struct mapping *mapping = index < mappings.count ? &mappings.items[index] : NULL;
    if (!mapping || mapping->start > address) {
        *end = mapping ? mapping->start : UINT64_MAX;
        return BYTE_UNMAPPED;
    }
    *end = mapping->end;
    return mapping->flags & (REGION_WITHHELD | REGION_UNREAD) ? BYTE_UNKNOWN
           : mapping->flags & REGION_VOLATILE                 ? BYTE_VOLATILE
                                                              : BYTE_EXACT;
}
