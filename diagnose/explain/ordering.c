#include "diagnose/explain/ordering.h"

#include <sys/mman.h>

#include "base/util.h"

enum {
    SHADOW_BITS = 22,
    MOST_CLOCK_ENTRIES = 1 << 24, /* beyond these, objects share clocks */
    KEPT_CHANGES = 1 << 13,
    WORD = 8,
};

struct touch {
    uint64_t step : ORDERED_STEP_BITS; /* after the first, plus 1 */
    uint64_t column : 6, bytes : 4, is_exact : 1, code_high : 15;
    uint32_t code_low;
} __attribute__((packed, aligned(4)));

/* The latest accesses to a word: by halves, or a flag would hide the int beside it. Words share these. */
struct shadow {
    _Alignas(64) uint64_t word;
    struct touch write[2], read[2];
    uint32_t object; /* as in the map */
    uint32_t owner;  /* the column of all four, plus 1; or 0 */
};

static const size_t shadows_size = sizeof(struct shadow) << SHADOW_BITS;

static uint64_t *clock_of(const struct ordering *ordering, uint32_t object)
{
    return ordering->clocks.items + (size_t)(object >> WORD) * ordering->width;
}

static bool join(const struct ordering *ordering, uint64_t *into, const uint64_t *from)
{
    bool grew = false;
    for (size_t i = 0; i < ordering->width; i++) {
        grew |= from[i] > into[i];
        into[i] = MAX(into[i], from[i]);
    }
    return grew;
}

static void acquire(struct ordering *ordering, unsigned column, uint64_t step, uint32_t object)
{
    struct knowledge *now = &ordering->now[column];
    if (!object || !join(ordering, now->of, clock_of(ordering, object)))
        return;
    now->step = step;
    __auto_type known = &ordering->known[column];
    if (known->count == KEPT_CHANGES) {
        known->count /= 2;
        memcpy(known->items, known->items + known->count, known->count * sizeof *now);
        ordering->known_from[column] = known->items->step;
    }
    ordering->has_failed |= !array_push(known, *now);
}

static void release(struct ordering *ordering, unsigned column, uint64_t end, uint32_t object)
{
    ordering->now[column].of[column] = MAX(ordering->now[column].of[column], end);
    if (object)
        join(ordering, clock_of(ordering, object), ordering->now[column].of);
}

/* 0 if memory ran out. */
static uint32_t make_object(struct ordering *ordering, uint64_t word, unsigned bytes)
{
    static const uint64_t zeros[MOST_COLUMNS];
    uint32_t object = map_get(&ordering->objects, word), count = ordering->clocks.count / ordering->width;
    if (!object) {
        bool is_full = ordering->clocks.count + ordering->width > MOST_CLOCK_ENTRIES;
        object = (is_full ? word % count : count) << WORD;
        ordering->has_failed |= !is_full && !array_append(&ordering->clocks, zeros, ordering->width);
    }
    ordering->has_failed |= !map_put(&ordering->objects, word, object |= bytes);
    return ordering->has_failed ? 0 : object;
}

void ordering_acquire(struct ordering *ordering, unsigned column, uint64_t step, uint64_t address)
{
    acquire(ordering, column, step, ordering->has_failed ? 0 : map_get(&ordering->objects, address / WORD));
}

void ordering_release(struct ordering *ordering, unsigned column, uint64_t end, uint64_t address)
{
    release(ordering, column, end, make_object(ordering, address / WORD, UINT8_MAX));
}

/* The store that came before has released it. What its thread knew then is gone, so we take what it knows
 * now, which may hide a race and cannot invent one. */
static void make_atomic(struct ordering *ordering, struct shadow *shadow, unsigned bytes)
{
    shadow->object = make_object(ordering, shadow->word, bytes);
    for (unsigned half = 0; half < 2 && shadow->object; half++) {
        struct touch write = shadow->write[half];
        if (!(write.bytes & bytes >> 4 * half))
            continue;
        struct knowledge then = ordering->now[write.column];
        then.of[write.column] = ordering->first_step + write.step;
        join(ordering, clock_of(ordering, shadow->object), then.of);
    }
}

/* Whether they conflict, and one turns out to be atomic. */
static inline bool check(struct ordering *ordering, const struct touch *touch, bool writes, unsigned bytes,
                         const struct ordered_access *later)
{
    uint64_t end = ordering->first_step + touch->step;
    if (touch->column == later->column || !(touch->bytes & bytes) ||
        end <= ordering->now[later->column].of[touch->column])
        return false;
    struct ordered_access earlier = {.step = end - 1,
                                     .code = (uint64_t)touch->code_high << 32 | touch->code_low,
                                     .column = touch->column,
                                     .writes = writes,
                                     .is_exact = touch->is_exact};
    return ordering->judge(ordering->context, &earlier, later);
}

