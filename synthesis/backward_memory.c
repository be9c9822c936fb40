/* A backward state's memory is its recent accesses, then a summary of the later ones, and then the core. An
 * access agrees with the nearest later load of its bytes, or else with the core, unless a store lies between.
 * Where that store might be one of unknown address, or another thread's, the agreement is only assumed. */
#include <string.h>

#include "base/array.h"
#include "base/util.h"
#include "emulator/machine/machine_state.h"
#include "linux/system_call.h"
#include "synthesis/backward_state.h"

enum {
    LONGEST_CLOBBER = 1 << 30,
    LONGEST_BY_WORDS = 64,
};

void backward_touch(struct backward_state *state, struct touch touch)
{
    touch.serial = state->next_serial++;
    if (state->touch_count < MOST_TOUCHES)
        state->touches[state->touch_count++] = touch;
    else
        state->network.is_full = true;
}

/* Those of the `size` bytes at `start` that lie between `low` and `high`. */
static uint8_t bytes_within(uint64_t start, unsigned size, uint64_t low, uint64_t high)
{
    if (high <= start || low >= start + size)
        return 0;
    return low_bits(MIN(high - start, size)) & ~low_bits(low > start ? low - start : 0);
}

static uint8_t overlap(uint64_t start, unsigned size, const struct touch *other)
{
    return bytes_within(start, size, other->start, other->start + other->size);
}

static bool may_write_anywhere(const struct touch *touch)
{
    return touch->kind != TOUCH_LOAD && (!touch->is_placed || touch->marks & MARK_ASSUMED);
}

/* Turns an argument into the clobber of its buffer, once the number of the call is known. */
static bool find_buffer(struct network *network, struct touch *touch)
{
    const struct cell *number = &network->cells[touch->value];
    const struct system_call *call =
        (uint32_t)number->bits.known == UINT32_MAX ? system_call_of((uint32_t)number->bits.value) : NULL;
    if (!call || !call->rule.buffers || call->rule.mapping || call->traits & (CALL_SPAWNS | CALL_STARTS_IO))
        return false;
    cell_id length = 0;
    for_each_buffer (buffer, &call->rule) {
        if (buffer->pointer.argument != touch->size || buffer->flags & BUFFER_READ)
            continue;
        if (buffer->pointer.is_loaded || buffer->pointer.offset || buffer->flags & BUFFER_IOVECS)
            return false;
        bool count_is_next = buffer->count.argument == touch->size + 1 && !buffer->count.is_loaded &&
                             !buffer->extra && !buffer->group_shift;
        length = !buffer->count.argument ? network_constant(network, buffer->extra)
                 : count_is_next         ? network_apply(network, OP_MUL, 64, touch->count,
                                                         network_constant(network, buffer->size), 0)
                                         : network_unknown(network, 64);
    }
    touch->marks = network->cells[touch->value].marks;
    touch->kind = TOUCH_CLOBBER;
    touch->value = length;
    return true;
}

/* Turns an xsave into the clobber of its area, once the components are known. */
static bool find_save_area(struct network *network, struct touch *touch)
{
    uint64_t components;
    if (!network_value(network, touch->value, &components))
        return false;
    touch->marks = network->cells[touch->value].marks;
    touch->kind = TOUCH_CLOBBER;
    touch->value = network_constant(network, saved_state_size(components, touch->size));
    return true;
}

static void place(struct network *network, struct touch *touch)
{
    uint64_t base = 0, size = touch->size;
    if ((touch->kind == TOUCH_KERNEL && !find_buffer(network, touch)) ||
        (touch->kind == TOUCH_XSAVE && !find_save_area(network, touch)))
        return;
    bool is_clobber = touch->kind == TOUCH_CLOBBER;
    if (is_clobber && (!network_value(network, touch->value, &size) || size > LONGEST_CLOBBER))
        return;
    if (size && !network_value(network, touch->base, &base))
        return;
    touch->marks |= (size ? network->cells[touch->base].marks : 0) |
                    (is_clobber ? network->cells[touch->value].marks : 0);
    touch->start += base;
    touch->size = size;
    touch->is_placed = true;
    touch->is_linked = is_clobber;
}

static size_t word_index(const struct backward_state *state, uint64_t address)
{
    return FIRST_WHERE(i, state->word_count, state->words[i].address >= address);
}

/* An aligned word before all the accesses that are no longer kept. `crosses` tells of stores among the
 * others. `changed` gets the bytes that are not the core's. */
