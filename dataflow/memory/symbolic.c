#include "dataflow/memory/symbolic.h"

#include "dataflow/odds.h"

enum {
    SHAPE_BITS = 10,
    BUCKET_WALK = 8,
};

/* The latest store of one displacement and size, and the latest before it that stems from another root. */
struct shape {
    uint64_t print;
    uint32_t latest, other;
};

struct sweep {
    struct inference *inference;
    struct graph *graph;
    struct symbols_found *found;
    enum risk allowed;
    node_id next_node;
    uint32_t access, latest_range, latest_barrier;
    /* Lists of the unresolved accesses so far, newest first, by a hash of their word's print. An access is
     * listed as twice its index, and in a second word as one more. */
    uint32_t *buckets, *next_in_bucket;
    size_t bucket_mask;
    struct shape shapes[1 << SHAPE_BITS];
};

/* A node that links completed during the sweep keeps the print that its kin were given. */
static inline uint64_t print_of(const struct sweep *sweep, node_id id)
{
    return id & NODE_CONSTANT ? node_bits(sweep->graph, id).value : sweep->found->symbols.items[id].print;
}

static inline uint64_t address_print(const struct sweep *sweep, const struct access *access)
{
    return print_of(sweep, access->base) + access->displacement;
}

static struct symbol new_root(struct sweep *sweep, node_id id, uint64_t seed, node_id parent)
{
    if (sweep->graph->nodes.items[id].width > 1)
        graph_grew(sweep->graph, array_push(&sweep->found->roots, (struct root){id, sweep->access}));
    return (struct symbol){scramble(seed) & ~UINT64_C(7), parent, 1};
}

static struct symbol leaf_symbol(struct sweep *sweep, node_id id, node_id address)
{
    const struct graph *graph = sweep->graph;
    const struct link *link = defining_link(graph, id);
    if (!link)
        return new_root(sweep, id, id, address);
    uint64_t print = print_of(sweep, link->a);
    unsigned width = graph->nodes.items[id].width;
    if (!link->shift && (width >= 32 || graph->nodes.items[link->a].width <= width))
        return (struct symbol){print, link->a, 1};
    return new_root(sweep, id, print + link->bytes, link->a);
}

/* Arithmetic of 32 bits or more is taken not to overflow. */
static uint64_t operand_print(const struct sweep *sweep, const struct node *node, unsigned index)
{
    uint64_t print = print_of(sweep, node->operands[index]);
    return node->width == 32 && node_complete(sweep->graph, node->operands[index]) ? (uint64_t)(int32_t)print
                                                                                   : print;
}

static struct symbol operation_symbol(struct sweep *sweep, node_id id)
{
    const struct node *node = &sweep->graph->nodes.items[id];
    bool has_a = node_complete(sweep->graph, node->operands[0]);
    bool has_b = node_complete(sweep->graph, node->operands[1]);
    uint64_t a = operand_print(sweep, node, 0), b = operand_print(sweep, node, 1);
    struct symbol symbol = {a, node->operands[has_a ? 1 + has_b : 0], 1};
    if (node_complete(sweep->graph, symbol.parent))
        symbol.parent = 0;
    switch (node->width >= 32 ? node->operation : OP_COUNT) {
    case OP_COPY:
        return symbol;
    case OP_ADD:
    case OP_SUB:
        if (!has_a && !has_b)
            new_root(sweep, id, 0, 0);
        symbol.print = node->operation == OP_ADD ? a + b : a - b;
        return symbol;
    case OP_XOR:
        if (node->width != 64)
            break;
        new_root(sweep, id, 0, 0);
        symbol.print = a ^ b;
        return symbol;
    case OP_MUL:
    case OP_SHL:
        symbol.print = node->operation == OP_MUL ? a * b : a << b % 64;
        if (has_b && b < (node->operation == OP_MUL ? 1 << 16 : 16))
            return symbol;
        break;
    case OP_SIGN_EXTEND:
        if (b == 32)
            return symbol;
        break;
    default:
        break;
    }
    uint64_t seed = scramble(a + node->operation) + 3 * b + 5 * print_of(sweep, node->operands[2]);
    return new_root(sweep, id, seed + node->width, symbol.parent);
}

