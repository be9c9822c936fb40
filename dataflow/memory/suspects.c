#include "dataflow/memory/suspects.h"

#include "dataflow/memory/chain.h"

enum {
    PARTNERS = 6,
    NEIGHBOURS = 4,
    NEIGHBOURHOOD_SHIFT = 9,
    NEIGHBOURHOOD_HASH_BITS = 14,
};

/* Stores sorted by group and then by time. Position 0 is unused. */
struct grouping {
    uint32_t *members;
    struct group {
        uint32_t first, end, left;
        uint32_t last_found; /* a position */
    } * groups;
    struct bitset unresolved; /* positions in `members` */
};

struct store_site {
    uint32_t partners[PARTNERS]; /* sites of stores seen at a word that this one accessed */
};

struct suspects {
    struct memory *memory;
    struct grouping by_site, by_shape;
    struct map shapes;
    struct map store_of_value;
    struct store_site *sites;
    uint32_t neighbours[1 << NEIGHBOURHOOD_HASH_BITS][NEIGHBOURS]; /* sites seen storing in each stretch */
};

static size_t neighbourhood_of(uint64_t word)
{
    return (word >> NEIGHBOURHOOD_SHIFT) * 0x9e3779b97f4a7c15 >> (64 - NEIGHBOURHOOD_HASH_BITS);
}

static uint64_t shape_key(const struct access *access)
{
    return (uint64_t)(uint32_t)access->displacement << 8 | access->size;
}

static uint32_t site_of(const struct suspects *suspects, const struct access *access)
{
    (void)suspects;
    return access->site;
}

static uint32_t shape_of(const struct suspects *suspects, const struct access *access)
{
    return map_get(&suspects->shapes, shape_key(access));
}

static bool group_stores(struct suspects *suspects, struct grouping *grouping, size_t group_count,
                         size_t store_count,
                         uint32_t (*group_of)(const struct suspects *, const struct access *))
{
    const struct memory *memory = suspects->memory;
    grouping->members = calloc(store_count + 1, sizeof *grouping->members);
    grouping->groups = calloc(group_count, sizeof *grouping->groups);
    if (!grouping->members || !grouping->groups || !bitset_init(&grouping->unresolved, store_count + 1))
        return false;
    for (uint32_t i = 0; (i = bitset_next(&memory->unresolved, i + 1));)
        grouping->groups[group_of(suspects, &memory->accesses.items[i])].left++;
    for (uint32_t group = 0, position = 1; group < group_count; position += grouping->groups[group++].left)
        grouping->groups[group].first = grouping->groups[group].end = position;
    for (uint32_t i = 0; (i = bitset_next(&memory->unresolved, i + 1));) {
        uint32_t position = grouping->groups[group_of(suspects, &memory->accesses.items[i])].end++;
        grouping->members[position] = i;
        bitset_add(&grouping->unresolved, position);
    }
    return true;
}

static void grouping_free(struct grouping *grouping)
{
    free(grouping->members);
    free(grouping->groups);
    bitset_free(&grouping->unresolved);
}

/* Questions come in runs through time, so it searches outwards from the last answer. */
static uint32_t position_of(const struct grouping *grouping, struct group *group, uint32_t access)
{
    const uint32_t *members = grouping->members;
    uint32_t low = MAX(group->last_found, group->first), high = low;
    for (uint32_t stride = 1; low > group->first && members[low - 1] >= access; stride *= 4) {
        high = low - 1;
        low -= MIN(stride, low - group->first);
    }
    for (uint32_t stride = 1; high < group->end && members[high] < access; stride *= 4) {
        low = high + 1;
        high += MIN(stride, group->end - high);
    }
    return group->last_found = low + FIRST_WHERE(i, high - low, members[low + i] >= access);
}

static void set_suspect(struct grouping *grouping, uint32_t group_index, uint32_t access, bool is_suspect)
{
    struct group *group = &grouping->groups[group_index];
    uint32_t position = position_of(grouping, group, access);
    if (position == group->end || grouping->members[position] != access ||
        bitset_has(&grouping->unresolved, position) == is_suspect)
        return;
    (is_suspect ? bitset_add : bitset_remove)(&grouping->unresolved, position);
    group->left += is_suspect ? 1 : -1;
}

