#include "emulator/machine/concrete.h"

#include "base/util.h"
#include "emulator/machine/machine_state.h"

struct number {
    uint64_t value;
    bool is_unknown;
};

static const struct number unknown = {.is_unknown = true};

static inline struct number get(const struct concrete *concrete, const struct meaning *meaning, slot source)
{
    return source < SLOT_CONSTANT ? (struct number){concrete->values[source], concrete->is_unknown[source]}
                                  : (struct number){meaning->constants[source - SLOT_CONSTANT]};
}

static inline void set(struct concrete *concrete, slot target, struct number number)
{
    concrete->values[target] = number.value;
    concrete->is_unknown[target] = number.is_unknown;
}

static void set_packed_flags(struct concrete *concrete, struct number rflags)
{
    concrete->flags =
        (struct flags_output){FLAGS_REPLACED, FLAGS_PACKED, 16, 0, SLOT_FLAGS_A, NO_SLOT, NO_SLOT, NO_SLOT};
    set(concrete, SLOT_FLAGS_A, rflags);
}

void concrete_open(struct concrete *concrete, struct machine *machine)
{
    *concrete = (struct concrete){machine};
    for (unsigned target = 0; target < STATE_SLOTS; target++)
        concrete->is_unknown[target] = target != NO_SLOT;
    set_packed_flags(concrete, unknown);
}

void concrete_observe_flags(struct concrete *concrete, unsigned mask, uint64_t value)
{
    if (mask & FLAG_DIRECTION)
        set(concrete, SLOT_DIRECTION, (struct number){!!(value & FLAG_DIRECTION)});
    if ((mask & STATUS_FLAGS) == STATUS_FLAGS)
        set_packed_flags(concrete, (struct number){value & STATUS_FLAGS});
}

void concrete_observe_register(struct concrete *concrete, unsigned reg, uint64_t value)
{
    if (reg == R_RFLAGS)
        concrete_observe_flags(concrete, STATUS_FLAGS | FLAG_DIRECTION, value);
    else if (reg < R_ALL_COUNT && reg != R_RIP)
        set(concrete, reg, (struct number){reg == R_MXCSR ? value & ~MXCSR_EXCEPTIONS : value});
}

static node_id node_of(const struct concrete *concrete, slot source)
{
    struct graph *graph = concrete->machine->graph;
    return concrete->is_unknown[source]
               ? graph_unknown(graph, source == SLOT_DIRECTION || source == SLOT_FLAGS_CARRY ? 1 : 64)
               : graph_constant(graph, concrete->values[source]);
}

static struct number number_of(const struct concrete *concrete, node_id node)
{
    struct bits bits = graph_bits(concrete->machine->graph, node);
    return (struct number){bits.value, !bits_complete(bits)};
}

/* Flags are seldom read, so the graph may work them out. */
static struct flags flags_in_graph(const struct concrete *concrete)
{
    const struct flags_output *flags = &concrete->flags;
    return (struct flags){flags->kind,
                          flags->width,
                          flags->undefined,
                          flags->a == NO_SLOT ? 0 : node_of(concrete, SLOT_FLAGS_A),
                          flags->b == NO_SLOT ? 0 : node_of(concrete, SLOT_FLAGS_B),
                          flags->result == NO_SLOT ? 0 : node_of(concrete, SLOT_FLAGS_RESULT),
                          flags->carry == NO_SLOT ? 0 : node_of(concrete, SLOT_FLAGS_CARRY)};
}

static struct number read_flags(const struct concrete *concrete, const struct uop *uop)
{
    struct graph *graph = concrete->machine->graph;
    struct flags flags = flags_in_graph(concrete);
    return number_of(concrete, uop->kind == UOP_PACK_FLAGS
                                   ? flags_pack(graph, &flags)
                                   : truth_node(graph, flags_test(graph, &flags, uop->operation)));
}

/* False if the address is not known. */
static inline bool access_memory(const struct concrete *concrete, struct number base, int32_t displacement,
                                 struct number size, bool writes)
{
    uint64_t address = base.value + displacement;
    if (!concrete->listener || (!size.is_unknown && !size.value))
        return true;
    if (base.is_unknown || size.is_unknown)
        return false;
    concrete->listener(concrete->context, &(struct access_report){0, writes, true, true, address,
                                                                  MIN(size.value, UINT64_MAX - address)});
    return true;
}

static __attribute__((noinline)) enum concrete_outcome
run_rare(struct concrete *concrete, const struct meaning *meaning, const struct uop *uop)
{
    struct number a = get(concrete, meaning, uop->a), b = get(concrete, meaning, uop->b),
                  c = get(concrete, meaning, uop->c);
    bool is_placed = true;
    switch (uop->kind) {
    case UOP_UNKNOWN:
        set(concrete, uop->result, unknown);
        break;
    case UOP_CONDITION:
    case UOP_PACK_FLAGS:
        set(concrete, uop->result, read_flags(concrete, uop));
        break;
    case UOP_EVALUATE: /* What reaches a general register from there is logged. */
        for (size_t i = 0; i < meaning->evaluation->output_count; i++)
            set(concrete, uop->result + i, unknown);
        break;
    case UOP_LOAD_MASKED:
    case UOP_STORE_MASKED:
        if (uop->kind == UOP_LOAD_MASKED)
            set(concrete, uop->result, unknown);
        is_placed = access_memory(concrete, a, uop->displacement,
                                  (struct number){(uint8_t)c.value ? 8 : 0, c.is_unknown},
                                  uop->kind == UOP_STORE_MASKED);
        break;
    case UOP_READ_RANGE:
    case UOP_CLOBBER:
    case UOP_FILL:
    case UOP_COPY:
        is_placed = (uop->kind != UOP_COPY || access_memory(concrete, c, 0, b, false)) &&
                    access_memory(concrete, a, 0, b, uop->kind != UOP_READ_RANGE);
        break;
    case UOP_REPORT:
        break;
    default:
        return CONCRETE_NEEDS_MACHINE;
    }
    return is_placed ? CONCRETE_DONE : CONCRETE_LACKS_ADDRESS;
}

