/* The registers of a machine, and their past. */
#include "base/util.h"
#include "emulator/machine/machine_state.h"

void machine_set(struct machine *machine, slot target, node_id value)
{
    if (machine->slots[target] == value)
        return;
    machine->slots[target] = value;
    if (!array_push(&machine->histories[target].versions, (struct version){machine->step + 1, value}))
        machine->failed = true;
}

void machine_set_flags(struct machine *machine, const struct flags *flags)
{
    machine->flags = *flags;
    if (!array_push(&machine->flags_history, (struct flags_version){machine->step + 1, *flags}))
        machine->failed = true;
}

static node_id direction_in(struct graph *graph, node_id rflags)
{
    node_id shifted =
        graph_apply(graph, OP_SHR, 16, rflags, graph_constant(graph, __builtin_ctz(FLAG_DIRECTION)), 0);
    return graph_apply(graph, OP_COPY, 1, shifted, 0, 0);
}

void machine_set_rflags(struct machine *machine, node_id rflags)
{
    machine_set_flags(machine, &(struct flags){FLAGS_PACKED, 16, .a = rflags});
    machine_set(machine, SLOT_DIRECTION, direction_in(machine->graph, rflags));
}

node_id machine_rflags(struct machine *machine)
{
    struct graph *graph = machine->graph;
    node_id rflags = graph_apply(graph, OP_BLEND, 64, flags_pack(graph, &machine->flags),
                                 graph_unknown(graph, 32), graph_constant(graph, STATUS_FLAGS));
    graph_assert_equal(graph, direction_in(graph, rflags), machine->slots[SLOT_DIRECTION]);
    return rflags;
}

void machine_forget_vectors(struct machine *machine)
{
    struct graph *graph = machine->graph;
    for (unsigned target = R_K0; target < R_ALL_COUNT; target++)
        machine_set(machine, target, graph_unknown(graph, 64));
    graph_assert(graph, machine->slots[R_MXCSR],
                 (struct bits){0, ~(uint64_t)(UINT32_MAX & ~MXCSR_EXCEPTIONS)});
    machine_set(machine, SLOT_EXCEPTIONS, graph_unknown(graph, 6));
}

void machine_note_rounding_change(struct machine *machine)
{
    machine->failed |= !array_push(&machine->rounding_changes, machine->step);
}

bool machine_changes_rounding(const struct machine *machine, uint32_t first, uint32_t last)
{
    const uint32_t *steps = machine->rounding_changes.items;
    size_t count = machine->rounding_changes.count, next = FIRST_WHERE(i, count, steps[i] >= first);
    return next < count && steps[next] <= last;
}

const struct state_detour *machine_detour(const struct machine *machine, size_t index)
{
    return index < machine->detours.count ? &machine->detours.items[index] : NULL;
}

static void forget_registers(struct machine *machine)
{
    for (unsigned target = 0; target < R_K0; target++)
        if (target != R_RIP && target != R_RFLAGS)
            machine_set(machine, target, graph_unknown(machine->graph, 64));
    machine_set_rflags(machine, graph_unknown(machine->graph, 16));
    machine_forget_vectors(machine);
}

struct machine *machine_create(struct graph *graph, struct memory *memory,
                               const struct machine_options *options)
{
    struct machine *machine = calloc(1, sizeof *machine);
    if (!machine)
        return NULL;
    machine->graph = graph;
    machine->memory = memory;
    machine->options = *options;
    machine->step = UINT32_MAX;
    machine->logged_result = NO_SLOT;
    machine->zero = machine->slots[SLOT_ITERATIONS_LEFT] = graph_constant(graph, 0);
    forget_registers(machine);
    if (!machine->failed)
        return machine;
    machine_free(machine);
    return NULL;
}

void machine_free(struct machine *machine)
{
    if (!machine)
        return;
    for (size_t i = 0; i < STATE_SLOTS; i++)
        array_free(&machine->histories[i].versions);
    array_free(&machine->flags_history);
    array_free(&machine->rounding_changes);
    array_free(&machine->detours);
    free(machine);
}

bool machine_failed(const struct machine *machine)
{
    return machine->failed;
}

void machine_gap(struct machine *machine, uint32_t step)
{
    machine->step = step;
    memory_barrier(machine->memory, true);
    machine->program_break = machine->last_save.components = 0;
    machine_note_rounding_change(machine);
    forget_registers(machine);
}

void machine_start_process(struct machine *machine)
{
    for (unsigned reg = 0; reg < R_ALL_COUNT; reg++)
        if (reg != R_RSP && reg != R_RIP)
            machine_observe_register(machine, reg,
                                     reg == R_MXCSR         ? MXCSR_DEFAULT
                                     : reg == R_X87_CONTROL ? X87_CONTROL_DEFAULT
                                                            : 0);
}

