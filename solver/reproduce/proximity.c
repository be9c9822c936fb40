#include "solver/reproduce/proximity.h"

#include <sys/mman.h>

enum {
    LARGEST_GRAPH = 1 << 15, /* of one exploration, in instructions */
    FRAME_COST = 1000,
    CALL_COST = 10,
    UNKNOWN_JUMP_COST = 200,
    LARGEST_SCANNED_FUNCTION = 1 << 16,
    TEST_LENGTH = 3, /* instructions, from a load to the branch on it */
};

struct node {
    const struct lifted *lifted;
    uint64_t successors[2];
};

typedef ARRAY(struct node) node_list;

void proximity_free(struct proximity *proximity)
{
    array_for_each (goal, &proximity->frames)
        map_free(&goal->distances);
    for (size_t i = 0; i < proximity->intermediate_count; i++)
        map_free(&proximity->intermediate[i].distances);
    array_free(&proximity->frames);
    map_free(&proximity->tested);
}

static uint32_t known_distance(const struct goal *goal, uint64_t address)
{
    return (map_get(&goal->distances, address) ?: OUT_OF_REACH + 1) - 1;
}

/* The fixed address that the instruction accesses so, or 0. */
static uint64_t global_of(const struct lifted *lifted, enum uop_kind kind)
{
    const struct meaning *meaning = &lifted->meaning;
    for (const struct uop *uop = meaning->uops; uop < meaning->uops + meaning->uop_count; uop++)
        if (uop->kind == kind && uop->a >= SLOT_CONSTANT)
            return meaning->constants[uop->a - SLOT_CONSTANT] + uop->displacement;
    return 0;
}

struct store_hunt {
    struct proximity *proximity;
    uint64_t global;
};

static void find_stores(void *context, uint64_t start, uint64_t end)
{
    const struct store_hunt *hunt = context;
    struct proximity *proximity = hunt->proximity;
    const struct lifted_code *code;
    for (uint64_t at = start; at < MIN(end, start + LARGEST_SCANNED_FUNCTION) &&
                              proximity->intermediate_count < MOST_INTERMEDIATE_GOALS &&
                              (code = state_code_at(proximity->state, at));
         at += code->lifted->length)
        if (global_of(code->lifted, UOP_STORE) == hunt->global)
            proximity->intermediate[proximity->intermediate_count++] =
                (struct goal){at, .looks_into_calls = true};
}

static void find_intermediate_goals(struct proximity *proximity, const struct goal *goal,
                                    const node_list *nodes)
{
    const struct launch_module *program = proximity->state->world->launch->modules.items;
    const struct dump_module *module = symbols_locate_function(proximity->symbols, program->start).module;
    array_for_each (node, nodes) {
        uint64_t global = global_of(node->lifted, UOP_LOAD);
        if (global < program->start || global >= program->end || !module ||
            map_get(&proximity->tested, global) ||
            !space_allows(&proximity->state->space, global, 1, PROT_WRITE))
            continue;
        const struct lifted_code *code = state_code_at(proximity->state, node->lifted->address);
        for (unsigned i = 0; code && code->lifted->flow == CONTROL_NEXT && i < TEST_LENGTH; i++)
            code = state_code_at(proximity->state, code->lifted->address + code->lifted->length);
        const struct lifted *branch = code ? code->lifted : NULL;
        if (branch && branch->flow == CONTROL_BRANCH &&
            (known_distance(goal, branch->target) == OUT_OF_REACH) !=
                (known_distance(goal, branch->address + branch->length) == OUT_OF_REACH) &&
            map_put(&proximity->tested, global, 1))
            symbols_each_function(proximity->symbols, module, find_stores,
                                  &(struct store_hunt){proximity, global});
    }
}

static struct node node_of(const struct goal *goal, const struct lifted *lifted)
{
    bool goes_on = lifted->flow != CONTROL_JUMP && lifted->flow != CONTROL_RETURN;
    bool follows_target = lifted->flow != CONTROL_CALL || goal->looks_into_calls;
    return (struct node){
        lifted, {goes_on ? lifted->address + lifted->length : 0, follows_target ? lifted->target : 0}};
}

