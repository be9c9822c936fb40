/* The effects of system calls on registers and mappings, and those that outlast them. */
#include "emulator/machine/system_call.h"

#include <asm/prctl.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/util.h"

static node_id succeeded(const struct call_in_play *call)
{
    return apply(call, OP_BELOW, call->result, number(call, -LARGEST_ERRNO));
}

static bool known_low_half(const struct call_in_play *call, node_id node, uint32_t *value)
{
    struct bits bits = graph_bits(call->graph, node);
    *value = bits.value;
    return (uint32_t)bits.known == UINT32_MAX;
}

static node_id whole_pages(const struct call_in_play *call, node_id length)
{
    return apply(call, OP_AND, apply(call, OP_ADD, length, number(call, 4095)), number(call, -4096));
}

static void remap(const struct call_in_play *call, node_id start, node_id length, node_id zeroed)
{
    memory_remap(call->machine->memory, start, whole_pages(call, length), zeroed);
}

/* Growing the heap changes no byte that the program could have touched, but shrinking it does. */
static void play_break(const struct call_in_play *call)
{
    struct machine *machine = call->machine;
    enum {
        FARTHEST_SHRINK = 1 << 30
    };
    node_id old = machine->program_break, wanted = call->arguments[1];
    node_id length = old ? choose(call, apply(call, OP_BELOW, wanted, old), apply(call, OP_SUB, old, wanted),
                                  number(call, 0))
                         : number(call, FARTHEST_SHRINK);
    remap(call, wanted, choose(call, is_zero(call, wanted), number(call, 0), length), number(call, 0));
    if (machine->options.is_alone)
        machine->program_break = call->result;
}

static void play_segment_base(const struct call_in_play *call)
{
    uint32_t command;
    bool is_known = known_low_half(call, call->arguments[1], &command);
    for (unsigned target = R_FS_BASE; target <= R_GS_BASE; target++)
        if (!is_known)
            machine_set(call->machine, target, graph_unknown(call->graph, 64));
        else if (command == (target == R_FS_BASE ? ARCH_SET_FS : ARCH_SET_GS))
            machine_set(call->machine, target,
                        choose(call, succeeded(call), call->arguments[2], call->machine->slots[target]));
}

static void play_map(const struct call_in_play *call)
{
    struct memory *memory = call->machine->memory;
    struct bits flags = graph_bits(call->graph, call->arguments[4]);
    uint64_t possible = flags.value | ~flags.known;
    node_id length =
        unless_zero(call, call->known.has_result ? succeeded(call) : number(call, 1), call->arguments[2]);
    remap(call, call->result, length,
          is_zero(call, is_zero(call, apply(call, OP_AND, call->arguments[4], number(call, MAP_ANONYMOUS)))));
    if (!(possible & MAP_SHARED) && flags.value & MAP_ANONYMOUS)
        memory_note_private(memory);
    if (possible & MAP_FIXED)
        memory_note_unmapping(memory);
}

/* No argument gives the length. What is still unmapped in the end was shared, and more may have been. */
static void play_detach(const struct call_in_play *call)
{
    enum {
        LONGEST_SOUGHT = 1 << 30
    };
    struct memory *memory = call->machine->memory;
    uint64_t length = PAGE_BYTES;
    while (length < LONGEST_SOUGHT && !memory_is_mapped(memory, call->known.arguments[1] + length))
        length += PAGE_BYTES;
    remap(call, call->arguments[1], number(call, length), number(call, 0));
    memory_note_unmapping(memory);
    memory_barrier(memory, true);
}

static void play_discard(const struct call_in_play *call)
{
    remap(call, call->arguments[1], call->arguments[2], number(call, 0));
    struct bits advice = graph_bits(call->graph, call->arguments[3]);
    if (call->known.number == SYS_madvise && !call->machine->options.calls_were_watched &&
        !(uint32_t)((advice.value ^ MADV_FREE) & advice.known))
        memory_note_lazy_free(call->machine->memory);
}

