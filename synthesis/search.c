/* A beam search. Each hypothesis is a path from some instruction to the core. All move into the past at the
 * same pace, those that the core refutes end, and of the rest those with the most evidence go on.
 *
 * A short cut reaches the evidence beyond it sooner than the true path does. So progress is not depth: a
 * hypothesis that comes to a place with more evidence than any before it takes the progress that the first
 * one had there, and catches up while the others wait. */
#include "synthesis/search.h"

#include <errno.h>
#include <math.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/user_registers.h"
#include "base/util.h"
#include "synthesis/predecessors.h"
#include "synthesis/prover.h"

enum {
    STRIDE = 8,       /* steps of progress in a stage, whose hypotheses compete */
    LONGEST_RUN = 48, /* of steps between two looks at a hypothesis */
    CAREFUL_DEPTH =
        256, /* until then a hypothesis is given up only for lack of room, since that ends certainty */
    PATIENCE = 1500, /* steps without new evidence */
    WORK_OF_COPY = 2,
    MOST_CATCH_UPS = 8, /* at one place */
    MOST_WIDTHS = 8,    /* live at once, over all stages */
};

/* In bits. */
static const float cost_of_flow[] = {
    [CONTROL_NEXT] = 0.01F, [CONTROL_BRANCH] = 0.5F, [CONTROL_RETURN] = 1, [CONTROL_SYSTEM_CALL] = 1};
static const float cost_of_conflict = 12, least_gain = 0.75F, widest_lead = 80;

struct hypothesis {
    uint32_t footstep, depth, progress, peak_depth;
    float cost, score, peak;
    struct moves moves; /* that it can make next */
    struct standpoint at;
};

typedef ARRAY(struct hypothesis *) hypothesis_list;

/* The best scores with which some place or state was reached, and the progress of the first to reach it. */
struct record {
    float scores[2];
    uint32_t progress, visits;
};

struct search {
    struct code *code;
    struct prover *prover;
    struct search_limits limits;
    struct walker walker;
    struct trail trail;
    hypothesis_list live, moving, spare;
    ARRAY(struct record) records;
    struct map record_of_state;
    float *bars;  /* the least score at each stage */
    size_t crowd; /* so many live ones are pruned at once */
    uint64_t work;
    uint32_t furthest; /* the deepest footstep that seemed to fit */
};

double processor_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static struct hypothesis *new_hypothesis(struct search *search)
{
    if (search->spare.count)
        return search->spare.items[--search->spare.count];
    struct hypothesis *made = malloc(sizeof *made);
    if (code_grew(search->code, made))
        made->moves = (struct moves){0};
    return made;
}

static void free_hypothesis(struct hypothesis *hypothesis)
{
    array_free(&hypothesis->moves.list);
    free(hypothesis);
}

static void discard(struct search *search, struct hypothesis *hypothesis)
{
    if (!code_grew(search->code, array_push(&search->spare, hypothesis)))
        free_hypothesis(hypothesis);
}

static void add_leaf(struct search *search, const struct hypothesis *hypothesis)
{
    /* Among paths with the same peak, the one that went on without trouble is the best. */
    float since_peak = hypothesis->score - hypothesis->peak +
                       0.2F * (float)MIN(hypothesis->depth - hypothesis->peak_depth, 200);
    code_grew(search->code,
              array_push(&search->trail.leaves, (struct leaf){hypothesis->footstep, hypothesis->peak_depth,
                                                              hypothesis->peak + since_peak / 50}));
}

static void give_up(struct search *search, struct hypothesis *hypothesis)
{
    add_leaf(search, hypothesis);
    discard(search, hypothesis);
}

static void step_back(struct search *search, struct hypothesis *hypothesis, struct move move)
{
    take_move(search->code, &hypothesis->at, &move);
    hypothesis->cost += move.cost + cost_of_flow[move.vertex->lifted->flow];
    hypothesis->progress++;
    struct footstep footstep = {move.vertex->address, hypothesis->footstep, ++hypothesis->depth};
    if (code_grew(search->code, array_push(&search->trail.footsteps, footstep)))
        hypothesis->footstep = search->trail.footsteps.count - 1;
    search->work++;
}

