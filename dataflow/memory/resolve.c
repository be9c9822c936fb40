/* Turning an access whose address has become known into entries, or into a wide range. */
#include "dataflow/memory/chain.h"

enum {
    LONGEST_EXPANDED = 16 << 10,
    GRANULE_SHIFT = 14,
    LONGEST_GRANULAR = 16 << 20,
};

bool access_span(const struct memory *memory, const struct access *access, struct span *span)
{
    struct bits base = node_bits(memory->graph, access->base);
    *span = (struct span){base.value + access->displacement, access->size, low_bits(access->size)};
    if (access->extent) {
        struct bits extent = node_bits(memory->graph, access->extent);
        if (!bits_complete(extent))
            return false;
        if (access->size)
            span->mask = extent.value;
        span->length = !access->size ? MIN(extent.value, UINT64_MAX - span->start)
                       : span->mask  ? access->size
                                     : 0;
        if (!extent.value)
            return true;
    }
    if (access->kind == ACCESS_BARRIER)
        span->length = UINT64_MAX;
    return bits_complete(base) && access->kind != ACCESS_STRAY;
}

uint8_t span_bytes(struct span span, uint64_t word)
{
    if (word + 7 < span.start || (word > span.start && word - span.start >= span.length))
        return 0;
    int64_t offset = span.start - word;
    uint64_t bytes = low_bits(MIN(span.length + offset, 8));
    if (span.mask)
        return offset >= 0 ? span.mask << offset : span.mask >> -offset;
    return offset > 0 ? bytes & ~low_bits(offset) : bytes;
}

static bool is_spared(const struct memory *memory, uint32_t index, uint64_t word)
{
    if (memory->accesses.items[index].kind != ACCESS_BARRIER)
        return false;
    enum place_kind kind = memory->chains.items[map_get(&memory->chain_of_word, word)].kind;
    return kind == PLACE_READ_ONLY || kind == PLACE_IMAGE;
}

uint32_t wide_overlapping(const struct memory *memory, uint64_t word, uint8_t bytes, uint32_t first,
                          uint32_t end)
{
    if (!memory->wide_anywhere && !map_get(&memory->wide_granules, word >> GRANULE_SHIFT))
        return 0;
    while (end > first && (end = bitset_previous(&memory->wide, end - 1)) && end >= first)
        if (span_bytes(memory->wides.items[memory->accesses.items[end].entry], word) & bytes &&
            !is_spared(memory, end, word))
            return end;
    return 0;
}

static void make_wide(struct memory *memory, uint32_t index, struct span span)
{
    struct access *access = &memory->accesses.items[index];
    if (!graph_grew(memory->graph, array_push(&memory->wides, span)))
        return;
    access->wide = true;
    access->entry = memory->wides.count - 1;
    bitset_add(&memory->wide, index);
    if (span.length > LONGEST_GRANULAR)
        memory->wide_anywhere = true;
    else
        for (uint64_t at = span.start >> GRANULE_SHIFT; at <= (span.start + span.length - 1) >> GRANULE_SHIFT;
             at++)
            graph_grew(memory->graph, map_put(&memory->wide_granules, at, 1));
}

/* The node that holds bytes [offset, offset + 8) of the access. */
static node_id value_at(const struct access *access, uint64_t offset)
{
    bool is_copy = access->kind == ACCESS_COPY || access->kind == ACCESS_COPY_SOURCE;
    return is_copy && access->value ? access->value + offset / 8 : access->value;
}

static void add_entries(struct memory *memory, uint32_t index, struct span span)
{
    struct access *access = &memory->accesses.items[index];
    /* Each new chain adds an entry of its own, and those of one access must be consecutive. */
    uint32_t chains[LONGEST_EXPANDED / 8 + 2];
    uint64_t first_word = span.start & ~UINT64_C(7);
    size_t word_count = (span.start % 8 + span.length + 7) / 8;
    for (size_t i = 0; i < word_count; i++)
        if (!(chains[i] = chain_of(memory, first_word + 8 * i)))
            return;

    access->entry = memory->entries.count;
    int misalignment = span.start % 8;
    for (size_t lane = 0; lane * 8 < span.length; lane++) {
        unsigned bytes = (span.mask ? span.mask : low_bits(MIN(span.length - lane * 8, 8))) << misalignment;
        for (size_t half = 0; half < 2 && lane + half < word_count; half++, bytes >>= 8)
            if (bytes & 0xff)
                chain_insert(memory, (struct entry){
                                         .access = index,
                                         .node = value_at(access, lane * 8),
                                         .chain = chains[lane + half],
                                         .bytes = bytes,
                                         .shift = 8 * half - misalignment,
                                         .is_store = access_writes(access),
                                         .live = true,
                                     });
    }
}

