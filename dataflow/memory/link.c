/* Linking each load to its neighbours in its chains. */
#include "dataflow/inference.h"
#include "dataflow/memory/chain.h"

enum {
    SHORT_WALK = 16,
    LONG_WALK = 1 << 14
};

/* A rare field can share its word with a hot one. Long walks past those are rationed, to keep the whole
 * linear. */
static size_t walk(struct inference *inference, uint32_t from, bool later, uint8_t bytes,
                   struct neighbour found[8], uint8_t *unmet)
{
    for (size_t limit = SHORT_WALK;; limit *= 4) {
        size_t count = chain_neighbours(inference->memory, from, later, bytes, limit, found, unmet);
        uint8_t met = *unmet;
        for (size_t i = 0; i < count; i++)
            met |= found[i].bytes;
        if (met == bytes || limit >= LONG_WALK || inference->walk_budget < 4 * limit)
            return count;
        inference->walk_budget -= 4 * limit;
    }
}

static inline size_t neighbours(struct inference *inference, const struct entry *entry, bool later,
                                uint8_t bytes, struct neighbour found[8], uint8_t *unmet)
{
    uint32_t from = later ? entry->later : entry->earlier;
    const struct entry *next = &inference->memory->entries.items[from];
    if (!bytes || bytes & ~next->bytes || !next->live)
        return walk(inference, from, later, bytes, found, unmet);
    *unmet = 0;
    *found = (struct neighbour){from, bytes};
    return 1;
}

struct sighting sighting_before(const struct memory *memory, uint64_t word, struct sighting nearest,
                                uint32_t end)
{
    uint32_t index =
        wide_overlapping(memory, word, nearest.bytes, nearest.access + 1, MIN(end, memory->accesses.count));
    if (!index)
        return nearest;
    const struct access *range = &memory->accesses.items[index];
    struct span span = memory->wides.items[range->entry];
    struct bits pattern = node_bits(memory->graph, range->value);
    bool uniform = bits_complete(pattern) && pattern.value == (pattern.value & 0xff) * (UINT64_MAX / 0xff);
    bool repeats = range->resolved && range->kind != ACCESS_COPY &&
                   (uniform || (range->kind == ACCESS_FILL && span.start % 8 == 0));
    return (struct sighting){index, repeats ? range->value : 0, 0, nearest.bytes & span_bytes(span, word)};
}

static void defer(struct inference *inference, uint32_t access, struct verdict verdict)
{
    if (verdict.risk != RISK_FORBIDDEN)
        bitset_add(&inference->queues[verdict.risk], access);
    uint32_t *first = &inference->first_waiter[verdict.culprit];
    if (verdict.culprit && (!*first || inference->waiters.items[*first].access != access) &&
        graph_grew(inference->graph, array_push(&inference->waiters, (struct waiter){access, *first})))
        *first = inference->waiters.count - 1;
}

void admit_link(struct inference *inference, struct link link, struct record record, enum risk risk)
{
    struct graph *graph = inference->graph;
    if (!graph->frozen) {
        note_contradiction(inference, &link, &record);
        graph_link(graph, link);
        graph_propagate(graph);
        return;
    }
    record.risk = risk;
    record.is_forward = !(byte_mask(link.bytes) & ~node_bits(graph, link.a).known);
    blame_id blame = assume(inference, risk, record);
    link.assumption = blame & BLAME_NUMBER_MASK;
    link.blame = MAX(blame, MAX(access_blame(inference->memory, record.earlier),
                                access_blame(inference->memory, record.later)));
    graph_begin_trial(graph);
    graph_link(graph, link);
    bool holds = conclude_trial(inference, blame);
    bool is_at_fault = !holds && graph->conflict_blame == blame;
    if (risk >= RISK_TINY && !(inference->trial.is_on && is_at_fault)) {
        track_record_of(inference, &record)->admitted++;
        if (is_at_fault)
            note_failure(inference, &record);
    }
    if (!holds && !is_at_fault)
        graph_grew(graph, array_push(&inference->outvoted,
                                     record.later == CORE_ACCESS ? record.earlier : record.later));
}