static void weigh(struct hypothesis *hypothesis)
{
    struct network *network = &hypothesis->at.state.network;
    /* One false assumption causes several conflicts. */
    if (network->conflicts)
        hypothesis->cost += cost_of_conflict + (float)MIN(network->conflicts, 4);
    network->conflicts = 0;
    hypothesis->score = network->evidence - hypothesis->cost;
    if (hypothesis->score > hypothesis->peak) {
        hypothesis->peak = hypothesis->score;
        hypothesis->peak_depth = hypothesis->depth;
    }
}

/* Makes the move, and those that follow without a choice. False if that is refuted. */
static bool advance(struct search *search, struct hypothesis *hypothesis, struct move move)
{
    struct backward_state *state = &hypothesis->at.state;
    const struct moves *moves = &hypothesis->moves;
    for (unsigned run = 1;; run++, move = moves->list.items[0]) {
        step_back(search, hypothesis, move);
        if (run == 1 || move.vertex->lifted->flow == CONTROL_RETURN)
            backward_settle(state);
        if (state->network.is_refuted)
            return false;
        find_moves(&search->walker, &hypothesis->at, &hypothesis->moves);
        if (moves->list.count != 1 || moves->is_open || run == LONGEST_RUN ||
            hypothesis->depth >= search->limits.depth)
            break;
    }
    backward_settle(state);
    return !state->network.is_refuted;
}

/* NULL if the hypothesis is the first with that key. */
static struct record *record_of(struct search *search, uint64_t key, const struct hypothesis *hypothesis)
{
    uint32_t index = map_get(&search->record_of_state, key);
    if (index)
        return &search->records.items[index - 1];
    struct record first = {{hypothesis->score, -INFINITY}, hypothesis->progress};
    code_grew(search->code, array_push(&search->records, first) &&
                                map_put(&search->record_of_state, key, search->records.count));
    return NULL;
}

static uint64_t place_of(const struct standpoint *at)
{
    return scramble(at->activation ? at->activation->hash : 0, at->address);
}

/* Paths that differ in a stretch that left no trace come to the same state, and two of them are enough. */
static bool is_outdone(struct search *search, const struct hypothesis *hypothesis)
{
    const struct standpoint *at = &hypothesis->at;
    struct record *record = record_of(search, scramble(place_of(at), backward_hash(&at->state)), hypothesis);
    if (!record)
        return false;
    float *scores = record->scores;
    if (hypothesis->score <= scores[1])
        return hypothesis->depth > CAREFUL_DEPTH || search->live.count >= search->limits.width;
    scores[1] = MIN(scores[0], hypothesis->score);
    scores[0] = MAX(scores[0], hypothesis->score);
    return false;
}

static void catch_up(struct search *search, struct hypothesis *hypothesis)
{
    struct standpoint *at = &hypothesis->at;
    uint64_t stack;
    network_value(&at->state.network, backward_register(&at->state, R_RSP), &stack);
    struct record *record = record_of(search, scramble(place_of(at), stack), hypothesis);
    if (!record || hypothesis->score < record->scores[0] + least_gain)
        return;
    record->scores[0] = hypothesis->score;
    if (record->visits++ < MOST_CATCH_UPS)
        hypothesis->progress = MIN(hypothesis->progress, record->progress);
}

static uint32_t stage_of(const struct hypothesis *hypothesis)
{
    return hypothesis->progress / STRIDE;
}

static int by_stage_and_score(const void *left, const void *right)
{
    const struct hypothesis *a = *(struct hypothesis *const *)left, *b = *(struct hypothesis *const *)right;
    if (stage_of(a) != stage_of(b))
        return stage_of(a) < stage_of(b) ? -1 : 1;
    return a->score != b->score ? (a->score < b->score) - (a->score > b->score)
                                : (a->footstep > b->footstep) - (a->footstep < b->footstep);
}

