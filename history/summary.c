/* What is kept of a segment once its analysis is gone. */
#include <sys/mman.h>

#include "base/util.h"
#include "history/segment.h"

enum {
    MOST_LISTED_CONTRADICTIONS = 256,
    SHARE_OF_MEMORY = 16, /* a sixteenth */
};

static bool add_registers(struct summary *summary, struct analysis *analysis)
{
    const struct timeline *timeline = &analysis->history->timeline;
    const struct segment *segment = analysis->segment;
    for (uint32_t number = 0; number < timeline->threads.count; number++) {
        const struct thread *thread = &timeline->threads.items[number];
        struct machine *machine = analysis->threads[number].machine;
        if (!machine || timeline_index_at(timeline, thread, segment->first) ==
                            timeline_index_at(timeline, thread, segment->end))
            continue;
        for (unsigned reg = 0; reg < R_ALL_COUNT; reg++) {
            struct partial_value value =
                reg == R_RIP ? (struct partial_value){0}
                             : machine_read(machine, reg, local_step(analysis, segment->first));
            if (value.known &&
                !array_push(&summary->registers,
                            (struct carried_register){number, reg, value.value, value.known, value.exact}))
                return false;
        }
    }
    return true;
}

static bool add_contradictions(struct summary *summary, const struct analysis *analysis)
{
    const struct segment *segment = analysis->segment;
    size_t count;
    summary->contradiction_count = graph_contradictions(analysis->graph);
    for (const struct contradiction *found = inference_contradictions(analysis->inference, &count); count--;
         found++) {
        struct contradiction placed = *found;
        placed.first_step = global_step(analysis, found->first_step);
        placed.last_step = global_step(analysis, found->last_step);
        /* One in a margin is the neighbour's. */
        bool is_own =
            placed.last_step >= segment->first && (placed.last_step < segment->end || segment->is_chained);
        summary->contradiction_count -= !is_own;
        if (is_own && !array_push(&summary->contradictions, placed))
            return false;
    }
    return true;
}

struct summary *summarise(struct analysis *analysis, const struct analysis *certain)
{
    const struct segment *segment = analysis->segment;
    struct summary *summary = calloc(1, sizeof *summary);
    bool is_alone = analysis->history->segments->list.count == 1;
    if (summary && add_contradictions(summary, certain ?: analysis) &&
        (is_alone || (inference_summarise(analysis->inference, local_step(analysis, segment->first),
                                          local_step(analysis, segment->end), &summary->memory) &&
                      (!segment->is_chained || add_registers(summary, analysis)))) &&
        !analysis->history->work.has_failed)
        return summary;
    summary_free(summary);
    work_lacks_memory(&analysis->history->work);
    return NULL;
}

static size_t size_of_words(const struct summary *summary)
{
    return summary->memory.words.count * sizeof(struct summarised_word);
}

/* The kernel may then drop its pages. If the disk refuses, it stays in memory, which is no worse. */
static void spill(struct segments *segments, struct summary *summary)
{
    if (!segments->spill && !(segments->spill = tmpfile()))
        return;
    size_t size = size_of_words(summary);
    int descriptor = fileno(segments->spill);
    off_t offset = roundup(lseek(descriptor, 0, SEEK_END), PAGE_BYTES);
    void *mapping = pwrite(descriptor, summary->memory.words.items, size, offset) == (ssize_t)size
                        ? mmap(NULL, size, PROT_READ, MAP_SHARED, descriptor, offset)
                        : MAP_FAILED;
    if (mapping == MAP_FAILED)
        return;
    free(summary->memory.words.items);
    summary->memory.words.items = mapping;
    summary->is_spilled = true;
}

bool summary_keep(struct history *history, struct summary *summary)
{
    struct segments *segments = history->segments;
    if ((segments->summary_size += size_of_words(summary)) > history->options.memory / SHARE_OF_MEMORY &&
        size_of_words(summary)) {
        spill(segments, summary);
        array_for_each (segment, &segments->list)
            if (segment->is_counted && segment->summary->is_spilled &&
                (segment - segments->list.items + segments->serial) % 16 == 0)
                madvise(segment->summary->memory.words.items, size_of_words(segment->summary), MADV_DONTNEED);
    }
    history->contradiction_count += summary->contradiction_count;
    size_t listed =
        MIN(summary->contradictions.count, MOST_LISTED_CONTRADICTIONS - history->contradictions.count);
    return array_append(&history->contradictions, summary->contradictions.items, listed) ||
           work_lacks_memory(&history->work);
}

void summary_free(struct summary *summary)
{
    if (!summary)
        return;
    if (summary->is_spilled)
        munmap(TAKE(summary->memory.words.items), size_of_words(summary));
    memory_summary_free(&summary->memory);
    array_free(&summary->registers);
    array_free(&summary->contradictions);
    free(summary);
}
