/* Running micro-ops on graph values. */
#include "base/util.h"
#include "emulator/machine/machine_state.h"

static inline node_id value_of(const struct machine *machine, const struct meaning *meaning, slot source)
{
    return source < SLOT_CONSTANT
               ? machine->slots[source]
               : graph_constant(machine->graph, meaning->constants[source - SLOT_CONSTANT]);
}

/* Evaluating is slow. An instruction that it serves has one result, beside the flags. */
static bool is_result_logged(const struct machine *machine, const struct meaning *meaning)
{
    return machine->logged_result == (meaning->output_count ? meaning->outputs[0].target : R_RFLAGS);
}

static void run_evaluation(struct machine *machine, const struct meaning *meaning, slot first_result)
{
    const struct evaluation *evaluation = meaning->evaluation;
    if (is_result_logged(machine, meaning)) {
        for (size_t i = 0; i < evaluation->output_count; i++)
            machine->slots[first_result + i] = graph_unknown(machine->graph, 64);
        return;
    }
    node_id inputs[FUNCTION_MAX_VALUES];
    for (size_t i = 0; i < evaluation->input_count; i++)
        inputs[i] = value_of(machine, meaning, evaluation->inputs[i]);
    graph_call(machine->graph, evaluation->function, evaluation->context, inputs, evaluation->input_count,
               &machine->slots[first_result], evaluation->output_count);
}

static node_id run_load(struct machine *machine, const struct uop *uop, struct address address)
{
    uint8_t *logged_size = &machine->loaded.sizes[uop->operation];
    /* An operand of several lanes is only read or only written, so this was seen just before the load. */
    if (machine->overwritten.sizes[1] && machine->overwritten.sizes[uop->operation] >= uop->size)
        memory_observe(machine->memory, address, uop->size,
                       graph_constant(machine->graph, machine->overwritten.values[uop->operation]));
    if (*logged_size < uop->size)
        return memory_load(machine->memory, address, uop->size);
    *logged_size = 0;
    return memory_load_known(machine->memory, address, uop->size, machine->loaded.values[uop->operation]);
}

static void run_store(struct machine *machine, const struct uop *uop, struct address address, node_id value)
{
    if (machine->overwritten.sizes[uop->operation] >= uop->size)
        memory_observe(machine->memory, address, uop->size,
                       graph_constant(machine->graph, machine->overwritten.values[uop->operation]));
    memory_store(machine->memory, address, uop->size, value);
}

static void save_state(struct machine *machine, node_id start, node_id components, bool compacted)
{
    struct bits asked = graph_bits(machine->graph, components);
    uint64_t mask = (asked.value | ~asked.known) & (machine->options.xcr0 ?: UINT64_MAX);
    memory_clobber(machine->memory, start, graph_constant(machine->graph, saved_state_size(mask, compacted)));
}

static void run_rare(struct machine *machine, const struct lifted *lifted, const struct uop *uop, node_id a,
                     node_id b, node_id c)
{
    struct memory *memory = machine->memory;
    struct address address = {a, uop->displacement};
    node_id *result = &machine->slots[uop->result];
    switch (uop->kind) {
    case UOP_UNKNOWN:
        *result = graph_unknown(machine->graph, uop->size);
        break;
    case UOP_CONDITION:
        *result = truth_node(machine->graph, flags_test(machine->graph, &machine->flags, uop->operation));
        break;
    case UOP_PACK_FLAGS:
        *result = flags_pack(machine->graph, &machine->flags);
        break;
    case UOP_EVALUATE:
        run_evaluation(machine, &lifted->meaning, uop->result);
        break;
    case UOP_LOAD_MASKED:
        *result = memory_load_masked(memory, address, c);
        break;
    case UOP_STORE_MASKED:
        memory_store_masked(memory, address, c, b);
        break;
    case UOP_READ_RANGE:
        memory_read_range(memory, a, b);
        break;
    case UOP_CLOBBER:
        memory_clobber(memory, a, b);
        break;
    case UOP_FILL:
        memory_fill(memory, a, b, c);
        break;
    case UOP_COPY:
        memory_copy(memory, a, b, c);
        break;
    case UOP_SAVE_STATE:
        save_state(machine, a, b, uop->operation);
        machine->last_save = (struct state_detour){
            machine->step, .components = graph_bits(machine->graph, b).value, lifted->address};
        break;
    case UOP_REPORT:
        if (machine->loaded.sizes[0] == uop->size)
            graph_assert(
                machine->graph, a,
                (struct bits){machine->loaded.values[0] & low_bits(8 * uop->size), low_bits(8 * uop->size)});
        break;
    case UOP_SYSTEM_CALL:
        play_system_call(machine, lifted, true);
        break;
    case UOP_BARRIER:
        memory_barrier(memory, false);
        break;
    default:
        machine_gap(machine, machine->step);
    }
}

static void run_uops(struct machine *machine, const struct lifted *lifted)
{
    const struct meaning *meaning = &lifted->meaning;
    for (const struct uop *uop = meaning->uops; uop < meaning->uops + meaning->uop_count; uop++) {
        node_id a = value_of(machine, meaning, uop->a), b = value_of(machine, meaning, uop->b);
        node_id c = value_of(machine, meaning, uop->c);
        if (uop->kind == UOP_APPLY)
            machine->slots[uop->result] = graph_apply(machine->graph, uop->operation, uop->size, a, b, c);
        else if (uop->kind == UOP_LOAD)
            machine->slots[uop->result] = run_load(machine, uop, (struct address){a, uop->displacement});
        else if (uop->kind == UOP_STORE)
            run_store(machine, uop, (struct address){a, uop->displacement}, b);
        else
            run_rare(machine, lifted, uop, a, b, c);
    }
}

