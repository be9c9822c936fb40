#include "recorder/log/spans.h"

static size_t first_ending_after(const span_array *spans, uint64_t number)
{
    return FIRST_WHERE(i, spans->count, spans->items[i].end > number);
}

static void add_part(struct span *parts, size_t *count, struct span part)
{
    if (!part.label || part.start >= part.end)
        return;
    struct span *last = *count ? &parts[*count - 1] : NULL;
    if (last && last->end == part.start && last->label == part.label && last->bias == part.bias)
        last->end = part.end;
    else
        parts[(*count)++] = part;
}

bool spans_put(span_array *spans, struct span span)
{
    if (span.start >= span.end || (!span.label && !spans_within(spans, span.start, span.end).label))
        return true;
    if (!array_reserve(spans, 2))
        return false;
    /* These overlap or touch it. */
    struct span *all = spans->items, parts[3];
    size_t first = FIRST_WHERE(i, spans->count, all[i].end >= span.start);
    size_t end = FIRST_WHERE(i, spans->count, all[i].start > span.end), count = 0;
    if (first < end)
        add_part(parts, &count,
                 (struct span){all[first].start, span.start, all[first].label, all[first].bias});
    add_part(parts, &count, span);
    if (first < end)
        add_part(parts, &count,
                 (struct span){span.end, all[end - 1].end, all[end - 1].label, all[end - 1].bias});
    memmove(all + first + count, all + end, (spans->count - end) * sizeof *all);
    memcpy(all + first, parts, count * sizeof *all);
    spans->count = spans->count - (end - first) + count;
    return true;
}

struct span spans_within(const span_array *spans, uint64_t start, uint64_t end)
{
    size_t index = first_ending_after(spans, start);
    if (start >= end || index == spans->count || spans->items[index].start >= end)
        return (struct span){0};
    struct span span = spans->items[index];
    return (struct span){MAX(span.start, start), MIN(span.end, end), span.label, span.bias};
}

struct span gap_within(const span_array *spans, uint64_t start, uint64_t end)
{
    size_t index = first_ending_after(spans, start);
    for (; index < spans->count && spans->items[index].start <= start; index++)
        start = spans->items[index].end;
    end = index < spans->count ? MIN(end, spans->items[index].start) : end;
    return (struct span){start, end, start < end};
}