/* A window has millions of random prints, and none of them may pass. */
static bool is_number_or_address(const struct memory *memory, uint64_t print)
{
    enum {
        NUMBER_BITS = 35, /* as many as a page's number has */
    };
    return !(print >> NUMBER_BITS) || !(-print >> NUMBER_BITS) ||
           (!(print >> ADDRESS_BITS) &&
            (memory_is_mapped(memory, print) || memory_is_mapped(memory, print - 1)));
}

/* An unknown drops out of a difference, and of a second exclusive or, as in malloc's lists. */
static void notice_cancellation(struct sweep *sweep, node_id id)
{
    struct graph *graph = sweep->graph;
    struct node *node = &graph->nodes.items[id];
    uint64_t print = print_of(sweep, id);
    if (node->width < 32 || node->was_guessed ||
        (node->operation != OP_SUB && node->operation != OP_ADD && node->operation != OP_XOR) ||
        !is_number_or_address(sweep->inference->memory, print) || node_complete(graph, node->operands[0]) ||
        node_complete(graph, node->operands[1]))
        return;
    /* The bits in which x and x + 16 differ are few, but depend on x. */
    if (node->operation == OP_XOR && print &&
        prints_are_close(print_of(sweep, node->operands[0]), print_of(sweep, node->operands[1])))
        return;
    node->was_guessed = true;
    blame_id blame = assume(sweep->inference, RISK_TINY,
                            (struct record){.kind = ASSUMED_CANCELLED, .earlier = sweep->access});
    graph_begin_trial(graph);
    graph_learn(graph, id, bits_constant(print & low_bits(node->width)), blame, cause_of(blame));
    conclude_trial(sweep->inference, blame);
}

static void print_nodes_before(struct sweep *sweep, node_id end)
{
    for (; sweep->next_node < end; sweep->next_node++) {
        const struct node *node = &sweep->graph->nodes.items[sweep->next_node];
        sweep->found->symbols.items[sweep->next_node] =
            bits_complete(node->bits)         ? (struct symbol){node->bits.value}
            : node->operation == NO_OPERATION ? leaf_symbol(sweep, sweep->next_node, 0)
                                              : operation_symbol(sweep, sweep->next_node);
        if (!bits_complete(node->bits))
            notice_cancellation(sweep, sweep->next_node);
    }
}

static struct shape *shape_of(struct sweep *sweep, const struct access *access)
{
    uint32_t key = access->displacement * 16U + access->size;
    return &sweep->shapes[key * 0x9e3779b1 >> (32 - SHAPE_BITS)];
}

static void note_store(struct sweep *sweep, const struct access *store, uint64_t print)
{
    struct shape *shape = shape_of(sweep, store);
    if (!prints_are_close(shape->print, print))
        shape->other = shape->latest;
    shape->print = print;
    shape->latest = sweep->access;
}

/* The latest store that has the access's shape and stems from another root. */
static uint32_t latest_lookalike(struct sweep *sweep, const struct access *access, uint64_t print)
{
    const struct shape *shape = shape_of(sweep, access);
    return prints_are_close(shape->print, print) ? shape->other : shape->latest;
}

