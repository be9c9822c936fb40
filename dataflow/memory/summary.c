#include "dataflow/memory/summary.h"

#include "dataflow/inference.h"
#include "dataflow/memory/chain.h"

enum {
    LONGEST_SHORT = 256
};

uint8_t whole_bytes(uint64_t mask)
{
    uint8_t bytes = 0;
    for (unsigned i = 0; i < 8; i++)
        bytes |= ((uint8_t)(mask >> 8 * i) == UINT8_MAX) << i;
    return bytes;
}

static struct trusted_bytes kept_between(struct inference *inference, struct stretch stretch)
{
    enum risk risk = risk_of(inference->risks, &stretch).risk;
    if (risk > (enum risk)RISKIEST_RECALLED)
        return (struct trusted_bytes){.doubtful = risk <= (enum risk)RISKIEST_SUGGESTED ? stretch.bytes : 0};
    return (struct trusted_bytes){stretch.bytes,
                                  risk_was_none(inference->risks, &stretch) ? stretch.bytes : 0};
}

static struct trusted_bytes kept_in_chain(struct inference *inference, uint32_t chain, struct end first,
                                          struct end end)
{
    struct memory *memory = inference->memory;
    struct stretch stretch = {chain, UINT8_MAX, first, end};
    for (const struct entry *entry = &memory->entries.items[chain_seek(memory, chain, first.access)];
         entry->access < end.access && stretch.bytes; entry = &memory->entries.items[entry->later])
        stretch.bytes &= entry->is_store ? ~entry->bytes : UINT8_MAX;
    struct trusted_bytes kept = stretch.bytes ? kept_between(inference, stretch) : (struct trusted_bytes){0};
    if (kept.known || kept.doubtful || !(stretch.bytes & 0xf0) || !(stretch.bytes & 0x0f))
        return kept;
    /* A rival or a long write may concern only the int beside this one. */
    struct trusted_bytes low =
        kept_between(inference, (struct stretch){chain, stretch.bytes & 0x0f, first, end});
    return low.known ? low
                     : kept_between(inference, (struct stretch){chain, stretch.bytes & 0xf0, first, end});
}

struct trusted_bytes inference_kept(struct inference *inference, uint32_t first, uint32_t end, uint64_t word)
{
    struct memory *memory = inference->memory;
    uint32_t chain = chain_of(memory, word);
    return chain ? kept_in_chain(inference, chain, end_at_step(memory, first), end_at_step(memory, end))
                 : (struct trusted_bytes){0};
}

/* Asks about words that no program can have, as if they lay in each kind of place. */
static void probe_places(struct inference *inference, uint32_t first, uint32_t end,
                         struct memory_summary *summary)
{
    struct memory *memory = inference->memory;
    uint64_t word = UINT64_C(1) << 62;
    for (unsigned kind = 0; kind < COUNT_OF(summary->kept); kind++) {
        for (unsigned maps_file = 0; maps_file < 2; maps_file++, word += 8) {
            uint32_t chain = chain_of(memory, word);
            if (!chain)
                return;
            memory->chains.items[chain].kind = kind;
            memory->chains.items[chain].maps_file = maps_file;
            summary->kept[kind][maps_file] = inference_kept(inference, first, end, word);
        }
    }
}

static bool add_range(address_ranges *ranges, struct span span)
{
    return !span.length || array_push(ranges, (struct address_range){span.start, span.start + span.length});
}

static void join_ranges(address_ranges *ranges)
{
    array_sort(ranges, compare_leading_numbers);
    size_t count = 0;
    array_for_each (range, ranges) {
        struct address_range *last = &ranges->items[count - !!count];
        if (count && range->start <= last->end)
            last->end = MAX(last->end, range->end);
        else
            ranges->items[count++] = *range;
    }
    ranges->count = count;
}

static bool add_access(struct memory_summary *summary, struct map *listed, const struct access *access,
                       struct span span)
{
    if (access->kind == ACCESS_PROTECT)
        return add_range(&summary->protected, span);
    if (access->kind == ACCESS_REMAP)
        return add_range(&summary->remapped, span) && add_range(&summary->written, span);
    if (span.length > LONGEST_SHORT)
        return add_range(access_writes(access) ? &summary->written : &summary->read, span);
    for (uint64_t offset = 0; offset < span.start % 8 + span.length; offset += 8) {
        uint64_t address = (span.start & ~UINT64_C(7)) + offset;
        uint32_t number = map_get(listed, address);
        if (!number && !(array_push(&summary->words, (struct summarised_word){address}) &&
                         map_put(listed, address, number = summary->words.count)))
            return false;
        struct summarised_word *word = &summary->words.items[number - 1];
        *(access_writes(access) ? &word->written : &word->read) |= span_bytes(span, address);
    }
    return true;
}

