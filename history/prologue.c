/* How far below its frame pointer a function keeps the stack pointer. `leave` destroys rsp, and unwind tables
 * do not say this, so the answer comes from running the prologue. */
#include "base/util.h"
#include "history/history.h"

enum {
    LONGEST_PROLOGUE = 24,
    LONGEST_FUNCTION = 1 << 13, /* in instructions */
};

static const struct lifted *lift_at(struct history *history, uint64_t address)
{
    uint8_t bytes[16];
    return lift(history->timeline.lifter, address, bytes,
                dump_read(history->dump, address, bytes, sizeof bytes));
}

static bool moves_stack(const struct lifted *lifted)
{
    return lifted->flow == CONTROL_NEXT && lifted->writes & 1 << R_RSP;
}

/* Returns the address after the prologue. */
static uint64_t run_prologue(struct history *history, struct machine *machine, uint64_t address)
{
    for (uint32_t step = 0; step < LONGEST_PROLOGUE; step++) {
        const struct lifted *lifted = lift_at(history, address);
        if (!lifted || lifted->flow != CONTROL_NEXT)
            break;
        machine_execute(machine, step, lifted, 0);
        address += lifted->length;
        if (moves_stack(lifted) && lifted->uses & 1 << R_RSP)
            break;
    }
    return address;
}

/* 0 if the prologue sets no frame pointer. */
static uint64_t size_from(struct history *history, uint64_t function, uint64_t rsp, uint64_t *body)
{
    struct graph *graph = graph_create();
    struct memory *memory = graph ? memory_create(graph) : NULL;
    struct machine *machine = memory ? machine_create(graph, memory, &(struct machine_options){0}) : NULL;
    uint64_t size = 0;
    if (machine) {
        machine_observe_register(machine, R_RSP, rsp);
        *body = run_prologue(history, machine, function);
        struct partial_value top = machine_read(machine, R_RSP, UINT32_MAX),
                             base = machine_read(machine, R_RBP, UINT32_MAX);
        if ((top.known & base.known) == UINT64_MAX && base.value == rsp - 8)
            size = base.value - top.value;
    }
    machine_free(machine);
    memory_free(memory);
    graph_free(graph);
    return size;
}

/* As `alloca` does, or a call with arguments on the stack. */
static bool resizes_frame(struct history *history, uint64_t function, uint64_t address)
{
    for (unsigned i = 0; i < LONGEST_FUNCTION; i++) {
        const struct lifted *lifted = lift_at(history, address);
        if (!lifted || symbols_locate_function(history->symbols, address).function_start != function)
            return false;
        if (moves_stack(lifted) && lifted->uses & ~(1 << R_RSP | 1 << R_RBP))
            return true;
        address += lifted->length;
    }
    return true;
}

uint32_t fixed_frame_size(struct history *history, uint64_t function)
{
    /* A prologue that realigns the stack gives two answers. */
    uint64_t body, size = size_from(history, function, 0x10000008, &body);
    return size && size <= INT32_MAX && size == size_from(history, function, 0x10000018, &body) &&
                   !resizes_frame(history, function, body)
               ? size
               : 0;
}
