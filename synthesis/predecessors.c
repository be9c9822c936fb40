#include "synthesis/predecessors.h"

#include "base/util.h"

enum {
    MOST_CALLERS = 16,
    /* In bits. */
    COST_OF_TABLE = 2,
    COST_OF_BINDING = 4,
    COST_OF_GUESS = 3,
};

struct finder {
    struct walker *walker;
    struct code *code;
    struct standpoint *at;
    struct moves *moves;
    uint64_t assumed_stack;
};

void walker_free(struct walker *walker)
{
    array_for_each (activation, &walker->activations)
        free(*activation);
    array_free(&walker->activations);
    map_free(&walker->activation_of_hash);
    array_free(&walker->sources);
    array_free(&walker->callees);
    free(walker->scratch);
}

static const struct activation *activate(struct walker *walker, struct activation wanted)
{
    wanted.hash = scramble(wanted.outer ? wanted.outer->hash : 0, wanted.call->address);
    for (size_t i = 0; i < COUNT_OF(wanted.reaches); i++)
        wanted.hash = scramble(wanted.hash, wanted.reaches[i] ? wanted.reaches[i]->entry : 0);
    uint32_t index = map_get(&walker->activation_of_hash, wanted.hash);
    if (index)
        return walker->activations.items[index - 1];
    struct activation *made = malloc(sizeof *made);
    if (!code_grew(walker->code, made && array_push(&walker->activations, made))) {
        free(made);
        return NULL;
    }
    code_grew(walker->code, map_put(&walker->activation_of_hash, wanted.hash, walker->activations.count));
    *made = wanted;
    return made;
}

static void add(struct finder *finder, const struct vertex *vertex, const struct activation *activation,
                float cost)
{
    array_for_each (move, &finder->moves->list)
        if (move->vertex == vertex)
            return;
    code_grew(finder->code, array_push(&finder->moves->list,
                                       (struct move){vertex, activation, cost, finder->assumed_stack}));
}

/* 0 if it is not known. */
static uint64_t settled_stack(struct standpoint *at)
{
    uint64_t stack;
    backward_settle(&at->state);
    if (!network_value(&at->state.network, backward_register(&at->state, R_RSP), &stack))
        return 0;
    return at->known_stack = stack;
}

static bool is_open(const struct reach *reach)
{
    return !reach || reach->is_partial || reach->tail_jumps.count;
}

static bool may_return_twice(struct code *code, uint64_t callee)
{
    const char *name = symbols_locate_function(code->symbols, callee).function;
    return name && (strstr(name, "setjmp") || strstr(name, "etcontext") || strstr(name, "swapcontext"));
}

static void add_returns_of(struct finder *finder, const struct reach *reach, struct activation activation,
                           float cost)
{
    if (reach)
        array_for_each (vertex, &reach->returns)
            add(finder, *vertex, activate(finder->walker, activation), cost);
}

static void add_returns(struct finder *finder, const struct vertex *call)
{
    struct code *code = finder->code;
    struct standpoint *at = finder->at;
    uint64_t stack = settled_stack(at), callee = code_callee(code, call);
    if (!stack)
        stack = finder->assumed_stack = find_stack_by_return(finder->walker, at);
    bool is_doubtful = !callee || may_return_twice(code, callee);
    if (!callee && stack)
        callee = probe_callee(finder->walker, &at->state, call, stack);
    const struct reach *reach = callee ? code_reach(code, callee) : NULL;
    add_returns_of(finder, reach, (struct activation){at->activation, call, {reach}}, 0);
    finder->moves->is_open |= is_doubtful || is_open(reach);
    if ((is_doubtful || is_open(reach)) && stack) {
        /* If the return address is gone too, what lies below may be of any age. */
        float cost =
            bits_complete(backward_peek(&at->state, stack - 8).bits) ? COST_OF_GUESS : 3 * COST_OF_GUESS;
        find_departed_callees(finder->walker, &at->state, stack);
        array_for_each (entry, &finder->walker->callees) {
            const struct reach *inner = code_reach(code, *entry);
            add_returns_of(finder, inner, (struct activation){at->activation, call, {reach, inner}}, cost);
        }
    }
    finder->assumed_stack = 0;
}

/* Whether it is padding after a call that does not return. */
static bool is_dead_padding(struct code *code, const struct vertex *vertex)
{
    if (!vertex->is_nop)
        return false;
    while (vertex->is_nop && !vertex->is_jumped_to && vertex > vertex->function->vertices.items)
        vertex--;
    uint64_t callee = vertex->lifted->flow == CONTROL_CALL ? code_callee(code, vertex) : 0;
    const struct reach *reach = callee ? code_reach(code, callee) : NULL;
    return !is_open(reach) && !reach->returns.count;
}

