/* Sorted ranges of numbers that do not overlap, each with a label. A zeroed array is empty. */
#pragma once

#include "base/array.h"
#include "base/util.h"

struct span {
    uint64_t start, end;
    uint32_t label; /* never 0 */
    uint64_t bias;  /* added to a number in it, this gives its place in something else, such as a file */
};

typedef ARRAY(struct span) span_array;

/* It replaces what was there, and joins neighbours that are alike. With label 0 it leaves a gap. False if
 * memory runs out. */
bool spans_put(span_array *spans, struct span span);

/* The first span that overlaps the range, cut to it; or one with label 0. */
struct span spans_within(const span_array *spans, uint64_t start, uint64_t end);
/* The same for the first gap, whose label is 1. */
struct span gap_within(const span_array *spans, uint64_t start, uint64_t end);

/* The spans may change meanwhile. */
#define for_each_part(part, find, spans, first, last)                                                        \
    for (struct span part = find(spans, first, last); (part).label; (part) = find(spans, (part).end, last))
#define for_each_span(part, spans, start, end) for_each_part(part, spans_within, spans, start, end)
#define for_each_gap(part, spans, start, end) for_each_part(part, gap_within, spans, start, end)