static uint32_t member_between(const struct grouping *grouping, uint32_t group_index, uint32_t first,
                               uint32_t end)
{
    struct group *group = &grouping->groups[group_index];
    uint32_t low = group->left ? position_of(grouping, group, first) : group->end;
    if (low == group->end || grouping->members[low] >= end)
        return 0;
    low = bitset_next(&grouping->unresolved, low);
    if (!low || low >= group->end || grouping->members[low] >= end)
        return 0;
    return grouping->members[bitset_within(&grouping->unresolved, low, position_of(grouping, group, end))];
}

static bool has_unresolved(const struct suspects *suspects, uint32_t site)
{
    return site && suspects->by_site.groups[site].left;
}

/* Keeps the latest distinct sites, pushing out first those with nothing left to suspect. */
static void remember(const struct suspects *suspects, uint32_t *sites, size_t count, uint32_t site)
{
    size_t out = count - 1;
    for (size_t i = 0; i < count; i++) {
        if (sites[i] == site)
            return;
        if (!has_unresolved(suspects, sites[i]))
            out = MIN(out, i);
    }
    memmove(sites + 1, sites, out * sizeof *sites);
    sites[0] = site;
}

static void learn_from_entry(struct suspects *suspects, const struct entry *entry)
{
    const struct memory *memory = suspects->memory;
    struct chain *chain = &memory->chains.items[entry->chain];
    uint32_t site = memory->accesses.items[entry->access].site;
    if (entry->is_store && has_unresolved(suspects, site)) {
        remember(suspects, chain->writers, CHAIN_WRITERS, site);
        remember(suspects, suspects->neighbours[neighbourhood_of(chain->word)], NEIGHBOURS, site);
        const struct entry *later = &memory->entries.items[entry->later];
        if (later->access != CORE_ACCESS && later->bytes & entry->bytes)
            remember(suspects, suspects->sites[memory->accesses.items[later->access].site].partners, PARTNERS,
                     site);
    }
    for (size_t i = 0; i < CHAIN_WRITERS && chain->writers[i]; i++)
        if (has_unresolved(suspects, chain->writers[i]))
            remember(suspects, suspects->sites[site].partners, PARTNERS, chain->writers[i]);
}

void suspects_observe(struct suspects *suspects, uint32_t index)
{
    const struct memory *memory = suspects->memory;
    const struct access *access = &memory->accesses.items[index];
    if (access_writes(access) && !access->exact) {
        set_suspect(&suspects->by_site, access->site, index, false);
        set_suspect(&suspects->by_shape, shape_of(suspects, access), index, false);
    }
    for (uint32_t i = access_first_entry(access); access_owns(memory, index, i); i++)
        learn_from_entry(suspects, &memory->entries.items[i]);
}

void suspects_forget(struct suspects *suspects, uint32_t index)
{
    const struct access *access = &suspects->memory->accesses.items[index];
    set_suspect(&suspects->by_site, access->site, index, true);
    set_suspect(&suspects->by_shape, shape_of(suspects, access), index, true);
}

static bool index_stores(struct suspects *suspects)
{
    const struct memory *memory = suspects->memory;
    size_t store_count = 0;
    for (uint32_t i = 0; (i = bitset_next(&memory->unresolved, i + 1)); store_count++) {
        const struct access *store = &memory->accesses.items[i];
        if (!shape_of(suspects, store) &&
            !map_put(&suspects->shapes, shape_key(store), suspects->shapes.count + 1))
            return false;
    }

    suspects->sites = calloc(memory->site_count, sizeof *suspects->sites);
    if (!suspects->sites ||
        !group_stores(suspects, &suspects->by_site, memory->site_count, store_count, site_of) ||
        !group_stores(suspects, &suspects->by_shape, suspects->shapes.count + 1, store_count, shape_of))
        return false;
    for (uint32_t i = 1; store_count && i < memory->accesses.count; i++)
        if (memory->accesses.items[i].resolved)
            suspects_observe(suspects, i);
    return true;
}

struct suspects *suspects_create(struct memory *memory)
{
    struct suspects *suspects = calloc(1, sizeof *suspects);
    if (!suspects)
        return NULL;
    suspects->memory = memory;
    if (index_stores(suspects))
        return suspects;
    suspects_free(suspects);
    return NULL;
}

