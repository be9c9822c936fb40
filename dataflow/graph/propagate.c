/* Spreading knowledge through the graph, and taking it back. */
#include "base/util.h"
#include "dataflow/graph/node.h"

static void report_conflict(struct graph *graph, blame_id blame)
{
    if (!graph->frozen) {
        graph->contradictions++;
    } else if (!graph->conflict) {
        graph->conflict = true;
        graph->conflict_blame = blame;
    }
}

static inline void extend(struct graph *graph, node_id id, struct bits bits, blame_id blame,
                          struct cause cause)
{
    struct node *node = &graph->nodes.items[id];
    if (graph->frozen &&
        !graph_grew(
            graph, array_push(&graph->trail, (struct trail_entry){node->bits.known, id, node->blame, cause})))
        return;
    node->bits.value |= bits.value & bits.known;
    node->bits.known |= bits.known;
    node->blame = MAX(node->blame, blame);
    prefetch(&graph->uses.items[node->first_use]);
    if (!node->queued)
        node->queued = graph_grew(graph, array_push(&graph->changed, id));
}

void graph_learn(struct graph *graph, node_id id, struct bits bits, blame_id blame, struct cause cause)
{
    struct bits old = node_bits(graph, id);
    if ((old.value ^ bits.value) & old.known & bits.known)
        report_conflict(graph, MAX(blame, node_blame(graph, id)));
    else if (bits.known & ~old.known)
        extend(graph, id, bits, blame, cause);
}

/* A short cut for the commonest case: a whole value at one end of adding a constant. */
static inline bool apply_offset(struct graph *graph, node_id id)
{
    const struct node *sum = &graph->nodes.items[id];
    if (sum->operation != OP_ADD || sum->width != 64 || !(sum->operands[1] & NODE_CONSTANT))
        return false;
    const struct node *base = &graph->nodes.items[sum->operands[0]];
    uint64_t offset = node_bits(graph, sum->operands[1]).value;
    blame_id blame = MAX(sum->blame, base->blame);
    struct cause cause = {CAUSE_OPERATION, id};
    if (bits_complete(base->bits))
        graph_learn(graph, id, bits_constant(base->bits.value + offset), blame, cause);
    else if (bits_complete(sum->bits))
        graph_learn(graph, sum->operands[0], bits_constant(sum->bits.value - offset), blame, cause);
    else
        return false;
    return true;
}

static void apply_operation(struct graph *graph, node_id id)
{
    const struct node *node = &graph->nodes.items[id];
    if (apply_offset(graph, id))
        return;
    const node_id ids[4] = {id, node->operands[0], node->operands[1], node->operands[2]};
    struct bits values[4];
    uint64_t known[4];
    blame_id blame = 0;
    for (unsigned i = 0; i < 4; i++) {
        values[i] = node_bits(graph, ids[i]);
        known[i] = values[i].known;
        blame = MAX(blame, node_blame(graph, ids[i]));
    }
    if (!operation_deduce(node->operation, node->width, values)) {
        report_conflict(graph, blame);
        return;
    }
    for (unsigned i = 0; i < 4; i++)
        if (values[i].known != known[i])
            graph_learn(graph, ids[i], values[i], blame, (struct cause){CAUSE_OPERATION, id});
}

static void apply_link(struct graph *graph, uint32_t index)
{
    const struct link *link = &graph->links.items[index];
    uint64_t mask = byte_mask(link->bytes);
    struct bits a = bits_select(node_bits(graph, link->a), mask, link->shift);
    struct bits b = bits_select(node_bits(graph, link->b), shift_bytes(mask, link->shift), 0);
    if (a.known == b.known && a.value == b.value)
        return;
    blame_id blame = MAX(link->blame, MAX(node_blame(graph, link->a), node_blame(graph, link->b)));
    graph_learn(graph, link->b, a, blame, (struct cause){CAUSE_LINK, index});
    graph_learn(graph, link->a, bits_select(b, UINT64_MAX, -link->shift), blame,
                (struct cause){CAUSE_LINK, index});
}

static void apply_call(struct graph *graph, uint32_t index)
{
    const struct call *call = &graph->calls.items[index];
    uint64_t inputs[FUNCTION_MAX_VALUES], outputs[FUNCTION_MAX_VALUES];
    blame_id blame = 0;
    for (unsigned i = 0; i < call->input_count; i++) {
        node_id input = graph->call_inputs.items[call->first_input + i];
        if (!node_complete(graph, input))
            return;
        inputs[i] = node_bits(graph, input).value;
        blame = MAX(blame, node_blame(graph, input));
    }
    if (call->function(call->context, inputs, outputs))
        for (unsigned i = 0; i < call->output_count; i++)
            graph_learn(graph, call->first_output + i, bits_constant(outputs[i]), blame,
                        (struct cause){CAUSE_CALL, index});
}

static inline void prefetch_user(const struct graph *graph, struct use use)
{
    prefetch(&graph->uses.items[use.next]);
    if (use.kind == USE_OPERAND)
        prefetch_node(graph, use.index);
    else if (use.kind == USE_LINK)
        prefetch_item(&graph->links.items[use.index]);
}

/* A value's users mostly follow it closely, and what it stems from comes just before. */
static inline void prefetch_surroundings(const struct graph *graph, const struct node *node)
{
    const char *uses = (const char *)&graph->uses.items[node->first_use];
    for (int offset = -256; offset <= 384; offset += 64)
        prefetch((const char *)node + offset);
    prefetch(uses - 64);
    prefetch(uses + 64);
}

