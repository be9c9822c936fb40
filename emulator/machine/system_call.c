/* The effects of system calls on registers and memory. Each may claim to write more than it did, never less.
 */
#include <asm/prctl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "emulator/machine/machine_state.h"
#include "emulator/machine/system_call_table.h"

static const uint8_t argument_registers[] = {R_RDI, R_RSI, R_RDX, R_R10, R_R8, R_R9};

struct call_in_play {
    struct machine *machine;
    struct graph *graph;
    node_id arguments[7]; /* from 1 */
    node_id result;
    bool completed;
};

static node_id number(const struct call_in_play *call, uint64_t value)
{
    return graph_constant(call->graph, value);
}

static node_id apply(const struct call_in_play *call, enum operation operation, node_id a, node_id b)
{
    return graph_apply(call->graph, operation, 64, a, b, 0);
}

static node_id choose(const struct call_in_play *call, node_id truth, node_id if_true, node_id if_false)
{
    return graph_apply(call->graph, OP_SELECT, 64, if_true, if_false, truth);
}

static node_id is_zero(const struct call_in_play *call, node_id value)
{
    return apply(call, OP_EQUAL, value, number(call, 0));
}

static node_id succeeded(const struct call_in_play *call)
{
    return apply(call, OP_BELOW, call->result, number(call, -4095));
}

static bool known_low_half(const struct call_in_play *call, node_id node, uint32_t *value)
{
    struct bits bits = graph_bits(call->graph, node);
    *value = bits.value;
    return (uint32_t)bits.known == UINT32_MAX;
}

static void clobber_unless_null(const struct call_in_play *call, node_id pointer, node_id length)
{
    memory_clobber(call->machine->memory, pointer,
                   choose(call, is_zero(call, pointer), number(call, 0), length));
}

