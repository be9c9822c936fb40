/* Reporting and finding the accesses that the program made. */
#include "dataflow/memory/access.h"

static bool made_by_program(const struct access *access)
{
    return access->kind != ACCESS_OBSERVE && access->kind != ACCESS_PROTECT && access->kind < ACCESS_BARRIER;
}

static struct access_report report_on(const struct memory *memory, const struct access *access)
{
    const struct graph *graph = memory->graph;
    struct access_report report = {.step = access->step, .writes = access_writes(access)};
    struct span span;
    if (access_span(memory, access, &span)) {
        report.resolved = true;
        report.exact = !node_blame(graph, access->base) && !node_blame(graph, access->extent);
        report.address = span.start;
        report.size = span.length;
    }
    if (access->size) {
        uint64_t outside = ~low_bits(8 * access->size);
        report.value = graph_partial(graph, access->value);
        report.value.value &= ~outside;
        report.value.known |= outside;
        report.value.exact |= outside;
    }
    if (access->size && access->extent) {
        uint64_t selected = report.resolved ? byte_mask(span.mask) : 0;
        report.value.value &= selected;
        report.value.known &= selected;
        report.value.exact &= report.exact ? selected : 0;
    }
    return report;
}

/* Those who ask about every step go forward, so the answer mostly lies just after the last. */
static uint32_t access_at_step_nearby(const struct memory *memory, uint32_t step)
{
    enum {
        PATIENCE = 8
    };
    uint32_t *last = &((struct memory *)memory)->last_asked;
    const struct access *accesses = memory->accesses.items;
    for (uint32_t at = *last; at && at < MIN(*last + PATIENCE, memory->accesses.count); at++)
        if (accesses[at].step >= step && (at == 1 || accesses[at - 1].step < step))
            return *last = at;
    return *last = access_at_step(memory, step);
}

bool memory_access_of_step(const struct memory *memory, uint32_t step, size_t index,
                           struct access_report *report)
{
    const struct access *end = memory->accesses.items + memory->accesses.count;
    for (const struct access *access = &memory->accesses.items[access_at_step_nearby(memory, step)];
         access < end && access->step == step; access++) {
        if (!made_by_program(access))
            continue;
        *report = report_on(memory, access);
        if ((!report->resolved || report->size) && index-- == 0)
            return true;
    }
    return false;
}

static bool overlaps(struct span span, uint64_t start, uint64_t end)
{
    if (!span.length || span.start >= end || (start > span.start && start - span.start >= span.length))
        return false;
    uint64_t before = start > span.start ? start - span.start : 0;
    return !span.mask || span.mask & low_bits(MIN(end - span.start, 8)) & ~low_bits(before);
}

bool memory_find_access(const struct memory *memory, const struct access_search *search,
                        struct access_report *report)
{
    for (size_t i = access_at_step(memory, search->from), end = access_at_step(memory, search->to);
         i != end;) {
        const struct access *access = &memory->accesses.items[i < end ? i++ : --i];
        struct span span;
        if (!(access_writes(access) ? search->writes : search->reads) || !made_by_program(access) ||
            !access_span(memory, access, &span) || !overlaps(span, search->start, search->end))
            continue;
        *report = report_on(memory, access);
        if (report->exact || !search->exact_only)
            return true;
    }
    return false;
}

uint64_t memory_count_unplaced(const struct memory *memory, uint32_t first, uint32_t end, bool exact_only)
{
    uint64_t count = 0;
    struct span span;
    for (size_t i = access_at_step(memory, first), last = access_at_step(memory, end); i < last; i++) {
        const struct access *access = &memory->accesses.items[i];
        count +=
            access_writes(access) && !access->exact && (exact_only || !access_span(memory, access, &span));
    }
    return count;
}