static void add_local(struct finder *finder, const struct vertex *here)
{
    const struct function *function = here->function;
    const struct activation *activation = finder->at->activation;
    const struct vertex *before = here > function->vertices.items ? here - 1 : NULL;
    if (before && before->lifted->flow == CONTROL_CALL)
        add_returns(finder, before);
    else if (before && before->falls_through && !before->is_padding && !is_dead_padding(finder->code, before))
        add(finder, before, activation, 0);
    for (size_t i = here->is_jumped_to ? function_jumps_to(function, here->address) : SIZE_MAX;
         i < function->jumps.count && function->jumps.items[i].target == here->address; i++)
        add(finder, function->jumps.items[i].source, activation, 0);
    bool is_orphan = !finder->moves->list.count && before;
    if (here->is_listed || (function->is_wild && is_orphan))
        array_for_each (jump, &function->indirect_jumps)
            if ((*jump)->is_table_jump || (function->is_wild && !(*jump)->slot))
                add(finder, *jump, activation, COST_OF_TABLE);
    finder->moves->is_open |= function->is_wild;
}

static void add_crossings(struct finder *finder, const struct reach *reach,
                          const struct activation *activation, float cost)
{
    const struct edge *edges = reach->crossings.items;
    uint64_t address = finder->at->address;
    for (size_t i = FIRST_WHERE(j, reach->crossings.count, edges[j].target >= address);
         i < reach->crossings.count && edges[i].target == address; i++) {
        const struct vertex *source = edges[i].source;
        bool is_binding = source->lifted->flow == CONTROL_JUMP && !source->lifted->target && !source->slot;
        add(finder, source, activation, cost + (is_binding ? COST_OF_BINDING : 0));
    }
}

/* Those that name the address, wherever they are in its module. */
static void add_sources(struct finder *finder, bool calls, const struct activation *activation, float cost)
{
    vertex_list *sources = &finder->walker->sources;
    sources->count = 0;
    code_find_sources(finder->code, finder->at->address, calls, sources);
    const struct vertex *before = calls ? NULL : code_vertex_before(finder->code, finder->at->address);
    if (before && before->function->end == finder->at->address && before->falls_through &&
        !before->is_padding && before->lifted->flow != CONTROL_CALL)
        add(finder, before, activation, cost);
    for (size_t i = 0; i < sources->count && (!calls || sources->count <= MOST_CALLERS); i++)
        add(finder, sources->items[i], activation, cost);
}

/* By the return address on top of the stack. NULL if that is none. */
static const struct activation *find_activation(struct finder *finder)
{
    struct standpoint *at = finder->at;
    uint64_t stack = settled_stack(at);
    struct cell top = stack ? backward_peek(&at->state, stack) : (struct cell){0};
    const struct vertex *call =
        bits_complete(top.bits) ? code_call_before(finder->code, top.bits.value) : NULL;
    if (!call)
        return NULL;
    uint64_t callee = code_callee(finder->code, call);
    finder->moves->is_open |=
        !callee || at->state.network.cells[at->state.registers[R_RSP]].marks & MARK_ASSUMED;
    callee = callee ?: probe_callee(finder->walker, &at->state, call, stack + 8);
    return activate(finder->walker,
                    (struct activation){NULL, call, {callee ? code_reach(finder->code, callee) : NULL}});
}

static void add_stubs(struct finder *finder, const struct activation *activation)
{
    vertex_list *stubs = &finder->walker->sources;
    stubs->count = 0;
    code_find_stubs(finder->code, finder->at->address, stubs);
    array_for_each (stub, stubs) {
        struct activation through = *activation;
        if ((through.reaches[1] = code_reach(finder->code, (*stub)->address)))
            add_crossings(finder, through.reaches[1], activate(finder->walker, through), COST_OF_GUESS);
    }
}

static void add_entries(struct finder *finder)
{
    const struct activation *activation = finder->at->activation ?: find_activation(finder);
    finder->moves->is_open |= !activation || is_open(activation->reaches[0]);
    if (!activation) {
        add_sources(finder, true, NULL, 2 * COST_OF_GUESS);
        add_sources(finder, false, NULL, 2 * COST_OF_GUESS);
        return;
    }
    uint64_t callee = code_callee(finder->code, activation->call);
    if (!callee || callee == finder->at->address)
        add(finder, activation->call, activation->outer, 0);
    for (size_t i = 0; i < COUNT_OF(activation->reaches); i++) {
        if (!activation->reaches[i])
            continue;
        add_crossings(finder, activation->reaches[i], activation, 0);
        array_for_each (jump, &activation->reaches[i]->tail_jumps)
            add(finder, *jump, activation, COST_OF_GUESS);
    }
    if (!callee || is_open(activation->reaches[0])) {
        add_sources(finder, false, activation, COST_OF_GUESS);
        add_stubs(finder, activation);
    }
}

