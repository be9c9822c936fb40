#include "dataflow/memory/exposure.h"

#include "dataflow/memory/access.h"

bool exposures_add(struct exposures *exposures, struct exposure exposure)
{
    if (!exposure.start && exposure.end == UINT64_MAX)
        return array_push(&exposures->total, exposure);
    uint64_t reach = exposures->ranges.count ? array_last(&exposures->ranges).reach : 0;
    return array_push(&exposures->ranges, (struct listed_exposure){exposure, MAX(reach, exposure.end)});
}

void exposures_finish(struct exposures *exposures)
{
    struct piece_times *pieces = exposures->pieces.items;
    for (size_t i = 1, count = exposures->pieces.count; i < count; i++) {
        pieces[i].latest = MAX(pieces[i].latest, pieces[i - 1].latest);
        pieces[count - 1 - i].earliest = MIN(pieces[count - 1 - i].earliest, pieces[count - i].earliest);
    }
    /* Most are older than the window, and would only lengthen each search. */
    size_t count = exposures->ranges.count;
    exposures->ranges.count = 0;
    for (size_t i = 0; i < count; i++)
        if (!pieces || exposures->ranges.items[i].exposure.until >= pieces->earliest)
            exposures_add(exposures, exposures->ranges.items[i].exposure);
}

void exposures_free(struct exposures *exposures)
{
    array_free(&exposures->ranges);
    array_free(&exposures->total);
    array_free(&exposures->pieces);
    array_free(&exposures->file_writes);
}

static size_t ranges_up_to(const struct exposures *exposures, uint64_t word)
{
    return FIRST_WHERE(i, exposures->ranges.count, exposures->ranges.items[i].exposure.start > word + 7);
}

bool exposures_touch(const struct exposures *exposures, uint64_t word)
{
    size_t count = ranges_up_to(exposures, word);
    return count && exposures->ranges.items[count - 1].reach > word;
}

struct times {
    uint64_t earliest, latest;
};

static struct times times_of(const struct exposures *exposures, struct steps steps)
{
    const struct piece_times *pieces = exposures->pieces.items;
    size_t first = FIRST_WHERE(i, exposures->pieces.count, pieces[i].first_step > steps.first);
    size_t last = FIRST_WHERE(i, exposures->pieces.count, pieces[i].first_step > steps.last);
    return (struct times){first ? pieces[first - 1].earliest : 0,
                          last && steps.last != UINT32_MAX ? pieces[last - 1].latest : UINT64_MAX};
}

static bool meets(const struct exposure *exposure, struct times times)
{
    return exposure->begin <= times.latest && exposure->until >= times.earliest;
}

bool is_exposed_in_range(const struct exposures *exposures, uint64_t word, uint8_t bytes, struct steps steps)
{
    struct times times = times_of(exposures, steps);
    for (size_t i = ranges_up_to(exposures, word); i-- && exposures->ranges.items[i].reach > word;) {
        const struct exposure *range = &exposures->ranges.items[i].exposure;
        if (meets(range, times) &&
            span_bytes((struct span){range->start, range->end - range->start}, word) & bytes)
            return true;
    }
    return false;
}

bool is_exposed_totally(const struct exposures *exposures, struct steps steps)
{
    struct times times = exposures->total.count ? times_of(exposures, steps) : (struct times){0};
    array_for_each (exposure, &exposures->total)
        if (meets(exposure, times))
            return true;
    return false;
}

bool is_file_written(const struct exposures *exposures, struct steps steps)
{
    size_t next =
        FIRST_WHERE(i, exposures->file_writes.count, exposures->file_writes.items[i] >= steps.first);
    return next < exposures->file_writes.count && exposures->file_writes.items[next] <= steps.last;
}
