#include "diagnose/origin/loops.h"

#include "diagnose/origin/definition.h"
#include "history/find.h"

enum {
    SAMPLED_STEPS = 1 << 19
};

/* All code but that which the walk has just passed. Other functions gave the register back, but this one's
 * own instructions that set it ran in deeper calls of it. */
static bool list_other_code(struct query_context *query, const struct datum *datum, step_index index,
                            address_ranges *ranges)
{
    struct history *history = query->history;
    uint64_t function = site_function(history, query_site(query, datum->thread, index)).function_start;
    step_index end = MIN(index + SAMPLED_STEPS, query_index(query, datum->thread, datum->step));
    byte_array is_seen = {0};
    bool has_room = array_push(ranges, (struct address_range){0});
    for (; index < end && has_room; index++) {
        const struct site *site = query_site(query, datum->thread, index);
        has_room = array_extend_to(&is_seen, site->number + 1UL);
        if (!has_room || is_seen.items[site->number] || !site->lifted)
            continue;
        is_seen.items[site->number] = true;
        if (!defines_register(site->lifted, datum->reg) ||
            site_function(history, site).function_start != function)
            has_room = array_push(ranges, (struct address_range){site->address + 1});
    }
    array_free(&is_seen);
    array_sort(ranges, compare_leading_numbers);
    array_for_each (range, ranges)
        range->end = range == &array_last(ranges) ? UINT64_MAX : range[1].start - 1;
    return has_room;
}

step_index pass_over_loop(struct query_context *query, const struct datum *datum, step_index first,
                          step_index index)
{
    struct history *history = query->history;
    struct frame own = history_frame(history, datum->thread, index);
    first = MAX(first, own.call + 1);
    address_ranges ranges = {0};
    step_id found = query_step(query, datum->thread, first);
    struct step_search search = {query_step(query, datum->thread, index), found,
                                 query_thread(query, datum->thread)};
    bool is_listed = first < index && list_other_code(query, datum, index, &ranges);
    if (is_listed && history_find_execution(history, &search, ranges.items, ranges.count, &found))
        found++;
    array_free(&ranges);
    if (!is_listed)
        return index;
    /* The walk enters a call from its end. */
    step_index next = query_index(query, datum->thread, found);
    const struct frames *frames = history_frames(history, datum->thread, next);
    for (const struct frame *frame = frames_at(frames, next); frame && frame->depth > own.depth;
         frame = frames_parent(frames, frame))
        next = frame->end < index ? frame->end + 1 : index;
    struct partial_value then =
        query_register(query, datum->thread, datum->reg, query_step(query, datum->thread, next));
    return partial_has(then, datum->mask) &&
                   !((then.value ^ datum->value.value) & datum->value.known & datum->mask)
               ? next
               : index;
}
