/* The little that the replayer needs of a C library. */
#include "replay/replayer/system.h"

#include <sys/mman.h>

/* Or the loops of memcpy and its kin would become calls to themselves. */
#ifndef __clang__
#pragma GCC optimize("no-tree-loop-distribute-patterns")
#endif

enum {
    ALIGNMENT = 64,
    HEAP_STEP = 4 << 20,
    SMALL_HEAP = 32 << 20,
    RETURNED_SIZE = 1 << 20, /* a free block of this size gives its pages back */
};

int64_t system_call(long number, const uint64_t arguments[6])
{
    register uint64_t fourth __asm__("r10") = arguments[3], fifth __asm__("r8") = arguments[4],
                             sixth __asm__("r9") = arguments[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth), "r"(fifth),
                       "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
}

void map_zeros(uint64_t address, uint64_t size, int protection)
{
    if (SYSTEM_CALL(mmap, address, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE,
                    -1) < 0)
        fail(FAILURE_MEMORY, address);
}

void *allocate_for_good(size_t size)
{
    static uint64_t used = AREA_HEAP, mapped = AREA_HEAP;
    if (size > AREA_END - used - HEAP_STEP)
        fail(FAILURE_MEMORY, 0);
    void *start = in_arena(used);
    used += roundup(size, ALIGNMENT);
    if (used > mapped) {
        map_zeros(ARENA_ADDRESS + mapped, roundup(used, HEAP_STEP) - mapped, PROT_READ | PROT_WRITE);
        if (mapped - AREA_HEAP >= SMALL_HEAP)
            SYSTEM_CALL(madvise, ARENA_ADDRESS + mapped, roundup(used, HEAP_STEP) - mapped, MADV_HUGEPAGE);
        mapped = roundup(used, HEAP_STEP);
    }
    return start;
}

/* A block has a power of two of bytes after its header, and goes back to the list for its size. */
struct header {
    _Alignas(ALIGNMENT) struct header *next;
    unsigned shift;
};

static struct header *free_blocks[64];

void *malloc(size_t size)
{
    unsigned shift = 64 - __builtin_clzll(MIN(MAX(size, ALIGNMENT), AREA_END) - 1);
    struct header *block = free_blocks[shift] ?: allocate_for_good(sizeof *block + (UINT64_C(1) << shift));
    free_blocks[shift] = block->next;
    block->shift = shift;
    return block + 1;
}

void free(void *memory)
{
    if (!memory)
        return;
    struct header *block = (struct header *)memory - 1;
    size_t size = UINT64_C(1) << block->shift;
    if (size >= RETURNED_SIZE)
        SYSTEM_CALL(madvise, roundup((uintptr_t)memory, PAGE_BYTES), size - PAGE_BYTES, MADV_DONTNEED);
    block->next = free_blocks[block->shift];
    free_blocks[block->shift] = block;
}

void *calloc(size_t count, size_t size)
{
    return memset(malloc(count * size), 0, count * size);
}

void *realloc(void *memory, size_t size)
{
    size_t old_size = memory ? UINT64_C(1) << ((struct header *)memory - 1)->shift : 0;
    if (size <= old_size)
        return memory;
    void *larger = memcpy(malloc(size), memory ?: "", old_size);
    free(memory);
    return larger;
}

bool array_grow(void *items_pointer, size_t *capacity, size_t count, size_t extra, size_t item_size)
{
    void **items = items_pointer;
    *capacity = MAX(2 * *capacity, count + extra);
    *items = realloc(*items, *capacity * item_size);
    return true;
}

/* `rep` takes long to start. */
enum {
    SHORT_COPY = 64
};

typedef uint64_t unaligned_word __attribute__((aligned(1), may_alias));

void *memcpy(void *into, const void *from, size_t size)
{
    uint8_t *target = into;
    const uint8_t *source = from;
    for (; size >= 8 && size <= SHORT_COPY; size -= 8, target += 8, source += 8)
        *(unaligned_word *)target = *(const unaligned_word *)source;
    for (; size && size < 8; size--)
        *target++ = *source++;
    if (size)
        __asm__ volatile("rep movsb" : "+D"(target), "+S"(source), "+c"(size) : : "memory");
    return into;
}

void *memmove(void *into, const void *from, size_t size)
{
    if ((uintptr_t)into - (uintptr_t)from >= size)
        return memcpy(into, from, size);
    for (; size >= 8; size -= 8)
        *(unaligned_word *)((uint8_t *)into + size - 8) =
            *(const unaligned_word *)((const uint8_t *)from + size - 8);
    while (size--)
        ((uint8_t *)into)[size] = ((const uint8_t *)from)[size];
    return into;
}

void *memset(void *into, int byte, size_t size)
{
    void *target = into;
    __asm__ volatile("rep stosb" : "+D"(target), "+c"(size) : "a"(byte) : "memory");
    return into;
}

int memcmp(const void *left, const void *right, size_t size)
{
    const uint8_t *a = left, *b = right;
    for (; size >= 32; size -= 32, a += 32, b += 32) {
        const unaligned_word *x = (const void *)a, *y = (const void *)b;
        if ((x[0] ^ y[0]) | (x[1] ^ y[1]) | (x[2] ^ y[2]) | (x[3] ^ y[3]))
            break;
    }
    for (; size; size--, a++, b++)
        if (*a != *b)
            return *a - *b;
    return 0;
}
