/* Signal delivery and return, after the kernel's struct rt_sigframe. */
#include "base/util.h"
#include "emulator/machine/machine_state.h"
#include "linux/signal_frame.h"

static struct address saved_register(node_id base, int context_offset, unsigned reg)
{
    return (struct address){base, context_offset + signal_context_offset(reg)};
}

/* Where CPUs differ, this is Intel's layout, which is the larger. */
uint64_t saved_state_size(uint64_t mask, bool compacted)
{
    static const struct {
        uint16_t offset, size;
    } components[] = {
        [2] = {576, 256},   [3] = {960, 64}, [4] = {1024, 64},  [5] = {1088, 64},    [6] = {1152, 512},
        [7] = {1664, 1024}, [9] = {2688, 8}, [17] = {2752, 64}, [18] = {2816, 8192}, [19] = {960, 128},
    };
    uint64_t end = 576;
    for (unsigned i = 0; i < COUNT_OF(components); i++) {
        if (!(mask >> i & 1) || !components[i].size)
            continue;
        uint64_t offset = !compacted ? components[i].offset : i >= 17 ? roundup(end, 64) : end;
        end = MAX(end, offset + components[i].size);
    }
    return end;
}

static void enter_handler(struct machine *machine, node_id frame)
{
    machine_set(machine, R_RSP, frame);
    machine_forget_vectors(machine);
}

void machine_signal(struct machine *machine, uint32_t step, int signal, uint64_t resume_address)
{
    struct graph *graph = machine->graph;
    struct memory *memory = machine->memory;
    machine->step = step;
    node_id frame = graph_unknown(graph, 64);
    uint64_t size = SIGNAL_FRAME_SIZE + SIGNAL_FRAME_PADDING +
                    saved_state_size(machine->options.xcr0 ?: UINT64_MAX, false);
    memory_clobber(memory, frame, graph_constant(graph, size));
    for (unsigned reg = 0; reg < R_GENERAL_COUNT; reg++)
        memory_store(memory, saved_register(frame, SIGNAL_CONTEXT_OFFSET, reg), 8, machine->slots[reg]);
    memory_store(memory, saved_register(frame, SIGNAL_CONTEXT_OFFSET, R_RFLAGS), 8, machine_rflags(machine));
    if (resume_address)
        memory_store(memory, saved_register(frame, SIGNAL_CONTEXT_OFFSET, R_RIP), 8,
                     graph_constant(graph, resume_address));

    machine_set(machine, R_RAX, machine->zero);
    machine_set(machine, R_RDI, signal ? graph_constant(graph, signal) : graph_unknown(graph, 7));
    machine_set(machine, R_RSI,
                graph_apply(graph, OP_ADD, 64, frame, graph_constant(graph, SIGNAL_INFO_OFFSET), 0));
    machine_set(machine, R_RDX,
                graph_apply(graph, OP_ADD, 64, frame, graph_constant(graph, SIGNAL_CONTEXT_OFFSET), 0));
    machine_set(machine, SLOT_DIRECTION, machine->zero);
    enter_handler(machine, frame);
}

void machine_divert(struct machine *machine, uint32_t step)
{
    machine->step = step;
    memory_stray_store(machine->memory, false);
    static const slot arguments[] = {R_RAX, R_RDI, R_RSI, R_RDX};
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        machine_set(machine, arguments[i], graph_unknown(machine->graph, 64));
    machine_set(machine, SLOT_DIRECTION, graph_unknown(machine->graph, 1));
    enter_handler(machine, graph_unknown(machine->graph, 64));
}

void play_signal_return(struct machine *machine)
{
    node_id context = machine->slots[R_RSP];
    for (unsigned reg = 0; reg < R_GENERAL_COUNT; reg++)
        machine_set(machine, reg, memory_load(machine->memory, saved_register(context, 0, reg), 8));
    machine_set_rflags(machine, memory_load(machine->memory, saved_register(context, 0, R_RFLAGS), 8));
    machine_forget_vectors(machine);
}
