/* Calls and origins. */
#include "diagnose/origin/bit_fields.h"
#include "diagnose/origin/origin.h"
#include "libreverse/handle.h"

_Static_assert((int)RV_HOP_LOST == HOP_LOST && (int)RV_HOP_MADE == HOP_MADE, "the two numberings are one");

static rv_call shown_call(rv_history *handle, const struct call *call)
{
    const struct callee *callee = call->callee;
    rv_call shown = {
        .position = position_of(handle, call->step),
        .entry = position_of(handle, call->entry),
        .end = call->end == NO_INDEX ? 0 : position_of(handle, call->end),
        .tid = handle->threads.items[call->thread].tid,
        .depth = call_depth(&handle->query, call),
        .address = callee->address,
        .has_returned = call->has_returned,
        .is_tail_call = call->is_tail,
        .is_signal = call->is_signal,
        .is_runtime = is_runtime_module(callee->module),
    };
    callee_describe(callee, shown.function, sizeof shown.function);
    return shown;
}

static bool matches(const struct callee *callee, void *context)
{
    rv_history *handle = context;
    if (callee->number == UNNUMBERED || !array_extend_to(&handle->matches, callee->number + 1))
        return callee_matches(callee, handle->pattern);
    uint8_t *known = &handle->matches.items[callee->number];
    *known = *known ?: 1 + callee_matches(callee, handle->pattern);
    return *known - 1;
}

bool rv_find_call_between(rv_history *handle, rv_position from, rv_position to, int tid, const char *pattern,
                          rv_call *found)
{
    uint32_t thread = 0;
    pattern = pattern ?: "*";
    if (!handle->pattern || strcmp(handle->pattern, pattern) != 0) {
        free(handle->pattern);
        handle->matches.count = handle->entries.ranges.count = 0;
        handle->entries.are_listed = false;
        if (!(handle->pattern = strdup(pattern)))
            return work_lacks_memory(&handle->history->work);
    }
    if (tid && !find_thread(handle, tid, &thread))
        return false;
    calls_trim(&handle->query);
    struct call_search search = {step_at(handle, from),
                                 step_at(handle, to),
                                 tid ? query_thread(&handle->query, thread) : NULL,
                                 matches,
                                 handle,
                                 &handle->entries};
    const struct call *call = call_find(&handle->query, &search);
    if (call)
        *found = shown_call(handle, call);
    return call;
}

bool rv_find_call(rv_history *handle, rv_position from, rv_direction direction, int tid, const char *pattern,
                  rv_call *found)
{
    return rv_find_call_between(handle, from, edge_towards(handle, direction), tid, pattern, found);
}

static const struct call *call_behind(rv_history *handle, const rv_call *shown)
{
    return call_at(&handle->query, step_at(handle, shown->position));
}

rv_variable *rv_get_argument(rv_history *handle, const rv_call *shown, size_t index)
{
    const struct call *call = call_behind(handle, shown);
    struct object object;
    return call && object_of_argument(&handle->query, call, index, &object) ? variable_of(handle, &object)
                                                                            : NULL;
}

rv_variable *rv_get_result(rv_history *handle, const rv_call *shown)
{
    const struct call *call = call_behind(handle, shown);
    struct object object;
    return call && object_of_result(&handle->query, call, &object) ? variable_of(handle, &object) : NULL;
}

rv_variable *rv_get_returned(rv_history *handle, rv_position position, int tid, const rv_module *module,
                             uint64_t address)
{
    uint32_t thread;
    struct object object;
    return is_position(handle, position) && find_thread(handle, tid, &thread) &&
                   object_returned_from(&handle->query, module_behind(handle, module), address, thread,
                                        step_at(handle, position), &object)
               ? variable_of(handle, &object)
               : NULL;
}

bool rv_format_call(rv_history *handle, const rv_call *shown, char *text, size_t size)
{
    const struct call *call = call_behind(handle, shown);
    CLEANUP(close_text) FILE *stream = call ? open_text(text, size) : NULL;
    if (stream)
        call_print(&handle->query, call, stream);
    return stream;
}

