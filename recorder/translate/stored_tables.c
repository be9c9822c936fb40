#include "recorder/translate/stored_tables.h"

#include <sys/mman.h>

#include "base/util.h"

enum {
    MOST_TABLES = 8,
    LEAST_ROOM = 64 << 10,
};

static size_t with_room(size_t size)
{
    return roundup(size + size / 2 + LEAST_ROOM, PAGE_BYTES);
}

bool tables_prepare(struct stored_tables *tables, size_t file_size)
{
    size_t size = with_room(file_size) + MOST_TABLES * with_room(1);
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return false;
    *tables = (struct stored_tables){start, 0, size};
    return true;
}

void *tables_map(struct stored_tables *tables, int file, off_t offset, size_t *size)
{
    uint8_t *items = tables->start + tables->used;
    if (with_room(*size) > tables->size - tables->used ||
        (*size && mmap(items, *size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, file, offset) != items))
        return NULL;
    tables->used += *size = with_room(*size);
    return items;
}

void tables_unmap(struct stored_tables *tables)
{
    if (tables->start)
        munmap(tables->start, tables->size);
    *tables = (struct stored_tables){0};
}

bool move_to_heap(void *items_pointer, size_t size)
{
    void *items, *copy = malloc(size);
    if (!copy)
        return false;
    memcpy(&items, items_pointer, sizeof items);
    memcpy(copy, items, size);
    memcpy(items_pointer, &copy, sizeof copy);
    return true;
}