void machine_observe_register(struct machine *machine, unsigned reg, uint64_t value)
{
    struct graph *graph = machine->graph;
    if (reg == R_RFLAGS) {
        graph_assert(graph, machine_rflags(machine), bits_constant((uint32_t)value));
        /* The operands may stay unknown, though the flags no longer are. */
        machine_set_flags(machine, &(struct flags){FLAGS_PACKED, 16, .a = graph_constant(graph, value)});
    } else if (reg == R_MXCSR) {
        graph_assert(graph, machine->slots[reg], bits_constant(value & ~MXCSR_EXCEPTIONS));
        graph_assert(graph, machine->slots[SLOT_EXCEPTIONS], bits_constant(value & MXCSR_EXCEPTIONS));
    } else if (reg < R_ALL_COUNT) {
        graph_assert(graph, machine->slots[reg], bits_constant(value));
    }
    graph_propagate(graph);
}

void machine_observe_flags(struct machine *machine, unsigned mask, uint64_t value)
{
    struct graph *graph = machine->graph;
    if (mask & FLAG_DIRECTION)
        graph_assert(graph, machine->slots[SLOT_DIRECTION], bits_constant(!!(value & FLAG_DIRECTION)));
    if ((mask & STATUS_FLAGS) == STATUS_FLAGS)
        machine_set_flags(
            machine, &(struct flags){FLAGS_PACKED, 16, .a = graph_constant(graph, value & STATUS_FLAGS)});
    graph_propagate(graph);
}

void machine_expect_result(struct machine *machine, unsigned reg)
{
    if (machine->logged_result == NO_SLOT)
        machine->logged_result = reg;
}

void machine_observe_bits(struct machine *machine, unsigned reg, struct bits bits)
{
    uint64_t followed = reg == R_RFLAGS  ? STATUS_FLAGS | FLAG_DIRECTION
                        : reg == R_MXCSR ? ~(uint64_t)MXCSR_EXCEPTIONS
                                         : UINT64_MAX;
    graph_assert(machine->graph, reg == R_RFLAGS ? machine_rflags(machine) : machine->slots[reg],
                 (struct bits){bits.value & followed, bits.known & followed});
    graph_propagate(machine->graph);
}

static void observe_lane(struct observed_lanes *lanes, unsigned lane, unsigned size, uint64_t value)
{
    if (lane >= COUNT_OF(lanes->values))
        return;
    lanes->values[lane] = value;
    lanes->sizes[lane] = size;
    lanes->any = true;
}

void machine_observe_loaded(struct machine *machine, unsigned lane, unsigned size, uint64_t value)
{
    observe_lane(&machine->loaded, lane, size, value);
}

void machine_observe_overwritten(struct machine *machine, unsigned lane, unsigned size, uint64_t value)
{
    observe_lane(&machine->overwritten, lane, size, value);
}

node_id machine_node(struct machine *machine, unsigned reg, uint32_t step)
{
    if (step == UINT32_MAX)
        return machine->slots[reg];
    struct register_history *history = &machine->histories[reg];
    const struct version *versions = history->versions.items;
    size_t count = history->versions.count;
    /* Readers mostly move forward in small steps. */
    for (size_t at = history->last_found;
         at < MIN(history->last_found + 4, count) && versions[at].from <= step; at++)
        if (at + 1 == count || versions[at + 1].from > step)
            return versions[history->last_found = at].node;
    history->last_found = FIRST_WHERE(i, count - 1, versions[i + 1].from > step);
    return versions[history->last_found].node;
}

static struct partial_value read_rflags(struct machine *machine, uint32_t step)
{
    enum {
        ALWAYS_SET = 0x202,
        /* The trap, resume, alignment check and identification flags, which we do not follow. */
        UNTRACKED = 0x250100,
    };
    const struct flags_version *versions = machine->flags_history.items;
    size_t index = FIRST_WHERE(i, machine->flags_history.count - 1, versions[i + 1].from > step);
    struct partial_value flags = flags_partial(machine->graph, &versions[index].flags);
    struct partial_value direction =
        graph_partial(machine->graph, machine_node(machine, SLOT_DIRECTION, step));
    flags.value |= ALWAYS_SET | direction.value * FLAG_DIRECTION;
    flags.known &= ~(UNTRACKED | (~direction.known & 1) * FLAG_DIRECTION);
    flags.exact &= ~(UNTRACKED | (~direction.exact & 1) * FLAG_DIRECTION);
    flags.assumption = MAX(flags.assumption, direction.assumption);
    return flags;
}

struct partial_value machine_read(struct machine *machine, unsigned reg, uint32_t step)
{
    if (reg == R_RFLAGS)
        return read_rflags(machine, step);
    struct partial_value value = graph_partial(machine->graph, machine_node(machine, reg, step));
    if (reg != R_MXCSR)
        return value;
    struct partial_value flags = graph_partial(machine->graph, machine_node(machine, SLOT_EXCEPTIONS, step));
    return (struct partial_value){value.value | flags.value, (value.known | MXCSR_EXCEPTIONS) & flags.known,
                                  (value.exact | MXCSR_EXCEPTIONS) & flags.exact,
                                  MAX(value.assumption, flags.assumption)};
}