/* Keeps the best of each stage, and remembers how good those had to be. */
static void prune(struct search *search)
{
    hypothesis_list *live = &search->live;
    if (live->count)
        qsort(live->items, live->count, sizeof(struct hypothesis *), by_stage_and_score);
    size_t kept = 0, rank = 0;
    uint32_t stage = UINT32_MAX;
    array_for_each (each, live) {
        struct hypothesis *hypothesis = *each;
        rank = stage == stage_of(hypothesis) ? rank + 1 : 1;
        stage = stage_of(hypothesis);
        float *bar = &search->bars[stage];
        *bar = MAX(*bar, hypothesis->score - (rank == search->limits.width ? 0 : widest_lead));
        if (rank > search->limits.width || hypothesis->score < *bar ||
            kept >= MOST_WIDTHS * (size_t)search->limits.width)
            give_up(search, hypothesis);
        else
            live->items[kept++] = hypothesis;
    }
    search->crowd = (live->count = kept) + search->limits.width;
}

static void admit(struct search *search, struct hypothesis *hypothesis)
{
    weigh(hypothesis);
    if (hypothesis->depth > search->trail.footsteps.items[search->furthest].depth)
        search->furthest = hypothesis->footstep;
    if (!hypothesis->moves.list.count || hypothesis->depth >= search->limits.depth ||
        hypothesis->depth - hypothesis->peak_depth > PATIENCE || hypothesis->at.state.network.is_full ||
        is_outdone(search, hypothesis)) {
        give_up(search, hypothesis);
        return;
    }
    catch_up(search, hypothesis);
    if (hypothesis->moves.is_open)
        add_leaf(search, hypothesis);
    if (!code_grew(search->code, array_push(&search->live, hypothesis)))
        discard(search, hypothesis);
    if (search->live.count >= search->crowd)
        prune(search);
}

/* The solver is slow, so it is asked only while a refutation would still make more steps certain. */
static bool passes_solver(struct search *search, struct hypothesis *hypothesis)
{
    struct network *network = &hypothesis->at.state.network;
    if (!search->prover || !search->limits.queries || search->trail.leaves.count ||
        !network->relation_count || search->live.count + search->moving.count < 2)
        return true;
    search->limits.queries -= prover_check(search->prover, network);
    return !network->is_refuted;
}

static void expand(struct search *search, struct hypothesis *parent)
{
    if (!passes_solver(search, parent))
        parent->moves.list.count = 0;
    array_for_each (move, &parent->moves.list) {
        struct hypothesis *child = new_hypothesis(search);
        if (!child)
            break;
        memcpy(child, parent, offsetof(struct hypothesis, moves));
        memcpy(&child->at, &parent->at, offsetof(struct standpoint, state));
        backward_copy(&child->at.state, &parent->at.state);
        search->work += WORK_OF_COPY;
        if (advance(search, child, *move))
            admit(search, child);
        else
            discard(search, child);
    }
    discard(search, parent);
}

static void run_round(struct search *search)
{
    hypothesis_list *live = &search->live;
    uint32_t stage = stage_of(live->items[0]);
    size_t count = FIRST_WHERE(i, live->count, stage_of(live->items[i]) > stage);
    search->moving.count = 0;
    for (size_t i = 0; i < count; i++)
        if (!code_grew(search->code, array_push(&search->moving, live->items[i])))
            return;
    live->count -= count;
    memmove(live->items, live->items + count, live->count * sizeof(struct hypothesis *));
    array_for_each (hypothesis, &search->moving)
        expand(search, *hypothesis);
    prune(search);
}

