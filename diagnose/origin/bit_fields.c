#include "diagnose/origin/bit_fields.h"

#include "dataflow/graph/operation.h"

enum {
    /* Of instructions, from a store back to its load, or from a mask back to its constant. */
    REACH = 12,
    MASK_REACH = 4,
};

static struct definition narrowed(struct query_context *query, const struct datum *datum, unsigned reach);

/* Whether instructions alone made these bits of a register, whatever the data. If so, `ones` gets them. */
static bool is_fixed(struct query_context *query, struct datum datum, unsigned reach, uint64_t *ones)
{
    bool is_known = partial_has(datum.value, datum.mask);
    *ones = datum.value.value & datum.mask;
    while (is_known && reach-- && !datum.in_memory) {
        struct definition definition = narrowed(query, &datum, reach);
        const struct sources *sources = &definition.sources;
        if (definition.kind != BY_INSTRUCTION || sources->is_partial || sources->is_chosen ||
            sources->count != 1)
            return definition.kind == BY_INSTRUCTION && !sources->is_partial && !sources->is_chosen &&
                   !sources->count;
        datum = sources->items->datum;
    }
    return false;
}

static struct definition narrowed(struct query_context *query, const struct datum *datum, unsigned reach)
{
    struct definition definition = definition_of(query, datum);
    struct sources *sources = &definition.sources;
    for (size_t i = sources->is_bitwise ? sources->count : 0; i--;) {
        const struct datum *operand = &sources->items[i].datum;
        uint64_t ones, neutral = sources->operation == OP_AND ? operand->mask : 0;
        if (!is_fixed(query, *operand, reach, &ones))
            continue;
        bool decides = sources->operation != OP_XOR && ones == (neutral ^ operand->mask);
        bool leaves_other = sources->count == 2 && ones == neutral;
        sources->items[i] = sources->items[--sources->count];
        if (leaves_other)
            sources->items->relation = COPIED;
        if (decides) {
            sources->count = 0;
            break;
        }
    }
    return definition;
}

struct definition definition_of_bits(struct query_context *query, const struct datum *datum)
{
    return narrowed(query, datum, MASK_REACH);
}

static uint64_t first_bit(const struct datum *datum)
{
    return 8 * datum->address.value + __builtin_ctzll(datum->mask);
}

bool pass_keeping_store(struct query_context *query, const struct definition *store, struct datum *datum)
{
    struct definition definition = *store;
    for (unsigned i = 0; datum->in_memory && is_bit_field(datum->mask) && i < REACH; i++) {
        const struct source *source = definition.sources.items;
        if (definition.sources.count != 1 || definition.sources.is_partial || source->relation != COPIED)
            return false;
        struct datum from = source->datum;
        if (from.in_memory) {
            bool is_same = partial_is_whole(from.address) && first_bit(&from) == first_bit(datum) &&
                           __builtin_popcountll(from.mask) == __builtin_popcountll(datum->mask);
            *datum = is_same ? from : *datum;
            return is_same;
        }
        definition = definition_of_bits(query, &from);
    }
    return false;
}
