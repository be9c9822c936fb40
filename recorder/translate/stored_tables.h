/* Arrays that lie in a cache's file (cache_file.h). They are most of it, and a process looks at little of
 * them, so they are mapped rather than read. Each has room to grow, and moves to the heap when that runs out.
 */
#pragma once

#include <sys/types.h>

#include "base/array.h"

/* The addresses that they take. A zeroed one has none. */
struct stored_tables {
    uint8_t *start;
    size_t used, size;
};

bool tables_prepare(struct stored_tables *tables, size_t file_size);
/* Maps `size` bytes from `offset`, a multiple of the page size, and raises `size` by its room. Or NULL. */
void *tables_map(struct stored_tables *tables, int file, off_t offset, size_t *size);
void tables_unmap(struct stored_tables *tables);

static inline bool is_stored(const struct stored_tables *tables, const void *items)
{
    return (uintptr_t)items - (uintptr_t)tables->start < tables->size;
}

bool move_to_heap(void *items_pointer, size_t size);

/* In place of array_reserve and array_free, for an array that may be one of them. */
#define table_reserve(tables, array, extra)                                                                  \
    (((size_t)(extra) <= (array)->capacity - (array)->count || !is_stored(tables, (array)->items) ||         \
      move_to_heap(&(array)->items, (array)->capacity * sizeof *(array)->items)) &&                          \
     array_reserve(array, extra))

#define table_free(tables, array)                                                                            \
    ((array)->items = is_stored(tables, (array)->items) ? NULL : (array)->items, array_free(array))