static struct cell old_word_at(const struct backward_state *state, uint64_t address, bool crosses,
                               enum place_kind *kind, uint8_t *changed)
{
    const struct origin_state *origin = state->origin;
    struct final_word final = origin->memory.word(origin->memory.context, address);
    *kind = final.kind;
    *changed = 0;
    for (unsigned i = 0; i < state->erasure_count; i++)
        *changed |= bytes_within(address, 8, state->erasures[i].start, state->erasures[i].end);
    size_t index = word_index(state, address);
    struct old_word old = index < state->word_count && state->words[index].address == address
                              ? state->words[index]
                              : (struct old_word){0};
    *changed |= old.bytes;
    uint64_t from_core = mask_of_bytes(final.known & ~*changed);
    bool is_assumed = final.kind != PLACE_IMAGE && (crosses || state->has_stray_store);
    return (struct cell){{(final.value & from_core) | old.bits.value, from_core | old.bits.known},
                         .marks = MARK_OBSERVED | old.marks | (is_assumed ? MARK_ASSUMED : 0)};
}

static bool is_exposed(const struct origin_state *origin, uint64_t address, enum place_kind kind)
{
    bool is_private = kind == PLACE_IMAGE || kind == PLACE_READ_ONLY ||
                      (address >= origin->stack_start && address < origin->stack_end);
    return kind == PLACE_VOLATILE || kind == PLACE_UNMAPPED || (origin->has_company && !is_private);
}

static void link_to_old_words(struct backward_state *state, struct touch *touch, uint8_t wanted, bool crosses,
                              unsigned marks)
{
    for (uint64_t address = touch->start & ~UINT64_C(7), i = 0; i < 2; i++, address += 8) {
        uint8_t bytes = wanted & bytes_within(touch->start, touch->size, address, address + 8), changed;
        if (!bytes)
            continue;
        enum place_kind kind;
        struct cell word = old_word_at(state, address, crosses, &kind, &changed);
        touch->is_overwritten |= changed && touch->kind == TOUCH_LOAD;
        if (!word.bits.known || kind == PLACE_VOLATILE)
            continue;
        struct network *network = &state->network;
        /* What lies below the stack pointer was written, though the store is yet to be found. */
        bool is_clue = touch->kind == TOUCH_STORE || (address >= state->origin->stack_start &&
                                                      address < state->origin->thread->registers[R_RSP]);
        cell_id cell = is_clue ? network_clue(network, word.bits, word.marks, touch->start + i)
                               : network_cell(network, word.bits, word.marks);
        network_link(network, touch->value, cell, bytes, (int)(touch->start - address), marks);
    }
}

/* Links to the nearest accesses in one direction, and returns the bytes that met none. */
static uint8_t link_to_neighbours(struct backward_state *state, struct touch *touch, int direction,
                                  unsigned marks, bool *crosses)
{
    uint8_t wanted = low_bits(touch->size);
    bool looks_later = direction < 0;
    for (int i = (int)(touch - state->touches) + direction; wanted && i >= 0 && i < state->touch_count;
         i += direction) {
        const struct touch *other = &state->touches[i];
        uint8_t bytes = other->is_placed ? wanted & overlap(touch->start, touch->size, other) : 0;
        *crosses |= may_write_anywhere(other);
        if (!bytes)
            continue;
        wanted &= ~bytes;
        touch->is_overwritten |= looks_later && touch->kind == TOUCH_LOAD && other->kind != TOUCH_LOAD;
        if (looks_later ? other->kind == TOUCH_LOAD : other->kind != TOUCH_CLOBBER && other->is_linked)
            network_link(&state->network, touch->value, other->value, bytes,
                         (int)(touch->start - other->start),
                         marks | (other->marks & MARK_ASSUMED) | (*crosses ? MARK_ASSUMED : 0));
    }
    return wanted;
}

static void link_touch(struct backward_state *state, struct touch *touch)
{
    const struct origin_state *origin = state->origin;
    touch->is_linked = true;
    enum place_kind kind = origin->memory.word(origin->memory.context, touch->start & ~UINT64_C(7)).kind;
    /* Memory may have been unmapped since, but the first page was never there. */
    if (kind == PLACE_UNMAPPED || (kind == PLACE_IMAGE && touch->kind == TOUCH_STORE))
        network_conflict(&state->network, touch->start < PAGE_BYTES ? touch->marks : MARK_ASSUMED);
    if (kind == PLACE_VOLATILE)
        return;
    unsigned marks =
        (touch->marks & MARK_ASSUMED) | (is_exposed(origin, touch->start, kind) ? MARK_ASSUMED : 0);
    bool crosses = false;
    uint8_t wanted = link_to_neighbours(state, touch, -1, marks, &crosses);
    link_to_old_words(state, touch, wanted, crosses, marks);
    crosses = false;
    if (touch->kind == TOUCH_LOAD)
        link_to_neighbours(state, touch, 1, marks, &crosses);
}