void suspects_free(struct suspects *suspects)
{
    if (!suspects)
        return;
    grouping_free(&suspects->by_site);
    grouping_free(&suspects->by_shape);
    map_free(&suspects->shapes);
    map_free(&suspects->store_of_value);
    free(suspects->sites);
    free(suspects);
}

/* Of a store that lacks only its mask or length. */
static void learn_start(struct suspects *suspects, const struct access *store)
{
    struct memory *memory = suspects->memory;
    uint64_t start = node_bits(memory->graph, store->base).value + store->displacement;
    for (uint64_t word = start & ~UINT64_C(7); word < start + 8; word += 8) {
        uint32_t chain = chain_of(memory, word);
        if (chain)
            remember(suspects, memory->chains.items[chain].writers, CHAIN_WRITERS, store->site);
    }
    remember(suspects, suspects->neighbours[neighbourhood_of(start)], NEIGHBOURS, store->site);
}

bool suspects_take_stock(struct suspects *suspects)
{
    const struct memory *memory = suspects->memory;
    map_clear(&suspects->store_of_value);
    for (uint32_t i = 0; (i = bitset_next(&memory->unresolved, i + 1));) {
        const struct access *store = &memory->accesses.items[i];
        if (store->kind < ACCESS_BARRIER && node_complete(memory->graph, store->base))
            learn_start(suspects, store);
        struct bits bits = node_bits(memory->graph, store->value);
        bool is_rare = store->size == 8 && bits_complete(bits) && (bits.value + (1 << 16)) >> 17;
        if (is_rare && !map_put(&suspects->store_of_value, bits.value, i))
            return false;
    }
    return true;
}

/* One whose instruction stores what the word holds in the end, into another field than the earlier end's. So
 * the memory has probably been put to another use, as by free. */
static uint32_t reuser_between(const struct suspects *suspects, const struct stretch *stretch, uint32_t first,
                               uint32_t end)
{
    const struct memory *memory = suspects->memory;
    const struct access *accesses = memory->accesses.items;
    node_id final = memory->entries.items[memory->chains.items[stretch->chain].last].node;
    uint32_t store = map_get(&suspects->store_of_value, node_bits(memory->graph, final).value);
    if (!store || (stretch->earlier.is_access &&
                   shape_key(&accesses[store]) == shape_key(&accesses[stretch->earlier.access])))
        return 0;
    return member_between(&suspects->by_site, accesses[store].site, first, end);
}

static uint32_t among_sites(const struct suspects *suspects, const uint32_t *sites, size_t count,
                            uint32_t first, uint32_t end)
{
    uint32_t store = 0;
    for (size_t i = 0; i < count && sites[i] && !store; i++)
        store = member_between(&suspects->by_site, sites[i], first, end);
    return store;
}

uint32_t suspects_partner_between(const struct suspects *suspects, uint32_t site, uint32_t first,
                                  uint32_t end)
{
    return among_sites(suspects, suspects->sites[site].partners, PARTNERS, first, end);
}

struct suspect suspects_between(const struct suspects *suspects, const struct stretch *stretch,
                                uint32_t first, uint32_t end)
{
    const struct memory *memory = suspects->memory;
    const struct chain *chain = &memory->chains.items[stretch->chain];
    uint32_t store = stretch->later.step == UINT32_MAX ? reuser_between(suspects, stretch, first, end) : 0;
    if (store)
        return (struct suspect){MARK_REUSER, store};
    if ((store = among_sites(suspects, chain->writers, CHAIN_WRITERS, first, end)))
        return (struct suspect){MARK_WRITER, store};

    const struct access *ends[2];
    size_t count = 0;
    if (stretch->earlier.is_access)
        ends[count++] = &memory->accesses.items[stretch->earlier.access];
    if (stretch->later.is_access)
        ends[count++] = &memory->accesses.items[stretch->later.access];
    for (size_t i = 0; i < count; i++)
        if ((store = suspects_partner_between(suspects, ends[i]->site, first, end)))
            return (struct suspect){MARK_PARTNER, store};
    if ((store = among_sites(suspects, suspects->neighbours[neighbourhood_of(chain->word)], NEIGHBOURS, first,
                             end)))
        return (struct suspect){MARK_NEIGHBOUR, store};
    for (size_t i = 0; i < count; i++)
        if ((store = member_between(&suspects->by_shape, shape_of(suspects, ends[i]), first, end)))
            return (struct suspect){MARK_SHAPE, store};
    return (struct suspect){0};
}