static void touch_buffer(const struct call_in_play *call, const struct buffer_rule *rule)
{
    /* A call that has moved any data completes when it is broken off. */
    if (rule->result_counts && !call->completed)
        return;
    node_id pointer = call->arguments[rule->pointer];
    node_id count = rule->count ? graph_apply(call->graph, OP_COPY, rule->size > 1 ? 32 : 64,
                                              call->arguments[rule->count], 0, 0)
                                : number(call, 1);
    struct bits result = graph_bits(call->graph, call->result);
    if (rule->result_counts && bits_complete(result) && (int64_t)result.value >= 0)
        count = choose(call, apply(call, OP_BELOW, count, call->result), count, call->result);
    node_id length = apply(call, OP_MUL, count, number(call, rule->size));
    if (rule->is_read)
        memory_read_range(call->machine->memory, pointer, length);
    else
        clobber_unless_null(call, pointer, length);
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

static bool play_advice(const struct call_in_play *call)
{
    uint32_t advice;
    bool is_harmless = known_low_half(call, call->arguments[3], &advice) &&
                       (advice <= MADV_WILLNEED || (advice >= MADV_DONTFORK && advice <= MADV_DODUMP));
    if (!is_harmless)
        remap(call, call->arguments[1], call->arguments[2], number(call, 0));
    return true;
}

static bool play_segment_base(const struct call_in_play *call)
{
    uint32_t command;
    if (!known_low_half(call, call->arguments[1], &command) ||
        (command != ARCH_SET_FS && command != ARCH_SET_GS))
        return false;
    slot target = command == ARCH_SET_FS ? R_FS_BASE : R_GS_BASE;
    machine_set(call->machine, target,
                choose(call, succeeded(call), call->arguments[2], call->machine->slots[target]));
    return true;
}

/* In a new thread's path the call does not appear, so this is the parent's side. */
static bool play_clone(const struct call_in_play *call)
{
    uint32_t flags;
    if (!known_low_half(call, call->arguments[1], &flags) || flags & CLONE_VFORK)
        return false;
    if (flags & (CLONE_PARENT_SETTID | CLONE_PIDFD))
        memory_clobber(call->machine->memory, call->arguments[3], number(call, 4));
    if (flags & CLONE_CHILD_SETTID)
        memory_clobber(call->machine->memory, call->arguments[4], number(call, 4));
    return true;
}

static void play_select(const struct call_in_play *call)
{
    node_id bits = graph_apply(call->graph, OP_ADD, 32, call->arguments[1], number(call, 63), 0);
    node_id length = apply(call, OP_SHL, apply(call, OP_SHR, bits, number(call, 6)), number(call, 3));
    for (unsigned set = 2; set <= 4; set++)
        clobber_unless_null(call, call->arguments[set], length);
    clobber_unless_null(call, call->arguments[5], number(call, 16));
}

static bool play_memory_call(const struct call_in_play *call, uint32_t which)
{
    const node_id *arguments = call->arguments;
    node_id no = number(call, 0);
    switch (which) {
    case SYS_mmap:
        remap(call, call->result, arguments[2],
              is_zero(call, is_zero(call, apply(call, OP_AND, arguments[4], number(call, MAP_ANONYMOUS)))));
        if ((~graph_bits(call->graph, arguments[4]).known | graph_bits(call->graph, arguments[4]).value) &
            MAP_FIXED)
            memory_note_unmapping(call->machine->memory);
        return true;
    case SYS_mremap:
        remap(call, call->result, arguments[3], no);
        __attribute__((fallthrough));
    case SYS_munmap:
        remap(call, arguments[1], arguments[2], no);
        memory_note_unmapping(call->machine->memory);
        return true;
    case SYS_select:
    case SYS_pselect6:
        play_select(call);
        return true;
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        memory_protect(call->machine->memory, arguments[1], whole_pages(call, arguments[2]));
        return true;
    case SYS_madvise:
        return play_advice(call);
    case SYS_brk:
        play_break(call);
        return true;
    default:
        return false;
    }
}

static void play_numbered(const struct call_in_play *call, uint32_t which)
{
    uint32_t command;
    const struct system_call_rule *rule =
        system_call_rule(which, known_low_half(call, call->arguments[2], &command) ? &command : NULL);
    for (size_t i = 0; rule && i < COUNT_OF(rule->buffers) && rule->buffers[i].pointer; i++)
        touch_buffer(call, &rule->buffers[i]);
    if (rule || play_memory_call(call, which) || (which == SYS_clone && play_clone(call)) ||
        (which == SYS_arch_prctl && play_segment_base(call)))
        return;
    memory_barrier(call->machine->memory,
                   which == SYS_shmat || which == SYS_shmdt || which == SYS_remap_file_pages);
    uint32_t first;
    if (which == SYS_arch_prctl && !known_low_half(call, call->arguments[1], &first)) {
        machine_set(call->machine, R_FS_BASE, graph_unknown(call->graph, 64));
        machine_set(call->machine, R_GS_BASE, graph_unknown(call->graph, 64));
    }
}

/* The number may become known later, and then rule out the two calls that change other registers. */
static void play_unnumbered(const struct call_in_play *call)
{
    struct machine *machine = call->machine;
    node_id which = graph_apply(call->graph, OP_COPY, 32, machine->slots[R_RAX], 0, 0);
    node_id is_special = apply(call, OP_OR, apply(call, OP_EQUAL, which, number(call, SYS_rt_sigreturn)),
                               apply(call, OP_EQUAL, which, number(call, SYS_arch_prctl)));
    memory_barrier(machine->memory, true);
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
    for (size_t i = 0; i < COUNT_OF(argument_registers); i++)
        machine_observe_register(machine, argument_registers[i], registers[argument_registers[i]]);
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
    for (size_t i = 0; i < COUNT_OF(argument_registers); i++)
        call.arguments[i + 1] = slots[argument_registers[i]];
    uint32_t which;
    bool is_numbered = known_low_half(&call, slots[R_RAX], &which);
    if (is_numbered && which == SYS_rt_sigreturn && completed) {
        play_signal_return(machine);
        return;
    }
    if (!is_numbered)
        play_unnumbered(&call);
    else if (machine->options.paper_rules)
        memory_barrier(machine->memory, true);
    else
        play_numbered(&call, which);
    if (is_numbered && which == SYS_arch_prctl && machine->options.paper_rules)
        machine_set(machine, R_FS_BASE, graph_unknown(graph, 64));
    machine_set(machine, R_RAX, call.result);
    machine_set(machine, R_RCX,
                is_numbered && completed ? graph_constant(graph, lifted->address + lifted->length)
                                         : graph_unknown(graph, 64));
    machine_set(machine, R_R11, graph_unknown(graph, 64));
}
