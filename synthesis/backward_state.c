/* Running micro-ops between the registers before an instruction and those after it. */
#include "synthesis/backward_state.h"

#include <string.h>

#include "base/util.h"

enum {
    /* Room for the longest instruction. */
    CROWDED_CELLS = 640,
    CROWDED_RELATIONS = 2 * KEPT_RELATIONS,
    CROWDED_TOUCHES = KEPT_TOUCHES + 32,
};

struct origin_state origin_of(struct core_memory *core, const struct dump_thread *thread)
{
    struct dump *dump = core->dump;
    size_t thread_count;
    dump_threads(dump, &thread_count);
    /* An overflowed stack ends just above rsp. */
    const struct dump_region *stack = dump_region_at(dump, thread->registers[R_RSP]);
    if (!stack || !(stack->flags & REGION_WRITE))
        stack = dump_region_at(dump, thread->registers[R_RSP] + PAGE_BYTES);
    return (struct origin_state){
        thread,
        core_memory_as_final(core),
        stack ? stack->start : 0,
        stack ? stack->end : 0,
        dump_summary(dump)->xcr0 ?: UINT64_MAX,
        thread_count > 1,
    };
}

void backward_start(struct backward_state *state, const struct origin_state *origin)
{
    memset(state, 0, offsetof(struct backward_state, touches));
    struct network *network = &state->network;
    network_start(network);
    state->origin = origin;
    for (unsigned reg = 0; reg < STATE_SLOTS; reg++)
        state->registers[reg] = reg < R_COUNT && origin->thread->has_register[reg] ? AS_IN_CORE : NO_CELL;
    uint64_t rflags = origin->thread->registers[R_RFLAGS];
    struct flags flags = {FLAGS_PACKED, 16, .a = network_cell(network, bits_constant(rflags), MARK_OBSERVED)};
    for (unsigned i = 0; i < CONDITION_COUNT; i++)
        state->conditions[i] = condition_of_flags(network, &flags, 2 * i);
    state->registers[SLOT_DIRECTION] = network_constant(network, !!(rflags & FLAG_DIRECTION));
    state->destination = NO_CELL;
}

void backward_copy(struct backward_state *copy, const struct backward_state *state)
{
    memcpy(copy, state, offsetof(struct backward_state, touches) + state->touch_count * sizeof(struct touch));
    memcpy(copy->words, state->words, state->word_count * sizeof(struct old_word));
    network_copy(&copy->network, &state->network);
}

cell_id backward_register(struct backward_state *state, slot reg)
{
    cell_id *cell = &state->registers[reg];
    if (*cell == AS_IN_CORE)
        *cell = network_clue(&state->network, bits_constant(state->origin->thread->registers[reg]),
                             MARK_OBSERVED, reg);
    else if (*cell == NO_CELL)
        *cell = network_unknown(&state->network, reg == SLOT_DIRECTION ? 1 : 64);
    return *cell;
}

void backward_forget(struct backward_state *state, unsigned registers)
{
    for (unsigned reg = 0; reg < R_COUNT; reg++)
        if (reg >= R_K0 || registers >> reg & 1)
            state->registers[reg] = NO_CELL;
    for (unsigned i = 0; i < CONDITION_COUNT; i++)
        state->conditions[i] = NO_CELL;
}

static void collect(struct backward_state *state)
{
    cell_id *roots[STATE_SLOTS + CONDITION_COUNT + 1 + 3 * MOST_TOUCHES];
    unsigned count = 0;
    for (unsigned reg = 0; reg < STATE_SLOTS; reg++)
        if (state->registers[reg] < MOST_CELLS)
            roots[count++] = &state->registers[reg];
    for (unsigned i = 0; i < CONDITION_COUNT; i++)
        if (state->conditions[i] < MOST_CELLS)
            roots[count++] = &state->conditions[i];
    if (state->destination < MOST_CELLS)
        roots[count++] = &state->destination;
    for (struct touch *touch = state->touches; touch < state->touches + state->touch_count; touch++) {
        roots[count++] = &touch->base;
        roots[count++] = &touch->value;
        roots[count++] = &touch->count;
    }
    network_collect(&state->network, roots, count);
}

void backward_settle(struct backward_state *state)
{
    network_settle(&state->network);
    backward_link_memory(state);
    if (state->touch_count > CROWDED_TOUCHES)
        backward_retire_touches(state);
    if (state->network.cell_count > CROWDED_CELLS || state->network.relation_count > CROWDED_RELATIONS)
        collect(state);
}

struct undoing {
    struct backward_state *state;
    struct network *network;
    const struct meaning *meaning;
    cell_id temporaries[SLOT_COUNT]; /* from SLOT_ITERATIONS_LEFT on */
};

