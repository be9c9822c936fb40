/* Listing the accesses of a window. */
#include "dataflow/memory/chain.h"

enum {
    MAX_ACCESSES = 1 << 28
};

struct memory *memory_create(struct graph *graph)
{
    struct memory *memory = calloc(1, sizeof *memory);
    if (!memory)
        return NULL;
    memory->graph = graph;
    memory->site_count = 1;
    if (array_push(&memory->accesses, (struct access){.exact = true}) /* START_ACCESS */ &&
        array_push(&memory->entries, (struct entry){0}) && array_push(&memory->chains, (struct chain){0}))
        return memory;
    memory_free(memory);
    return NULL;
}

void memory_free(struct memory *memory)
{
    if (!memory)
        return;
    array_free(&memory->accesses);
    array_free(&memory->entries);
    array_free(&memory->chains);
    array_free(&memory->wides);
    array_free(&memory->remaps);
    array_free(&memory->unmappings);
    array_free(&memory->lazy_frees);
    map_free(&memory->chain_of_word);
    map_free(&memory->wide_granules);
    bitset_free(&memory->unresolved);
    bitset_free(&memory->wide);
    bitset_free(&memory->unplaced);
    exposures_free(&memory->exposures);
    free(memory->sites);
    free(memory);
}

void memory_set_final(struct memory *memory, const struct final_memory *final)
{
    memory->final = *final;
    for (size_t i = 0; i < final->exposure_count; i++)
        graph_grew(memory->graph, exposures_add(&memory->exposures, final->exposures[i]));
}

bool memory_is_mapped(const struct memory *memory, uint64_t address)
{
    return memory->final.word &&
           memory->final.word(memory->final.context, address & ~UINT64_C(7)).kind != PLACE_UNMAPPED;
}

void memory_begin_piece(struct memory *memory, uint32_t step, uint64_t begin, uint64_t end)
{
    graph_grew(memory->graph, array_push(&memory->exposures.pieces, (struct piece_times){step, begin, end}));
}

void memory_set_undisturbed(struct memory *memory, bool undisturbed)
{
    if (!memory->undisturbed)
        memory->last_doubt = memory->accesses.count;
    memory->undisturbed = undisturbed;
}

void memory_begin_step(struct memory *memory, uint32_t step, uint32_t site)
{
    memory->step = step;
    memory->site = site;
    memory->site_count = MAX(memory->site_count, site + 1);
}

uint32_t access_at_step(const struct memory *memory, uint32_t step)
{
    return 1 + FIRST_WHERE(i, memory->accesses.count - 1, memory->accesses.items[i + 1].step >= step);
}

void memory_only_report(struct memory *memory,
                        void (*listener)(void *context, const struct access_report *access), void *context)
{
    memory->listener = listener;
    memory->listener_context = context;
}

static void report(const struct memory *memory, const struct access *access)
{
    struct span span;
    bool is_placed = access->kind < ACCESS_BARRIER && access_span(memory, access, &span);
    if (access->kind != ACCESS_OBSERVE)
        memory->listener(memory->listener_context,
                         &(struct access_report){
                             memory->step, access_writes(access) || access->kind == ACCESS_PROTECT, is_placed,
                             is_placed, is_placed ? span.start : 0, is_placed ? span.length : 0});
}

/* Ranges wait for inference, because a wide one needs the final number of accesses. */
static uint32_t add(struct memory *memory, struct access access)
{
    if (memory->listener) {
        report(memory, &access);
        return 0;
    }
    access.step = memory->step;
    access.site = memory->site;
    uint32_t index = memory->accesses.count;
    if (!graph_grew(memory->graph, index < MAX_ACCESSES && array_push(&memory->accesses, access)))
        return 0;
    bool placed = access.size && access_resolve(memory, index);
    if (!placed && access_writes(&access))
        memory->last_doubt = index;
    return index;
}

static struct access single(enum access_kind kind, struct address address, unsigned size, node_id value,
                            node_id mask)
{
    return (struct access){.base = address.base,
                           .displacement = address.displacement,
                           .value = value,
                           .extent = mask,
                           .kind = kind,
                           .size = size};
}

/* The value that a load must give because the last access to its bytes left it there, or 0. With logged
 * values nearly every address is known at once, and this lets the instructions after a reload fold. */
static node_id forwarded(struct memory *memory, struct address address, unsigned size)
{
    enum {
        PATIENCE = 8
    };
    if (!memory->undisturbed || !node_complete(memory->graph, address.base))
        return 0;
    uint64_t start = node_bits(memory->graph, address.base).value + address.displacement;
    unsigned offset = start % 8;
    const struct chain *chain = &memory->chains.items[map_get(&memory->chain_of_word, start - offset)];
    if (offset + size > 8 || chain->kind != PLACE_STACK || chain->is_exposed || memory->exposures.total.count)
        return 0;
    uint8_t bytes = low_bits(size) << offset, unmet;
    struct neighbour found[8];
    if (!chain_neighbours(memory, memory->entries.items[chain->last].earlier, false, bytes, PATIENCE, found,
                          &unmet))
        return 0;
    const struct entry *entry = &memory->entries.items[found[0].entry];
    if (found[0].bytes != bytes || entry->shift != -(int)offset || entry->access < memory->last_doubt)
        return 0;
    return graph_apply(memory->graph, OP_COPY, 8 * size, entry->node, 0, 0);
}

static node_id add_load(struct memory *memory, enum access_kind kind, struct address address, unsigned size)
{
    node_id value = forwarded(memory, address, size);
    if (!value)
        value = graph_unknown(memory->graph, 8 * size);
    add(memory, single(kind, address, size, value, 0));
    return value;
}