static bool may_be_called(struct finder *finder, const struct vertex *here)
{
    const struct activation *activation = finder->at->activation;
    if (activation && activation->reaches[0] && activation->reaches[0]->entry == here->address)
        return true;
    if (here->address != here->function->start && finder->moves->list.count) {
        vertex_list *sources = &finder->walker->sources;
        sources->count = 0;
        if (!activation)
            code_find_sources(finder->code, here->address, true, sources);
        return sources->count;
    }
    return code_has_no_frame(finder->code, here->address);
}

/* A pointer or a return address led out of the known code. */
static void add_strays(struct finder *finder)
{
    struct standpoint *at = finder->at;
    add_entries(finder);
    finder->moves->is_open = true;
    uint64_t stack = settled_stack(at);
    struct cell popped = stack ? backward_peek(&at->state, stack - 8) : (struct cell){0};
    if (!bits_complete(popped.bits) || popped.bits.value != at->address)
        return;
    find_departed_callees(finder->walker, &at->state, stack);
    array_for_each (entry, &finder->walker->callees) {
        const struct reach *reach = code_reach(finder->code, *entry);
        for (size_t i = 0; reach && i < reach->returns.count; i++)
            add(finder, reach->returns.items[i], NULL, COST_OF_GUESS);
    }
}

/* A new thread begins in the middle of the function that made it. */
static bool is_thread_start(struct code *code, const struct vertex *here)
{
    struct unwind_rule rule;
    return here->address == here->function->start &&
           symbols_unwind_rule(code->symbols, here->address, &rule) && rule.is_outermost;
}

void find_moves(struct walker *walker, struct standpoint *standpoint, struct moves *moves)
{
    struct finder finder = {walker, walker->code, standpoint, moves};
    const struct activation *activation = standpoint->activation;
    const struct vertex *here = code_vertex(walker->code, standpoint->address);
    moves->list.count = 0;
    moves->is_open = false;
    if (!here) {
        add_strays(&finder);
        return;
    }
    if (activation || !is_thread_start(walker->code, here)) {
        add_local(&finder, here);
        if (may_be_called(&finder, here))
            add_entries(&finder);
        else if (!activation || is_open(activation->reaches[0]) || !activation->call->lifted->target)
            add_sources(&finder, false, activation, 0);
    }
    for (size_t i = 0; activation && i < COUNT_OF(activation->reaches); i++)
        if (activation->reaches[i])
            add_crossings(&finder, activation->reaches[i], activation, 0);
    moves->is_open |= here->is_landing_pad || !moves->list.count;
}

/* The instruction set rsp from the frame pointer. */
static void find_lost_stack(struct code *code, struct backward_state *state, const struct vertex *vertex)
{
    struct network *network = &state->network;
    if (vertex->stack_depth != UNKNOWN_DEPTH) {
        state->registers[R_RSP] = network_apply(network, OP_SUB, 64, backward_register(state, R_RBP),
                                                network_constant(network, vertex->stack_depth), 0);
        return;
    }
    struct frame_rule rule = code_frame_rule(code, vertex->address);
    uint64_t base, stack;
    backward_settle(state);
    if (rule.reg != NO_REGISTER && rule.reg != R_RSP &&
        network_value(network, backward_register(state, rule.reg), &base) &&
        (stack = stack_after_prologue(code, vertex->function, base + rule.offset)))
        state->registers[R_RSP] = network_cell(network, bits_constant(stack), MARK_ASSUMED);
}

void take_move(struct code *code, struct standpoint *standpoint, const struct move *move)
{
    struct backward_state *state = &standpoint->state;
    struct network *network = &state->network;
    const struct vertex *vertex = move->vertex;
    if (move->assumed_stack)
        network_equate(network, backward_register(state, R_RSP),
                       network_cell(network, bits_constant(move->assumed_stack), MARK_ASSUMED));
    backward_undo(state, vertex->lifted, &standpoint->address);
    if (vertex->lifted->writes & 1 << R_RSP && state->registers[R_RSP] == NO_CELL)
        find_lost_stack(code, state, vertex);
    standpoint->address = vertex->address;
    standpoint->activation = move->activation;
}

void standpoint_start(struct standpoint *standpoint, struct code *code, const struct origin_state *origin)
{
    struct backward_state *state = &standpoint->state;
    standpoint->address = origin->thread->registers[R_RIP];
    standpoint->activation = NULL;
    standpoint->known_stack = origin->thread->registers[R_RSP];
    backward_start(state, origin);
    const struct vertex *here =
        origin->thread->system_call < 0 ? code_vertex(code, standpoint->address) : NULL;
    if (here && here->lifted->is_repeated)
        backward_undo_part(state, here->lifted);
    /* A call to an address that is not canonical faults after it has pushed. */
    if (here && here->lifted->flow == CONTROL_CALL && !here->lifted->target)
        backward_touch(state,
                       (struct touch){standpoint->known_stack - 8,
                                      .value = network_constant(&state->network, 8), .kind = TOUCH_CLOBBER});
}