static cell_id cell_of(struct undoing *undoing, slot source)
{
    if (source >= SLOT_CONSTANT)
        return network_constant(undoing->network, undoing->meaning->constants[source - SLOT_CONSTANT]);
    if (source >= STATE_SLOTS)
        return undoing->temporaries[source];
    return source == NO_SLOT ? 0 : backward_register(undoing->state, source);
}

static void clobber_anything(struct backward_state *state)
{
    cell_id unknown = network_unknown(&state->network, 64);
    backward_touch(state, (struct touch){.base = unknown, .value = unknown, .kind = TOUCH_CLOBBER});
}

static void undo_system_call(struct backward_state *state, const struct lifted *lifted)
{
    static const slot arguments[] = {R_RDI, R_RSI, R_RDX, R_R10, R_R8, R_R9, R_R9};
    struct network *network = &state->network;
    network_equate(network, backward_register(state, R_RCX),
                   network_constant(network, lifted->address + lifted->length));
    state->registers[R_RAX] = state->registers[R_RCX] = state->registers[R_R11] = NO_CELL;
    for (unsigned i = 0; i + 1 < COUNT_OF(arguments); i++)
        backward_touch(state, (struct touch){.size = i + 1,
                                             .base = backward_register(state, arguments[i]),
                                             .value = backward_register(state, R_RAX),
                                             .count = backward_register(state, arguments[i + 1]),
                                             .kind = TOUCH_KERNEL});
}

static void undo_uop(struct undoing *undoing, const struct lifted *lifted, const struct uop *uop)
{
    struct backward_state *state = undoing->state;
    struct network *network = undoing->network;
    cell_id a = cell_of(undoing, uop->a), b = cell_of(undoing, uop->b), c = cell_of(undoing, uop->c);
    cell_id *result = &undoing->temporaries[uop->result];
    struct touch touch = {uop->displacement, uop->size, a, b, .kind = TOUCH_CLOBBER};
    switch (uop->kind) {
    case UOP_APPLY:
        *result = network_apply(network, uop->operation, uop->size, a, b, c);
        return;
    case UOP_UNKNOWN:
    case UOP_PACK_FLAGS:
    case UOP_LOAD_MASKED:
        *result = network_unknown(network, uop->kind == UOP_UNKNOWN ? uop->size : 64);
        return;
    case UOP_CONDITION:
        *result = backward_condition(state, uop->operation);
        return;
    case UOP_EVALUATE:
        for (unsigned i = 0; i < undoing->meaning->evaluation->output_count; i++)
            result[i] = network_unknown(network, 64);
        return;
    case UOP_LOAD:
        touch.kind = TOUCH_LOAD;
        touch.value = *result = network_unknown(network, 8 * uop->size);
        break;
    case UOP_STORE:
        touch.kind = TOUCH_STORE;
        break;
    case UOP_STORE_MASKED:
        touch.value = network_constant(network, 8);
        break;
    case UOP_SAVE_STATE:
        touch.kind = TOUCH_XSAVE;
        touch.size = uop->operation;
        touch.value =
            network_apply(network, OP_AND, 64, b, network_constant(network, state->origin->xcr0), 0);
        break;
    case UOP_CLOBBER:
    case UOP_FILL:
    case UOP_COPY:
        break;
    case UOP_SYSTEM_CALL:
        undo_system_call(state, lifted);
        return;
    case UOP_GAP:
        backward_forget(state, UINT32_MAX);
        __attribute__((fallthrough));
    case UOP_BARRIER:
        clobber_anything(state);
        return;
    default:
        return;
    }
    backward_touch(state, touch);
}

/* Moves the conditions that the instruction decides into `after`. */
static void take_conditions(struct backward_state *state, const struct flags_output *output, cell_id *after)
{
    unsigned changed = output->change == FLAGS_REPLACED ? STATUS_FLAGS
                       : output->change == FLAGS_KEPT
                           ? 0
                           : output->undefined | (output->carry != NO_SLOT ? FLAG_CARRY : 0);
    for (unsigned i = 0; i < CONDITION_COUNT; i++) {
        after[i] = NO_CELL;
        if (flags_of_condition(2 * i) & changed) {
            after[i] = state->conditions[i];
            state->conditions[i] = NO_CELL;
        }
    }
}