bool link_is_redundant(const struct graph *graph, const struct link *link)
{
    if (link->a == link->b && !link->shift)
        return true;
    if (!(link->b & NODE_CONSTANT) && graph->nodes.items[link->b].operation == NO_OPERATION) {
        const struct link *twin = defining_link(graph, link->b);
        if (twin && twin->a == link->a && twin->shift == link->shift)
            return true;
    }
    uint64_t mask = byte_mask(link->bytes);
    struct bits a = bits_select(node_bits(graph, link->a), mask, 0);
    struct bits b = bits_select(node_bits(graph, link->b), shift_bytes(mask, link->shift), -link->shift);
    return a.known == mask && b.known == mask && a.value == b.value;
}

bool was_released(const struct inference *inference, const struct stretch *stretch)
{
    const struct inference_options *options = &inference->options;
    const struct chain *chain = &inference->memory->chains.items[stretch->chain];
    return chain->kind == PLACE_STACK && options->was_released &&
           options->was_released(options->stack_context, chain->word, stretch->earlier.step,
                                 stretch->later.step);
}

/* The ones that both ends have, if they agree. */
static uint64_t agreement(const struct graph *graph, const struct link *link)
{
    struct bits a = bits_select(node_bits(graph, link->a), byte_mask(link->bytes), link->shift);
    struct bits b = node_bits(graph, link->b);
    return (a.value ^ b.value) & a.known & b.known ? 0 : a.value & b.value;
}

/* The assumption that placed one end gets credit if the values agree, though neither rests on it. */
static void give_credit(struct inference *inference, const struct link *link, uint32_t earlier,
                        uint32_t later)
{
    const struct graph *graph = inference->graph;
    uint64_t ones = agreement(graph, link);
    if (!ones)
        return;
    blame_id first = access_blame(inference->memory, earlier),
             second = access_blame(inference->memory, later);
    blame_id others = MAX(MIN(first, second), MAX(node_blame(graph, link->a), node_blame(graph, link->b)));
    if (MAX(first, second) <= others)
        return;
    struct record *record = &inference->records.items[MAX(first, second) & BLAME_NUMBER_MASK];
    record->credit += record->credit < UINT16_MAX;
    /* Small numbers agree by chance, as when an index is one off. */
    if (others >> BLAME_RISK_SHIFT <= RISK_MODEST && ones > UINT16_MAX)
        inference->memory->accesses.items[first > second ? earlier : later].is_confirmed = true;
}

