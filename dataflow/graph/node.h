/* The graph's insides, and what inference may do to it beyond graph.h.
 *
 * After graph_freeze, what is known is exact and stays. Further knowledge comes from trials: each states
 * something under a blame, settles, and is then kept or undone. */
#pragma once

#include "base/array.h"
#include "dataflow/graph/graph.h"

/* An assumption's number under its risk, so that the greater of two blames is the riskier. 0 is no
 * assumption. */
typedef uint32_t blame_id;

enum {
    BLAME_RISK_SHIFT = 28,
    BLAME_NUMBER_MASK = (1 << BLAME_RISK_SHIFT) - 1
};

/* An id with this bit indexes `constants`, which cost a fifth of a node. */
#define NODE_CONSTANT UINT32_C(0x80000000)

enum {
    NO_OPERATION = UINT8_MAX
};

struct node {
    struct bits bits;
    node_id operands[3]; /* for a value that is no result, the first is 1 + the number of its defining link */
    uint32_t first_use;
    blame_id blame;
    uint8_t operation, width;
    bool queued, was_guessed;
};

enum use_kind {
    USE_OPERAND,
    USE_LINK,
    USE_CALL,
    USE_WATCH
};

/* Something to look at when a node changes. */
struct use {
    uint32_t next;
    uint32_t kind : 2, index : 30;
};

/* The bytes of `a` that `bytes` selects equal those of `b` that lie `shift` bytes higher. */
struct link {
    node_id a, b;
    blame_id blame;
    uint32_t assumption; /* the number of its own, or 0 */
    uint8_t bytes;
    int8_t shift;
};

struct call {
    graph_function *function;
    void *context;
    uint32_t first_input; /* in call_inputs */
    node_id first_output;
    uint8_t input_count, output_count;
};

enum cause_kind {
    CAUSE_OPERATION,
    CAUSE_LINK,
    CAUSE_CALL,
    CAUSE_ASSUMPTION
};

/* What taught a node something. */
struct cause {
    uint32_t kind : 2, index : 30;
};

/* A node as it was before it learnt something. */
struct trail_entry {
    uint64_t known;
    node_id node;
    blame_id blame;
    struct cause cause;
} __attribute__((packed, aligned(4)));

enum {
    RECENT_BITS = 12
};

struct graph {
    ARRAY(struct node) nodes;
    ARRAY(uint64_t) constants;
    ARRAY(struct use) uses;
    ARRAY(struct link) links;
    ARRAY(struct call) calls;
    ARRAY(node_id) call_inputs;
    /* By hash. A value computed twice in a short time is one node, so that equal addresses look equal. */
    node_id recent_constants[1 << RECENT_BITS];
    struct recent_node {
        node_id id, operand; /* the first, which spares a look at most nodes that differ */
    } recent_nodes[1 << RECENT_BITS];

    ARRAY(node_id) changed;
    size_t changed_done;
    ARRAY(uint32_t) completed; /* the watchers whose node is now fully known; the reader empties it */

    bool frozen;
    ARRAY(uint64_t) exact;
    struct graph_mark {
        size_t links, uses, completed, trail;
    } trial;
    size_t exact_links;
    ARRAY(struct trail_entry) trail;
    ARRAY(uint64_t) retracted, undermined; /* a bit for each node; the second if it or an operand is */
    ARRAY(uint64_t) unsettled;             /* a bit for each watcher of a retracted node */
    bool conflict;
    blame_id conflict_blame; /* the riskiest in the conflict */

    size_t contradictions;
    bool failed;
};

static inline struct bits node_bits(const struct graph *graph, node_id id)
{
    return id & NODE_CONSTANT ? bits_constant(graph->constants.items[id & ~NODE_CONSTANT])
                              : graph->nodes.items[id].bits;
}

/* GCC drops the calls of a function that does nothing but __builtin_prefetch. */
static inline void prefetch(const void *address)
{
    __asm__ volatile("prefetcht0 (%0)" : : "r"(address));
}

/* It may straddle two cache lines. */
#define prefetch_item(item) (prefetch(item), prefetch((const char *)((item) + 1) - 1))

static inline void prefetch_node(const struct graph *graph, node_id id)
{
    prefetch_item(&graph->nodes.items[id & NODE_CONSTANT ? 0 : id]);
}

static inline bool node_complete(const struct graph *graph, node_id id)
{
    return id & NODE_CONSTANT || bits_complete(graph->nodes.items[id].bits);
}

static inline blame_id node_blame(const struct graph *graph, node_id id)
{
    return id & NODE_CONSTANT ? 0 : graph->nodes.items[id].blame;
}

/* A link that gives all of the node, which is no operation's result, from an earlier one; or NULL. */
static inline const struct link *defining_link(const struct graph *graph, node_id id)
{
    uint32_t number = graph->nodes.items[id].operands[0];
    return number ? &graph->links.items[number - 1] : NULL;
}

static inline struct bits bits_select(struct bits bits, uint64_t mask, int shift)
{
    return (struct bits){shift_bytes(bits.value & mask, shift), shift_bytes(bits.known & mask, shift)};
}

/* Notes a failure to grow. Use it as `if (graph_grew(graph, array_push(...)))`. */
static inline bool graph_grew(struct graph *graph, bool grew)
{
    if (!grew)
        graph->failed = true;
    return grew;
}

void graph_add_use(struct graph *graph, node_id id, enum use_kind kind, uint32_t index);

enum {
    ADDRESS_BITS = 47
};

/* Adds `watcher` to `completed` whenever the node becomes fully known, or too large for an address. */
static inline void graph_watch(struct graph *graph, node_id id, uint32_t watcher)
{
    graph_add_use(graph, id, USE_WATCH, watcher);
}

void graph_learn(struct graph *graph, node_id id, struct bits bits, blame_id blame, struct cause cause);
void graph_link(struct graph *graph, struct link link);

void graph_freeze(struct graph *graph);

void graph_begin_trial(struct graph *graph);
/* Propagates from at most `limit` nodes. False on a conflict, after which the trial must be undone. */
bool graph_settle(struct graph *graph, size_t limit);
void graph_undo_trial(struct graph *graph);

/* The link defines its later node no longer. */
void graph_undefine(struct graph *graph, uint32_t link);

static inline void node_restore(struct node *node, uint64_t known, blame_id blame)
{
    node->bits = (struct bits){node->bits.value & known, known};
    node->blame = blame;
}

/* Whether an assumption, by its number, stands although the nodes retracted so far do not. */
typedef bool assumption_test(void *context, uint32_t number);

/* Forgets all that followed from the assumptions that do not stand. The next trial finds again what also
 * follows from the others. */
void graph_retract(struct graph *graph, size_t watcher_count, assumption_test *stands, void *context);

/* Whether the latest graph_retract took something from the node. */
static inline bool node_retracted(const struct graph *graph, node_id id)
{
    return !(id & NODE_CONSTANT) && graph->retracted.items[id / 64] >> id % 64 & 1;
}

/* Or from a node that the watcher watches. */
static inline bool watched_retracted(const struct graph *graph, uint32_t watcher)
{
    return graph->unsettled.items[watcher / 64] >> watcher % 64 & 1;
}
