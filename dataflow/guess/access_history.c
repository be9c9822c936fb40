#include "dataflow/guess/access_history.h"

static bool observed(const struct memory *memory, enum access_history_kind kind, const struct access *access,
                     uint64_t *value)
{
    struct bits bits = node_bits(memory->graph, kind == SEEN_ADDRESS ? access->base : access->value);
    *value = bits.value + (kind == SEEN_ADDRESS ? access->displacement : 0);
    return bits_complete(bits);
}

/* Counts each site's known accesses into `ends`, and marks them in `known`, a bit for each kind. */
static bool take_stock(struct access_history *access_history, uint8_t *known)
{
    const struct memory *memory = access_history->memory;
    AUTO_FREE uint64_t *latest = calloc(memory->site_count, sizeof *latest);
    for (size_t i = 0; latest && i < memory->accesses.count; i++) {
        const struct access *access = &memory->accesses.items[i];
        if (!access->size)
            continue;
        struct bits value = node_bits(memory->graph, access->value);
        bool has_value = bits_complete(value) && !access_writes(access);
        known[i] = access->resolved << SEEN_ADDRESS | has_value << SEEN_VALUE;
        access_history->lists[SEEN_ADDRESS].ends[access->site] += access->resolved;
        access_history->lists[SEEN_VALUE].ends[access->site] += has_value;
        if (value.value && value.value != latest[access->site]) {
            latest[access->site] = value.value;
            access_history->variety[access->site] += access_history->variety[access->site] < UINT8_MAX;
        }
    }
    return latest;
}

/* Turns the counts into starts, which filling the list turns into ends. */
static bool make_room(struct access_history_list *list, size_t site_count)
{
    size_t total = 0;
    for (size_t site = 0; site < site_count; site++) {
        total += list->ends[site];
        list->ends[site] = total - list->ends[site];
    }
    list->accesses = calloc(total + 1, sizeof *list->accesses);
    return list->accesses;
}

bool access_history_learn(struct access_history *access_history, const struct memory *memory)
{
    access_history_free(access_history);
    *access_history = (struct access_history){memory, .variety = calloc(memory->site_count, 1)};
    struct access_history_list *lists = access_history->lists;
    for (size_t kind = 0; kind < SEEN_KINDS; kind++)
        if (!(lists[kind].ends = calloc(memory->site_count, sizeof *lists->ends)))
            return false;
    AUTO_FREE uint8_t *known = calloc(memory->accesses.count, 1);
    if (!known || !access_history->variety || !take_stock(access_history, known) ||
        !make_room(&lists[SEEN_ADDRESS], memory->site_count) ||
        !make_room(&lists[SEEN_VALUE], memory->site_count))
        return false;
    for (uint32_t i = 1; i < memory->accesses.count; i++)
        for (size_t kind = 0; kind < SEEN_KINDS; kind++)
            if (known[i] >> kind & 1)
                lists[kind].accesses[lists[kind].ends[memory->accesses.items[i].site]++] = i;
    return true;
}

void access_history_free(struct access_history *access_history)
{
    for (size_t kind = 0; kind < SEEN_KINDS; kind++) {
        free(access_history->lists[kind].accesses);
        free(access_history->lists[kind].ends);
    }
    free(access_history->variety);
}

void access_history_recall(const struct access_history *access_history, enum access_history_kind kind,
                           uint32_t access, struct precedents *found)
{
    const struct memory *memory = access_history->memory;
    const struct access_history_list *list = &access_history->lists[kind];
    uint32_t site = memory->accesses.items[access].site, first = site ? list->ends[site - 1] : 0;
    const uint32_t *others = list->accesses + first;
    size_t total = list->ends[site] - first, next = FIRST_WHERE(i, total, others[i] >= access);
    found->count = 0;
    /* Ever longer strides get past a loop that kept to one place. */
    for (size_t distance = 0; distance<total; distance += distance> 2 ? distance + 1 : 1) {
        size_t sides[] = {next + distance, next - 1 - distance};
        for (size_t i = 0; i < COUNT_OF(sides) && found->count < MAX_PRECEDENTS; i++)
            found->count +=
                sides[i] < total && observed(memory, kind, &memory->accesses.items[others[sides[i]]],
                                             &found->values[found->count]);
    }
}