static void show_hop(rv_history *handle, const struct hop *hop, rv_hop *shown)
{
    *shown =
        (rv_hop){(rv_hop_kind)hop->kind,
                 position_of(handle, hop->step),
                 handle->threads.items[hop->thread].tid,
                 hop->is_exact ? RV_EXACT : RV_INFERRED,
                 value_of(handle, datum_bits(&hop->datum)),
                 value_of(handle, hop->datum.in_memory ? hop->datum.address : (struct partial_value){0})};
    snprintf(shown->text, sizeof shown->text, "%.*s", (int)sizeof shown->text - 1,
             hop_phrase(&handle->query, hop).text);
}

static size_t trace(rv_history *handle, struct datum datum, rv_hop *hops, size_t capacity)
{
    origin found = {0};
    origin_trace(&handle->query, datum, &found);
    origin_shorten(&handle->query, &found);
    size_t count = found.count;
    for (size_t i = 0; i < MIN(count, capacity); i++)
        show_hop(handle, &found.items[i + 1 == capacity ? count - 1 : i], &hops[i]);
    array_free(&found);
    return count;
}

size_t rv_register_bits_origin(rv_history *handle, rv_position position, int tid, rv_register reg,
                               uint64_t mask, rv_hop *hops, size_t capacity)
{
    uint32_t thread;
    if (!is_position(handle, position) || !find_thread(handle, tid, &thread) ||
        (unsigned)reg >= RV_REGISTER_COUNT || reg == RV_RIP || !mask)
        return 0;
    return trace(handle, register_datum(&handle->query, thread, step_at(handle, position), reg, mask), hops,
                 capacity);
}

size_t rv_register_origin(rv_history *handle, rv_position position, int tid, rv_register reg, unsigned size,
                          rv_hop *hops, size_t capacity)
{
    return size > 8 ? 0
                    : rv_register_bits_origin(handle, position, tid, reg, low_bits(8 * size), hops, capacity);
}

static struct datum bits_datum(const rv_history *handle, uint32_t thread, step_id step,
                               struct partial_value address, uint64_t mask)
{
    struct datum datum = memory_datum(&handle->query, thread, step, address, 8 - __builtin_clzll(mask) / 8);
    datum.mask = mask;
    return datum;
}

size_t rv_memory_bits_origin(rv_history *handle, rv_position position, int tid, uint64_t address,
                             uint64_t mask, rv_hop *hops, size_t capacity)
{
    uint32_t thread;
    if (!is_position(handle, position) || !find_thread(handle, tid, &thread) || !mask)
        return 0;
    return trace(handle, bits_datum(handle, thread, step_at(handle, position), partial_of(address), mask),
                 hops, capacity);
}

size_t rv_memory_origin(rv_history *handle, rv_position position, int tid, uint64_t address, unsigned size,
                        rv_hop *hops, size_t capacity)
{
    return size > 8
               ? 0
               : rv_memory_bits_origin(handle, position, tid, address, low_bits(8 * size), hops, capacity);
}

bool rv_keeps_bits(rv_history *handle, rv_position position, uint64_t address, uint64_t mask)
{
    rv_step step;
    uint32_t thread, at = step_at(handle, position);
    if (!mask || !rv_get_step(handle, position, &step) || !find_thread(handle, step.tid, &thread))
        return false;
    /* A field of whole bytes is seen as one only if it is not the lowest. */
    bool is_moved = !is_bit_field(mask) && !(mask >> 56);
    struct datum datum =
        bits_datum(handle, thread, at + 1, partial_of(address - is_moved), mask << 8 * is_moved);
    struct definition store = definition_of_bits(&handle->query, &datum);
    return store.step == at && pass_keeping_store(&handle->query, &store, &datum);
}

size_t rv_variable_origin(rv_history *handle, const rv_variable *variable, rv_hop *hops, size_t capacity)
{
    const struct object *object = object_behind(handle, variable);
    if (!object)
        return 0;
    uint64_t mask = low_bits(object->bit_size ?: 8 * MIN(object->type->size, 8)) << object->bit_offset;
    if (mask && (object->residence == IN_MEMORY || (object->bit_size && object->address.known)))
        return trace(handle, bits_datum(handle, object->thread, object->step, object->address, mask), hops,
                     capacity);
    if (mask && object->has_register && object->reg != R_RIP && object->reg < R_COUNT)
        return trace(handle,
                     register_datum(&handle->query, object->thread, object->register_step, object->reg, mask),
                     hops, capacity);
    return 0;
}
