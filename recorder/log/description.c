/* The effects that set up a process's memory at a snapshot. Most pages stay in the frozen copy until there is
 * a dump (pages.c). */
#include <fcntl.h>

#include "recorder/log/memory_state.h"

enum {
    LARGEST_COPIED_SHARED = 16 << 20,
};

static void append_map(const struct change *change, struct span part, uint32_t flags, uint32_t file)
{
    struct event_map event = {{{.kind = LOGGED_MAP}, part.start, part.end - part.start, flags},
                              file,
                              .offset = file ? part.start + part.bias : 0};
    stream_append(change->stream, &event, sizeof event, NULL, 0);
}

static void describe_mapping(const struct change *change, struct proc_mapping mapping)
{
    const span_array *files = &change->memory->traits[TRAIT_FILE];
    uint32_t flags = permissions_of_listed(&mapping);
    for_each_span(part, files, mapping.start, mapping.end) append_map(change, part, flags, part.label);
    for_each_gap(part, files, mapping.start, mapping.end) append_map(change, part, flags, 0);
    if (strcmp(mapping.path, "[vdso]") == 0)
        memory_log_bytes(change->memory, change->stream, mapping.start, mapping.end - mapping.start);
}

static bool copy_pages(void *context, uint64_t start, uint64_t end)
{
    const struct change *change = context;
    for_each_gap(part, &change->memory->traits[TRAIT_VOLATILE], start, end)
        memory_log_bytes(change->memory, change->stream, part.start, part.end - part.start);
    return true;
}

static void copy_unforked(const struct change *change, enum trait trait)
{
    const span_array *spans = &change->memory->traits[trait];
    AUTO_CLOSE int page_map = spans->count ? proc_open(change->tid, "pagemap", O_RDONLY) : -1;
    for_each_span(part, spans, 0, UINT64_MAX) if (!proc_visit_present(page_map, part.start, part.end,
                                                                      copy_pages, (void *)change))
        BREAK_OFF(change, "its page tables could not be read");
}

/* A fork shares such memory, so it is copied. If that would take long, its loads are logged from now on. */
static void copy_shared(const struct change *change, bool has_begun)
{
    const span_array *traits = change->memory->traits;
    uint64_t total = 0;
    for_each_span(shared, &traits[TRAIT_SHARED], 0, UINT64_MAX)
        for_each_gap(anonymous, &traits[TRAIT_FILE], shared.start, shared.end)
            for_each_gap(part, &traits[TRAIT_VOLATILE], anonymous.start, anonymous.end)
    {
        if ((total += part.end - part.start) > LARGEST_COPIED_SHARED)
            make_volatile(change, part.start, part.end);
        else if (has_begun)
            copy_pages((void *)change, part.start, part.end);
    }
}

static bool is_known(const struct log_memory *memory, const struct proc_mapping *mapping)
{
    bool is_plain = !mapping->shared && (!mapping->has_file || strncmp(mapping->path, "/dev/zero", 9) == 0 ||
                                         strncmp(mapping->path, "/anon_hugepage", 14) == 0);
    if (is_plain)
        return !spans_within(&memory->traits[TRAIT_FILE], mapping->start, mapping->end).label;
    for_each_gap(
        part, &memory->traits[TRAIT_FILE], mapping->start,
        mapping->end) if (gap_within(&memory->traits[mapping->shared ? TRAIT_SHARED : TRAIT_VOLATILE],
                                     part.start, part.end)
                              .label) return false;
    return true;
}

/* A system call with no rule may have changed the mappings. */
static void catch_up(const struct change *change, const proc_mappings *mappings)
{
    uint64_t end = 0;
    array_for_each (mapping, mappings) {
        log_unmapping(change, end, mapping->start);
        end = mapping->end;
        if (!is_known(change->memory, mapping))
            log_listed_mapping(change, mapping, proc_is_loaded(mappings, mapping));
    }
}

void memory_prepare_snapshot(struct log_memory *memory, struct stream *stream, int tid,
                             const proc_mappings *mappings)
{
    struct change change = {memory, stream, tid};
    if (!stream->log->intervals.count)
        catch_up(&change, mappings);
    copy_shared(&change, false);
}

void memory_describe(struct log_memory *memory, struct stream *stream, int tid, const proc_mappings *mappings)
{
    struct change change = {memory, stream, tid};
    array_for_each (mapping, mappings)
        describe_mapping(&change, whole_mapping(tid, mappings, mapping));
    array_for_each (part, &memory->traits[TRAIT_VOLATILE])
        log_range(&change, LOGGED_PROTECT, *part, REGION_VOLATILE, REGION_VOLATILE);
    array_for_each (part, &memory->traits[TRAIT_WIPED_ON_FORK])
        if (part->label == WIPED_AND_DROPPABLE)
            log_range(&change, LOGGED_PROTECT, *part, REGION_WITHHELD, REGION_WITHHELD);
    copy_unforked(&change, TRAIT_NOT_FORKED);
    copy_unforked(&change, TRAIT_WIPED_ON_FORK);
    copy_shared(&change, true);
}