/* The latest first, since that is the one that crosses the fewest stores. */
static struct touch *next_to_link(struct backward_state *state)
{
    struct touch *found = NULL;
    for (struct touch *touch = state->touches; !found && touch < state->touches + state->touch_count;
         touch++) {
        if (!touch->is_placed)
            place(&state->network, touch);
        if (touch->is_placed && !touch->is_linked)
            found = touch;
    }
    return found;
}

void backward_link_memory(struct backward_state *state)
{
    for (struct touch *touch; !state->network.is_refuted && (touch = next_to_link(state));) {
        link_touch(state, touch);
        network_settle(&state->network);
    }
}

static void remember(struct backward_state *state, const struct touch *touch, uint64_t address)
{
    size_t index = word_index(state, address);
    struct old_word *word = &state->words[index];
    if (index == state->word_count || word->address != address) {
        /* A load of what is still there adds nothing. */
        if (touch->kind == TOUCH_LOAD)
            return;
        if (state->word_count == MOST_WORDS) {
            state->network.is_full = true;
            return;
        }
        memmove(word + 1, word, (state->word_count++ - index) * sizeof *word);
        *word = (struct old_word){address};
    }
    uint8_t bytes = overlap(address, 8, touch);
    uint64_t mask = mask_of_bytes(bytes);
    word->bits = (struct bits){word->bits.value & ~mask, word->bits.known & ~mask};
    word->bytes |= bytes;
    if (touch->kind != TOUCH_LOAD)
        return;
    const struct cell *cell = &state->network.cells[touch->value];
    struct bits bits = bits_moved(cell->bits, UINT64_MAX, (int)(touch->start - address));
    word->bits =
        (struct bits){word->bits.value | (bits.value & mask), word->bits.known | (bits.known & mask)};
    word->marks |= (cell->marks | touch->marks) & MARK_ASSUMED;
}

static void erase(struct backward_state *state, uint64_t start, uint64_t end)
{
    for (size_t i = word_index(state, start & ~UINT64_C(7));
         i < state->word_count && state->words[i].address < end; i++)
        state->words[i].bits = (struct bits){0};
    for (unsigned i = 0; i < state->erasure_count; i++)
        if (state->erasures[i].start <= start && state->erasures[i].end >= end)
            return;
    if (state->erasure_count == MOST_ERASURES) {
        state->network.is_full = true;
        return;
    }
    state->erasures[state->erasure_count].start = start;
    state->erasures[state->erasure_count++].end = end;
}

void backward_retire_touches(struct backward_state *state)
{
    unsigned count = state->touch_count - KEPT_TOUCHES;
    for (const struct touch *touch = state->touches; touch < state->touches + count; touch++) {
        state->has_stray_store |= may_write_anywhere(touch);
        if (!touch->is_placed || !touch->size)
            continue;
        uint64_t first = touch->start & ~UINT64_C(7);
        if (touch->size > LONGEST_BY_WORDS)
            erase(state, touch->start, touch->start + touch->size);
        for (uint64_t at = 0; touch->size <= LONGEST_BY_WORDS && at < touch->start % 8 + touch->size; at += 8)
            remember(state, touch, first + at);
    }
    state->touch_count = KEPT_TOUCHES;
    memmove(state->touches, state->touches + count, KEPT_TOUCHES * sizeof(struct touch));
}

struct cell backward_peek(const struct backward_state *state, uint64_t address)
{
    bool crosses = false;
    for (unsigned i = state->touch_count; i--;) {
        const struct touch *touch = &state->touches[i];
        crosses |= may_write_anywhere(touch);
        if (!touch->is_placed || !overlap(address, 8, touch))
            continue;
        if (touch->kind != TOUCH_LOAD)
            return (struct cell){0};
        struct cell cell = state->network.cells[touch->value];
        cell.marks |= crosses ? MARK_ASSUMED : 0;
        if (touch->start == address && touch->size == 8)
            return cell;
    }
    enum place_kind kind;
    uint8_t changed;
    return address % 8 ? (struct cell){0} : old_word_at(state, address, crosses, &kind, &changed);
}
