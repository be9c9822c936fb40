/* Which assumptions the outcome has borne out. An address that led to a value which was known on safer
 * grounds speaks for every link that it stems from, and not only for the riskiest. A pointer that passes
 * through a free list many times rests on dozens. */
#include "dataflow/inference.h"

struct flow {
    struct inference *inference;
    uint8_t *support; /* for each node, up to 255 */
    node_id from;
};

static void pass_to(const struct flow *flow, node_id id)
{
    if (id != flow->from && !(id & NODE_CONSTANT))
        flow->support[id] = MIN(flow->support[id] + flow->support[flow->from], UINT8_MAX);
}

static void pass_through_link(const struct flow *flow, const struct link *link)
{
    struct record *record = &flow->inference->records.items[link->assumption];
    const struct access *accesses = flow->inference->memory->accesses.items;
    record->credit = MAX(record->credit, MIN(flow->support[flow->from], LEAST_CREDIT));
    pass_to(flow, link->a);
    pass_to(flow, link->b);
    if (!record->entry)
        return;
    pass_to(flow, accesses[record->earlier].base);
    if (record->later != CORE_ACCESS)
        pass_to(flow, accesses[record->later].base);
}

void spread_credit(struct inference *inference)
{
    struct graph *graph = inference->graph;
    AUTO_FREE uint8_t *support = calloc(graph->nodes.count, 1);
    if (!graph_grew(graph, support))
        return;
    array_for_each (access, &inference->memory->accesses)
        if (access->is_confirmed && !(access->base & NODE_CONSTANT))
            support[access->base] += support[access->base] < UINT8_MAX;
    for (size_t i = graph->trail.count; i--;) {
        struct trail_entry gain = graph->trail.items[i];
        struct flow flow = {inference, support, gain.node};
        if (!support[gain.node] || node_blame(graph, gain.node) >> BLAME_RISK_SHIFT < RISK_MODEST)
            continue;
        if (gain.cause.kind == CAUSE_LINK) {
            pass_through_link(&flow, &graph->links.items[gain.cause.index]);
        } else if (gain.cause.kind == CAUSE_OPERATION) {
            pass_to(&flow, gain.cause.index);
            for (unsigned operand = 0; operand < 3; operand++)
                pass_to(&flow, graph->nodes.items[gain.cause.index].operands[operand]);
        }
    }
}
