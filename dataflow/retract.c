/* Taking assumptions back. The trail lists each gain in order, with its cause, so one pass along it finds all
 * that followed from them. */
#include "base/util.h"
#include "dataflow/graph/node.h"

struct retraction {
    struct graph *graph;
    assumption_test *stands;
    void *context;
};

static bool cause_stands(const struct retraction *retraction, struct cause cause)
{
    const struct graph *graph = retraction->graph;
    if (cause.kind == CAUSE_OPERATION)
        return !(graph->undermined.items[cause.index / 64] >> cause.index % 64 & 1);
    if (cause.kind == CAUSE_LINK) {
        const struct link *link = &graph->links.items[cause.index];
        return !node_retracted(graph, link->a) && !node_retracted(graph, link->b) &&
               (!link->assumption || retraction->stands(retraction->context, link->assumption));
    }
    if (cause.kind == CAUSE_ASSUMPTION)
        return retraction->stands(retraction->context, cause.index);
    const struct call *call = &graph->calls.items[cause.index];
    for (unsigned i = 0; i < call->input_count; i++)
        if (node_retracted(graph, graph->call_inputs.items[call->first_input + i]))
            return false;
    return true;
}

static void set_bit(uint64_t *bits, uint32_t index)
{
    bits[index / 64] |= UINT64_C(1) << index % 64;
}

/* Few nodes are retracted. Marking their users spares the pass a look at all the others. */
static void mark_retracted(struct graph *graph, node_id id)
{
    set_bit(graph->retracted.items, id);
    set_bit(graph->undermined.items, id);
    for (uint32_t i = graph->nodes.items[id].first_use; i; i = graph->uses.items[i].next) {
        struct use use = graph->uses.items[i];
        if (use.kind == USE_OPERAND)
            set_bit(graph->undermined.items, use.index);
        else if (use.kind == USE_WATCH)
            set_bit(graph->unsettled.items, use.index);
    }
}

static void sift_trail(const struct retraction *retraction)
{
    struct graph *graph = retraction->graph;
    size_t kept = 0;
    for (size_t i = 0; i < graph->trail.count; i++) {
        struct trail_entry entry = graph->trail.items[i];
        struct node *node = &graph->nodes.items[entry.node];
        struct cause ahead = graph->trail.items[MIN(i + 16, graph->trail.count - 1)].cause;
        if (ahead.kind == CAUSE_LINK)
            prefetch_item(&graph->links.items[ahead.index]);
        if (node_retracted(graph, entry.node))
            continue;
        if (cause_stands(retraction, entry.cause)) {
            graph->trail.items[kept++] = entry;
            continue;
        }
        node_restore(node, entry.known, entry.blame);
        mark_retracted(graph, entry.node);
        node->queued = graph_grew(graph, array_push(&graph->changed, entry.node));
    }
    graph->trail.count = kept;
}

void graph_retract(struct graph *graph, size_t watcher_count, assumption_test *stands, void *context)
{
    size_t words = graph->nodes.count / 64 + 1;
    graph->retracted.count = graph->undermined.count = graph->unsettled.count = 0;
    if (!graph_grew(graph, array_extend_to(&graph->retracted, words) &&
                               array_extend_to(&graph->undermined, words) &&
                               array_extend_to(&graph->unsettled, watcher_count / 64 + 1)))
        return;
    sift_trail(&(struct retraction){graph, stands, context});
    for (size_t i = graph->exact_links; i < graph->links.count; i++) {
        struct link *link = &graph->links.items[i];
        if (link->bytes && !stands(context, link->assumption)) {
            link->bytes = 0;
            graph_undefine(graph, i);
        }
    }
}
