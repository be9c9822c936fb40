/* Sharing a process's memory for rings among its threads.
 *
 * A ring grows as it fills, by claiming from the header's free bytes, until it reaches its end. If the
 * threads together may want more than there is, the server moves those ends to a common level, and gives the
 * pages above back to the kernel. They then read as zeros, which the ring's reader takes for its start. */
#include <sys/mman.h>

#include "recorder/translate/huge_pages.h"
#include "recorder/translate/space.h"

enum {
    SMALLEST_RING = 4,  /* in intervals between checkpoints */
    RESERVED_SHARE = 4, /* one part in so many is left for threads that become busy between two rounds */
    IDLE_SECONDS = 3,   /* after which a thread's share is divided */
    IDLE_DIVISOR = 8,
    BARE_RING = 3 << 19,
    HUGE_PAGE_RESERVE = 128 << 20, /* they take more than is claimed, so only while this much is free */
};

static const double busy_period = 0.02, idle_period = 0.25;

static size_t smallest_size(const struct space *space)
{
    return MIN(SMALLEST_RING * space->interval, space->ring_size);
}

/* How far a running thread may go beyond the limit that we saw, and beyond an end that we have just set. */
static size_t margin_of(const struct space *space)
{
    return roundup(space->interval + 3 * (size_t)RING_SLACK, PAGE_BYTES);
}

static uint64_t ring_start(const struct translated_thread *thread)
{
    return slot_address(thread) + SLOT_RING;
}

/* The thread changes its slot meanwhile, and the program could have overwritten it. */
static size_t offset_in_ring(const struct translated_thread *thread, const uint64_t *field)
{
    uint64_t address = __atomic_load_n(field, __ATOMIC_SEQ_CST);
    return MIN(address - MIN(address, ring_start(thread)), thread->slot_size - SLOT_RING);
}

static size_t claimed_size(const struct translated_thread *thread)
{
    return MIN(offset_in_ring(thread, &thread->slot->claimed_end), thread->ring_size);
}

static size_t full_size(const struct translated_thread *thread)
{
    const struct space *space = thread->space;
    return space->cache.is_bare && !space->tracer->options->buffer_size ? MIN(thread->ring_size, BARE_RING)
                                                                        : thread->ring_size;
}

void ring_choose_size(const struct translated_thread *thread)
{
    thread->slot->ring_end = ring_start(thread) + full_size(thread);
}

void ring_prepare(struct translated_thread *thread)
{
    struct space *space = thread->space;
    struct slot *slot = thread->slot;
    thread->cursor = slot->ring_start = ring_start(thread);
    ring_choose_size(thread);
    slot->claimed_end = slot->ring_start + smallest_size(space);
    slot->prepared_end =
        space->begins_huge ? slot_address(thread) + HUGE_PAGE - RING_STEP : slot->ring_start + RING_STEP;
    space->begins_huge = false;
    space->header->free_bytes -= (int64_t)smallest_size(space);
}

bool rings_afford_huge_pages(const struct space *space)
{
    return space->ring_size >= 2 * (size_t)HUGE_PAGE && space->header->free_bytes >= HUGE_PAGE_RESERVE;
}

void ring_prepare_pages(struct translated_thread *thread, uint64_t cursor)
{
    const struct space *space = thread->space;
    struct slot *slot = thread->slot;
    if (cursor < slot->prepared_end)
        return;
    uint64_t start = (cursor + RING_STEP) & -(uint64_t)HUGE_PAGE, end = start + HUGE_PAGE;
    bool is_shared = start < slot_address(thread);
    bool can_reach = end <= ring_start(thread) + offset_in_ring(thread, &slot->ring_end);
    /* A virtual machine may have to fetch a huge page from its host, which pays only if it is used again. */
    bool can_afford = can_reach && rings_afford_huge_pages(space) &&
                      !(space->is_bare_later && start > ring_start(thread) + BARE_RING);
    bool goes_on =
        (is_shared && can_reach) || (can_afford && make_huge_page(space->file, start - ARENA_ADDRESS));
    /* Those requests also show when it is time for bare blocks. */
    slot->prepared_end = goes_on || space->is_bare_later ? end - RING_STEP : UINT64_MAX;
}

void ring_refund(const struct translated_thread *thread)
{
    thread->space->header->free_bytes += (int64_t)offset_in_ring(thread, &thread->slot->claimed_end);
}

static void give_back(const struct translated_thread *thread, size_t start, size_t end)
{
    start = roundup(start, PAGE_BYTES);
    end = MIN(end, thread->slot_size - SLOT_RING) & -(size_t)PAGE_BYTES;
    if (start < end)
        madvise((uint8_t *)thread->slot + SLOT_RING + start, end - start, MADV_REMOVE);
}