node_id memory_load(struct memory *memory, struct address address, unsigned size)
{
    return add_load(memory, ACCESS_LOAD, address, size);
}

node_id memory_peek(struct memory *memory, struct address address, unsigned size)
{
    return add_load(memory, ACCESS_OBSERVE, address, size);
}

node_id memory_load_known(struct memory *memory, struct address address, unsigned size, uint64_t value)
{
    node_id node = graph_constant(memory->graph, value & low_bits(8 * size));
    add(memory, single(ACCESS_LOAD, address, size, node, 0));
    return node;
}

void memory_store(struct memory *memory, struct address address, unsigned size, node_id value)
{
    add(memory, single(ACCESS_STORE, address, size, value, 0));
}

node_id memory_load_masked(struct memory *memory, struct address address, node_id mask)
{
    node_id value = graph_unknown(memory->graph, 64);
    add(memory, single(ACCESS_LOAD, address, 8, value, graph_apply(memory->graph, OP_COPY, 8, mask, 0, 0)));
    return value;
}

void memory_store_masked(struct memory *memory, struct address address, node_id mask, node_id value)
{
    add(memory, single(ACCESS_STORE, address, 8, value, graph_apply(memory->graph, OP_COPY, 8, mask, 0, 0)));
}

void memory_observe(struct memory *memory, struct address address, unsigned size, node_id value)
{
    add(memory, single(ACCESS_OBSERVE, address, size, value, 0));
}

static uint32_t add_range(struct memory *memory, enum access_kind kind, node_id start, node_id length,
                          node_id value)
{
    return add(memory, (struct access){.base = start, .value = value, .extent = length, .kind = kind});
}

static void note_remap(struct memory *memory, uint32_t index)
{
    graph_grew(memory->graph, array_push(&memory->remaps, index));
}

void memory_read_range(struct memory *memory, node_id start, node_id length)
{
    add_range(memory, ACCESS_READ_RANGE, start, length, 0);
}

void memory_clobber(struct memory *memory, node_id start, node_id length)
{
    add_range(memory, ACCESS_CLOBBER, start, length, 0);
}

static bool is_zero(const struct memory *memory, node_id node)
{
    return node_complete(memory->graph, node) && !node_bits(memory->graph, node).value;
}

void memory_kernel_write(struct memory *memory, node_id start, node_id length)
{
    if (!is_zero(memory, length))
        add(memory,
            (struct access){.base = start, .extent = length, .kind = ACCESS_CLOBBER, .by_kernel = true});
}

void memory_fill(struct memory *memory, node_id start, node_id length, node_id pattern)
{
    add_range(memory, ACCESS_FILL, start, length, pattern);
}

void memory_copy(struct memory *memory, node_id start, node_id length, node_id source)
{
    add_range(memory, ACCESS_COPY_SOURCE, source, length, 0);
    add_range(memory, ACCESS_COPY, start, length, 0);
}

void memory_remap(struct memory *memory, node_id start, node_id length, node_id zeroed)
{
    struct graph *graph = memory->graph;
    node_id pattern =
        graph_apply(graph, OP_SELECT, 64, graph_constant(graph, 0), graph_unknown(graph, 64), zeroed);
    note_remap(memory, add_range(memory, ACCESS_REMAP, start, length, pattern));
}

void memory_note_unmapping(struct memory *memory)
{
    graph_grew(memory->graph, array_push(&memory->unmappings, memory->accesses.count - 1));
}

void memory_note_lazy_free(struct memory *memory)
{
    graph_grew(memory->graph, array_push(&memory->lazy_frees, memory->accesses.count - 1));
}

void memory_note_private(struct memory *memory)
{
    array_last(&memory->accesses).is_private = true;
}

void memory_repeat_as_clobbers(struct memory *memory, uint32_t first_step)
{
    for (size_t i = access_at_step(memory, first_step), end = memory->accesses.count; i < end; i++) {
        struct access write = memory->accesses.items[i];
        if (write.kind == ACCESS_STORE)
            add(memory, single(ACCESS_STORE, (struct address){write.base, write.displacement}, write.size,
                               graph_unknown(memory->graph, 8 * write.size), write.extent));
        else if (access_writes(&write) && write.kind < ACCESS_BARRIER)
            memory_clobber(memory, write.base, write.extent);
    }
}

void memory_protect(struct memory *memory, node_id start, node_id length)
{
    note_remap(memory, add_range(memory, ACCESS_PROTECT, start, length, 0));
}

void memory_barrier_if(struct memory *memory, node_id condition)
{
    if (!is_zero(memory, condition))
        memory->last_barrier = add(memory, (struct access){.base = graph_constant(memory->graph, 0),
                                                           .extent = condition,
                                                           .kind = ACCESS_BARRIER,
                                                           .by_kernel = true});
}

void memory_barrier(struct memory *memory, bool remaps)
{
    memory_barrier_if(memory, graph_constant(memory->graph, 1));
    if (remaps)
        note_remap(memory, memory->last_barrier);
}

void memory_stray_store(struct memory *memory, bool remaps)
{
    uint32_t index = add_range(memory, ACCESS_STRAY, 0, 0, 0);
    if (remaps)
        note_remap(memory, index);
}

void memory_note_file_write(struct memory *memory)
{
    graph_grew(memory->graph, array_push(&memory->exposures.file_writes, memory->step));
}

void memory_expose_all(struct memory *memory)
{
    memory->exposures.total.count = 0;
    graph_grew(memory->graph,
               exposures_add(&memory->exposures, (struct exposure){0, UINT64_MAX, 0, UINT64_MAX}));
}
