/* Growable arrays. A zeroed array is empty. Whatever grows one returns false when memory runs out,
 * and leaves it as it was. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define ARRAY(...)                                                                                           \
    struct {                                                                                                 \
        __VA_ARGS__ *items;                                                                                  \
        size_t count, capacity;                                                                              \
    }

typedef ARRAY(uint8_t) byte_array;

bool array_grow(void *items_pointer, size_t *capacity, size_t count, size_t extra, size_t item_size);

/* Makes room for `extra` more items. */
#define array_reserve(array, extra)                                                                          \
    ((size_t)(extra) <= (array)->capacity - (array)->count ||                                                \
     array_grow(&(array)->items, &(array)->capacity, (array)->count, extra,                                  \
                sizeof(__typeof__(*(array)->items))))

#define array_push(array, ...)                                                                               \
    (array_reserve(array, 1) && ((array)->items[(array)->count] = (__VA_ARGS__), ++(array)->count))

static inline size_t array_bytes(size_t count, size_t item_size)
{
    return count * item_size;
}

#define array_append(array, source, extra)                                                                   \
    ((extra) == 0 || (array_reserve(array, extra) && (memcpy((array)->items + (array)->count, source,        \
                                                             array_bytes(extra, sizeof *(array)->items)),    \
                                                      (array)->count += (extra))))

#define array_drop_first(array, dropped)                                                                     \
    ((dropped) ? (void)memmove((array)->items, (array)->items + (dropped),                                   \
                               array_bytes((array)->count -= (dropped), sizeof *(array)->items))             \
               : (void)0)

/* Adds zeroed items until it has at least `wanted`. */
#define array_extend_to(array, wanted)                                                                       \
    ((size_t)(wanted) <= (array)->count ||                                                                   \
     (array_reserve(array, (wanted) - (array)->count) &&                                                     \
      (memset((array)->items + (array)->count, 0,                                                            \
              array_bytes((wanted) - (array)->count, sizeof *(array)->items)),                               \
       (array)->count = (wanted))))

#define array_last(array) ((array)->items[(array)->count - 1])

#define array_free(array)                                                                                    \
    (free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

#define array_for_each(item, array)                                                                          \
    for (__typeof__(&*(array)->items) item = (array)->items;                                                 \
         (item) && (item) < (array)->items + (array)->count; (item)++)

/* The first index in [0, count) at which `condition` holds, or count. The condition names the index as
 * `index`, and must be false up to some point and true from there on. */
#define FIRST_WHERE(index, count, condition)                                                                 \
    ({                                                                                                       \
        size_t low_ = 0, high_ = (count);                                                                    \
        while (low_ < high_) {                                                                               \
            size_t index = low_ + (high_ - low_) / 2;                                                        \
            if (condition)                                                                                   \
                high_ = (index);                                                                             \
            else                                                                                             \
                low_ = (index) + 1;                                                                          \
        }                                                                                                    \
        low_;                                                                                                \
    })

/* Among items in order of `start`, the last that starts at or before `address`, if its `end` lies beyond. */
#define array_find_range(array, address)                                                                     \
    ({                                                                                                       \
        size_t after_ = FIRST_WHERE(i_, (array)->count, (array)->items[i_].start > (address));               \
        after_ && (address) < (array)->items[after_ - 1].end ? &(array)->items[after_ - 1] : NULL;           \
    })

/* For items that open with a uint64_t, by which they are ordered. */
int compare_leading_numbers(const void *left, const void *right);

#define array_sort(array, compare)                                                                           \
    ((array)->count ? qsort((array)->items, (array)->count, sizeof *(array)->items, compare) : (void)0)
