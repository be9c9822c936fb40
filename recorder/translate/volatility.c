/* The monitor's part in logging what is loaded from volatile memory: see loads.h. */
#include "recorder/translate/events.h"

enum {
    RANGE_SIZE = 2 * sizeof(uint64_t),
    MOST_RANGES = RANGE_LIST_SIZE / RANGE_SIZE - 2,
};

/* An access that begins before the range may reach into it. */
static void add_to_filter(uint8_t *filter, struct span range)
{
    uint64_t first = (range.start - (LINE_BYTES - 1)) >> FILTER_GRANULE_BITS;
    uint64_t count = ((range.end - 1) >> FILTER_GRANULE_BITS) - first + 1;
    for (uint64_t granule = first; granule < first + MIN(count, FILTER_SIZE); granule++)
        filter[granule % FILTER_SIZE] = true;
}

/* Returns whether any of them needs the filter. Other threads may be reading the present list. */
static bool publish(struct space *space, const span_array *ranges)
{
    const struct watching *watching = &space->cache.watching;
    uint32_t offset =
        ARENA_RANGE_LISTS + (space->header->volatile_ranges == ARENA_RANGE_LISTS) * RANGE_LIST_SIZE;
    uint64_t *list = (uint64_t *)(space->arena + offset), *next = list + 2;
    bool needs_filter = false;
    array_for_each (range, ranges) {
        *next++ = range->start;
        *next++ = range->end;
        needs_filter |= range->label == VOLATILE_ANYWHERE ||
                        (range->label == VOLATILE_BY_THREAD_POINTER && watching->has_rseq_readers);
    }
    list[0] = ranges->count;
    next[0] = next[1] = UINT64_MAX;
    space->header->volatile_ranges = offset;
    if (!needs_filter && !watching->filters)
        return false;
    uint8_t filter[FILTER_SIZE] = {0};
    array_for_each (range, ranges)
        if (range->label == VOLATILE_ANYWHERE ||
            (range->label == VOLATILE_BY_THREAD_POINTER && watching->has_rseq_readers))
            add_to_filter(filter, *range);
    memcpy(space->arena + ARENA_FILTER, filter, sizeof filter);
    return needs_filter;
}

/* Volatile code is logged as it is entered from the monitor, so that must happen anew. */
static void invalidate_volatile_code(struct cache *cache, const span_array *ranges)
{
    array_for_each (mapping, &cache->source.mappings)
        if (mapping->executable && spans_within(ranges, mapping->start, mapping->end).label)
            cache_invalidate(cache, mapping->start, mapping->end);
}

void follow_volatility(struct space *space)
{
    struct watching *watching = &space->cache.watching;
    const struct volatility *volatility =
        log_is_kept(space->log) ? memory_volatility(space->log->memory) : NULL;
    if (volatility && volatility->ranges->count > MOST_RANGES)
        log_abandon(space->log, "it had more than %d shared mappings", MOST_RANGES);
    if (!volatility || !log_is_kept(space->log)) {
        if (watching->version)
            publish(space, &(span_array){0});
        watching->version = 0;
        return;
    }
    bool has_rseq_readers = space->cache.source.hooks.has_rseq_readers;
    if (watching->version == volatility->version + 1 && watching->has_rseq_readers == has_rseq_readers)
        return;
    *watching = (struct watching){watching->filters, has_rseq_readers, volatility->vdso,
                                  volatility->rseq_offset, volatility->version + 1};
    sharing_note_rseq(&space->cache, volatility->rseq_offset);
    if (!publish(space, volatility->ranges))
        return;
    if (watching->filters)
        invalidate_volatile_code(&space->cache, volatility->ranges);
    else
        cache_invalidate(&space->cache, 0, UINT64_C(1) << 63);
    space->header->filters = watching->filters = true;
}

void forget_loads(struct translated_thread *thread)
{
    thread->slot->loads.lines = slot_address(thread) + thread->slot_size + EVENT_BUFFER_SIZE;
    thread->slot->loads.epoch += NEXT_EPOCH;
}

void log_access(struct translated_thread *thread, struct stub_site site)
{
    if (!thread->slot->loads.address)
        log_abandon(thread->space->log,
                    "the instruction at %#lx read shared memory in a way that cannot be logged",
                    site.address);
}

void log_code(struct translated_thread *thread, uint64_t address, uint64_t count)
{
    struct cache *cache = &thread->space->cache;
    const struct block *block =
        is_logged(thread) && cache->watching.filters ? cache_block_at(cache, address) : NULL;
    if (!block || !block->is_volatile)
        return;
    const struct original *first = originals_of(cache, block);
    uint64_t end = end_of(&first[block->count - 1]);
    if (!spans_within(memory_volatility(thread->space->log->memory)->ranges, address, end).label)
        return;
    struct event_load load = {{{.kind = LOGGED_LOAD}, count}, address};
    stream_append(thread->stream, &load, sizeof load, bytes_of(cache, block, first), end - address);
    cache_invalidate_rivals(cache, block);
}
