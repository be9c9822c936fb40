/* Guessing which function a pointer led to. The pointer may still be where the call took it from, and a
 * function that has returned leaves the return addresses of its own calls below the stack pointer. */
#include "base/util.h"
#include "synthesis/predecessors.h"

enum {
    LONGEST_PROBE = 16, /* instructions */
    DEEPEST_FRAME = 4096,
    DEEPEST_VARYING_FRAME = 1 << 16,
    MOST_CALLEES = 6,
    SCRATCH_REGISTERS = 1 << R_RAX | 1 << R_RCX | 1 << R_RDX | 1 << R_RSI | 1 << R_RDI | 1 << R_R8 |
                        1 << R_R9 | 1 << R_R10 | 1 << R_R11,
};

/* The likeliest instruction before it in its function, short of a call; or NULL. */
static const struct vertex *plain_predecessor(const struct vertex *vertex)
{
    const struct function *function = vertex->function;
    if (vertex > function->vertices.items && vertex[-1].falls_through && !vertex[-1].is_padding)
        return vertex[-1].lifted->flow == CONTROL_CALL ? NULL : vertex - 1;
    size_t jump = function_jumps_to(function, vertex->address);
    return jump < function->jumps.count && function->jumps.items[jump].target == vertex->address
               ? function->jumps.items[jump].source
               : NULL;
}

uint64_t probe_callee(struct walker *walker, const struct backward_state *state, const struct vertex *call,
                      uint64_t stack)
{
    if (!walker->scratch && !code_grew(walker->code, (walker->scratch = malloc(sizeof *walker->scratch))))
        return 0;
    struct backward_state *probe = walker->scratch;
    backward_copy(probe, state);
    backward_forget(probe, SCRATCH_REGISTERS);
    probe->registers[R_RSP] = network_constant(&probe->network, stack - 8);
    backward_undo(probe, call->lifted, NULL);
    uint64_t callee = 0;
    for (unsigned i = 0; i < LONGEST_PROBE && probe->destination != NO_CELL; i++, walker->code->work++) {
        /* The callee's stores are left out, so what the core holds may not fit. */
        probe->network.is_refuted = false;
        backward_settle(probe);
        if (network_value(&probe->network, probe->destination, &callee))
            return code_is_executable(walker->code, callee) ? callee : 0;
        const struct vertex *before = plain_predecessor(call);
        if (!before)
            break;
        backward_undo(probe, before->lifted, &call->address);
        call = before;
    }
    return 0;
}

static void add_callee(struct walker *walker, uint64_t entry)
{
    array_for_each (known, &walker->callees)
        if (*known == entry)
            return;
    if (walker->callees.count < MOST_CALLEES)
        code_grew(walker->code, array_push(&walker->callees, entry));
}

/* Whether a function whose frame began at `stack` would have put the return address at `address`. */
static bool fits_frame(struct code *code, uint64_t return_address, uint64_t address, uint64_t stack)
{
    struct frame_rule rule = code_frame_rule(code, return_address - 1);
    if (rule.reg == R_RSP && address + 8 + rule.offset != stack)
        return false;
    const struct vertex *call = rule.reg == NO_REGISTER ? NULL : code_call_before(code, return_address);
    return call && (rule.reg == R_RSP || call->stack_depth == UNKNOWN_DEPTH ||
                    address + 8 + call->stack_depth + rule.offset == stack);
}

void find_departed_callees(struct walker *walker, struct backward_state *state, uint64_t stack)
{
    struct code *code = walker->code;
    walker->callees.count = 0;
    uint64_t words[DEEPEST_FRAME / 8], low = MAX(stack - 8 - DEEPEST_FRAME, state->origin->stack_start);
    size_t count =
        low < stack - 8 ? dump_read(code->dump, low, words, MIN(stack - 8 - low, sizeof words)) / 8 : 0;
    for (code->work += count / 16; count--;)
        if (words[count] > PAGE_BYTES && code_is_executable(code, words[count]) &&
            fits_frame(code, words[count], low + 8 * count, stack))
            add_callee(walker, code_function(code, words[count] - 1)->start);
    for (unsigned reg = 0; reg < R_GENERAL_COUNT; reg++) {
        uint64_t value;
        const struct function *function =
            network_value(&state->network, backward_register(state, reg), &value) &&
                    code_is_executable(code, value)
                ? code_function(code, value)
                : NULL;
        if (function && function->start == value)
            add_callee(walker, value);
    }
}

uint64_t find_stack_by_return(struct walker *walker, const struct standpoint *standpoint)
{
    uint64_t top = standpoint->known_stack & ~UINT64_C(7);
    uint64_t low = MAX(top - DEEPEST_VARYING_FRAME, standpoint->state.origin->stack_start);
    size_t size = 0;
    const uint8_t *bytes = low < top ? dump_memory(walker->code->dump, low, &size) : NULL;
    walker->code->work += DEEPEST_VARYING_FRAME / 4096;
    for (size_t at = bytes ? MIN(size, top - low) : 0; at >= 8; at -= 8)
        if (memcmp(bytes + at - 8, &standpoint->address, 8) == 0 &&
            bits_complete(backward_peek(&standpoint->state, low + at - 8).bits))
            return low + at;
    return 0;
}

bool was_interrupted_here(struct code *code, const struct origin_state *origin)
{
    /* A signal's frame has these two side by side. */
    const uint64_t *registers = origin->thread->registers, saved[] = {registers[R_RSP], registers[R_RIP]};
    uint64_t top = registers[R_RSP] - RED_ZONE, low = MAX(top - DEEPEST_VARYING_FRAME, origin->stack_start);
    size_t size = 0;
    const uint8_t *bytes = low < top ? dump_memory(code->dump, low, &size) : NULL;
    return bytes && memmem(bytes, MIN(size, top - low), saved, sizeof saved);
}