static void play_mapping(const struct call_in_play *call, enum call_mapping mapping)
{
    struct memory *memory = call->machine->memory;
    const node_id *arguments = call->arguments;
    node_id no = number(call, 0);
    switch (mapping) {
    case MAPPING_MAP:
        play_map(call);
        break;
    case MAPPING_MOVE:
        remap(call, call->result, arguments[3], no);
        __attribute__((fallthrough));
    case MAPPING_UNMAP:
        remap(call, arguments[1], arguments[2], no);
        memory_note_unmapping(memory);
        break;
    case MAPPING_PROTECT:
        memory_protect(memory, arguments[1], whole_pages(call, arguments[2]));
        break;
    case MAPPING_DISCARD:
        play_discard(call);
        break;
    case MAPPING_BREAK:
        play_break(call);
        break;
    case MAPPING_DETACH:
        if (!call->machine->options.calls_were_watched)
            play_detach(call);
        break;
    case MAPPING_ATTACH: /* nothing was there, and what is there now is shared */
    case MAPPING_NONE:
        break;
    }
}

/* A child that shares the memory may have written any of it. The one that posix_spawn makes keeps to its own
 * stack and to libc's frames. */
static void play_child(const struct call_in_play *call, const struct system_call *kind)
{
    const struct machine *machine = call->machine;
    node_id flags =
        call->known.number == SYS_vfork ? number(call, CLONE_VM) : operand_node(call, kind->flags);
    node_id shares = apply(call, OP_EQUAL, apply(call, OP_AND, flags, number(call, CLONE_VM | CLONE_THREAD)),
                           number(call, CLONE_VM));
    node_id is_spawn = number(call, 0);
    if (kind->flags.argument) {
        node_id caller = memory_peek(machine->memory, (struct address){machine->slots[R_RSP]}, 8);
        is_spawn =
            apply(call, OP_BELOW, apply(call, OP_SUB, caller, number(call, machine->options.libc_start)),
                  number(call, machine->options.libc_end - machine->options.libc_start));
    }
    memory_clobber(machine->memory, graph_unknown(call->graph, 64),
                   unless_zero(call, shares, unless_zero(call, is_spawn, graph_unknown(call->graph, 64))));
    memory_barrier_if(machine->memory, unless_zero(call, shares, is_zero(call, is_spawn)));
}

/* Which file a descriptor names is not known. A position that is an address may be one in /proc/self/mem. */
static void play_positioned_write(const struct call_in_play *call)
{
    uint64_t which = call->known.number;
    struct memory *memory = call->machine->memory;
    if ((which == SYS_pwrite64 || which == SYS_pwritev || which == SYS_pwritev2) &&
        memory_is_mapped(memory, call->known.arguments[4]))
        memory_remap(memory, call->arguments[4], which == SYS_pwrite64 ? call->arguments[3] : call->result,
                     number(call, 0));
}

static bool may_change_file(const struct call_in_play *call, const struct system_call *kind)
{
    struct bits flags = kind->traits & CALL_OPENS ? graph_bits(call->graph, operand_node(call, kind->flags))
                                                  : bits_constant(0);
    uint32_t first = call->known.arguments[1];
    return (kind->traits & CALL_WRITES_FILE && (first > STDERR_FILENO || kind->rule.buffers->flags == 0)) ||
           (flags.value | ~flags.known) & O_TRUNC || call->known.number == SYS_creat;
}

/* The writers that a call sets going, where the dump does not list them. */
static void play_unlisted_writers(const struct call_in_play *call, const struct system_call *kind)
{
    const struct machine *machine = call->machine;
    if (!machine->options.writers_are_listed && kind->traits & CALL_SPAWNS)
        play_child(call, kind);
    if (!machine->options.writers_are_listed && may_change_file(call, kind))
        memory_note_file_write(machine->memory);
    if (machine->options.calls_were_watched)
        return;
    play_positioned_write(call);
    if (kind->traits & CALL_STARTS_IO)
        memory_expose_all(machine->memory);
}

/* Gives 0 once the number and the command prove that nothing is written. */
static bool written_length(void *context UNUSED, const uint64_t *inputs, uint64_t *outputs)
{
    const struct call_rule *rule = system_call_rule(inputs[0], inputs[1]);
    if (!rule || rule->mapping)
        return false;
    for_each_buffer (buffer, rule)
        if (!(buffer->flags & BUFFER_READ))
            return false;
    outputs[0] = 0;
    return true;
}