static bool collect(struct proximity *proximity, struct goal *goal, uint64_t start, node_list *nodes)
{
    number_list waiting = {0};
    bool fits = array_push(&waiting, start);
    while (fits && waiting.count && nodes->count < LARGEST_GRAPH) {
        uint64_t address = waiting.items[--waiting.count];
        const struct lifted_code *code =
            address && !map_get(&goal->distances, address) ? state_code_at(proximity->state, address) : NULL;
        if (!code)
            continue;
        const struct lifted *lifted = code->lifted;
        struct node node = code->specialty == TRAPS ? (struct node){lifted} : node_of(goal, lifted);
        uint32_t distance = (goal->is_return_address ? address + lifted->length : address) == goal->address
                                ? 0
                            : lifted->flow == CONTROL_JUMP && !lifted->target && !global_of(lifted, UOP_LOAD)
                                ? UNKNOWN_JUMP_COST
                                : OUT_OF_REACH;
        fits = map_put(&goal->distances, address, distance + 1) && array_push(nodes, node) &&
               array_append(&waiting, node.successors, 2);
    }
    array_free(&waiting);
    return fits;
}

uint32_t distance_from(struct proximity *proximity, struct goal *goal, uint64_t address)
{
    node_list nodes = {0};
    if (!map_get(&goal->distances, address))
        terms_of(proximity->state)->failed |= !collect(proximity, goal, address, &nodes);
    for (bool has_changed = nodes.count; has_changed;) {
        has_changed = false;
        for (const struct node *node = nodes.items + nodes.count; node-- > nodes.items;) {
            uint32_t through =
                MIN(known_distance(goal, node->successors[0]), known_distance(goal, node->successors[1])) +
                (node->lifted->flow == CONTROL_CALL ? CALL_COST : 1);
            if (through < known_distance(goal, node->lifted->address))
                has_changed = map_put(&goal->distances, node->lifted->address, through + 1);
        }
    }
    find_intermediate_goals(proximity, goal, &nodes);
    array_free(&nodes);
    return known_distance(goal, address);
}

/* The depth of the stack within the last of up to `most` frames that the thread has entered. */
static size_t depth_within(const struct proximity *proximity, const struct symbolic_thread *thread,
                           size_t most, size_t *entered)
{
    size_t depth = 0;
    *entered = 0;
    for (size_t i = 0; i < thread->calls.count && *entered < most; i++)
        if (thread->calls.items[i].return_address == proximity->frames.items[*entered].address) {
            ++*entered;
            depth = i + 1;
        }
    return depth;
}

size_t frames_entered(const struct proximity *proximity, const struct state *state)
{
    size_t entered;
    depth_within(proximity, running_thread(state), proximity->frames.count - 1, &entered);
    return entered;
}

static uint64_t place_at_depth(const struct symbolic_thread *thread, size_t depth)
{
    return depth < thread->calls.count ? thread->calls.items[depth].return_address : thread->pc;
}

/* If a frame's goal is out of reach, its caller may yet call it again. */
uint32_t distance_to_failure(struct proximity *proximity, struct state *state)
{
    proximity->state = state;
    for (size_t level = frames_entered(proximity, state) + 1, entered; level--;) {
        uint64_t place = place_at_depth(running_thread(state),
                                        depth_within(proximity, running_thread(state), level, &entered));
        uint32_t distance = distance_from(proximity, &proximity->frames.items[level], place);
        if (distance < OUT_OF_REACH)
            return distance + FRAME_COST * (proximity->frames.count - 1 - level);
    }
    return OUT_OF_REACH;
}

uint32_t distance_to_goal(struct proximity *proximity, struct state *state, struct goal *goal)
{
    const struct symbolic_thread *thread = running_thread(state);
    uint32_t least = OUT_OF_REACH;
    proximity->state = state;
    for (size_t depth = 0; depth <= thread->calls.count; depth++)
        if (launch_module_at(state->world->launch, place_at_depth(thread, depth)) ==
            state->world->launch->modules.items)
            least = MIN(least, distance_from(proximity, goal, place_at_depth(thread, depth)));
    return least;
}