static inline enum concrete_outcome run_uop(struct concrete *concrete, const struct meaning *meaning,
                                            const struct uop *uop)
{
    struct number a = get(concrete, meaning, uop->a);
    if (uop->kind == UOP_APPLY && uop->operation == OP_ADD && uop->size == 64) {
        struct number b = get(concrete, meaning, uop->b);
        set(concrete, uop->result, (struct number){a.value + b.value, a.is_unknown | b.is_unknown});
        return CONCRETE_DONE;
    }
    if (uop->kind == UOP_APPLY) {
        struct number b = get(concrete, meaning, uop->b), c = get(concrete, meaning, uop->c);
        set(concrete, uop->result,
            (struct number){operation_evaluate(uop->operation, uop->size, a.value, b.value, c.value),
                            a.is_unknown | b.is_unknown | c.is_unknown});
        return CONCRETE_DONE;
    }
    if (uop->kind == UOP_LOAD) {
        set(concrete, uop->result,
            (struct number){concrete->loaded[uop->operation] & low_bits(8 * uop->size),
                            concrete->loaded_sizes[uop->operation] < uop->size});
        concrete->loaded_sizes[uop->operation] = 0;
    } else if (uop->kind != UOP_STORE) {
        return run_rare(concrete, meaning, uop);
    }
    return access_memory(concrete, a, uop->displacement, (struct number){uop->size}, uop->kind == UOP_STORE)
               ? CONCRETE_DONE
               : CONCRETE_LACKS_ADDRESS;
}

static inline void commit_flags(struct concrete *concrete, const struct meaning *meaning)
{
    const struct flags_output *output = &meaning->flags;
    if (output->change == FLAGS_REPLACED) {
        concrete->flags = *output;
        set(concrete, SLOT_FLAGS_A, get(concrete, meaning, output->a));
        set(concrete, SLOT_FLAGS_B, get(concrete, meaning, output->b));
        set(concrete, SLOT_FLAGS_RESULT, get(concrete, meaning, output->result));
    } else {
        concrete->flags.undefined |= output->undefined;
    }
    if (output->carry != NO_SLOT || output->undefined & FLAG_CARRY) {
        concrete->flags.carry = output->carry;
        set(concrete, SLOT_FLAGS_CARRY, get(concrete, meaning, output->carry));
    }
}

static __attribute__((noinline)) void commit_at_once(struct concrete *concrete, const struct meaning *meaning)
{
    struct number values[STATE_SLOTS];
    size_t count = meaning->output_count;
    for (size_t i = 0; i < count; i++)
        values[i] = get(concrete, meaning, meaning->outputs[i].value);
    for (size_t i = 0; i < count; i++)
        set(concrete, meaning->outputs[i].target, values[i]);
}

static inline enum concrete_outcome commit(struct concrete *concrete, const struct lifted *lifted)
{
    const struct meaning *meaning = &lifted->meaning;
    memset(concrete->loaded_sizes, 0, sizeof concrete->loaded_sizes);
    concrete->is_unknown[SLOT_EXCEPTIONS] |= lifted->may_raise;
    if (meaning->flags.change != FLAGS_KEPT)
        commit_flags(concrete, meaning);
    if (meaning->output_count == 1)
        set(concrete, meaning->outputs->target, get(concrete, meaning, meaning->outputs->value));
    else if (meaning->output_count)
        commit_at_once(concrete, meaning);
    return CONCRETE_DONE;
}

static __attribute__((noinline)) enum concrete_outcome run_uops(struct concrete *concrete,
                                                                const struct lifted *lifted)
{
    const struct meaning *meaning = &lifted->meaning;
    for (const struct uop *uop = meaning->uops, *end = uop + meaning->uop_count; uop < end; uop++) {
        enum concrete_outcome outcome = run_uop(concrete, meaning, uop);
        if (outcome != CONCRETE_DONE) {
            memset(concrete->loaded_sizes, 0, sizeof concrete->loaded_sizes);
            return outcome;
        }
    }
    return commit(concrete, lifted);
}

/* Branches, moves and comparisons of registers have no micro-ops, and are spared the set-up for them. */
enum concrete_outcome concrete_execute(struct concrete *concrete, const struct lifted *lifted)
{
    return lifted->meaning.uop_count ? run_uops(concrete, lifted) : commit(concrete, lifted);
}

/* No address of the kernel's depends on the others, which are many. */
static bool is_lent(slot target)
{
    return (target < R_K0 && target != R_RIP && target != R_RFLAGS) || target == SLOT_DIRECTION;
}

bool concrete_lend(struct concrete *concrete, bool (*play)(void *context), void *context)
{
    struct machine *machine = concrete->machine;
    for (unsigned target = 0; target < STATE_SLOTS; target++)
        if (is_lent(target))
            machine_set(machine, target, node_of(concrete, target));
    machine->flags = flags_in_graph(concrete);
    node_id before[STATE_SLOTS];
    memcpy(before, machine->slots, sizeof before);
    bool is_played = play(context);
    for (unsigned target = 0; target < STATE_SLOTS; target++)
        if (machine->slots[target] != before[target])
            set(concrete, target, is_lent(target) ? number_of(concrete, machine->slots[target]) : unknown);
    set_packed_flags(concrete, unknown);
    return is_played;
}