static void play_unknown_command(const struct call_in_play *call, node_id command)
{
    node_id length;
    graph_call(call->graph, written_length, NULL, (node_id[]){number(call, call->known.number), command}, 2,
               &length, 1);
    if (call->known.number == SYS_madvise)
        play_discard(call);
    else
        play_unplaced_write(call, length);
}

static void play_numbered(const struct call_in_play *call)
{
    const struct system_call *kind = system_call_of(call->known.number);
    node_id command = kind ? operand_node(call, kind->command) : number(call, 0);
    struct bits bits = graph_bits(call->graph, command);
    const struct call_rule *rule = system_call_rule(call->known.number, bits.value);
    if (!bits_complete(bits)) {
        play_unknown_command(call, command);
    } else if (kind && rule) {
        play_buffers(call, rule);
        play_mapping(call, rule->mapping);
        play_unlisted_writers(call, kind);
    } else if (!call->known.has_result || !is_refusal(call->known.result)) {
        memory_barrier(call->machine->memory, !kind);
    }
    if (call->known.number == SYS_arch_prctl)
        play_segment_base(call);
}

/* The number may become known later, and then rule out the two calls that change other registers. */
static void play_unnumbered(const struct call_in_play *call)
{
    struct machine *machine = call->machine;
    node_id which = graph_apply(call->graph, OP_COPY, 32, machine->slots[R_RAX], 0, 0);
    node_id is_special = apply(call, OP_OR, apply(call, OP_EQUAL, which, number(call, SYS_rt_sigreturn)),
                               apply(call, OP_EQUAL, which, number(call, SYS_arch_prctl)));
    memory_stray_store(machine->memory, true);
    if (call->completed && !machine->options.paper_rules)
        play_unplaced_write(call, number(call, 1));
    machine->program_break = 0;
    machine_set_rflags(machine,
                       choose(call, is_special, graph_unknown(call->graph, 32), machine_rflags(machine)));
    for (unsigned reg = 0; reg < R_K0; reg++)
        if (reg != R_RIP && reg != R_RFLAGS)
            machine_set(machine, reg,
                        choose(call, is_special, graph_unknown(call->graph, 64), machine->slots[reg]));
    machine_forget_vectors(machine);
}

void machine_observe_system_call(struct machine *machine, uint32_t number, const uint64_t *registers)
{
    graph_assert(machine->graph, machine->slots[R_RAX], (struct bits){number, UINT32_MAX});
    for (size_t i = 1; i <= CALL_ARGUMENTS; i++)
        machine_observe_register(machine, call_argument_registers[i], registers[call_argument_registers[i]]);
}

void play_system_call(struct machine *machine, const struct lifted *lifted, bool completed)
{
    struct graph *graph = machine->graph;
    const node_id *slots = machine->slots;
    bool is_logged = completed && machine->loaded.sizes[0] == 8;
    struct call_in_play call = {
        machine,
        graph,
        .result = is_logged ? graph_constant(graph, machine->loaded.values[0]) : graph_unknown(graph, 64),
        .completed = completed,
    };
    uint32_t which;
    bool is_numbered = known_low_half(&call, slots[R_RAX], &which);
    call.known = (struct made_call){which, .has_result = is_logged, machine->loaded.values[0]};
    for (size_t i = 1; i <= CALL_ARGUMENTS; i++) {
        struct bits bits = graph_bits(graph, call.arguments[i] = slots[call_argument_registers[i]]);
        call.known.arguments[i] = bits.value | ~bits.known;
    }
    if (is_numbered && which == SYS_rt_sigreturn && completed) {
        play_signal_return(machine);
        return;
    }
    if (!is_numbered)
        play_unnumbered(&call);
    else if (machine->options.paper_rules)
        memory_stray_store(machine->memory, true);
    else
        play_numbered(&call);
    if (is_numbered && which == SYS_arch_prctl && machine->options.paper_rules)
        machine_set(machine, R_FS_BASE, graph_unknown(graph, 64));
    machine_set(machine, R_RAX, call.result);
    machine_set(machine, R_RCX,
                is_numbered && completed ? graph_constant(graph, lifted->address + lifted->length)
                                         : graph_unknown(graph, 64));
    machine_set(machine, R_R11, graph_unknown(graph, 64));
}
