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
    if (cause.kind == CAUSE_OPERATION) {
        const node_id *operands = graph->nodes.items[cause.index].operands;
        return !(node_retracted(graph, cause.index) || node_retracted(graph, operands[0]) ||
                 node_retracted(graph, operands[1]) || node_retracted(graph, operands[2]));
    }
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

static void sift_trail(const struct retraction *retraction, size_t first)
{
    struct graph *graph = retraction->graph;
    size_t kept = first;
    for (size_t i = first; i < graph->trail.count; i++) {
        struct trail_entry entry = graph->trail.items[i];
        struct node *node = &graph->nodes.items[entry.node];
        if (node_retracted(graph, entry.node))
            continue;
        if (cause_stands(retraction, entry.cause)) {
            graph->trail.items[kept++] = entry;
            continue;
        }
        node_restore(node, entry.known, entry.blame);
        graph->retracted.items[entry.node / 64] |= UINT64_C(1) << entry.node % 64;
        node->queued = graph_grew(graph, array_push(&graph->changed, entry.node));
    }
    graph->trail.count = kept;
}

void graph_retract(struct graph *graph, assumption_test *stands, void *context)
{
    size_t words = graph->nodes.count / 64 + 1;
    graph->retracted.count = 0;
    if (!graph_grew(graph, array_reserve(&graph->retracted, words)))
        return;
    memset(graph->retracted.items, 0, words * sizeof(uint64_t));
    sift_trail(&(struct retraction){graph, stands, context}, 0);
    for (size_t i = graph->exact_links; i < graph->links.count; i++) {
        struct link *link = &graph->links.items[i];
        if (link->bytes && !stands(context, link->assumption)) {
            link->bytes = 0;
            graph_undefine(graph, i);
        }
    }
}