static inline void prefetch_queue(const struct graph *graph)
{
    const node_id *next = graph->changed.items + graph->changed_done;
    size_t count = graph->changed.count - graph->changed_done;
    if (count > 8)
        prefetch_node(graph, next[8]);
    if (count > 4)
        prefetch(&graph->uses.items[graph->nodes.items[next[4]].first_use]);
    if (count > 2)
        prefetch_user(graph, graph->uses.items[graph->nodes.items[next[2]].first_use]);
}

static void spread(struct graph *graph, node_id id)
{
    struct node *node = &graph->nodes.items[id];
    prefetch_surroundings(graph, node);
    node->queued = false;
    bool complete = bits_complete(node->bits);
    if (node->operation != NO_OPERATION)
        apply_operation(graph, id);
    for (uint32_t i = node->first_use; i && !graph->conflict; i = graph->uses.items[i].next) {
        struct use use = graph->uses.items[i];
        prefetch_user(graph, graph->uses.items[use.next]);
        if (use.kind == USE_OPERAND)
            apply_operation(graph, use.index);
        else if (use.kind == USE_LINK)
            apply_link(graph, use.index);
        else if (complete && use.kind == USE_CALL)
            apply_call(graph, use.index);
        else if (use.kind == USE_WATCH && (complete || node->bits.value >> ADDRESS_BITS))
            graph_grew(graph, array_push(&graph->completed, use.index));
    }
}

/* Keeps the queue as small as its unread part. */
static void drop_done(struct graph *graph)
{
    graph->changed.count -= graph->changed_done;
    if (graph->changed.count)
        memmove(graph->changed.items, graph->changed.items + graph->changed_done,
                graph->changed.count * sizeof(node_id));
    graph->changed_done = 0;
}

bool graph_settle(struct graph *graph, size_t limit)
{
    for (; limit && graph->changed_done < graph->changed.count && !graph->conflict; limit--) {
        prefetch_queue(graph);
        spread(graph, graph->changed.items[graph->changed_done++]);
        if (graph->changed_done > 4096 && graph->changed_done > graph->changed.count / 2)
            drop_done(graph);
    }
    drop_done(graph);
    return !graph->conflict;
}

void graph_propagate(struct graph *graph)
{
    if (graph->changed.count)
        graph_settle(graph, SIZE_MAX);
}

void graph_link(struct graph *graph, struct link link)
{
    if ((link.a == link.b && !link.shift) || !graph_grew(graph, array_push(&graph->links, link)))
        return;
    size_t gains = graph->trail.count;
    apply_link(graph, graph->links.count - 1);
    uint64_t mask = byte_mask(link.bytes);
    if (graph->conflict || (node_bits(graph, link.a).known & mask) == mask) {
        /* It has no more to give, and stays only as a cause. */
        graph->links.count -= graph->trail.count == gains;
        return;
    }
    graph_add_use(graph, link.a, USE_LINK, graph->links.count - 1);
    graph_add_use(graph, link.b, USE_LINK, graph->links.count - 1);
    struct node *later = &graph->nodes.items[link.b & NODE_CONSTANT ? 0 : link.b];
    if (link.a < link.b && later->operation == NO_OPERATION && !later->operands[0] &&
        shift_bytes(mask, link.shift) == low_bits(later->width))
        later->operands[0] = graph->links.count;
}

void graph_assert(struct graph *graph, node_id node, struct bits bits)
{
    graph_learn(graph, node, bits, 0, (struct cause){0});
}

void graph_assert_equal(struct graph *graph, node_id a, node_id b)
{
    graph_link(graph, (struct link){a, b, .bytes = 0xff});
}

void graph_undefine(struct graph *graph, uint32_t link)
{
    node_id id = graph->links.items[link].b;
    struct node *later = &graph->nodes.items[id & NODE_CONSTANT ? 0 : id];
    if (later->operation == NO_OPERATION && later->operands[0] == link + 1)
        later->operands[0] = 0;
}

static void drop_uses_since(struct graph *graph, node_id id, size_t mark)
{
    if (id & NODE_CONSTANT)
        return;
    struct node *node = &graph->nodes.items[id];
    while (node->first_use >= mark)
        node->first_use = graph->uses.items[node->first_use].next;
}

/* Only links add uses to a frozen graph. */
static void return_to(struct graph *graph, struct graph_mark mark)
{
    while (graph->links.count > mark.links) {
        const struct link *link = &graph->links.items[--graph->links.count];
        drop_uses_since(graph, link->a, mark.uses);
        drop_uses_since(graph, link->b, mark.uses);
        graph_undefine(graph, graph->links.count);
    }
    graph->uses.count = mark.uses;
    graph->completed.count = MIN(graph->completed.count, mark.completed);
}

void graph_freeze(struct graph *graph)
{
    graph_propagate(graph);
    if (!graph_grew(graph, array_reserve(&graph->exact, graph->nodes.count)))
        return;
    array_for_each (node, &graph->nodes)
        graph->exact.items[graph->exact.count++] = node->bits.known;
    graph->exact_links = graph->links.count;
    graph->frozen = true;
}

void graph_begin_trial(struct graph *graph)
{
    graph->trial = (struct graph_mark){graph->links.count, graph->uses.count, graph->completed.count,
                                       graph->trail.count};
}

void graph_undo_trial(struct graph *graph)
{
    array_for_each (id, &graph->changed)
        graph->nodes.items[*id].queued = false;
    graph->changed.count = 0;
    while (graph->trail.count > graph->trial.trail) {
        const struct trail_entry *entry = &graph->trail.items[--graph->trail.count];
        node_restore(&graph->nodes.items[entry->node], entry->known, entry->blame);
    }
    return_to(graph, graph->trial);
    graph->conflict = false;
}