/* Whether the entries from an earlier attempt are those of this span. */
static bool entries_fit(const struct memory *memory, uint32_t index, struct span span)
{
    uint64_t covered = 0;
    for (uint32_t i = access_first_entry(&memory->accesses.items[index]); access_owns(memory, index, i);
         i++) {
        const struct entry *entry = &memory->entries.items[i];
        uint64_t word = memory->chains.items[entry->chain].word;
        if (entry->bytes & ~span_bytes(span, word) || (word - entry->shift - span.start) % 8)
            return false;
        covered += __builtin_popcount(entry->bytes);
    }
    return covered == (span.mask ? (uint64_t)__builtin_popcount(span.mask) : span.length);
}

/* Brings back what an earlier attempt placed if it still fits, and otherwise drops it. */
static bool revive(struct memory *memory, uint32_t index, struct span span)
{
    struct access *access = &memory->accesses.items[index];
    bool fits = span.length && entries_fit(memory, index, span);
    for (uint32_t i = access_first_entry(access); access_owns(memory, index, i); i++) {
        memory->entries.items[i].live = fits;
        if (!fits)
            memory->entries.items[i].bytes = 0;
    }
    if (fits)
        return true;
    if (access->wide)
        bitset_remove(&memory->wide, index);
    if (access->kind == ACCESS_COPY)
        access->value = 0;
    access->wide = false;
    access->entry = 0;
    return false;
}

void access_erase(struct memory *memory, uint32_t index)
{
    revive(memory, index, (struct span){0});
}

/* Entries for a long range cost as much as many instructions, so they are rationed. */
static bool may_expand(struct memory *memory, const struct access *access, struct span span)
{
    size_t ration = (1 << 16) + memory->accesses.count / 4;
    if (access->kind == ACCESS_REMAP || span.length > LONGEST_EXPANDED ||
        (span.length > 256 && memory->expanded_words > ration))
        return false;
    memory->expanded_words += span.length / 8;
    return true;
}

static void place_range(struct memory *memory, uint32_t index, struct span span)
{
    struct access *access = &memory->accesses.items[index];
    if (!may_expand(memory, access, span)) {
        make_wide(memory, index, span);
        return;
    }
    if (access->kind == ACCESS_COPY) {
        access->value = memory->graph->nodes.count;
        for (uint64_t offset = 0; offset < span.length; offset += 8)
            graph_unknown(memory->graph, 64);
    }
    add_entries(memory, index, span);
}

/* The source of a copy holds the values of its destination, unless the copy overwrote it on the way. */
static bool resolve_copy_source(struct memory *memory, uint32_t index, struct span source)
{
    struct access *access = &memory->accesses.items[index];
    const struct access *copy = access + 1;
    struct span target;
    if (!copy->resolved || !access_span(memory, copy, &target))
        return false;
    bool overlap = source.start - target.start < target.length || target.start - source.start < source.length;
    if (copy->wide || overlap)
        source.length = 0;
    if (access->value != copy->value)
        access_erase(memory, index);
    access->value = copy->value;
    if (!revive(memory, index, source) && source.length)
        add_entries(memory, index, source);
    return true;
}

bool access_resolve(struct memory *memory, uint32_t index)
{
    struct access *access = &memory->accesses.items[index];
    struct span span;
    if (access->resolved || !access_span(memory, access, &span))
        return false;
    if (access->kind == ACCESS_COPY_SOURCE) {
        if (!resolve_copy_source(memory, index, span))
            return false;
    } else if (access->kind != ACCESS_READ_RANGE && access->kind != ACCESS_PROTECT) {
        bool placed = (access->entry || access->wide) && revive(memory, index, span);
        if (!placed && span.length)
            access->size ? add_entries(memory, index, span) : place_range(memory, index, span);
    }
    access->resolved = true;
    access->exact = !memory->graph->frozen;
    return true;
}