/* The newest records may lie above the new end. They stay until the next lap has taken their place. */
static void resize(struct translated_thread *thread, size_t size)
{
    struct slot *slot = thread->slot;
    size_t margin = margin_of(thread->space), claimed = claimed_size(thread);
    __atomic_store_n(&slot->ring_end, ring_start(thread) + size, __ATOMIC_SEQ_CST);
    if (claimed > size)
        slot->claimed_end = ring_start(thread) + size;
    thread->ring_extent = MAX(thread->ring_extent, claimed);
    size_t cursor = offset_in_ring(thread, &slot->limit), kept = size + margin;
    if (thread->ring_extent <= kept || !cursor)
        return;
    size_t top = cursor > size ? cursor + margin : MAX(offset_in_ring(thread, &slot->lap_end), kept);
    give_back(thread, kept, top - MIN(top, kept));
    give_back(thread, top, SIZE_MAX);
    thread->ring_extent = top;
}

static size_t share_of(const struct translated_thread *thread, size_t level, double now)
{
    const struct space *space = thread->space;
    size_t share = now - thread->last_busy > IDLE_SECONDS ? level / IDLE_DIVISOR : level;
    return MIN(MAX(share, smallest_size(space)), full_size(thread));
}

static size_t wanted_at(const struct space *space, size_t level, double now)
{
    size_t sum = 0;
    array_for_each (place, &space->threads)
        if (*place)
            sum += space->interval + MIN(share_of(*place, level, now), (*place)->wanted_size);
    return sum;
}

/* The highest that fits. It is a coarse one, so that it seldom moves. */
static size_t find_level(const struct space *space, double now)
{
    size_t level = IDLE_DIVISOR * space->ring_size,
           room = space->total_size - space->total_size / RESERVED_SHARE;
    while (level > smallest_size(space) && wanted_at(space, level, now) > room)
        level -= level / 8;
    return level;
}

double rings_ration(struct space *space)
{
    if (space->threads.count * (space->ring_size + RING_STEP) <= space->total_size)
        return 0;
    double now = read_seconds();
    if (now < space->next_rationing)
        return space->next_rationing - now;
    bool is_busy = false;
    array_for_each (place, &space->threads) {
        struct translated_thread *thread = *place;
        if (!thread)
            continue;
        thread->wanted_size = thread->slot->lap_end ? SIZE_MAX : claimed_size(thread);
        if (thread->slot->limit != thread->last_limit) {
            thread->last_limit = thread->slot->limit;
            thread->last_busy = now;
            is_busy = true;
        }
    }
    size_t level = find_level(space, now), used = 0;
    array_for_each (place, &space->threads) {
        if (!*place)
            continue;
        size_t share = share_of(*place, level, now);
        resize(*place, share);
        used += space->interval + claimed_size(*place) +
                ((*place)->ring_extent > share + margin_of(space) ? share : 0);
    }
    space->header->free_bytes = (int64_t)(space->total_size - used);
    space->next_rationing = now + (is_busy ? busy_period : idle_period);
    return space->next_rationing - now;
}

/* Appends the `size` bytes before `end`. */
static uint8_t *append_records(const struct translated_thread *thread, uint8_t *into, uint64_t end,
                               size_t size)
{
    const uint8_t *records = ring_before(thread, end, size);
    return records ? mempcpy(into, records, size) : into;
}

void ring_make_room(struct translated_thread *thread)
{
    free(thread->room);
    if ((thread->room = aligned_alloc(_Alignof(struct slot), thread->slot_size)))
        explicit_bzero(thread->room, SLOT_RING + claimed_size(thread));
}

struct slot *ring_copy_newest(struct translated_thread *thread, size_t most, size_t *copy_size)
{
    const struct slot *slot = thread->slot;
    most = MIN(most, offset_in_ring(thread, &slot->ring_end) + margin_of(thread->space));
    size_t cursor = offset_in_ring(thread, &thread->cursor), lap_end = offset_in_ring(thread, &slot->lap_end);
    size_t newer = MIN(cursor, most),
           older = MIN(lap_end - MIN(lap_end, cursor + LARGEST_RECORD), most - newer);
    if (!cursor)
        older = 0;
    struct slot *copy = TAKE(thread->room)
                            ?: aligned_alloc(_Alignof(struct slot),
                                             roundup(SLOT_RING + older + newer, _Alignof(struct slot)));
    if (!copy)
        return NULL;
    memcpy(copy, slot, slot->lock_count ? SLOT_RING : sizeof *slot);
    uint8_t *end = append_records(thread, (uint8_t *)copy + SLOT_RING, slot->lap_end, older);
    end = append_records(thread, end, thread->cursor, newer);
    *copy_size = end - (uint8_t *)copy;
    if (lap_end || newer < cursor || !cursor)
        thread->start_flags = 0;
    copy->lap_end = 0;
    thread->cursor = slot_address(thread) + *copy_size;
    return copy;
}