static struct shadow *shadow_of(const struct ordering *ordering, uint64_t word)
{
    uint64_t scattered = (word >> SHADOW_BITS) * 0x9e3779b97f4a7c15 >> (64 - SHADOW_BITS);
    return &ordering->shadows[(word + scattered) & low_bits(SHADOW_BITS)];
}

void ordering_expect(const struct ordering *ordering, uint64_t address)
{
    if (ordering->shadows)
        __builtin_prefetch(shadow_of(ordering, address / WORD), 1);
}

static inline void note_touch(const struct ordering *ordering, struct shadow *shadow, unsigned half,
                              unsigned bytes, const struct ordered_access *access)
{
    (access->writes ? shadow->write : shadow->read)[half] =
        (struct touch){access->step - ordering->first_step + 1,
                       access->column,
                       bytes,
                       access->is_exact,
                       access->code >> 32,
                       access->code};
}

static void touch_word(struct ordering *ordering, uint64_t word, unsigned bytes,
                       const struct ordered_access *access)
{
    struct shadow *shadow = shadow_of(ordering, word);
    if (shadow->word != word)
        *shadow = (struct shadow){word, .object = map_get(&ordering->objects, word), access->column + 1};
    if (shadow->owner != access->column + 1)
        shadow->owner = 0;
    bool is_atomic = access->is_atomic;
    for (unsigned half = 0; half < 2 && !is_atomic; half++) {
        unsigned plain = (bytes & ~shadow->object) >> 4 * half & 0xf;
        if (!plain)
            continue;
        is_atomic = check(ordering, &shadow->write[half], true, plain, access) ||
                    (access->writes && check(ordering, &shadow->read[half], false, plain, access));
        if (!is_atomic)
            note_touch(ordering, shadow, half, plain, access);
    }
    if (is_atomic && bytes & ~shadow->object)
        make_atomic(ordering, shadow, bytes);
    /* A wider one is only copying or clearing. */
    if (!(bytes & shadow->object) || (access->size > WORD && !is_atomic))
        return;
    if (!access->writes || access->is_atomic)
        acquire(ordering, access->column, access->step, shadow->object);
    if (access->writes)
        release(ordering, access->column, access->step + 1, shadow->object);
}

static __attribute__((noinline)) void touch_words(struct ordering *ordering,
                                                  const struct ordered_access *access)
{
    if (!ordering->shadows && !ordering->has_failed) {
        void *pages = mmap(NULL, shadows_size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        ordering->has_failed = pages == MAP_FAILED;
        ordering->shadows = ordering->has_failed ? NULL : pages;
        madvise(ordering->shadows, shadows_size, MADV_HUGEPAGE);
    }
    for (uint64_t at = access->address, left = access->size, part; left && !ordering->has_failed;
         at += part, left -= part) {
        part = MIN(left, WORD - at % WORD);
        touch_word(ordering, at / WORD, ((1 << part) - 1) << at % WORD, access);
    }
}

/* Most accesses are to one word, which no other thread has touched. */
void ordering_access(struct ordering *ordering, const struct ordered_access *access)
{
    uint64_t word = access->address / WORD, offset = access->address % WORD;
    struct shadow *shadow = ordering->shadows ? shadow_of(ordering, word) : NULL;
    if (!shadow || shadow->word != word || shadow->owner != access->column + 1 || shadow->object ||
        access->is_atomic || offset + access->size > WORD)
        return touch_words(ordering, access);
    unsigned bytes = ((1 << access->size) - 1) << offset;
    if (bytes & 0xf)
        note_touch(ordering, shadow, 0, bytes & 0xf, access);
    if (bytes >> 4)
        note_touch(ordering, shadow, 1, bytes >> 4, access);
}

void ordering_finish(struct ordering *ordering)
{
    if (ordering->shadows)
        munmap(TAKE(ordering->shadows), shadows_size);
    map_free(&ordering->objects);
    array_free(&ordering->clocks);
}

bool ordering_lacks(const struct ordering *ordering, unsigned column, uint64_t earlier, unsigned other,
                    uint64_t later)
{
    const struct knowledge *known = ordering->known[other].items;
    size_t after = FIRST_WHERE(i, ordering->known[other].count, known[i].step > later);
    return column != other && earlier >= ordering->first_step && later >= ordering->known_from[other] &&
           (!after || known[after - 1].of[column] <= earlier);
}

void ordering_free(struct ordering *ordering)
{
    ordering_finish(ordering);
    for (size_t i = 0; i < MOST_COLUMNS; i++)
        array_free(&ordering->known[i]);
}