static enum risk risk_between(struct sweep *sweep, uint32_t earlier, uint64_t print)
{
    const struct memory *memory = sweep->inference->memory;
    const struct access *accesses = memory->accesses.items;
    if (sweep->latest_barrier > earlier ||
        is_exposed_totally(&memory->exposures,
                           (struct steps){accesses[earlier].step, accesses[sweep->access].step}) ||
        (sweep->latest_range > earlier &&
         prints_are_close(address_print(sweep, &accesses[sweep->latest_range]), print)))
        return RISK_FORBIDDEN;
    if (memory->concurrency && risk_of_unseen(memory, end_at_access(memory, earlier),
                                              end_at_access(memory, sweep->access), 0, 0) == RISK_FORBIDDEN)
        return RISK_FORBIDDEN;
    bool crosses_lookalike = latest_lookalike(sweep, &accesses[sweep->access], print) > earlier ||
                             latest_lookalike(sweep, &accesses[earlier], print) > earlier;
    const struct access *load = &accesses[sweep->access];
    bool crosses_partner =
        risks_have_partner(sweep->inference->risks, load->site, earlier + 1, sweep->access);
    return risk_of_odds(odds_of_unseen_store(
        memory, &(struct reunion){&accesses[earlier], load, crosses_lookalike, crosses_partner}));
}

/* Of the 8 bytes from the print `start` on, those that the access has. */
static uint8_t bytes_within(const struct sweep *sweep, const struct access *access, uint64_t start)
{
    int64_t offset = address_print(sweep, access) - start;
    if (offset >= 8 || offset <= -access->size)
        return 0;
    return offset >= 0 ? low_bits(access->size) << offset : low_bits(access->size) >> -offset;
}

/* Links the wanted bytes of the load to the latest accesses in one word's list that had them. Returns those
 * that are wanted no longer. */
static uint8_t link_to_earlier(struct sweep *sweep, uint8_t wanted, uint8_t in_word, uint32_t listed)
{
    struct access *accesses = sweep->inference->memory->accesses.items, *load = &accesses[sweep->access];
    uint64_t print = address_print(sweep, load);
    uint8_t tried = 0;
    for (unsigned walked = 0; listed && wanted & in_word & ~tried && walked < BUCKET_WALK;
         listed = sweep->next_in_bucket[listed], walked++) {
        uint32_t earlier = listed / 2;
        const struct access *source = &accesses[earlier];
        int shift = (int)(address_print(sweep, source) - print);
        uint8_t shared = bytes_within(sweep, source, print) & wanted & ~tried;
        if (!(shared & in_word))
            continue;
        /* The other word's list may have a later access to its part. */
        if (shift || source->size != load->size)
            shared &= in_word;
        tried |= shared;
        struct link link = {source->value, load->value,
                            .bytes = shift >= 0 ? shared >> shift : shared << -shift, .shift = shift};
        if (source->extent || link_is_redundant(sweep->graph, &link))
            continue;
        enum risk risk = risk_between(sweep, earlier, print);
        if (risk > sweep->allowed)
            return 0xff;
        load->linked_symbolically = true;
        admit_link(sweep->inference, link,
                   (struct record){.kind = ASSUMED_SAME_PLACE, .earlier = earlier, .later = sweep->access},
                   risk);
    }
    return tried;
}

/* An access that straddles two words is in the lists of both. */
static void list_access(struct sweep *sweep, const struct access *access, uint64_t print)
{
    bool links =
        !access_writes(access) && !access->extent && !access->linked_symbolically && !access->distrusted;
    uint8_t wanted = links ? low_bits(access->size) : 0, in_first = low_bits(8 - print % 8);
    for (unsigned half = 0; half <= (print % 8 + access->size > 8); half++) {
        uint32_t *bucket = &sweep->buckets[scramble(print / 8 + half) & sweep->bucket_mask];
        wanted &= ~link_to_earlier(sweep, wanted, half ? ~in_first : in_first, *bucket);
        sweep->next_in_bucket[2 * sweep->access + half] = *bucket;
        *bucket = 2 * sweep->access + half;
    }
}

