/* An access in the path did not fault. So an address at which nothing was ever mapped is a conflict, and so
 * is a store to constant data. */
#include "dataflow/guess/guess.h"

static bool is_mapped_in_the_end(struct inference *inference, uint64_t address)
{
    uint64_t page = address / PAGE_BYTES + 1;
    uint64_t *known = &inference->mapped_pages[page % COUNT_OF(inference->mapped_pages)];
    if (*known != page && memory_is_mapped(inference->memory, address))
        *known = page;
    return *known == page;
}

/* The kernel puts mappings next to one another. */
static bool is_near_a_mapping(const struct final_memory *final, uint64_t address)
{
    enum {
        NEAR = 1 << 30
    };
    uint64_t lowest = (address - MIN(address, NEAR)) & -(uint64_t)PAGE_BYTES;
    uint64_t next = final->next_writable(final->context, lowest);
    return next && next - lowest < 2 * (uint64_t)NEAR;
}

static bool may_be_unmapped_after(const struct memory *memory, uint32_t access, uint64_t address)
{
    enum {
        PATIENCE = 64
    };
    /* Beyond a cut, nothing is known of the steps that unmap memory. */
    if (memory->final.amend && is_near_a_mapping(&memory->final, address))
        return true;
    for (size_t i = memory->remaps.count; i-- && memory->remaps.items[i] > access;) {
        const struct access *remap = &memory->accesses.items[memory->remaps.items[i]];
        struct span span;
        if (memory->remaps.count - i > PATIENCE)
            return true;
        if (remap->kind != ACCESS_PROTECT &&
            (access_span(memory, remap, &span) ? address - span.start < span.length
                                               : is_near_a_mapping(&memory->final, address)))
            return true;
    }
    return false;
}

/* Writable memory may once have been there. Far more often a guess took the original for a copy that is gone.
 */
static bool writes_to_image(struct inference *inference, const struct access *access, uint64_t address)
{
    return inference->guesser && access->kind == ACCESS_STORE &&
           page_cache_get(&inference->guesser->pages, address)->kind == PLACE_IMAGE;
}

/* A few wrong bits are enough for that, such as those of text that was taken for a pointer. Only a large
 * displacement could bring it back. */
static bool is_beyond_memory(const struct memory *memory, const struct access *access)
{
    return node_bits(memory->graph, access->base).value >> ADDRESS_BITS &&
           access->displacement < PAGE_BYTES &&
           !memory->final.next_writable(memory->final.context, UINT64_C(1) << ADDRESS_BITS);
}

blame_id find_fault(struct inference *inference)
{
    const struct graph *graph = inference->graph;
    const struct memory *memory = inference->memory;
    /* Without a core no mapping is known. */
    if (!memory->final.writable_bytes)
        return 0;
    for (size_t i = graph->trial.completed; i < graph->completed.count; i++) {
        uint32_t index = graph->completed.items[i];
        const struct access *access = &memory->accesses.items[index];
        struct span span;
        if ((access->kind != ACCESS_LOAD && access->kind != ACCESS_STORE) || access->extent)
            continue;
        if (is_beyond_memory(memory, access))
            return node_blame(graph, access->base);
        /* Other threads unmap memory too. */
        if (memory->concurrency || !access_span(memory, access, &span))
            continue;
        if (writes_to_image(inference, access, span.start) ||
            (!is_mapped_in_the_end(inference, span.start) &&
             !may_be_unmapped_after(memory, index, span.start)))
            return node_blame(graph, access->base);
    }
    return 0;
}