static bool add_accesses(const struct memory *memory, uint32_t first, uint32_t end,
                         struct memory_summary *summary)
{
    CLEANUP(map_free) struct map listed = {0};
    for (size_t i = access_at_step(memory, first), last = access_at_step(memory, end); i < last; i++) {
        const struct access *access = &memory->accesses.items[i];
        struct span span;
        if (access->kind != ACCESS_BARRIER && access_span(memory, access, &span) &&
            !add_access(summary, &listed, access, span))
            return false;
    }
    array_for_each (listed_exposure, &memory->exposures.ranges) {
        const struct exposure *exposure = &listed_exposure->exposure;
        if (!add_range(&summary->exposed, (struct span){exposure->start, exposure->end - exposure->start}))
            return false;
    }
    return true;
}

static struct trusted_bytes recall_at_edge(struct inference *inference, struct end edge, uint64_t word,
                                           bool is_first, uint64_t *value)
{
    struct partial_value recalled = inference_recall_at(inference, edge, word, UINT8_MAX);
    struct trusted_bytes trust = trusted_bytes_of(recalled);
    *value = recalled.value;
    if (trust.exact == UINT8_MAX || inference->options.is_strict)
        return trust;
    /* Only what these steps show is passed on. The neighbour would take the rest for a second witness of its
     * own assumption, even after it has found the store that refutes it. */
    struct partial_value suggested = inference_suggest_at(inference, edge, word, ~trust.exact, is_first);
    trust.known &= trust.exact | whole_bytes(suggested.known);
    trust.doubtful = whole_bytes(suggested.known) & ~trust.known;
    *value = (*value & ~byte_mask(trust.doubtful)) | (suggested.value & byte_mask(trust.doubtful));
    return trust;
}

bool inference_summarise(struct inference *inference, uint32_t first, uint32_t end,
                         struct memory_summary *summary)
{
    struct memory *memory = inference->memory;
    *summary = (struct memory_summary){.unplaced = memory_count_unplaced(memory, first, end, false),
                                       .inexactly_placed = memory_count_unplaced(memory, first, end, true)};
    if (!add_accesses(memory, first, end, summary))
        return false;
    array_sort(&summary->words, compare_leading_numbers);
    address_ranges *lists[] = {&summary->read, &summary->written, &summary->remapped, &summary->protected,
                               &summary->exposed};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        join_ranges(lists[i]);
    struct end before = end_at_step(memory, first), after = end_at_step(memory, end);
    array_for_each (word, &summary->words) {
        word->first_trust = recall_at_edge(inference, before, word->address, true, &word->first);
        word->last_trust = recall_at_edge(inference, after, word->address, false, &word->last);
        uint32_t chain = chain_of(memory, word->address);
        if (chain && word->written != UINT8_MAX)
            word->kept = kept_in_chain(inference, chain, before, after);
    }
    probe_places(inference, first, end, summary);
    return !memory->graph->failed;
}

void memory_summary_free(struct memory_summary *summary)
{
    array_free(&summary->words);
    array_free(&summary->read);
    array_free(&summary->written);
    array_free(&summary->remapped);
    array_free(&summary->protected);
    array_free(&summary->exposed);
}

static size_t first_word_from(const struct memory_summary *summary, uint64_t word)
{
    return FIRST_WHERE(i, summary->words.count, summary->words.items[i].address >= word);
}

const struct summarised_word *summarised_word_at(const struct memory_summary *summary, uint64_t word)
{
    size_t at = first_word_from(summary, word);
    return at < summary->words.count && summary->words.items[at].address == word ? &summary->words.items[at]
                                                                                 : NULL;
}

static bool overlaps(const address_ranges *ranges, uint64_t start, uint64_t end)
{
    size_t at = FIRST_WHERE(i, ranges->count, ranges->items[i].end > start);
    return at < ranges->count && ranges->items[at].start < end;
}

struct trusted_bytes summary_kept(const struct memory_summary *summary, uint64_t word,
                                  const struct final_word *place)
{
    if (overlaps(&summary->written, word, word + 8) || overlaps(&summary->exposed, word, word + 8))
        return (struct trusted_bytes){0};
    return summary->kept[overlaps(&summary->protected, word, word + 8) ? PLACE_WRITABLE : place->kind]
                        [place->maps_file];
}

bool summary_may_find(const struct memory_summary *summary, const struct access_search *search)
{
    for (size_t i = first_word_from(summary, search->start & ~UINT64_C(7));
         i < summary->words.count && summary->words.items[i].address < search->end; i++) {
        const struct summarised_word *word = &summary->words.items[i];
        if (((search->reads ? word->read : 0) | (search->writes ? word->written : 0)) &
            span_bytes((struct span){search->start, search->end - search->start}, word->address))
            return true;
    }
    return (search->reads && overlaps(&summary->read, search->start, search->end)) ||
           (search->writes && overlaps(&summary->written, search->start, search->end));
}