static void commit_flags(struct machine *machine, const struct meaning *meaning)
{
    const struct flags_output *output = &meaning->flags;
    struct flags flags = machine->flags;
    if (output->change == FLAGS_REPLACED)
        flags = (struct flags){output->kind, output->width, .a = value_of(machine, meaning, output->a),
                               .b = value_of(machine, meaning, output->b),
                               .result = value_of(machine, meaning, output->result)};
    flags.undefined |= output->undefined;
    if (output->carry != NO_SLOT || output->undefined & FLAG_CARRY)
        flags.carry = value_of(machine, meaning, output->carry);
    machine_set_flags(machine, &flags);
}

static void commit(struct machine *machine, const struct meaning *meaning)
{
    if (meaning->flags.change != FLAGS_KEPT)
        commit_flags(machine, meaning);
    node_id values[STATE_SLOTS];
    size_t count = meaning->output_count;
    for (size_t i = 0; i < count; i++)
        values[i] = value_of(machine, meaning, meaning->outputs[i].value);
    for (size_t i = 0; i < count; i++) {
        slot target = meaning->outputs[i].target;
        bool is_ignored = machine->options.paper_rules && target >= R_K0 && target < R_COUNT;
        if (is_ignored && values[i] != machine->slots[target])
            values[i] = graph_unknown(machine->graph, 64);
        machine_set(machine, target, values[i]);
    }
}

static void learn_from_path(struct machine *machine, const struct lifted *lifted, uint64_t next_address)
{
    const struct meaning *meaning = &lifted->meaning;
    if (meaning->destination != NO_SLOT) {
        graph_assert(machine->graph, machine->slots[meaning->destination], bits_constant(next_address));
    } else if (lifted->flow == CONTROL_BRANCH && lifted->target != lifted->address + lifted->length &&
               !machine->options.paper_rules) {
        struct truth truth = meaning->taken != NO_SLOT
                                 ? (struct truth){machine->slots[meaning->taken], false}
                                 : flags_test(machine->graph, &machine->flags, meaning->condition);
        graph_assert(machine->graph, truth.node,
                     bits_constant((next_address == lifted->target) != truth.negated));
    }
}

/* The flags only ever rise, so they are known wherever two observations of them agree. */
static void raise_exceptions(struct machine *machine)
{
    struct graph *graph = machine->graph;
    machine_set(machine, SLOT_EXCEPTIONS,
                graph_apply(graph, OP_OR, 8, machine->slots[SLOT_EXCEPTIONS], graph_unknown(graph, 6), 0));
}

static void note_restore(struct machine *machine, const struct lifted *lifted)
{
    enum {
        SHORT_ROUTINE = 64 /* in bytes */
    };
    struct state_detour detour = machine->last_save;
    detour.restore_step = machine->step;
    detour.components &= graph_bits(machine->graph, machine->slots[R_RAX]).value;
    machine->last_save.components = 0;
    if (detour.components && lifted->address - detour.address < SHORT_ROUTINE)
        machine->failed |= !array_push(&machine->detours, detour);
}

static void drop_observations(struct observed_lanes *lanes)
{
    if (lanes->any) {
        memset(lanes->sizes, 0, sizeof lanes->sizes);
        lanes->any = false;
    }
}

void machine_execute(struct machine *machine, uint32_t step, const struct lifted *lifted,
                     uint64_t next_address)
{
    machine->step = step;
    run_uops(machine, lifted);
    if (lifted->flow != CONTROL_NEXT && next_address)
        learn_from_path(machine, lifted, next_address);
    commit(machine, &lifted->meaning);
    if (lifted->may_raise)
        raise_exceptions(machine);
    if (lifted->restores_state)
        note_restore(machine, lifted);
    if (lifted->sets_rounding)
        machine_note_rounding_change(machine);
    machine->logged_result = NO_SLOT;
    drop_observations(&machine->loaded);
    drop_observations(&machine->overwritten);
    graph_propagate(machine->graph);
}

void machine_interrupt(struct machine *machine, uint32_t step, const struct lifted *lifted)
{
    machine->step = step;
    if (lifted->flow == CONTROL_SYSTEM_CALL) {
        play_system_call(machine, lifted, false);
    } else if (lifted->flow == CONTROL_CALL) {

        node_id size = graph_constant(machine->graph, 8);
        memory_clobber(machine->memory,
                       graph_apply(machine->graph, OP_SUB, 64, machine->slots[R_RSP], size, 0), size);
    } else if (lifted->is_piecewise) {
        if (lifted_accesses_memory(lifted))
            memory_barrier(machine->memory, false);
        machine_forget_vectors(machine);
    } else if (lifted->is_repeated) {
        machine->slots[SLOT_ITERATIONS_LEFT] = graph_unknown(machine->graph, 64);
        machine_execute(machine, step, lifted, 0);
        machine->slots[SLOT_ITERATIONS_LEFT] = machine->zero;
    }
}