static void bind_conditions(struct undoing *undoing, const cell_id *after)
{
    const struct flags_output *output = &undoing->meaning->flags;
    for (unsigned i = 0; i < CONDITION_COUNT; i++) {
        if (after[i] == NO_CELL)
            continue;
        cell_id truth = NO_CELL;
        if (2 * i == IF_CARRY && output->carry != NO_SLOT) {
            truth = cell_of(undoing, output->carry);
        } else if (output->change == FLAGS_REPLACED) {
            struct flags flags = {output->kind,
                                  output->width,
                                  output->undefined | (output->carry != NO_SLOT ? FLAG_CARRY : 0),
                                  cell_of(undoing, output->a),
                                  cell_of(undoing, output->b),
                                  output->result == NO_SLOT ? NO_CELL : cell_of(undoing, output->result)};
            truth = condition_of_flags(undoing->network, &flags, 2 * i);
        }
        if (truth != NO_CELL)
            network_equate_truths(undoing->network, truth, after[i]);
    }
}

static void follow_path(struct undoing *undoing, const struct lifted *lifted, const uint64_t *next_address)
{
    const struct meaning *meaning = undoing->meaning;
    struct network *network = undoing->network;
    if (meaning->destination != NO_SLOT && !next_address) {
        undoing->state->destination = cell_of(undoing, meaning->destination);
    } else if (meaning->destination != NO_SLOT) {
        network_equate(network, cell_of(undoing, meaning->destination),
                       network_constant(network, *next_address));
    } else if (next_address && lifted->flow == CONTROL_BRANCH &&
               lifted->target != lifted->address + lifted->length) {
        cell_id taken = meaning->taken != NO_SLOT ? cell_of(undoing, meaning->taken)
                                                  : backward_condition(undoing->state, meaning->condition);
        network_equate_truths(network, taken, network_constant(network, *next_address == lifted->target));
    }
}

static void reverse_touches(struct touch *first, struct touch *end)
{
    for (; end - first > 1; first++) {
        struct touch kept = *first;
        *first = *--end;
        *end = kept;
        end->serial = first->serial;
        first->serial = kept.serial;
    }
}

static void undo(struct backward_state *state, const struct lifted *lifted, const uint64_t *next_address,
                 cell_id iterations_left)
{
    const struct meaning *meaning = &lifted->meaning;
    struct undoing undoing;
    undoing.state = state;
    undoing.network = &state->network;
    undoing.meaning = meaning;
    undoing.temporaries[SLOT_ITERATIONS_LEFT] = iterations_left;
    state->network.place = lifted->address;

    cell_id outputs[STATE_SLOTS], conditions[CONDITION_COUNT];
    unsigned output_count = meaning->output_count;
    for (unsigned i = 0; i < output_count; i++) {
        slot target = meaning->outputs[i].target;
        outputs[i] = state->registers[target] == NO_CELL ? NO_CELL : backward_register(state, target);
        state->registers[target] = NO_CELL;
    }
    take_conditions(state, &meaning->flags, conditions);

    unsigned first_touch = state->touch_count;
    for (unsigned i = 0; i < meaning->uop_count; i++)
        undo_uop(&undoing, lifted, &meaning->uops[i]);
    reverse_touches(state->touches + first_touch, state->touches + state->touch_count);

    if (lifted->flow != CONTROL_NEXT)
        follow_path(&undoing, lifted, next_address);
    for (unsigned i = 0; i < output_count; i++) {
        slot value = meaning->outputs[i].value;
        /* A plain move only gives a value another name. */
        if (value < STATE_SLOTS && value != NO_SLOT && state->registers[value] == NO_CELL)
            state->registers[value] = outputs[i];
        else if (outputs[i] != NO_CELL)
            network_equate(&state->network, cell_of(&undoing, value), outputs[i]);
    }
    bind_conditions(&undoing, conditions);
    if (state->network.cell_count > MOST_CELLS / 2 || state->touch_count > MOST_TOUCHES - 32 ||
        state->network.relation_count > MOST_RELATIONS - KEPT_RELATIONS)
        backward_settle(state);
}

void backward_undo(struct backward_state *state, const struct lifted *lifted, const uint64_t *next_address)
{
    undo(state, lifted, next_address, 0);
}

void backward_undo_part(struct backward_state *state, const struct lifted *lifted)
{
    undo(state, lifted, NULL, network_unknown(&state->network, 64));
}

uint64_t backward_hash(const struct backward_state *state)
{
    const struct network *network = &state->network;
    uint64_t hash = 0, value;
    for (unsigned reg = 0; reg < R_GENERAL_COUNT; reg++) {
        cell_id cell = state->registers[reg];
        value = state->origin->thread->registers[reg];
        if (cell == AS_IN_CORE || (cell != NO_CELL && network_value(network, cell, &value)))
            hash = scramble(scramble(hash, reg + 1), value);
    }
    /* A loop may keep its counter in memory. */
    const struct touch *touches = state->touches;
    for (unsigned i = state->touch_count, found = 0; i-- && found < 4;) {
        if (touches[i].is_overwritten && network_value(network, touches[i].value, &value)) {
            hash = scramble(hash, value + 1);
            found++;
        }
    }
    return hash;
}