/* The kernel tells whether the thread was in a system call, and whether that had completed. */
static void find_first_moves(struct search *search, struct hypothesis *root, struct search_outcome *outcome)
{
    struct standpoint *at = &root->at;
    const struct dump_thread *thread = at->state.origin->thread;
    const struct vertex *call =
        thread->system_call >= 0 ? code_vertex(search->code, at->address - SYSTEM_CALL_LENGTH) : NULL;
    bool was_called = call && call->lifted->flow == CONTROL_SYSTEM_CALL;
    /* A new thread is returning from a call that another made. */
    if (was_called && !thread->registers[R_RAX] &&
        (thread->system_call == SYS_clone || thread->system_call == SYS_clone3)) {
        root->moves.list.count = 0;
        return;
    }
    if (was_called) {
        struct move move = {call};
        int64_t result = (int64_t)thread->registers[R_RAX];
        outcome->in_system_call = is_restart_result(result) || result == -ENOSYS;
        if (outcome->in_system_call)
            take_move(search->code, at, &move);
        else
            step_back(search, root, move);
        outcome->next_address = outcome->in_system_call ? call->address : outcome->next_address;
        struct network *network = &at->state.network;
        /* A call that is restarted has another number by then. */
        if (thread->system_call != SYS_restart_syscall)
            network_link(network, backward_register(&at->state, R_RAX),
                         network_cell(network, bits_constant(thread->system_call), MARK_OBSERVED), 0x0f, 0,
                         0);
    }
    find_moves(&search->walker, at, &root->moves);
}

static void start(struct search *search, const struct origin_state *origin, struct search_outcome *outcome)
{
    struct hypothesis *root =
        code_grew(search->code, array_push(&search->trail.footsteps, (struct footstep){0}))
            ? new_hypothesis(search)
            : NULL;
    if (!root)
        return;
    memset(root, 0, offsetof(struct hypothesis, moves));
    standpoint_start(&root->at, search->code, origin);
    outcome->next_address = root->at.address;
    if (was_interrupted_here(search->code, origin)) {
        uint64_t below = root->at.known_stack - RED_ZONE - origin->stack_start;
        backward_touch(&root->at.state,
                       (struct touch){origin->stack_start,
                                      .value = network_constant(&root->at.state.network, below),
                                      .kind = TOUCH_CLOBBER});
        /* Inference would not know of that, so nothing may be certain. */
        add_leaf(search, root);
    }
    find_first_moves(search, root, outcome);
    admit(search, root);
}

static void search_free(struct search *search)
{
    array_for_each (hypothesis, &search->spare)
        free_hypothesis(*hypothesis);
    array_free(&search->spare);
    array_free(&search->live);
    array_free(&search->moving);
    array_free(&search->records);
    free(search->bars);
    map_free(&search->record_of_state);
    walker_free(&search->walker);
    trail_free(&search->trail);
}

bool search_thread(struct code *code, struct prover *prover, const struct origin_state *origin,
                   const struct search_limits *limits, struct search_outcome *outcome)
{
    CLEANUP(search_free) struct search search = {code, prover, *limits, {code}};
    uint64_t work_before = code->work;
    size_t stages = limits->depth / STRIDE + 2;
    if (!(search.bars = malloc(stages * sizeof *search.bars)))
        return false;
    while (stages)
        search.bars[--stages] = -INFINITY;
    start(&search, origin, outcome);
    while (search.live.count && !code->failed && !outcome->was_cut_short) {
        run_round(&search);
        outcome->was_cut_short =
            search.work + (code->work - work_before) > limits->work || processor_time() > limits->deadline;
    }
    outcome->was_cut_short &= search.live.count > 0;
    while (search.live.count)
        give_up(&search, search.live.items[--search.live.count]);
    outcome->fits_nothing = !search.trail.leaves.count;
    if (code->failed ||
        (outcome->fits_nothing && !array_push(&search.trail.leaves, (struct leaf){search.furthest})) ||
        !trail_choose(&search.trail, &outcome->suffixes))
        return false;
    if (outcome->fits_nothing)
        outcome->suffixes.items[0].certain = 0;
    return true;
}