static void visit_access(struct sweep *sweep, struct access *access)
{
    if (!(access->base & NODE_CONSTANT))
        print_nodes_before(sweep, access->base + 1);
    if (!access->size) {
        if (access->kind >= ACCESS_BARRIER && (!access->resolved || access->wide))
            sweep->latest_barrier = sweep->access;
        else if (access_writes(access) && !access->resolved)
            sweep->latest_range = sweep->access;
        return;
    }
    uint64_t print = address_print(sweep, access);
    if (access_writes(access) && !(access->resolved && access->uses_frame))
        note_store(sweep, access, print);
    if (!access->resolved)
        list_access(sweep, access, print);
    node_id value = access->value;
    if (access_writes(access) || value & NODE_CONSTANT || value < sweep->next_node)
        return;
    print_nodes_before(sweep, value);
    const struct node *node = &sweep->graph->nodes.items[value];
    if (node->operation == NO_OPERATION && !bits_complete(node->bits))
        sweep->found->symbols.items[sweep->next_node++] =
            leaf_symbol(sweep, value, node_complete(sweep->graph, access->base) ? 0 : access->base);
    print_nodes_before(sweep, value + 1);
}

static size_t bucket_count(const struct memory *memory)
{
    return UINT64_C(1) << (64 - __builtin_clzll(memory->accesses.count / 8 + 1024));
}

void symbolic_link(struct inference *inference, struct symbols_found *found, enum risk allowed)
{
    struct memory *memory = inference->memory;
    struct graph *graph = inference->graph;
    AUTO_FREE uint32_t *buckets = calloc(bucket_count(memory), sizeof *buckets);
    AUTO_FREE uint32_t *next_in_bucket = calloc(2 * memory->accesses.count, sizeof *next_in_bucket);
    found->symbols.count = found->roots.count = 0;
    if (!graph_grew(graph, buckets && next_in_bucket && array_reserve(&found->symbols, graph->nodes.count)))
        return;
    found->symbols.count = graph->nodes.count;
    struct sweep sweep = {
        inference, graph, found, allowed, .buckets = buckets, next_in_bucket, bucket_count(memory) - 1};
    for (sweep.access = 1; sweep.access < memory->accesses.count; sweep.access++)
        visit_access(&sweep, &memory->accesses.items[sweep.access]);
    sweep.access = memory->accesses.count - 1;
    print_nodes_before(&sweep, graph->nodes.count);
}

static void weigh_accesses(struct inference *inference, struct symbol *symbols)
{
    struct memory *memory = inference->memory;
    size_t mask = bucket_count(memory) - 1;
    AUTO_FREE struct {
        uint32_t tag : 24, bytes : 8;
    } *stored = calloc(mask + 1, sizeof *stored);
    if (!graph_grew(inference->graph, stored))
        return;
    for (struct access *access = &array_last(&memory->accesses); access > memory->accesses.items; access--) {
        if (access->resolved || access->base & NODE_CONSTANT)
            continue;
        symbols[access->base].weight++;
        uint64_t print = symbols[access->base].print + access->displacement, hash = scramble(print / 8);
        uint8_t bytes = low_bits(access->size) << print % 8;
        uint8_t later = stored[hash & mask].tag == hash >> 40 ? stored[hash & mask].bytes : 0;
        access->superseded = later & bytes;
        if (access_writes(access)) {
            stored[hash & mask].tag = hash >> 40;
            stored[hash & mask].bytes = later | bytes;
        }
    }
}

static int by_weight(const void *left, const void *right, void *context)
{
    const struct symbol *symbols = context;
    node_id a = ((const struct root *)left)->node, b = ((const struct root *)right)->node;
    return (int)(symbols[b].weight - symbols[a].weight) ?: (int)(a - b);
}

void symbolic_weigh(struct inference *inference, struct symbols_found *found, uint32_t least)
{
    struct symbol *symbols = found->symbols.items;
    if (inference->graph->failed)
        return;
    weigh_accesses(inference, symbols);
    for (size_t id = found->symbols.count; --id;)
        symbols[symbols[id].parent].weight += symbols[id].weight;
    size_t kept = 0;
    array_for_each (root, &found->roots)
        if (symbols[root->node].weight >= least)
            found->roots.items[kept++] = *root;
    found->roots.count = kept;
    if (kept)
        qsort_r(found->roots.items, kept, sizeof *found->roots.items, by_weight, symbols);
}

void symbolic_free(struct symbols_found *found)
{
    array_free(&found->symbols);
    array_free(&found->roots);
}
