/* A jump table gives away its index: the path shows which entry was loaded. */
#include "dataflow/guess/guess.h"

enum {
    MAX_INDEX_BITS = 10,
    MAX_INVERSIONS = 1 << 16,
};

struct lookup {
    uint64_t table, loaded;
    struct bits offset;
    unsigned size;
};

/* The bits on which all the offsets that give the loaded value agree. */
static struct bits invert(struct page_cache *pages, const struct lookup *lookup)
{
    uint64_t open = ~lookup->offset.known, choice = 0, in_all = UINT64_MAX, in_any = 0, value;
    do {
        uint64_t offset = lookup->offset.value | choice, address = lookup->table + offset;
        const struct final_page *page = page_cache_get(pages, address);
        if (page->kind == PLACE_UNMAPPED)
            continue;
        if (!choice && !place_is_constant(page->kind))
            return (struct bits){0};
        if (!page_read(page, address, lookup->size, &value) || value == lookup->loaded) {
            in_all &= offset;
            in_any |= offset;
        }
    } while ((choice = (choice - open) & open));
    return in_all & ~in_any ? (struct bits){0} : (struct bits){in_all, ~(in_all ^ in_any)};
}

static struct bits invert_once(struct guesser *guesser, const struct lookup *lookup)
{
    uint64_t key = scramble(scramble(scramble(lookup->table) + lookup->loaded) + lookup->offset.known) +
                   lookup->offset.value * 16 + lookup->size;
    uint32_t number = map_get(&guesser->inversion_of_key, key);
    if (number)
        return guesser->inversions.items[number - 1];
    if (guesser->inversions.count >= MAX_INVERSIONS)
        return (struct bits){0};
    struct bits bits = invert(&guesser->pages, lookup);
    graph_grew(guesser->inference->graph,
               array_push(&guesser->inversions, bits) &&
                   map_put(&guesser->inversion_of_key, key, guesser->inversions.count));
    return bits;
}

static void invert_load(struct guesser *guesser, uint32_t index)
{
    struct inference *inference = guesser->inference;
    struct graph *graph = inference->graph;
    const struct access *load = &inference->memory->accesses.items[index];
    struct lookup lookup = {load->displacement, node_bits(graph, load->value).value, .size = load->size};
    node_id offset = load->base, table = 0;
    const struct node *sum = &graph->nodes.items[offset];
    if (sum->operation == OP_ADD && sum->width == 64) {
        bool is_second = node_complete(graph, sum->operands[1]);
        if (!node_complete(graph, table = sum->operands[is_second]))
            return;
        offset = sum->operands[!is_second];
        lookup.table += node_bits(graph, table).value;
    }
    lookup.offset = node_bits(graph, offset);
    if (__builtin_popcountll(~lookup.offset.known) > MAX_INDEX_BITS)
        return;
    struct bits bits = invert_once(guesser, &lookup);
    if (!(bits.known & ~lookup.offset.known))
        return;
    blame_id blame = assume(inference, RISK_FRAME, (struct record){.kind = ASSUMED_TABLE, .earlier = index});
    blame_id inputs = MAX(node_blame(graph, table), node_blame(graph, load->value));
    graph_begin_trial(graph);
    graph_learn(graph, offset, bits, MAX(blame, inputs), cause_of(blame));
    conclude_trial(inference, blame);
}

void tables_invert(struct guesser *guesser)
{
    const struct memory *memory = guesser->inference->memory;
    for (uint32_t i = 1; i < memory->accesses.count; i++) {
        const struct access *load = &memory->accesses.items[i];
        if (!load->resolved && load->kind == ACCESS_LOAD && !load->extent && !load->distrusted &&
            node_complete(memory->graph, load->value) && !node_complete(memory->graph, load->base))
            invert_load(guesser, i);
    }
}