/* Tries the link from `earlier` to a later entry, on behalf of `owner`, which is one of the two. */
static void try_link(struct inference *inference, uint32_t owner, struct sighting earlier,
                     uint32_t later_index, enum risk allowed)
{
    struct memory *memory = inference->memory;
    struct entry *later = &memory->entries.items[later_index];
    uint8_t bytes = earlier.bytes;
    if (!earlier.node || !bytes)
        return;
    struct link link = {
        .a = earlier.node,
        .b = later->node,
        .bytes = earlier.shift >= 0 ? bytes << earlier.shift : bytes >> -earlier.shift,
        .shift = later->shift - earlier.shift,
    };
    inference->trial.confirmations += inference->trial.is_on && agreement(inference->graph, &link);
    if (link_is_redundant(inference->graph, &link)) {
        give_credit(inference, &link, earlier.access, later->access);
        later->decided |= bytes;
        return;
    }

    struct stretch stretch = {later->chain, bytes, end_at_access(memory, earlier.access),
                              end_at_access(memory, later->access)};
    struct verdict verdict = risk_of(inference->risks, &stretch);
    if (verdict.risk == RISK_FORBIDDEN)
        return;
    struct record record = {
        .kind = verdict.culprit ? ASSUMED_MISSED
                : verdict.risk  ? ASSUMED_ALONE
                                : ASSUMED_PLACED,
        .bytes = bytes,
        .earlier = earlier.access,
        .later = later->access,
        .culprit = verdict.culprit,
        .entry = later_index,
    };
    if (verdict.risk && inference->options.paper_rules)
        verdict.risk = RISK_FRAME;
    /* The blame lapses once every store in between has an address. */
    if (later->blames && (verdict.risk || inference->options.is_strict || inference->options.paper_rules))
        verdict.risk = later->blames > 1 ? RISK_FORBIDDEN : RISK_BLAMED;
    if (verdict.risk > allowed) {
        defer(inference, owner, verdict);
        return;
    }
    /* A program writes a new frame before it reads it, so one of the stores in between must have gone there.
     */
    if (verdict.culprit && later->access != CORE_ACCESS && was_released(inference, &stretch))
        return;
    struct entry *source = &memory->entries.items[earlier.entry];
    /* Until the old link is taken back, a conflict would be blamed on the wrong one. */
    if (later->is_assumed && source->is_store && !source->has_given && !inference->trial.is_on) {
        later->is_parted = true;
        graph_grew(inference->graph, array_push(&inference->outvoted, owner));
        return;
    }
    size_t records = inference->records.count;
    later->decided |= bytes;
    source->has_given = true;
    give_credit(inference, &link, earlier.access, later->access);
    admit_link(inference, link, record, verdict.risk);
    later->is_assumed |= verdict.culprit && inference->records.count > records && later->bytes == bytes;
}

static void link_to_earlier(struct inference *inference, uint32_t index, enum risk allowed)
{
    const struct memory *memory = inference->memory;
    struct entry entry = memory->entries.items[index];
    uint64_t word = memory->chains.items[entry.chain].word;
    struct neighbour found[9];
    uint8_t unmet;
    size_t count = neighbours(inference, &entry, false, entry.bytes & ~entry.decided, found, &unmet);
    if (unmet)
        found[count++] = (struct neighbour){0, unmet};
    for (size_t i = 0; i < count; i++) {
        struct sighting nearest = sighting_of(memory, found[i].entry, found[i].bytes);
        try_link(inference, entry.access, sighting_before(memory, word, nearest, entry.access), index,
                 allowed);
    }
}

static void link_to_later(struct inference *inference, uint32_t index, enum risk allowed)
{
    struct entry entry = inference->memory->entries.items[index];
    struct neighbour found[8];
    uint8_t unmet;
    size_t count = neighbours(inference, &entry, true, entry.bytes, found, &unmet);
    for (size_t i = 0; i < count; i++) {
        const struct entry *later = &inference->memory->entries.items[found[i].entry];
        if (!later->is_store)
            try_link(inference, entry.access,
                     sighting_of(inference->memory, index, found[i].bytes & ~later->decided), found[i].entry,
                     allowed);
    }
}

void link_access(struct inference *inference, uint32_t access, enum risk allowed)
{
    const struct memory *memory = inference->memory;
    for (uint32_t i = access_first_entry(&memory->accesses.items[access]); access_owns(memory, access, i);
         i++) {
        const struct entry *entry = &memory->entries.items[i];
        if (!entry->live || !entry->node)
            continue;
        link_to_later(inference, i, allowed);
        if (!entry->is_store && entry->bytes & ~entry->decided)
            link_to_earlier(inference, i, allowed);
    }
}

void link_resolved(struct inference *inference, uint32_t access)
{
    struct memory *memory = inference->memory;
    for (uint32_t i = access_first_entry(&memory->accesses.items[access]); access_owns(memory, access, i);
         i++) {
        struct neighbour found[8];
        uint8_t unmet;
        const struct entry *entry = &memory->entries.items[i];
        for (size_t count = neighbours(inference, entry, true, entry->bytes, found, &unmet); count--;)
            memory->entries.items[found[count].entry].decided &= ~found[count].bytes;
    }
    bitset_add(&inference->queues[RISK_NONE], access);
}
