/* A system call as the machine plays it. Each effect may claim more than the kernel did, never less. */
#pragma once

#include "emulator/machine/machine_state.h"
#include "linux/ranges.h"

struct call_in_play {
    struct machine *machine;
    struct graph *graph;
    node_id arguments[CALL_ARGUMENTS + 1]; /* from 1 */
    node_id result;
    bool completed;
    struct made_call known; /* an argument's bits that are not known yet are set */
};

static inline node_id number(const struct call_in_play *call, uint64_t value)
{
    return graph_constant(call->graph, value);
}

static inline node_id apply(const struct call_in_play *call, enum operation operation, node_id a, node_id b)
{
    return graph_apply(call->graph, operation, 64, a, b, 0);
}

static inline node_id choose(const struct call_in_play *call, node_id truth, node_id if_true,
                             node_id if_false)
{
    return graph_apply(call->graph, OP_SELECT, 64, if_true, if_false, truth);
}

static inline node_id is_zero(const struct call_in_play *call, node_id value)
{
    return apply(call, OP_EQUAL, value, number(call, 0));
}

/* 0 if `guard` is. */
static inline node_id unless_zero(const struct call_in_play *call, node_id guard, node_id value)
{
    return choose(call, is_zero(call, guard), number(call, 0), value);
}

static inline node_id lesser(const struct call_in_play *call, node_id a, node_id b)
{
    return choose(call, apply(call, OP_BELOW, a, b), a, b);
}

node_id operand_node(const struct call_in_play *call, struct call_operand operand);
void play_buffers(const struct call_in_play *call, const struct call_rule *rule);
/* The kernel wrote we know not where, unless `guard` is 0. */
void play_unplaced_write(const struct call_in_play *call, node_id guard);
